"""Deal pooled cards to nodes, so that each pod with several devices finds them on one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from migwarden.gpus.kinds import Kind
from migwarden.plan.demand import Need, slices_of
from migwarden.plan.layouts import Devices


@dataclass
class Hand:
    """One node."""

    free: Counter[Kind]
    # How many more cards it takes.
    open: int = 0
    cards: list[Devices] = field(default_factory=list)

    def take(self, wanted: Devices, deck: Counter[Devices]) -> bool:
        drawn, free = Counter[Devices](), self.free.copy()
        while missing := Counter(dict(wanted)) - free:
            best = max(deck - drawn, key=lambda card: _use_of(card, missing), default=None)
            if best is None or drawn.total() == self.open or not _use_of(best, missing):
                return False
            drawn[best] += 1
            free.update(dict(best))
        deck.subtract(drawn)
        self.cards += drawn.elements()
        self.free, self.open = free - Counter(dict(wanted)), self.open - drawn.total()
        return True


def _use_of(card: Devices, missing: Counter[Kind]) -> int:
    return slices_of(tuple((kind, min(count, missing[kind])) for kind, count in card))


def deal(hands: list[Hand], deck: Counter[Devices], pods: Mapping[Need, int]) -> Counter[Need]:
    """The largest pods go first, each to the first node that can take it. Returns those that found none."""
    unplaced = Counter(pods)
    for need in sorted(pods, key=lambda need: -slices_of(need.devices)):
        for hand in hands:
            while unplaced[need] and hand.take(need.devices, deck):
                unplaced[need] -= 1
    rest = deck.elements()
    for hand in hands:
        hand.cards += (next(rest) for _ in range(hand.open))
    return +unplaced
