"""What `explain`, `audit` and `usage` print for people."""

from itertools import groupby
from typing import TYPE_CHECKING, Any

from migwarden.audit.findings import SEVERITIES, TITLES, Finding
from migwarden.cli.terminal import Cell, lines, say, table, text
from migwarden.gpus.kinds import Kind
from migwarden.reports.explain import Explanation

# This imports Kubernetes' client, which `explain` can do without.
if TYPE_CHECKING:
    from migwarden.reports.usage import OtherQuota, Usage

_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold"}


def of_explanation(explanation: Explanation) -> None:
    title = f"{'Project' if explanation.project else 'Namespace'} {explanation.namespace}"
    if not explanation.excluded:
        title += f", tier {explanation.tier}" if explanation.tier else ", no tier"
        title += f", department {explanation.department}" if explanation.department else ""
    say(title, "bold")
    settings: list[tuple[Cell, ...]] = [
        (key, spelled(value), setting.scope + (" (locked)" if setting.locked else ""))
        for setting in explanation.values
        for key, value in _leaves(setting.key, setting.value)
    ]
    _section(("Setting", "Value", "From"), settings, wraps=1)
    exceptions: list[tuple[Cell, ...]] = []
    for lifted in explanation.exceptions:
        until = f"{lifted.until}{' (over)' if lifted.expired else ''}"
        exceptions.append((lifted.rule, spelled(lifted.match_labels or "all"), until, lifted.reason))
    _section(("Exception", "Pods", "Until", "Reason"), exceptions)
    loans: list[tuple[Cell, ...]] = []
    for loan in explanation.loans:
        other = f"from {loan.other or 'the budget'}" if loan.received else f"to {loan.other}"
        days = (loan.start or "at once", loan.until + {"ended": " (over)", "running": " (running)"}.get(loan.state, ""))
        loans.append((other, spelled(loan.gpus), *days, loan.reason))
    _section(("Loan", "GPUs", "Start", "Until", "Reason"), loans)
    for note in explanation.notes:
        say()
        say(note, "yellow")


def of_findings(findings: list[Finding]) -> None:
    for code, group in groupby(findings, lambda finding: finding.code):
        rows: list[tuple[Cell, Cell]] = []
        for finding in group:
            about = [text(f"{finding.kind} {finding.name}", "bold")] if finding.kind else []
            rows.append((finding.namespace, lines((*about, text(finding.message)))))
        say(f"{SEVERITIES[code]}: {TITLES[code]} ({code}: {len(rows)})", _STYLES[SEVERITIES[code]])
        if any(namespace for namespace, _ in rows):
            table(("Namespace", "Finding"), rows)
        else:
            table(("Finding",), [row[1:] for row in rows])
        say()


def of_usage(usage: "Usage") -> None:
    if not usage.profiles:
        say("No GPU was found in a grant, a pod or a node.")
        return
    # Columns for sharing show only where the policy has it.
    borrows = any(own.may_borrow is not None for own in usage.namespaces)
    lends = any(own.loaned for own in usage.namespaces)
    rows: list[tuple[Cell, ...]] = []
    for profile in usage.profiles:
        counts = map(_count, (profile.used, profile.pending, *[profile.borrowed] * borrows, profile.present))
        rows.append((Kind(profile.resource).short_name, _count(profile.granted, profile.present), *counts))
    headers = ("Granted", "Used", "Pending", *["Borrowed"] * borrows, "Present")
    table(("Profile", *headers), rows, numbers=len(headers))
    rows = []
    for own in usage.namespaces:
        name = own.namespace if own.project else f"{own.namespace} (not a project)"
        granted = "not set" if own.granted is None else "any" if own.any else own.granted
        borrowed = (
            "" if own.may_borrow is None else f"{'?' if own.borrowed is None else own.borrowed} of {own.may_borrow}"
        )
        figures = (granted, *[f"{own.loaned:+}" if own.loaned else ""] * lends, _count(own.used, own.granted))
        about = (name, own.department or "", Kind(own.resource).short_name)
        rows.append((*about, *figures, _count(own.pending), *[borrowed] * borrows))
    headers = ("Granted", *["By loans"] * lends, "Used", "Pending", *["Borrowed"] * borrows)
    _section(("Project", "Department", "Profile", *headers), rows, numbers=len(headers))
    rows = [
        (own.namespace, own.person, Kind(own.resource).short_name, own.limit, _count(own.used, own.limit))
        for own in usage.people
    ]
    _section(("Project", "Person", "Profile", "Per user", "Used"), rows, numbers=2)
    rows = [
        (own.namespace, Kind(own.resource).short_name, _limited_by(other))
        for own in usage.namespaces
        for other in own.tighter_quotas
    ]
    _section(("Project", "Profile", "Limited by another ResourceQuota"), rows)
    rows, limits = [], any(total.limit is not None for total in usage.departments)
    for total in usage.departments:
        budget, limit = ("none" if bound is None else bound for bound in (total.budget, total.limit))
        used = _count(total.used, total.budget if total.limit is None else total.limit)
        rows.append((total.department, Kind(total.resource).short_name, budget, total.granted, *[limit] * limits, used))
    _section(("Department", "Profile", "Budget", "Granted", *["Limit"] * limits, "Used"), rows, numbers=3 + limits)


def _limited_by(quota: "OtherQuota") -> Cell:
    pods = f" for pods in its scopes ({', '.join(quota.scopes)})" if quota.scopes else ""
    return text(f'"{quota.name}" allows only {quota.hard}{pods}', "yellow")


def _section(headers: tuple[str, ...], rows: list[tuple[Cell, ...]], *, wraps: int = -1, numbers: int = 0) -> None:
    if rows:
        say()
        table(headers, rows, wraps=wraps, numbers=numbers)


def _count(number: int | None, bound: int | None = None) -> Cell:
    if number is None:
        return "?"
    return text(f"{number} (over)", "bold red") if bound is not None and number > bound else number


def spelled(value: Any) -> str:
    """The value as it would be written in a policy."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {spelled(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(spelled, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _leaves(key: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        return [(f"{key}.{name}", inner) for name, inner in value.items()]
    return [(key, value)]
