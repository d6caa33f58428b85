"""From nodes and demand to a plan."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from migwarden.gpus.kinds import WHOLE_GPU, Kind
from migwarden.plan import DEFAULT_SECONDS, demand, fleet, layouts, model, search, shortage
from migwarden.plan.demand import Demand, Need
from migwarden.plan.fleet import GpuNode
from migwarden.plan.layouts import Devices
from migwarden.plan.program import Budget
from migwarden.plan.shortage import MoreCards, Shortage
from migwarden.policy.resolver import Resolver


@dataclass(frozen=True)
class PlannedNode:
    node: GpuNode
    cards: tuple[Devices, ...]
    # Also where the cards stay, but its pods have to move.
    changed: bool
    running: int


@dataclass(frozen=True)
class Plan:
    nodes: list[PlannedNode]
    short: Devices
    shortages: list[Shortage]
    more_cards: list[MoreCards]
    # What the nodes will offer, and nobody needs.
    spare: Devices
    # What a better plan might do. None if there is none.
    gap: str | None
    notes: list[str]


def offline(resolver: Resolver, now: datetime, seconds: float = DEFAULT_SECONDS) -> Plan:
    """Every project's grant, on the `cards` of the policy's pools."""
    nodes = fleet.of_pools(resolver)
    projects = {name: resolver.project(name) for name in sorted(resolver.policy.projects)}
    plan = planned(nodes, demand.of_grants(projects, nodes, (), now), {}, seconds=seconds)
    if empty := sorted(resolver.pools.keys() - {pool for node in nodes for pool in node.pools}):
        plan.notes.append(f"These pools have no `cards`, so they count as empty: {', '.join(empty)}.")
    return plan


def planned(
    nodes: Sequence[GpuNode],
    wanted: Demand,
    running: Mapping[str, int],
    *,
    drain: bool = False,
    seconds: float = DEFAULT_SECONDS,
) -> Plan:
    """`running` has the number of GPU pods on each node."""
    placed = {node.name: wanted.placed.get(node.name, []) for node in nodes}
    narrowed = _narrower(nodes)
    states = {
        node.name: model.state_of(
            node, [narrowed(pod.need) for pod in placed[node.name]], running.get(node.name, 0), drain=drain
        )
        for node in nodes
    }
    needs = Counter({narrowed(pod.need): 0 for name, own in states.items() if own.may_change for pod in placed[name]})
    for need, own in wanted.open.items():
        needs[narrowed(need)] += own.total()
    outcome = search.best(nodes, states, needs, Budget(seconds))

    result = [_as_planned(node, outcome.offers.get(node.name), running.get(node.name, 0)) for node in nodes]
    askers: dict[Need, Counter[tuple[str, Need]]] = defaultdict(Counter)
    for need, own in wanted.open.items():
        askers[narrowed(need)].update({(namespace, need): count for namespace, count in own.items()})
    for pod in (pod for name in outcome.offers for pod in placed[name]):
        askers[narrowed(pod.need)][pod.namespace, pod.need] += 1
    lacking: dict[Need, Counter[str]] = defaultdict(Counter)
    for merged, count in outcome.short.items():
        shares = demand.in_proportion(askers[merged], dict.fromkeys(askers[merged], 1), count)
        for (namespace, need), share in (+Counter(shares)).items():
            lacking[need][namespace] = share
    held = set() if drain else {name for name, count in running.items() if count}
    shortages, more_cards = shortage.explained(lacking, nodes, held)

    short = _sum(outcome.short.items())
    offered = Counter[Kind]()
    for name, state in states.items():
        offered.update(dict(outcome.offers.get(name, state.room)))
    spare = offered + short - _sum((need, own.total()) for need, own in askers.items())
    left_out = ", ".join(sorted(map(layouts.name_of, wanted.left_out)))
    notes = [f"These are no MIG profiles or whole cards, and were left out: {left_out}."] if left_out else []
    return Plan(result, layouts.devices(short), shortages, more_cards, layouts.devices(spare), outcome.gap, notes)


def _narrower(nodes: Sequence[GpuNode]) -> Callable[[Need], Need]:
    """Without the nodes that could never serve them, many needs are the same, and the program is far smaller."""
    by_kind: dict[Kind, set[str]] = defaultdict(set)
    for node in nodes:
        possible = (WHOLE_GPU, *layouts.profiles(node.card)) if node.card else ()
        for kind in (*possible, *dict(node.offers)):
            by_kind[kind].add(node.name)
    # Equal sets become one object, which compares at once.
    known: dict[frozenset[str], frozenset[str]] = {}

    @cache
    def narrowed(need: Need) -> Need:
        able = need.nodes.intersection(*(by_kind[kind] for kind, _ in need.devices))
        return Need(need.devices, known.setdefault(able, able))

    return narrowed


def _as_planned(node: GpuNode, offers: Devices | None, running: int) -> PlannedNode:
    if offers is None or node.card is None:
        return PlannedNode(node, node.today, False, running)
    cards = layouts.split(node.card, len(node.today), offers) or ()
    return PlannedNode(node, cards, cards != node.today or running > 0, running)


def _sum(needs: Iterable[tuple[Need, int]]) -> Counter[Kind]:
    found = Counter[Kind]()
    for need, times in needs:
        found.update({kind: count * times for kind, count in need.devices})
    return found
