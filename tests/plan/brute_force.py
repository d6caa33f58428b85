"""Tries every placement on every card. It shares nothing with the planner, not even the table of geometry."""

from collections import Counter
from functools import cache
from itertools import combinations_with_replacement, product

# By profile: the slots that it takes, and where it may start.
_SEVEN = {"1g": (1, range(7)), "1g2": (2, (0, 2, 4, 6)), "2g": (2, (0, 2, 4)), "3g": (4, (0, 4)), "4g": (4, (0,))}
_SEVEN["7g"] = (8, (0,))
_H100 = {"1g.12gb": "1g", "1g.12gb+me": "1g", "1g.24gb": "1g2", "2g.24gb": "2g", "3g.47gb": "3g", "4g.47gb": "4g"}
_A100 = {"1g.5gb": "1g", "1g.10gb": "1g2", "2g.10gb": "2g", "3g.20gb": "3g", "4g.20gb": "4g", "7g.40gb": "7g"}
GEOMETRY = {
    "H100-NVL": {name: _SEVEN[shape] for name, shape in _H100.items()},
    "A100-40GB": {name: _SEVEN[shape] for name, shape in _A100.items()},
    "A30": {"1g.6gb": (1, range(4)), "2g.12gb": (2, (0, 2)), "4g.24gb": (4, (0,))},
}
WHOLE = (("gpu", 1),)


def frozen(counts):
    return tuple(sorted((name, count) for name, count in dict(counts).items() if count))


@cache
def layouts(model):
    """Every set of instances that do not overlap, full or not."""
    grown = [((), 0)]
    for name, (width, starts) in GEOMETRY[model].items():
        for mask in ((2**width - 1) << start for start in starts):
            grown += [((*names, name), used | mask) for names, used in grown if not used & mask]
    return sorted({frozen(Counter(names)) for names, _ in grown if sum("+me" in name for name in names) < 2} | {WHOLE})


@cache
def _offers(model, cards, wanted):
    own = [each for each in layouts(model) if wanted.issuperset(dict(each)) or each == WHOLE]
    sums = (sum(map(Counter, map(dict, mix)), Counter()) for mix in combinations_with_replacement(own, cards))
    return set(map(frozen, sums))


def slices(devices, model):
    return sum(count * ((4 if model == "A30" else 7) if name == "gpu" else int(name[0])) for name, count in devices)


@cache
def _loads(offers, pods):
    """Every choice of how many of each sort of pod run on a node that offers this."""
    found = []
    for counts in product(*(range(most + 1) for _, most in pods)):
        taken = Counter()
        for (devices, _), count in zip(pods, counts, strict=True):
            taken.update({name: each * count for name, each in devices})
        if taken <= Counter(dict(offers)):
            found.append(counts)
    return found


def best(nodes, pods, *, drain, may_change=True):
    """Whether all fit, the slices served if not, and then the pods disturbed, nodes changed and cards left whole.

    A node is (name, model, cards, running pods). A sort of pod is (devices, the names of its nodes, count).
    """
    wanted = frozenset(name for devices, _, _ in pods for name, _ in devices)
    # By how many of each sort have a place: the best scores, with and without the slices that they come to.
    states = {(0,) * len(pods): ((0, 0, 0, 0), (0, 0, 0))}
    for name, model, cards, running in nodes:
        today = frozen(sum(map(Counter, cards), Counter()))
        others = _offers(model, len(cards), wanted) if may_change and (drain or not running) else ()
        here = tuple((devices, count if name in within else 0) for devices, within, count in pods)
        options = {}
        for offers in {today, *others}:
            cost = (-running * (offers != today), -(offers != today), dict(offers).get("gpu", 0))
            for load in _loads(offers, here):
                options[load] = max(options.get(load, cost), cost)
        following = {}
        for (counts, (with_slices, without)), (load, cost) in product(states.items(), options.items()):
            key = tuple(map(sum, zip(counts, load, strict=True)))
            if all(count <= pod[2] for count, pod in zip(key, pods, strict=True)):
                served = sum(count * slices(pod[0], model) for count, pod in zip(load, pods, strict=True))
                new = (_plus(with_slices, (served, *cost)), _plus(without, cost))
                following[key] = tuple(map(max, new, following.get(key, new)))
        states = following
    everything = tuple(count for _, _, count in pods)
    return (True, None, *states[everything][1]) if everything in states else (False, *max(states.values())[0])


def _plus(one, other):
    return tuple(map(sum, zip(one, other, strict=True)))
