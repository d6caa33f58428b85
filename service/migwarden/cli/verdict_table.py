"""What `check` prints for people."""

from collections import Counter

from migwarden.check.verdicts import Verdict
from migwarden.cli.terminal import lines, say, table, text

# In the order of the rows: a long table is truncated.
_OUTCOME_STYLES = {"denied": "bold red", "unknown": "yellow", "allowed": "green"}


def show(verdicts: list[Verdict], unreadable: int) -> None:
    if not verdicts:
        if not unreadable:
            say("These files have no pod template and no GPU request.")
        return
    rows, order = [], list(_OUTCOME_STYLES)
    for verdict in sorted(verdicts, key=lambda verdict: (order.index(verdict.outcome), not verdict.warnings)):
        details = [text(verdict.title, "bold") + text(f"  {verdict.file}:{verdict.line}", "dim")]
        details += (text(f"{violation.code}: ", "red") + text(violation.message) for violation in verdict.violations)
        details += (text("not checked: ", "yellow") + text(reason) for reason in verdict.unknown)
        details += (text("warning: ", "yellow") + text(warning) for warning in verdict.warnings)
        details += (text(f"gets {change}", "dim") for change in verdict.changes if verdict.allowed)
        rows.append((text(verdict.outcome, _OUTCOME_STYLES[verdict.outcome]), lines(details)))
    table(("Verdict", "Object"), rows, spaced=True)
    say()
    counts = Counter[str](verdict.outcome for verdict in verdicts) + Counter(unreadable=unreadable)
    shown = ["allowed", "denied", *(outcome for outcome in ("unknown", "unreadable") if counts[outcome])]
    say(f"{', '.join(f'{counts[outcome]} {outcome}' for outcome in shown)}.", "bold")
