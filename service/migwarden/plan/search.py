"""Find the best layouts, aim by aim."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from migwarden.plan import layouts, packing
from migwarden.plan.demand import Need, slices_of
from migwarden.plan.fleet import GpuNode
from migwarden.plan.layouts import Devices
from migwarden.plan.model import Model, Part, State
from migwarden.plan.packing import Hand
from migwarden.plan.program import Budget, Solution, Terms

# What a better plan might do, for each aim.
_BETTER = (
    "serve up to {} more compute slices",
    "disturb up to {} fewer running pods",
    "change up to {} fewer nodes",
    "leave up to {} more cards whole",
)


@dataclass
class Outcome:
    # What each node that changes is to offer.
    offers: dict[str, Devices] = field(default_factory=dict)
    short: Counter[Need] = field(default_factory=Counter)
    # By aim: what this plan reaches, and what none can pass.
    reached: list[int] = field(default_factory=list)
    bounds: list[int] = field(default_factory=list)

    @property
    def gap(self) -> str | None:
        """None if no plan is better."""
        aims = zip(_BETTER, self.reached, self.bounds, strict=True)
        return next((words.format(bound - reached) for words, reached, bound in aims if reached < bound), None)

    @property
    def rank(self) -> tuple[int, ...]:
        return -sum(slices_of(need.devices) * count for need, count in self.short.items()), *self.reached[1:]


def best(nodes: Sequence[GpuNode], states: Mapping[str, State], needs: Mapping[Need, int], budget: Budget) -> Outcome:
    parts, earlier = _like_nodes(nodes, states, needs), []
    while True:
        model = Model(parts, states, needs, budget)
        outcome, failed = _attempt(model, needs)
        if outcome.gap is None:
            return outcome
        earlier.append(outcome)
        if not failed or budget.seconds <= 0:
            return max(earlier, key=lambda each: each.rank)
        parts = [half for index, part in enumerate(parts) for half in (_halves(part) if index in failed else [part])]


def _like_nodes(
    nodes: Sequence[GpuNode], states: Mapping[str, State], needs: Mapping[Need, int]
) -> list[Sequence[GpuNode]]:
    reaches = list(dict.fromkeys(need.nodes for need in needs))
    parts = defaultdict(list)
    for node in nodes:
        shape = (node.card, len(node.today)) if states[node.name].may_change else node.whole_slices
        parts[shape, *(node.name in reach for reach in reaches)].append(node)
    return list(parts.values())


def _halves(nodes: Sequence[GpuNode]) -> list[Sequence[GpuNode]]:
    return [nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]]


def _attempt(model: Model, needs: Mapping[Need, int]) -> tuple[Outcome, set[int]]:
    """With the parts in which pods with several devices found no node after all."""
    served, found, bounds = _solve(model, needs)
    values = model.program.in_whole_numbers(served, found)
    exact = Solution(values, 0)
    outcome = Outcome(bounds=bounds)
    outcome.reached = [exact.of(aim) for aim in (served, model.undisturbed, model.unchanged, model.whole)]
    outcome.short = +Counter({need: count - exact.of(model.gained[need]) for need, count in needs.items()})
    failed = set()
    for index, part in enumerate(model.parts):
        for need, variable, count in _deal(part, values, outcome.offers):
            outcome.short[need] += count
            outcome.reached[0] -= served[variable] * count
            failed.add(index)
    return outcome, failed


def _solve(model: Model, needs: Mapping[Need, int]) -> tuple[Terms, Solution, list[int]]:
    everything = sum(slices_of(need.devices) * count for need, count in needs.items())
    program, served = model.program, model.served
    today = found = program.maximize(served, zero=model.unchanged)
    if today.of(served) < everything:
        found = program.maximize(served, today)
    # Serving everybody comes first, even where a whole card of four slices has to do for that.
    if found.bound < everything and served != model.served_by_model:
        served = model.served_by_model
        today = program.maximize(served, today, zero=model.unchanged)
        found = program.maximize(served, found)
    bounds = [min(found.bound, everything)]
    if today.of(served) >= found.of(served):
        return served, today, [*bounds, 0, 0, 0]
    if found.of(model.served) == everything:
        # The same as the one sum below, but the solver makes far more of it.
        for need, count in needs.items():
            program.require(model.gained[need], least=count)
    else:
        program.require(served, least=found.of(served))
    for aim in (model.undisturbed, model.unchanged, model.whole):
        found = program.maximize(aim, found)
        program.require(aim, least=found.of(aim))
        bounds.append(found.bound)
    return served, found, bounds


def _deal(part: Part, values: Sequence[int], offers: dict[str, Devices]) -> Iterator[tuple[Need, int, int]]:
    """Note what changed nodes offer. Yields each need that lacks a node, its variable, and how many."""

    def deal(hands: list[Hand], deck: Counter[Devices], bundles: Mapping[Need, int]) -> Iterator[tuple[Need, int, int]]:
        pods = {need: values[variable] for need, variable in bundles.items() if values[variable]}
        return ((need, bundles[need], count) for need, count in packing.deal(hands, deck, pods).items())

    changed: list[GpuNode] = []
    for group in part.groups:
        count = values[group.changed]
        changed += group.nodes[:count]
        if group.kept.bundles:
            hands = [Hand(Counter(dict(group.state.room))) for _ in group.nodes[count:]]
            yield from deal(hands, Counter(), group.kept.bundles)
    hands = [Hand(Counter(), len(node.today)) for node in changed]
    yield from deal(hands, Counter({layout: values[each] for layout, each in part.cards.items()}), part.cut.bundles)
    offers |= {node.name: layouts.total(tuple(hand.cards)) for node, hand in zip(changed, hands, strict=True)}
