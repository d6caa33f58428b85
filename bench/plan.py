"""`migwarden plan` on seeded fleets: its time, and what it serves against two simple ways of cutting cards."""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bench.results import Row, at_least, at_most
from bench.sizes import Sizes
from migwarden.gpus import cards, kinds
from migwarden.gpus.cards import Card
from migwarden.gpus.kinds import WHOLE_GPU, Kind
from migwarden.plan import demand, fleet, layouts, planner
from migwarden.plan.demand import Demand
from migwarden.plan.fleet import GpuNode
from migwarden.plan.layouts import Devices
from migwarden.validation import parse_policy

_MODELS = ("A100-40GB", "A100-80GB", "H100-NVL", "H200")
_POOLS = 8
# What the grants come to, as a share of the cards' slices.
_LOADS = (0.6, 0.9, 1.0, 1.2)
_FIRST_SEED = 100


def _policy(rng: random.Random, nodes: int, load: float) -> dict[str, Any]:
    """Two projects for each node. Each has one to three pools, and one to three kinds that those can offer."""
    sizes = Counter(rng.choices(range(_POOLS), [rng.uniform(1, 3) for _ in range(_POOLS)], k=nodes))
    pools = {f"pool-{n}": {"model": _MODELS[n % 4], "nodes": sizes[n], "perNode": rng.choice((4, 8))} for n in sizes}
    room = {name: 7 * int(str(own["nodes"])) * int(str(own["perNode"])) for name, own in pools.items()}
    projects, each = {}, load * sum(room.values()) / (2 * nodes)
    for number in range(2 * nodes):
        own = list(dict.fromkeys(rng.choices(list(room), list(room.values()), k=rng.randint(1, 3))))
        plain = [profile.name for profile in cards.CARDS[str(pools[own[0]]["model"])].profiles[1:-1]]
        wanted = rng.sample(["gpu", *plain], rng.randint(1, 3))
        shares = {key: rng.uniform(0, 2) * each / len(wanted) / (kinds.parse(key).slices or 7) for key in wanted}
        gpus = {key: int(share + rng.random()) for key, share in shares.items()}
        projects[f"project-{number}"] = {"nodePools": own, "gpus": gpus}
    node_pools = {name: {"selector": {"pool": name}, "cards": own} for name, own in pools.items()}
    return {"version": 1, "nodePools": node_pools, "projects": projects}


def _cut(node: GpuNode, each: list[Devices]) -> GpuNode:
    offers = layouts.total(tuple(each))
    return replace(node, offers=offers, today=layouts.split(_card(node), len(each), offers) or ())


def _card(node: GpuNode) -> Card:
    return cards.CARDS[node.model]


def _balanced(node: GpuNode) -> GpuNode:
    _, _, three, two, _, one, _ = layouts.profiles(_card(node))
    return _cut(node, [layouts.devices({one: 2, two: 1, three: 1})] * len(node.today))


def _first_fit(nodes: list[GpuNode], wanted: Demand) -> list[GpuNode]:
    """The largest devices first, each on the first card that has room for it."""
    cut = {node.name: [Counter[Kind]() for _ in node.today] for node in nodes}
    for need in sorted(wanted.open, key=lambda need: -demand.slices_of(need.devices)):
        left, kind = wanted.open[need].total(), need.devices[0][0]
        for node in (node for node in nodes if node.name in need.nodes and layouts.can_offer(_card(node), kind)):
            for card in cut[node.name]:
                while left and layouts.fits(_card(node), 1, layouts.devices(card + Counter([kind]))):
                    card[kind] += 1
                    left -= 1
    return [_cut(node, [layouts.devices(card or {WHOLE_GPU: 1}) for card in cut[node.name]]) for node in nodes]


def _short(nodes: list[GpuNode], wanted: Demand, *, may_change: bool) -> int:
    """Fixed layouts get the best assignment of pods too."""
    busy = {} if may_change else {node.name: 1 for node in nodes}
    return demand.slices_of(planner.planned(nodes, wanted, busy).short)


def measure(sizes: Sizes) -> Iterator[Row]:
    count = sizes.large // 10
    seconds: dict[tuple[str, int], list[float]] = {}
    gains: dict[str, list[float]] = {"all-balanced": [], "first-fit by size": []}
    unproven = 0
    for seed in range(_FIRST_SEED, _FIRST_SEED + 2 * len(_LOADS)):
        for size in (count, 10 * count):
            rng, now = random.Random(seed), datetime.now(UTC)
            resolver = parse_policy(json.dumps(_policy(rng, size, _LOADS[seed % len(_LOADS)])).encode()).resolver
            projects = {name: resolver.project(name) for name in resolver.policy.projects}
            whole = fleet.of_pools(resolver)
            mixes = {
                model: layouts.full(card, frozenset(layouts.profiles(card))) for model, card in cards.CARDS.items()
            }
            in_use = [_cut(node, [rng.choice(mixes[node.model][:6])] * len(node.today)) for node in whole]
            for start, nodes in (("whole cards", whole), ("cut cards", in_use)):
                running = {node.name: 1 for node in nodes if start == "cut cards" and rng.random() < 0.3}
                started = time.perf_counter()
                wanted = demand.of_grants(projects, nodes, (), now)
                unproven += planner.planned(nodes, wanted, running).gap is not None
                seconds.setdefault((start, size), []).append(time.perf_counter() - started)
            if size == count:
                asked = sum(demand.slices_of(need.devices) * own.total() for need, own in wanted.open.items())
                ours = asked - _short(whole, wanted, may_change=True)
                for name, theirs in zip(gains, (list(map(_balanced, whole)), _first_fit(whole, wanted)), strict=True):
                    gains[name].append(ours / (asked - _short(theirs, wanted, may_change=False)))
    for start in ("whole cards", "cut cards"):
        small, large = seconds[start, count], seconds[start, 10 * count]
        detail = f"the slowest of {len(small)}; median {statistics.median(small):.2f}"
        yield at_most(f"plan for {count:,} nodes, from {start}", max(small), 2, "s", detail)
        yield at_most(f"ten times that, from {start}", sum(large) / sum(small), 10, "x", f"slowest {max(large):.1f} s")
    yield at_most("plans not proven best", unproven, 0)
    for name, own in gains.items():
        detail = f"the least; median {statistics.median(own):.2f}, most {max(own):.2f}"
        yield at_least(f"slices served, against {name}", min(own), 1, "x", detail)
    yield _command(count)


def _command(nodes: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "policy.yaml").write_text(json.dumps(_policy(random.Random(_FIRST_SEED), nodes, 0.9)))
        times = {}
        for name in ("validate", "plan"):
            started = time.perf_counter()
            subprocess.run([sys.executable, "-m", "migwarden", name], cwd=folder, capture_output=True, check=False)
            times[name] = time.perf_counter() - started
    return Row(f"the command for {nodes:,} nodes", f"{times['plan']:.2f} s (validate: {times['validate']:.2f} s)")
