"""Amounts as a policy writes them: counts by kind, and `slices` for all MIG profiles together."""

from collections.abc import Mapping

from migwarden.gpus import kinds
from migwarden.gpus.kinds import Amounts, Kind

# It stands among the kinds, so that one loop checks both sorts of bound.
SLICES = Kind("slices")
# The count `any`. No sum of real counts comes near it.
ANY = 2**62


def parse_key(key: str) -> Kind:
    """Raises ValueError."""
    return SLICES if key == SLICES.resource else kinds.parse(key)


def parse(written: Mapping[str, int | str]) -> Amounts:
    """An `any` that `slices` does not bound is an error in a policy. Here it is 0, so that it breaks no sum."""
    has_slices = SLICES.resource in written and written[SLICES.resource] != "any"
    parsed = ((parse_key(key), count) for key, count in written.items())
    return dict(
        sorted(
            (key, count if isinstance(count, int) else ANY if has_slices and key.slices else 0) for key, count in parsed
        )
    )


def as_written(amount: Amounts) -> dict[str, int | str]:
    """By full resource names."""
    return {key.resource: "any" if count == ANY else count for key, count in amount.items()}


def measure(gpus: Mapping[Kind, int], key: Kind) -> int:
    """How much of an amount's key these GPUs take."""
    return sum(kind.slices * count for kind, count in gpus.items()) if key == SLICES else gpus.get(key, 0)


def most(amount: Amounts) -> Amounts:
    """For each kind, how many would fit if nothing else ran."""
    if SLICES not in amount:
        return amount
    return {
        kind: min(count, amount[SLICES] // kind.slices) if kind.slices else count
        for kind, count in amount.items()
        if kind != SLICES
    }


def promised(amount: Amounts) -> Amounts:
    """For adding up by kind. Profiles at `any` all share the same slices, so they count as 0."""
    return {kind: 0 if amount[kind] == ANY else count for kind, count in most(amount).items()}


def total_slices(amount: Amounts) -> int:
    return amount[SLICES] if SLICES in amount else measure(amount, SLICES)


def plus(amount: Amounts, *changes: Amounts) -> Amounts:
    total = dict(amount)
    for change in changes:
        for key, count in change.items():
            if total.get(key) != ANY:
                total[key] = total.get(key, 0) + count
    return total


def spell(count: int, key: Kind) -> str:
    return f"{count} slice{'s' * (count != 1)}" if key == SLICES else f"{count} x {key}"


def in_words(amount: Amounts) -> str:
    """With the short names that a policy has."""
    return ", ".join(
        f"any {key.short_name}" if count == ANY else spell(count, key if key == SLICES else Kind(key.short_name))
        for key, count in amount.items()
        if count
    )
