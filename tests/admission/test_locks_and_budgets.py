"""Whatever narrower scopes say, in any policy that loads, a lock holds and so does a budget."""

from collections import Counter
from random import Random

import pytest

from migwarden.admission.predict import predict, predict_claim
from migwarden.admission.review import Review
from migwarden.admission.rules import workload_rules
from migwarden.gpus import kinds
from migwarden.gpus.device_classes import kind_by_name
from migwarden.kube import dra, quantity
from migwarden.kube.pod import as_pod
from migwarden.problems import PolicyError
from migwarden.validation import check_policy
from tests.builders import facts_of, pod
from tests.cases import CLASSES
from tests.generators import GRANT_KEYS, SEEDS, random_pod, random_rules, random_scope, some

GPU_CLASSES = ("gpu.nvidia.com", "mig.nvidia.com", "vfio.gpu.nvidia.com")


def policy_of(cluster, tier, department, project, **more):
    return {
        "version": 1,
        "cluster": cluster,
        "tiers": {"t": tier | {"priority": 1000}},
        "departments": {"d": department},
        "projects": {"p": project | {"tier": "t", "department": "d"}},
        "nodePools": {name: {"selector": {"pool": name}} for name in ("a100", "h100")},
        **more,
    }


def loaded(data):
    try:
        return check_policy(data).resolver
    except PolicyError:
        return None


def narrower(rng, kind, key):
    """Anything at all, with a leaning towards what might get round the lock."""
    rule = rng.choice(
        [None, {"locked": False}, random_rules(rng, 1)[key], random_rules(rng, 1)[key] | {"locked": True}]
    )
    attempts = some(
        rng, 0.4, mode=["observe", "observe", "enforce", None], workloads=[None, {kind: {"rules": {key: rule}}}]
    )
    return (random_scope(rng) if rng.random() < 0.5 else {}) | attempts


@pytest.mark.parametrize("seed", SEEDS)
def test_no_setting_below_a_lock_lets_in_a_pod_that_the_lock_forbids(seed):
    rng, seen = Random(seed), Counter()
    while seen["policies"] < 150:
        depth, kind = rng.randrange(3), rng.choice(["all", "all", "other", "training"])
        key, rule = rng.choice(list(random_rules(rng, 1).items()))
        lock = {"mode": "enforce", "workloads": {kind: {"rules": {key: rule | {"locked": True}}}}}
        wider = [some(rng, 0.3, mode=["observe"]) for _ in range(depth)]
        lifted = [{"namespace": "p", "rule": key, "until": "2099-01-01", "reason": "A test"}] * (rng.random() < 0.3)
        below = [narrower(rng, kind, key) for _ in range(3 - depth)]
        resolver = loaded(policy_of(*wider, lock, *below, exceptions=lifted))
        alone = loaded(policy_of(*wider, lock, *[{}] * len(below)))
        if resolver is None or alone is None:
            continue
        seen["policies"] += 1
        facts = facts_of(resolver, "p", objects=CLASSES)
        for _ in range(12):
            prediction = predict(random_pod(rng, ["low-polite"]), resolver, facts)
            forbidden = list(workload_rules.check(Review(as_pod(prediction.pod), alone.project("p"), alone, facts)))
            assert prediction.violations or not forbidden, (resolver.policy.as_written(), prediction.pod)
            seen["observed" if resolver.project("p").observe else "enforced"] += bool(forbidden)
            seen["admitted"] += not prediction.violations
    assert min(seen.values()) > 20, seen


@pytest.mark.parametrize(
    ("modes", "holds"),
    [
        (("enforce", "enforce", "observe"), True),
        (("observe", "enforce", "observe"), True),
        (("enforce", "observe", "observe"), False),
        (("observe", None, None), False),
        (("observe", None, "enforce"), True),
    ],
)
def test_only_observe_at_or_above_a_lock_lifts_it(modes, holds):
    cluster, tier, project = ({"mode": mode} if mode else {} for mode in modes)
    tier |= {"workloads": {"all": {"rules": {"gpus": {"max": 2, "locked": True}}}}}
    resolver = check_policy(policy_of(cluster, tier, {}, project)).resolver
    assert bool(predict(pod(gpus={kinds.WHOLE_GPU.resource: 3}), resolver, facts_of(resolver, "p")).violations) == holds


def most_that_gets_in(resolver, name):
    """By resource or class: what admission lets in, and the quota then caps."""
    facts, effective = facts_of(resolver, name), resolver.project(name)
    hard = {
        key: quantity.parse(amount) // quantity.ONE for each in facts.quotas for key, amount in each.spec.hard.items()
    }
    found = Counter()
    for resource in GRANT_KEYS.values():
        codes = [each.code for each in predict(pod(gpus={resource: 1}), resolver, facts).violations]
        if not {"gpu-not-granted", "mig-not-granted", "mig-no-quota"} & set(codes):
            found[resource] = hard.get(kinds.Kind(resource).quota_key, 10**9)
    for each in GPU_CLASSES:
        # A class that is not listed shares the grant of its kind.
        is_beside = each in effective.device_classes or not kind_by_name(each)
        if is_beside and not predict_claim(dra.ClaimSpec.of_class(each, 1), resolver, facts, is_template=False):
            found[each] = hard.get(each + dra.QUOTA_SUFFIX, 10**9)
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_no_enforced_project_gets_past_its_departments_budget(seed):
    rng, seen = Random(seed), Counter()

    def scope():
        grants, classes = (some(rng, 0.3, **dict.fromkeys(keys, range(4))) for keys in (GRANT_KEYS, GPU_CLASSES))
        return some(rng, 0.4, gpus=[None, grants, grants], deviceClasses=[None, classes], mode=["enforce", "observe"])

    while seen["policies"] < 150:
        budget = some(rng, 0.7, **dict.fromkeys([*GRANT_KEYS, *GPU_CLASSES], range(6)))
        data = policy_of(scope(), scope(), scope() | {"gpuBudget": budget}, scope())
        data["projects"]["q"] = scope() | {"department": "d"}
        if (resolver := loaded(data)) is None:
            continue
        seen["policies"] += 1
        total = sum(
            (most_that_gets_in(resolver, name) for name in "pq" if not resolver.project(name).observe), Counter()
        )
        assert total <= Counter({GRANT_KEYS.get(key, key): count for key, count in budget.items()}), data
        seen.update("classes" if name in GPU_CLASSES else "resources" for name in total)
    assert min(seen["classes"], seen["resources"]) > 5, seen
