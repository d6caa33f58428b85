"""Loans: their two sides, their days, and whether the lender has what it lends."""

from collections.abc import Iterator
from datetime import datetime

from migwarden.gpus import amounts
from migwarden.gpus.amounts import SLICES
from migwarden.policy import loans, values
from migwarden.policy.effective import Effective
from migwarden.policy.model import Loan
from migwarden.policy.resolver import Resolver
from migwarden.problems import KeyPath, Known, Problem


def problems(resolver: Resolver, now: datetime) -> Iterator[Problem]:
    policy = resolver.policy
    known = Known("project", policy.projects if policy.loans else ())
    for index, loan in enumerate(policy.loans):
        yield from _days(("loans", index), loan, now)
        for side, name in (("to", loan.to), ("from", loan.lender)):
            if name in policy.projects:
                yield from _side(("loans", index), side, loan, resolver.project(name))
            elif name is not None:
                yield Problem(known.complaint(name), ("loans", index, side), absent=("projects", name))
        if loan.lender == loan.to:
            yield Problem("a project cannot lend to itself", ("loans", index, "from"))
    for lender in dict.fromkeys(loan.lender for loan in policy.loans):
        if lender in policy.projects:
            yield from _overdrawn(resolver.project(lender), now)


def _days(place: KeyPath, loan: Loan, now: datetime) -> Iterator[Problem]:
    start, end = loans.span(loan)
    if end <= start:
        yield Problem(f"it ends on {loan.until}, before it starts on {loan.start}", (*place, "until"))
    elif end <= now:
        yield Problem(f"it ended on {loan.until}; remove it", (*place, "until"), "warning")


def _side(place: KeyPath, side: str, loan: Loan, project: Effective) -> Iterator[Problem]:
    if project.gpus is None:
        message = f'the project "{project.project}" has no grant to change; set its gpus, if only to {{}}'
        yield Problem(message, (*place, side), absent=("gpus",))
    elif SLICES.resource in loan.gpus and SLICES not in project.gpus:
        message = f'slices can be lent only where both sides have slices, and "{project.project}" has none in its gpus'
        grant = project.settings["gpus",].place(("gpus",))
        yield Problem(message, (*place, "gpus", SLICES.resource), other=grant, absent=("gpus", SLICES.resource))


def _overdrawn(lender: Effective, now: datetime) -> Iterator[Problem]:
    """What is past cannot be helped, and the grant may have been another then."""
    reported = set()
    for moment in (now, *loans.changes_after(lender.loans, now)):
        for key, left in (lender.grant_at(moment) or {}).items():
            if left < 0 and key not in reported:
                reported.add(key)
                lent = [loan for loan in lender.loans if loan.runs_at(moment) and loan.change.get(key, 0) < 0]
                total = -sum(loan.change[key] for loan in lent)
                message = (
                    f'on {values.spell_moment(moment)[:10]}, "{lender.project}" would lend '
                    f"{amounts.spell(total, key)}, and it has {total + left}"
                )
                latest = max(lent, key=lambda loan: (loan.start, loan.index))
                grant = lender.settings["gpus",].place(("gpus",))
                yield Problem(message, ("loans", latest.index), other=grant, absent=("gpus", key.short_name))
