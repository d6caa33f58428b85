"""Load a policy and check all of it. Whatever deploys or evaluates a policy starts here."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from migwarden.policy import sources
from migwarden.policy.checks import amounts, blanks, budgets, conflicts, loans, references, shape, sharing, teams
from migwarden.policy.model import Policy
from migwarden.policy.resolver import Resolver
from migwarden.policy.sources import File, Folder, Sources
from migwarden.policy_files import Disk, policy_file
from migwarden.problems import KeyPath, PolicyError, Problem
from migwarden.render import sizes


@dataclass(frozen=True)
class Loaded:
    resolver: Resolver
    warnings: list[Problem]
    sources: Sources

    @property
    def policy(self) -> Policy:
        """With the projects and loans of its included files, in place of `include`."""
        return self.resolver.policy


def load_policy(path: Path | str) -> Loaded:
    """Read a policy file, and those that it includes. Raises PolicyError with every problem, and its file and line."""
    return read_policy(policy_file(path), Disk(path))


def read_policy(file: File, folder: Folder | None) -> Loaded:
    return _checked(sources.read(file, folder))


def parse_policy(content: bytes, file: str = "policy") -> Loaded:
    return read_policy(File(file, content), None)


def check_policy(policy: Policy | dict[str, Any]) -> Loaded:
    """Check a policy that was built in Python, as a model or as plain data."""
    return _checked(Sources(policy.as_written() if isinstance(policy, Policy) else policy))


def _checked(read: Sources) -> Loaded:
    data = read.data
    policy, problems = shape.build(data)
    if policy is None:
        raise PolicyError(read.located(problems))
    resolver = Resolver(policy)
    broken = {path for problem in problems for path in _with_and_without_scope(problem.path)}
    if read.document:
        problems += [problem for problem in blanks.problems(data, resolver) if problem.path not in broken]
        broken |= {path for problem in problems for path in _with_and_without_scope(problem.path)}
    now = datetime.now(UTC)
    found = [*references.problems(resolver, now.date()), *sharing.problems(resolver)]
    found += (*conflicts.problems(resolver), *budgets.problems(resolver, now))
    # Without one that is malformed, the later loans have other numbers, and a lender may lack what it would bring.
    with_loans = not any(problem.path[:1] == ("loans",) for problem in problems)
    found += loans.problems(resolver, now) if with_loans else ()
    found += teams.problems(read, resolver, with_loans=with_loans)
    problems += [problem for problem in found if not _follows_from(problem, broken)]
    problems += (*amounts.problems(data, policy), *read.problems)
    if not _has_error(problems):
        problems += sizes.problems(resolver)
    if _has_error(problems):
        raise PolicyError(read.located(problems))
    return Loaded(resolver, read.located(problems), read)


def _has_error(problems: list[Problem]) -> bool:
    return any(problem.severity == "error" for problem in problems)


def _with_and_without_scope(path: KeyPath) -> tuple[KeyPath, ...]:
    if path[:1] == ("nodePools",):
        return (path[:2],)
    return path, path[1 if path[:1] == ("cluster",) else 2 :]


def _follows_from(problem: Problem, broken: set[KeyPath]) -> bool:
    return any(problem.absent[:depth] in broken for depth in range(1, len(problem.absent) + 1))
