"""What `diff` prints for people: in a terminal, and in a pull request."""

import re
from collections.abc import Callable, Iterator

from migwarden.audit.findings import TITLES, Finding
from migwarden.cli import tables, terminal
from migwarden.errors import printable
from migwarden.reports.diff import Change, Setting

_MOST_NAMED = 20
# A comment on GitHub holds 65,536 characters.
_MOST_MARKDOWN = 60_000
_LONGEST_VALUE = 1000
_NOTHING = "Nothing changes in effect."
_NO_POD = "The change hits no running pod."


def _title(change: Change, quoted: Callable[[str], str]) -> str:
    named = [*change.others, *change.namespaces[:_MOST_NAMED]]
    more = len(change.namespaces) - _MOST_NAMED
    return ", ".join(map(quoted, named)) + (f" and {more} more" if more > 0 else "")


def _sides(setting: Setting) -> tuple[str, str]:
    old, new = ("not set" if value is None else tables.spelled(value) for value in (setting.old, setting.new))
    return old, new


def as_text(changes: list[Change], findings: list[Finding] | None) -> None:
    lines = []
    for change in changes:
        lines.append(terminal.text(_title(change, str), "bold"))
        for setting in change.settings:
            old, new = _sides(setting)
            lines.append(
                terminal.text(f"  {setting.key}: ") + terminal.text(old, "red") + " -> " + terminal.text(new, "green")
            )
        lines.append(terminal.text(""))
    terminal.each_line(lines[:-1] or [terminal.text(_NOTHING)])
    if findings is not None:
        terminal.say()
        tables.of_findings(findings)
    if findings == []:
        terminal.say(_NO_POD)


def as_markdown(changes: list[Change], findings: list[Finding] | None) -> None:
    print("### What this changes in effect\n")
    share = _MOST_MARKDOWN // (2 if findings else 1)
    _print_within(share, _markdown(changes) if changes else iter([_NOTHING]))
    if findings is not None:
        print("\n### Running pods\n")
        _print_within(share, map(_finding, findings) if findings else iter([_NO_POD]))


def _markdown(changes: list[Change]) -> Iterator[str]:
    for number, change in enumerate(changes):
        yield "\n" * bool(number) + f"**{_title(change, _code)}**\n"
        yield from (f"- {_code(setting.key)}: {' → '.join(map(_code, _sides(setting)))}" for setting in change.settings)


def _finding(finding: Finding) -> str:
    about = f"{finding.kind} {'/'.join(filter(None, (finding.namespace, finding.name)))}: " if finding.kind else ""
    return f"- {TITLES[finding.code]}: {_code(about + finding.message)}"


def _print_within(characters: int, lines: Iterator[str]) -> None:
    for line in lines:
        characters -= len(line) + 1
        if characters < 0:
            print(f"\n**{1 + sum(1 for _ in lines)} more lines are left out.** `-o json` has them all.")
            return
        print(line)


def _code(text: str) -> str:
    """Nothing in a code span is markup, a link or a mention."""
    text = printable(text[:_LONGEST_VALUE]) + "..." * (len(text) > _LONGEST_VALUE)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " * (len(fence) > 1)
    return f"{fence}{space}{text}{space}{fence}"
