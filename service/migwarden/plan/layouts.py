"""The ways to cut a card, derived from where its profiles may lie."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache

from migwarden.gpus import device_classes, kinds
from migwarden.gpus.cards import Card, Profile
from migwarden.gpus.kinds import WHOLE_GPU, Kind

# Counts by kind, in a form that can be a key: a card's layout, or what a node offers or a pod asks for.
Devices = tuple[tuple[Kind, int], ...]
# Each instance with the slot at which it starts.
Placement = tuple[tuple[Profile, int], ...]

WHOLE: Devices = ((WHOLE_GPU, 1),)


def devices(counts: Mapping[Kind, int]) -> Devices:
    return tuple(sorted((kind, count) for kind, count in counts.items() if count > 0))


def total(cards: tuple[Devices, ...]) -> Devices:
    return devices(sum((Counter(dict(card)) for card in cards), Counter[Kind]()))


def name_of(kind: Kind) -> str:
    """As a policy and NVIDIA spell it."""
    return device_classes.profile_of(kind) or kind.short_name


@cache
def profiles(card: Card) -> dict[Kind, Profile]:
    return {kinds.parse(profile.name): profile for profile in card.profiles}


def can_offer(card: Card, kind: Kind) -> bool:
    return kind == WHOLE_GPU or kind in profiles(card)


def _placements(card: Card, wanted: frozenset[Kind], chosen: Placement = (), first: int = 0) -> Iterator[Placement]:
    yield chosen
    for kind, profile in profiles(card).items():
        if kind in wanted and all(profile.goes_with(other) for other, _ in chosen):
            for start in profile.starts:
                if start >= first:
                    yield from _placements(card, wanted, (*chosen, (profile, start)), start + profile.width)


def full_placements(card: Card, wanted: frozenset[Kind]) -> list[Placement]:
    """Those to which no instance can be added."""
    every = list(_placements(card, wanted))
    parts = {each[:index] + each[index + 1 :] for each in every for index in range(len(each))}
    return [each for each in every if each and each not in parts]


@lru_cache(maxsize=1024)
def _by_layout(card: Card, wanted: frozenset[Kind]) -> dict[Devices, Placement]:
    kind_of = {profile: kind for kind, profile in profiles(card).items()}
    found: dict[Devices, Placement] = {}
    for placement in _placements(card, wanted):
        found.setdefault(devices(Counter(kind_of[profile] for profile, _ in placement)), placement)
    return found


@lru_cache(maxsize=1024)
def full(card: Card, wanted: frozenset[Kind]) -> list[Devices]:
    """The layouts of these profiles that are part of no other. The driver picks the slots, so only counts matter."""
    every = _by_layout(card, wanted)
    parts = {devices(dict(each) | {kind: count - 1}) for each in every for kind, count in each}
    return [each for each in every if each and each not in parts]


def placed(card: Card, layout: Devices) -> Placement:
    return _by_layout(card, frozenset(dict(layout)))[layout]


@lru_cache(maxsize=4096)
def split(card: Card, count: int, offers: Devices) -> tuple[Devices, ...] | None:
    """Layouts for a node's cards that add up to what it offers. None if there are none.

    A node shows only its totals. Planned nodes are split here too, so that the totals tell the layouts afterwards.
    """
    mig = dict(offers)
    whole = mig.pop(WHOLE_GPU, 0)
    cut = count - whole
    if cut < 0 or not mig.keys() <= profiles(card).keys():
        return None
    found = _split(card, cut, devices(mig))
    return None if found is None else found + (WHOLE,) * whole


@lru_cache(maxsize=65536)
def _split(card: Card, count: int, offers: Devices) -> tuple[Devices, ...] | None:
    if not offers:
        return ((),) * count
    wanted = frozenset(dict(offers))
    if _too_many(card, count, offers):
        return None
    alike = devices({kind: n // count for kind, n in offers})
    if all(n % count == 0 for _, n in offers) and alike in _by_layout(card, wanted):
        return (alike,) * count
    left, widest = dict(offers), max(offers, key=lambda offer: profiles(card)[offer[0]].width)[0]
    options = {devices({kind: min(n, left[kind]) for kind, n in layout}) for layout in full(card, wanted)}
    for layout in sorted(options, key=lambda own: (-sum(profiles(card)[kind].width * n for kind, n in own), own)):
        if widest in dict(layout):
            rest = _split(card, count - 1, devices(Counter(left) - Counter(dict(layout))))
            if rest is not None:
                return layout, *rest
    return None


def _too_many(card: Card, count: int, offers: Devices) -> bool:
    """Cheap bounds, which end a hopeless search early."""
    own = profiles(card)
    return (
        sum(own[kind].slices * n for kind, n in offers) > count * card.slices
        or sum(own[kind].width * n for kind, n in offers) > count * card.slots
        or any(n > count * most_on(card, kind) for kind, n in offers)
    )


@cache
def most_on(card: Card, kind: Kind) -> int:
    """How many of a kind one card can offer."""
    return 1 if kind == WHOLE_GPU else max((layout[0][1] for layout in full(card, frozenset([kind]))), default=0)


def fits(card: Card, count: int, wanted: Devices) -> bool:
    """Whether one node with this many cards could offer all of these."""
    return split(card, count, wanted) is not None
