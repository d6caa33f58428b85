"""What the cards are to serve."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import NamedTuple, TypeVar

from migwarden.gpus import amounts, cards, device_classes
from migwarden.gpus.amounts import ANY, SLICES
from migwarden.gpus.kinds import WHOLE_GPU, Amounts, Kind
from migwarden.plan import layouts
from migwarden.plan.fleet import GpuNode
from migwarden.plan.layouts import Devices
from migwarden.policy.effective import Effective

T = TypeVar("T")


class Need(NamedTuple):
    """One pod's devices, and the nodes of which one has to have them all."""

    devices: Devices
    nodes: frozenset[str]

    @property
    def is_single(self) -> bool:
        return len(self.devices) == 1 and self.devices[0][1] == 1


@dataclass(frozen=True)
class GpuPod:
    namespace: str
    need: Need
    # Empty while it waits.
    node: str = ""


@dataclass
class Demand:
    # How many of each need have no place yet, by namespace.
    open: dict[Need, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    # By node: the pods that hold devices there, and need others if it changes.
    placed: dict[str, list[GpuPod]] = field(default_factory=lambda: defaultdict(list))
    # Kinds that no layout gives, such as shares of a GPU.
    left_out: set[Kind] = field(default_factory=set)

    def add(self, namespace: str, need: Need, count: int) -> None:
        if unplanned := {kind for kind, _ in need.devices if not _is_planned(kind)}:
            self.left_out |= unplanned
        elif count and need.devices:
            self.open[need][namespace] += count


def _is_planned(kind: Kind) -> bool:
    return kind == WHOLE_GPU or device_classes.profile_of(kind) is not None


def slices_of(devices: Devices, whole: int = cards.MOST_SLICES) -> int:
    return sum((kind.slices or whole) * count for kind, count in devices)


def of_pods(pods: Iterable[GpuPod]) -> Demand:
    demand = Demand()
    for pod in pods:
        if pod.node:
            demand.placed[pod.node].append(pod)
        else:
            demand.add(pod.namespace, pod.need, 1)
    return demand


def of_grants(
    governed: Mapping[str, Effective], nodes: Sequence[GpuNode], pods: Sequence[GpuPod], now: datetime
) -> Demand:
    """Pods only tell the mix of a grant, and which of its devices must be on one node."""

    @cache
    def within(pools: tuple[str, ...] | None) -> tuple[frozenset[str], set[Kind]]:
        own = [node for node in nodes if pools is None or not set(pools).isdisjoint(node.pools)]
        possible = {kind for card in {node.card for node in own} if card for kind in layouts.profiles(card)}
        return frozenset(node.name for node in own), possible

    asked: dict[str, list[Devices]] = defaultdict(list)
    for pod in sorted(pods, key=lambda pod: not pod.node):
        asked[pod.namespace].append(pod.need.devices)
    by_department: dict[str | None, dict[tuple[str, Devices], int]] = defaultdict(dict)
    for namespace, effective in governed.items():
        own = _spelt_out(effective.grant_at(now) or {}, asked[namespace], within(effective.node_pools)[1])
        by_department[effective.department] |= {(namespace, devices): count for devices, count in own.items()}
    demand = Demand()
    for counts in filter(None, by_department.values()):
        limit = governed[next(iter(counts))[0]].department_limit or {}
        for key, most in sorted(limit.items(), key=lambda bound: bound[0] == SLICES):
            counts = in_proportion(counts, {each: amounts.measure(dict(each[1]), key) for each in counts}, most)
        for (namespace, devices), count in counts.items():
            demand.add(namespace, Need(devices, within(governed[namespace].node_pools)[0]), count)
    return demand


def _spelt_out(grant: Amounts, pods: Iterable[Devices], possible: set[Kind]) -> Counter[Devices]:
    """A grant as pods that take all of it."""
    left, found = dict(grant), Counter[Devices]()
    for pod in pods:
        takes = {key: amounts.measure(dict(pod), key) for key in (*dict(pod), *grant.keys() & {SLICES})}
        if all(count <= left.get(key, 0) for key, count in takes.items()):
            left = amounts.plus(left, {key: -count for key, count in takes.items()})
            found[pod] += 1
    room = left.pop(SLICES, None)
    counted = {kind: count for kind, count in left.items() if 0 < count < ANY}
    if room is not None:
        counted = in_proportion(counted, {kind: kind.slices for kind in counted}, room)
        if free := [kind for kind, count in left.items() if count == ANY]:
            smallest = min(free, key=lambda kind: (kind not in possible, kind.slices, len(kind.resource), kind))
            counted[smallest] = (room - amounts.measure(counted, SLICES)) // smallest.slices
    found.update({((kind, 1),): count for kind, count in counted.items()})
    return +found


def in_proportion(counts: Mapping[T, int], sizes: Mapping[T, int], most: int) -> dict[T, int]:
    """Lower the counts by one factor, until their sizes add up to `most` at the most. What has no size stays."""
    whole = sum(sizes[key] * count for key, count in counts.items())
    if whole <= most:
        return dict(counts)
    lowered = {key: count * most // whole if sizes[key] else count for key, count in counts.items()}
    room = most - sum(sizes[key] * count for key, count in lowered.items())
    by_remainder = sorted(counts, key=lambda key: -(counts[key] * most % whole))
    while fitting := [key for key in by_remainder if lowered[key] < counts[key] and sizes[key] <= room]:
        for key in fitting:
            if sizes[key] <= room:
                lowered[key] += 1
                room -= sizes[key]
    return lowered
