import random
from collections import Counter

import pytest

from migwarden.gpus import cards, kinds
from migwarden.plan import layouts, planner, presented
from migwarden.plan.demand import Demand, Need
from migwarden.plan.fleet import GpuNode
from tests.generators import SEEDS
from tests.plan import brute_force

FLEETS_PER_SEED = 25


def devices(counts):
    return layouts.devices({kinds.parse(name): count for name, count in dict(counts).items()})


def random_fleet(rng):
    models = rng.sample(sorted(brute_force.GEOMETRY), rng.randint(1, 2))
    nodes = []
    for number in range(rng.randint(1, 4)):
        model = rng.choice(models)
        options = [brute_force.WHOLE] * 30 + brute_force.layouts(model)
        nodes.append(
            (
                f"n{number}",
                model,
                [dict(rng.choice(options)) for _ in range(rng.randint(1, 2))],
                rng.choice((0, 0, 0, 1, 3)),
            )
        )
    pods = {}
    for _ in range(rng.randint(1, 3)):
        names = ["gpu", *brute_force.GEOMETRY[rng.choice(models)]]
        asked = Counter(rng.choices(rng.sample(names, 2), k=rng.choice((1, 1, 2, 3))))
        within = frozenset(node[0] for node in nodes if rng.random() < 0.85)
        pods[brute_force.frozen(asked), within] = rng.randint(1, 5)
    return nodes, [(*key, count) for key, count in pods.items()]


def planned(nodes, pods, drain):
    fleet, wanted = [], Demand()
    for name, model, own, _ in nodes:
        offers = layouts.total(tuple(map(devices, own)))
        today = layouts.split(cards.CARDS[model], len(own), offers)
        fleet.append(GpuNode(name, model, cards.CARDS[model], (), offers, today))
    for asked, within, count in pods:
        wanted.add("lab", Need(devices(asked), within), count)
    return presented.report(planner.planned(fleet, wanted, {node[0]: node[3] for node in nodes}, drain=drain))


@pytest.mark.parametrize("seed", SEEDS)
def test_no_placement_is_better_by_any_aim_and_planning_again_changes_nothing(seed):
    rng = random.Random(seed)
    for _ in range(FLEETS_PER_SEED):
        (nodes, pods), drain = random_fleet(rng), rng.random() < 0.4
        plan = planned(nodes, pods, drain)
        for node, before in zip(plan.nodes, nodes, strict=True):
            assert len(node.cards) == len(before[2])
            assert set(map(brute_force.frozen, node.cards)) <= set(brute_force.layouts(node.model))
        after = [(node.name, node.model, node.cards, node.running) for node in plan.nodes]
        fits, served, *_ = brute_force.best(after, pods, drain=False, may_change=False)
        changed = [node for node in plan.nodes if node.changed]
        whole = sum(card == {"gpu": 1} for node in plan.nodes for card in node.cards)
        reached = (fits, served, -sum(node.running for node in changed), -len(changed), whole)
        assert reached == brute_force.best(nodes, pods, drain=drain), (nodes, pods, drain)
        assert (plan.fits, plan.optimal) == (fits, True)
        if not fits and all(node.model != "A30" for node in plan.nodes):
            asked = sum(brute_force.slices(each, "") * count for each, _, count in pods)
            assert brute_force.slices(plan.short.items(), "") == asked - served
        assert planned(nodes, pods, drain) == plan
        assert not any(node.changed for node in planned(after, pods, drain).nodes)


def test_the_a100_has_its_19_full_layouts():
    plain = frozenset(map(kinds.parse, ("1g.5gb", "2g.10gb", "3g.20gb", "4g.20gb", "7g.40gb")))
    assert len(layouts.full_placements(cards.CARDS["A100-40GB"], plain)) == 19


@pytest.mark.parametrize("card", cards.CARDS.values(), ids=cards.CARDS)
def test_a_card_has_as_many_of_each_profile_as_nvidia_lists(card):
    most = [layouts.most_on(card, kind) for kind in layouts.profiles(card)]
    of_four = {"A30": [1, 2, 1, 4, 1], "RTX-PRO-6000": [1, 1, 2, 2, 1, 2, 4, 4, 1, 4]}
    assert most == of_four.get(card.model, [1, 1, 2, 3, 4, 7, 1])
    assert all(kind.is_known for kind in layouts.profiles(card))
    assert cards.named(card.model) is card


@pytest.mark.parametrize(
    ("product", "model"),
    [
        ("NVIDIA-A100-SXM4-40GB", "A100-40GB"),
        ("A100-PCIE-40GB", "A100-40GB"),
        ("NVIDIA-A100-80GB-PCIe", "A100-80GB"),
        ("NVIDIA-H100-80GB-HBM3", "H100-80GB"),
        ("NVIDIA-H100-PCIe", "H100-80GB"),
        ("NVIDIA-H100-NVL", "H100-NVL"),
        ("NVIDIA-H200-NVL", "H200"),
        ("NVIDIA-GH200-480GB", "GH200-96GB"),
        ("NVIDIA-GH200-144G-HBM3e", "GH200-144GB"),
        ("NVIDIA-GB200", "GB200"),
        ("NVIDIA-B200", "B200"),
        ("NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition", "RTX-PRO-6000"),
        ("NVIDIA-A30", "A30"),
        ("NVIDIA-RTX-A3000", None),
        ("NVIDIA-L40S", None),
    ],
)
def test_a_product_label_names_its_model(product, model):
    assert cards.named(product) is cards.CARDS.get(model)
