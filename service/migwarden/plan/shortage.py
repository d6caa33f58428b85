"""What a plan cannot serve: for whom, why, and how many more cards would do."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from migwarden.gpus import cards
from migwarden.gpus.cards import Card
from migwarden.gpus.kinds import Kind
from migwarden.plan import layouts
from migwarden.plan.demand import Need
from migwarden.plan.fleet import GpuNode
from migwarden.plan.program import Budget, Program


@dataclass(frozen=True)
class Shortage:
    namespace: str
    # One pod's devices.
    devices: dict[str, int]
    count: int
    cause: str


@dataclass(frozen=True)
class MoreCards:
    model: str
    # Those that the new nodes have to be in.
    pools: list[str]
    count: int


def explained(
    short: Mapping[Need, Counter[str]], nodes: Sequence[GpuNode], held: set[str]
) -> tuple[list[Shortage], list[MoreCards]]:
    """`held` names the nodes that stay as they are because pods run on them."""

    @cache
    def unlike(names: frozenset[str]) -> list[GpuNode]:
        own = (node for node in nodes if node.name in names)
        return list({(node.card, len(node.today), node.obstacle, node.name in held): node for node in own}.values())

    shortages = []
    lacking: dict[tuple[Card, tuple[str, ...]], Counter[Kind]] = defaultdict(Counter)
    for need, shares in short.items():
        within, count = unlike(need.nodes), shares.total()
        able = [node for node in within if node.card and _has(node.card, need)]
        models = [card for card in cards.CARDS.values() if _has(card, need)]
        if models:
            card = next((node.card for node in able if node.card), models[0])
            lacking[card, next((node.pools for node in (*able, *within)), ())].update(
                {kind: n * count for kind, n in need.devices}
            )
        cause = _cause(need, within, able, models, held)
        devices = {layouts.name_of(kind): n for kind, n in need.devices}
        shortages += [Shortage(namespace, devices, share, cause) for namespace, share in shares.items()]
    more = [MoreCards(card.model, list(pools), _cards_for(card, own)) for (card, pools), own in lacking.items()]
    return sorted(shortages, key=lambda each: each.namespace), sorted(more, key=lambda each: (each.pools, each.model))


def _has(card: Card, need: Need) -> bool:
    return all(layouts.can_offer(card, kind) for kind, _ in need.devices)


def _cause(need: Need, within: list[GpuNode], able: list[GpuNode], models: list[Card], held: set[str]) -> str:
    names = " and ".join(layouts.name_of(kind) for kind, _ in need.devices)
    if not models:
        return f"no card that migwarden knows has {names}"
    if not within:
        return "there is no GPU node that it may use"
    if not able:
        return f"no card that it may use has {names}; these do: {', '.join(card.model for card in models)}"
    planned = [node for node in able if not node.obstacle]
    if not planned:
        return f"its nodes cannot be planned for, such as {able[0].name}: {able[0].obstacle}"
    if not any(node.card and layouts.fits(node.card, len(node.today), need.devices) for node in planned):
        return "no node has enough cards for one pod's devices"
    if any(node.name in held for node in planned):
        return "too few cards, or they are on nodes with running pods, which only --drain changes"
    return "too few cards"


def _cards_for(card: Card, wanted: Counter[Kind]) -> int:
    program = Program(Budget(10))
    options = (*layouts.full(card, frozenset(wanted).intersection(layouts.profiles(card))), layouts.WHOLE)
    counts = {program.variable(wanted.total()): dict(layout) for layout in options}
    for kind, count in wanted.items():
        program.require({variable: layout.get(kind, 0) for variable, layout in counts.items()}, least=count)
    fewest = dict.fromkeys(counts, -1)
    return -program.maximize(fewest).of(fewest)
