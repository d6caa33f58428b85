"""Loans, as each side sees them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from migwarden.gpus import amounts
from migwarden.gpus.amounts import SLICES
from migwarden.gpus.kinds import Amounts
from migwarden.policy import values
from migwarden.policy.model import Loan

_ALWAYS = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class LoanSide:
    # Its place under `loans`.
    index: int
    written: Loan
    is_received: bool
    start: datetime
    end: datetime
    # To the grant, so negative for the lender.
    change: Amounts

    def runs_at(self, moment: datetime) -> bool:
        return self.start <= moment < self.end


def span(loan: Loan) -> tuple[datetime, datetime]:
    return values.start_of(loan.start) if loan.start else _ALWAYS, values.end_of(loan.until)


def by_project(loans: Sequence[Loan]) -> dict[str, list[tuple[int, Loan]]]:
    found: dict[str, list[tuple[int, Loan]]] = {}
    for index, loan in enumerate(loans):
        for project in {loan.to, loan.lender or loan.to}:
            found.setdefault(project, []).append((index, loan))
    return found


def sides(project: str, grant: Amounts, loans: Iterable[tuple[int, Loan]]) -> tuple[LoanSide, ...]:
    found = []
    for index, loan in loans:
        lent, is_received = amounts.parse(loan.gpus), loan.to == project
        # A profile takes its slices with it. Otherwise the lender would keep them, and the receiver have no room.
        slices = amounts.total_slices(lent)
        lent.pop(SLICES, None)
        if slices and SLICES in grant:
            lent[SLICES] = slices
        change = lent if is_received else {key: -count for key, count in lent.items()}
        found.append(LoanSide(index, loan, is_received, *span(loan), change))
    return tuple(found)


def changes_after(loans: Iterable[LoanSide], now: datetime) -> list[datetime]:
    """The moments at which one starts or ends."""
    return sorted({moment for loan in loans for moment in (loan.start, loan.end) if moment > now})
