"""What the service tells a namespace of the policy means the same there as the whole policy."""

import json
from dataclasses import replace
from random import Random

import pytest

from migwarden.admission import verdict
from migwarden.admission.review import Review
from migwarden.kube.pod import as_pod
from migwarden.policy.excerpt import excerpt, joined
from migwarden.policy.resolver import Resolver
from migwarden.reports.explain import explain
from tests.builders import facts_of
from tests.generators import NAMESPACES, SEEDS, random_pod, random_policy


@pytest.mark.parametrize("seed", SEEDS)
def test_pods_get_the_same_changes_and_denials(seed):
    rng, denied = Random(seed), 0
    for _ in range(40):
        whole = random_policy(rng, exceptions=True)
        governed = {name: own for name, labels in NAMESPACES.items() if (own := whole.namespace(name, labels))}
        parts = {
            name: json.loads(json.dumps(excerpt(whole, name, NAMESPACES[name], own))) for name, own in governed.items()
        }
        for name, part in parts.items():
            labels, other = NAMESPACES[name], rng.choice(list(parts.values()))
            told = Resolver(joined(rng.choice([[part], [part, other], [other, part]]) if other is not part else [part]))
            assert explain(told, name, labels) == explain(whole, name, labels)
            facts, document, outcomes = facts_of(whole, name, labels), random_pod(rng), []
            for resolver in (whole, told):
                review = Review(as_pod(document), resolver.namespace(name, labels), resolver, replace(facts))
                outcomes.append((verdict.mutation(review).patch, verdict.denials(review)))
            assert outcomes[0] == outcomes[1]
            denied += bool(outcomes[0][1])
    assert denied > 10
