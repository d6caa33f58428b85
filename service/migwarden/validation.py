"""Load a policy and check all of it. Whatever deploys or evaluates a policy starts here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from migwarden.policy.checks import amounts, blanks, budgets, conflicts, loans, references, shape, sharing
from migwarden.policy.model import Policy
from migwarden.policy.resolver import Resolver
from migwarden.problems import KeyPath, PolicyError, Problem, dotted
from migwarden.render import sizes
from migwarden.yamlio.reading import MAX_BYTES, Document, UnreadableError, read_documents


@dataclass(frozen=True)
class Loaded:
    resolver: Resolver
    warnings: list[Problem]

    @property
    def policy(self) -> Policy:
        return self.resolver.policy


def load_policy(path: Path | str) -> Loaded:
    """Read a policy file. Raises PolicyError with every problem, each with its file and line."""
    return parse_policy(policy_bytes(path), str(path))


def policy_bytes(path: Path | str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise PolicyError([Problem(f"cannot read the policy: {error.strerror}", file=str(path))]) from None


def parse_policy(content: bytes, file: str = "policy") -> Loaded:
    try:
        documents = read_documents(content)
    except UnreadableError as error:
        raise PolicyError([replace(error.problem, file=file)]) from None
    if not documents:
        raise PolicyError([Problem("the policy is empty; it starts with `version: 1`", file=file, line=1)])
    if len(documents) > 1:
        second = Problem("a policy is one document, and this is a second", file=file, line=documents[1].line)
        raise PolicyError([second])
    return _checked(documents[0].value, documents[0], file)


def check_policy(policy: Policy | dict[str, Any]) -> Loaded:
    """Check a policy that was built in Python, as a model or as plain data."""
    return _checked(policy.as_written() if isinstance(policy, Policy) else policy, None, None)


def _checked(data: Any, document: Document | None, file: str | None) -> Loaded:
    policy, problems = shape.build(data)
    if policy is None:
        raise PolicyError(_located(problems, document, file))
    resolver = Resolver(policy)
    broken = {path for problem in problems for path in _with_and_without_scope(problem.path)}
    if document:
        problems += [problem for problem in blanks.problems(data, resolver) if problem.path not in broken]
        broken |= {path for problem in problems for path in _with_and_without_scope(problem.path)}
    now = datetime.now(UTC)
    found = [*references.problems(resolver, now.date()), *sharing.problems(resolver)]
    found += (*conflicts.problems(resolver), *budgets.problems(resolver, now))
    # Without one that is malformed, the later loans have other numbers, and a lender may lack what it would bring.
    if not any(problem.path[:1] == ("loans",) for problem in problems):
        found += loans.problems(resolver, now)
    problems += [problem for problem in found if not _follows_from(problem, broken)]
    problems += amounts.problems(data, policy)
    problems += document.duplicates if document else []
    if not _has_error(problems):
        problems += sizes.problems(resolver)
    if _has_error(problems):
        raise PolicyError(_located(problems, document, file))
    return Loaded(resolver, _located(problems, document, file))


def _has_error(problems: list[Problem]) -> bool:
    return any(problem.severity == "error" for problem in problems)


def _with_and_without_scope(path: KeyPath) -> tuple[KeyPath, ...]:
    if path[:1] == ("nodePools",):
        return (path[:2],)
    return path, path[1 if path[:1] == ("cluster",) else 2 :]


def _follows_from(problem: Problem, broken: set[KeyPath]) -> bool:
    return any(problem.absent[:depth] in broken for depth in range(1, len(problem.absent) + 1))


def _located(problems: Iterable[Problem], document: Document | None, file: str | None) -> list[Problem]:
    located = []
    for problem in dict.fromkeys(problems):
        message, line = problem.message, problem.line
        if problem.other:
            other_line = f", line {document.line_of(problem.other)}" if document else ""
            message += f" (see {dotted(problem.other)}{other_line})"
        if document and line is None:
            line = document.line_of(problem.path)
        located.append(replace(problem, message=message, file=file, line=line))
    return sorted(located, key=lambda problem: problem.line or 0)
