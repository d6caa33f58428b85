"""Which borrowers have to leave a node so that a waiting pod fits there."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Occupant:
    uid: str
    # By resource, in thousandths.
    needs: Counter[str]
    # The larger, the younger.
    born: tuple[str, int]


def victims(needs: Counter[str], free: Counter[str], borrowers: Iterable[Occupant]) -> list[Occupant] | None:
    """The youngest that will do, and none that is not needed. None if evicting all of them would not make room."""

    def fits(leaving: Iterable[Occupant]) -> bool:
        room = free.copy()
        for occupant in leaving:
            room.update(occupant.needs)
        return all(amount <= room[resource] for resource, amount in needs.items())

    chosen = sorted(borrowers, key=lambda occupant: occupant.born)
    if not fits(chosen):
        return None
    for oldest in list(chosen):
        if fits(other for other in chosen if other is not oldest):
            chosen.remove(oldest)
    return chosen
