"""Hours added up by project, department or profile, and priced."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

from migwarden.gpus import amounts
from migwarden.gpus.amounts import SLICES
from migwarden.reports.history.hours import HOUR, Account, Hours

STATES = ("granted", "used", "borrowed", "idle")
KEYS = {"project": ("project", "department"), "department": ("department",), "profile": ("profile",)}
_PLACES = 4

# By state. Idle hours are part of those used or borrowed, and None where nothing tells of them.
Figures = dict[str, float | None]


@dataclass(frozen=True)
class Row:
    names: dict[str, str]
    # Of all that is not a MIG profile.
    gpu_hours: Figures
    slice_hours: Figures
    # None without prices.
    cost: Figures | None


@dataclass(frozen=True)
class Gap:
    start: datetime
    end: datetime


@dataclass(frozen=True)
class Report:
    start: datetime
    end: datetime
    rows: list[Row]
    gaps: list[Gap]
    hours_without_data: float
    # The kinds that have hours and no price. The cost leaves them out.
    unpriced: list[str]


def report(hours: Hours, by: str, written_prices: Mapping[str, str]) -> Report:
    prices = {amounts.parse_key(key): Decimal(price) for key, price in written_prices.items()}
    totals: dict[tuple[str, ...], dict[tuple[str, str], Decimal]] = defaultdict(lambda: defaultdict(Decimal))
    unpriced = set()
    for account, counted in _each_slice_once(hours.by_account):
        kind, count = account.kind, Decimal(counted)
        names = {"project": account.project, "department": account.department, "profile": kind.short_name}
        own, slices = totals[tuple(names[key] for key in KEYS[by])], 1 if kind == SLICES else kind.slices
        own["slices" if slices else "gpus", account.state] += count * (slices or 1)
        if (price := prices.get(kind, prices[SLICES] * slices if slices and SLICES in prices else None)) is not None:
            own["cost", account.state] += count * price
        elif prices:
            unpriced.add(kind.short_name)

    def figures(own: Mapping[tuple[str, str], Decimal], measure: str) -> Figures:
        known = STATES if hours.knows_idle else STATES[:-1]
        return dict.fromkeys(STATES) | {state: float(round(own[measure, state], _PLACES)) for state in known}

    rows = [
        Row(
            dict(zip(KEYS[by], key, strict=True)),
            figures(own, "gpus"),
            figures(own, "slices"),
            figures(own, "cost") if prices else None,
        )
        for key, own in sorted(totals.items())
    ]
    gaps = [Gap(_moment(start), _moment(end)) for start, end in hours.gaps]
    missing = sum(end - start for start, end in hours.gaps) / HOUR
    return Report(_moment(hours.start), _moment(hours.end), rows, gaps, round(missing, _PLACES), sorted(unpriced))


def _each_slice_once(by_account: Mapping[Account, float]) -> Iterator[tuple[Account, float]]:
    """A grant's `slices` include its named profiles. They keep what those leave, or else lower them in proportion."""
    named: dict[Account, float] = defaultdict(float)
    for account, count in by_account.items():
        named[account._replace(kind=SLICES)] += count * account.kind.slices
    for account, count in by_account.items():
        whole = account._replace(kind=SLICES)
        if account.kind == SLICES:
            count -= named[whole]
        elif account.kind.slices and account.state == "granted" and named[whole]:
            count *= min(1, by_account.get(whole, 0) / named[whole])
        if round(count, _PLACES) > 0:
            yield account, count


def _moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
