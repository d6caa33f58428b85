"""A plan as plain data, for JSON and for drawing."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

from migwarden.gpus.cards import Card
from migwarden.plan import layouts
from migwarden.plan.layouts import Devices
from migwarden.plan.planner import Plan
from migwarden.plan.shortage import MoreCards, Shortage


@dataclass(frozen=True)
class NodePlan:
    name: str
    model: str
    changed: bool
    cards: list[dict[str, int]]
    today: list[dict[str, int]]
    # GPU pods.
    running: int
    # Why it cannot be planned for. Its cards are then unknown.
    unplanned: str | None


@dataclass(frozen=True)
class PlanReport:
    fits: bool
    optimal: bool
    gap: str | None
    short: dict[str, int]
    shortages: list[Shortage]
    more_cards: list[MoreCards]
    spare: dict[str, int]
    notes: list[str]
    nodes: list[NodePlan]


@dataclass(frozen=True)
class Segment:
    # Empty for unused slots.
    profile: str
    slots: int


@dataclass(frozen=True)
class DrawnCards:
    """Cards in a row that look alike."""

    count: int
    today: list[Segment]
    planned: list[Segment]


@dataclass(frozen=True)
class DrawnNodes:
    """Nodes that look alike."""

    names: list[str]
    model: str
    changed: bool
    busy: bool
    cards: list[DrawnCards]


def _named(devices: Devices) -> dict[str, int]:
    return {layouts.name_of(kind): count for kind, count in devices}


def report(plan: Plan) -> PlanReport:
    nodes = [
        NodePlan(
            each.node.name,
            each.node.model,
            each.changed,
            list(map(_named, each.cards)),
            list(map(_named, each.node.today)),
            each.running,
            each.node.obstacle or None,
        )
        for each in plan.nodes
    ]
    short, spare, is_best = _named(plan.short), _named(plan.spare), plan.gap is None
    return PlanReport(not short, is_best, plan.gap, short, plan.shortages, plan.more_cards, spare, plan.notes, nodes)


def drawn(plan: Plan) -> list[DrawnNodes]:
    """Those that change come first."""
    alike = defaultdict(list)
    for each in sorted(plan.nodes, key=lambda each: not each.changed):
        if each.node.card and each.cards:
            alike[each.node.card, each.node.today, each.cards, each.changed, each.running > 0].append(each.node.name)
    return [
        DrawnNodes(names, card.model, changed, busy, _rows(card, today, planned))
        for (card, today, planned, changed, busy), names in alike.items()
    ]


def _rows(card: Card, today: tuple[Devices, ...], planned: tuple[Devices, ...]) -> list[DrawnCards]:
    pairs = groupby(zip(today, planned, strict=True))
    return [DrawnCards(len(list(run)), _segments(card, old), _segments(card, new)) for (old, new), run in pairs]


def _segments(card: Card, layout: Devices) -> list[Segment]:
    if layout == layouts.WHOLE:
        return [Segment("gpu", card.slots)]
    segments, end = [], 0
    for profile, start in layouts.placed(card, layout):
        segments += [Segment("", start - end), Segment(profile.name, profile.width)]
        end = start + profile.width
    return [segment for segment in (*segments, Segment("", card.slots - end)) if segment.slots]
