"""The choice of layouts as an integer program. Like nodes share variables, so its size does not follow the fleet's.

A part is a set of nodes with the same cards that the same pods may use. Nodes of a part that change pool their cards.
For a pod with several devices that is too hopeful, so the planner checks the answer, and halves a part where it fails.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from migwarden.gpus.kinds import WHOLE_GPU, Kind
from migwarden.plan import layouts
from migwarden.plan.demand import Need, slices_of
from migwarden.plan.fleet import GpuNode
from migwarden.plan.layouts import Devices
from migwarden.plan.program import Budget, Program


class State(NamedTuple):
    """What else sets a node apart."""

    # What it offers, less what placed pods hold.
    room: Devices
    may_change: bool
    # These three are empty unless it may change.
    whole_cards: int = 0
    running: int = 0
    placed: frozenset[tuple[Need, int]] = frozenset()


@dataclass
class Bin:
    """Nodes that stay alike, or all that change in one part."""

    # What they offer, as a constant and terms.
    offers: dict[Kind, tuple[int, Counter[int]]]
    # The variable for how many pods of each need with several devices go here.
    bundles: dict[Need, int] = field(default_factory=dict)


@dataclass
class Alike:
    nodes: list[GpuNode]
    state: State
    # The variable for how many of them change.
    changed: int
    kept: Bin


@dataclass
class Part:
    nodes: Sequence[GpuNode]
    groups: list[Alike] = field(default_factory=list)
    # The variable for how many cards get each layout.
    cards: dict[Devices, int] = field(default_factory=dict)
    cut: Bin = field(default_factory=lambda: Bin({}))


class Model:
    def __init__(
        self, parts: Sequence[Sequence[GpuNode]], states: Mapping[str, State], needs: Mapping[Need, int], budget: Budget
    ) -> None:
        """`needs` has the open count of each, and also those that only placed pods have."""
        self.program = Program(budget)
        # The aims. The first two differ only in what a whole card of four slices counts as.
        self.served, self.served_by_model = Counter[int](), Counter[int]()
        self.undisturbed, self.unchanged, self.whole = Counter[int](), Counter[int](), Counter[int]()
        # For each need: the pods that get a place, less those that lose theirs.
        self.gained: dict[Need, Counter[int]] = {need: Counter() for need in needs}

        self._most = Counter(needs)
        for state in states.values():
            self._most.update(dict(state.placed))
        self.parts = [Part(nodes) for nodes in parts]
        zones: dict[tuple[tuple[Need, ...], int], list[Bin]] = defaultdict(list)
        for part in self.parts:
            first = part.nodes[0]
            own = tuple(need for need in needs if first.name in need.nodes)
            zones[own, first.whole_slices] += self._add_part(part, states, own)
        for (own, whole_slices), bins in zones.items():
            self._add_zone(own, whole_slices, bins)
        for need, terms in self.gained.items():
            self.program.require(terms, most=needs[need])

    def _count(self, need: Need, variable: int, factor: int, whole_slices: int) -> None:
        self.gained[need][variable] += factor
        self.served[variable] += factor * slices_of(need.devices)
        self.served_by_model[variable] += factor * slices_of(need.devices, whole_slices)

    def _add_part(self, part: Part, states: Mapping[str, State], needs: Sequence[Need]) -> list[Bin]:
        first, alike = part.nodes[0], defaultdict(list)
        for node in part.nodes:
            alike[states[node.name]].append(node)
        for state, nodes in alike.items():
            changed = self.program.variable(len(nodes) if state.may_change else 0)
            kept = Bin({kind: (count * len(nodes), Counter({changed: -count})) for kind, count in state.room})
            self._add_bundles(kept, needs, dict(state.room), (len(nodes), {changed: -1}), first.whole_slices)
            part.groups.append(Alike(nodes, state, changed, kept))
            self.undisturbed[changed], self.unchanged[changed] = -state.running, -1
            self.whole[changed] = -state.whole_cards
            for need, count in state.placed:
                self._count(need, changed, -count, first.whole_slices)
        if first.card and any(state.may_change for state in alike):
            wanted = frozenset(kind for need in needs for kind, _ in need.devices)
            per_node, changes = len(first.today), {group.changed: 1 for group in part.groups}
            for layout in (*layouts.full(first.card, wanted.intersection(layouts.profiles(first.card))), layouts.WHOLE):
                part.cards[layout] = self.program.variable(per_node * len(part.nodes))
                for kind, count in layout:
                    part.cut.offers.setdefault(kind, (0, Counter()))[1][part.cards[layout]] = count
            self.whole[part.cards[layouts.WHOLE]] = 1
            all_cards = dict.fromkeys(part.cards.values(), 1) | dict.fromkeys(changes, -per_node)
            self.program.require(all_cards, least=0, most=0)
            most = {kind: per_node * layouts.most_on(first.card, kind) for kind in part.cut.offers}
            possible = [need for need in needs if need.is_single or layouts.fits(first.card, per_node, need.devices)]
            self._add_bundles(part.cut, possible, most, (0, changes), first.whole_slices)
        return [part.cut, *(group.kept for group in part.groups)]

    def _add_bundles(
        self,
        into: Bin,
        needs: Sequence[Need],
        on_one_node: Mapping[Kind, int],
        nodes: tuple[int, Mapping[int, int]],
        whole_slices: int,
    ) -> None:
        for need in needs:
            if not need.is_single and all(count <= on_one_node.get(kind, 0) for kind, count in need.devices):
                into.bundles[need] = self.program.variable(self._most[need])
                self._count(need, into.bundles[need], 1, whole_slices)
        for kind, (constant, offered) in into.offers.items():
            if taken := _taken(into, kind):
                self.program.require(taken | {variable: -n for variable, n in offered.items()}, most=constant)
            # A node with 7 of a kind has room for only 3 pairs.
            for size in sorted(set(taken.values()) - {1}):
                times = on_one_node[kind] // size
                sets = {variable: count // size for variable, count in taken.items()}
                self.program.require(sets | {each: -n * times for each, n in nodes[1].items()}, most=nodes[0] * times)

    def _add_zone(self, needs: Sequence[Need], whole_slices: int, bins: Sequence[Bin]) -> None:
        """A pod with one device can have whatever is left on any of these nodes."""
        used: dict[Kind, Counter[int]] = defaultdict(Counter)
        constants = Counter[Kind]()
        for each in bins:
            for kind, (constant, offered) in each.offers.items():
                constants[kind] += constant
                used[kind].update(_taken(each, kind))
                used[kind].subtract(offered)
        for need in needs:
            if need.is_single and (kind := need.devices[0][0]) in used:
                flow = self.program.variable(self._most[need], is_integer=False)
                used[kind][flow] = 1
                self._count(need, flow, 1, whole_slices)
        for kind, terms in used.items():
            self.program.require(terms, most=constants[kind])


def _taken(within: Bin, kind: Kind) -> dict[int, int]:
    return {variable: count for need, variable in within.bundles.items() for own, count in need.devices if own == kind}


def state_of(node: GpuNode, placed: Sequence[Need], running: int, *, drain: bool) -> State:
    room = layouts.devices(Counter(dict(node.offers)) - Counter(dict(layouts.total(tuple(n.devices for n in placed)))))
    if node.obstacle or (running and not drain):
        return State(room, False)
    return State(room, True, dict(node.offers).get(WHOLE_GPU, 0), running, frozenset(Counter(placed).items()))
