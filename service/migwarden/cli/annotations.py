"""`-o github`: workflow commands, which GitHub shows beside the lines of a pull request."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from migwarden.errors import printable
from migwarden.problems import Problem, dotted

if TYPE_CHECKING:
    from migwarden.check.verdicts import Verdict

# `printable` has dealt with the ends of lines.
_IN_A_MESSAGE = {ord("%"): "%25"}
_IN_A_PROPERTY = _IN_A_MESSAGE | {ord(":"): "%3A", ord(","): "%2C"}


def annotate(level: Literal["error", "warning", "notice"], message: str, **properties: str | int | None) -> None:
    given = (f"{key}={printable(str(value)).translate(_IN_A_PROPERTY)}" for key, value in properties.items() if value)
    print(f"::{level} {','.join(given)}::{printable(message).translate(_IN_A_MESSAGE)}")


def of_problems(problems: Iterable[Problem]) -> None:
    for problem in problems:
        annotate(problem.severity, problem.message, file=problem.file, line=problem.line, title=dotted(problem.path))


def of_verdicts(verdicts: Iterable["Verdict"]) -> None:
    for verdict in verdicts:
        place: dict[str, str | int | None] = {"file": verdict.file, "line": verdict.line, "title": verdict.title}
        for violation in verdict.violations:
            annotate("error", f"{violation.code}: {violation.message}", **place)
        for warning in (*verdict.warnings, *(f"not checked: {reason}" for reason in verdict.unknown)):
            annotate("warning", warning, **place)
