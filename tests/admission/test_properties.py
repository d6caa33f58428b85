import copy
from dataclasses import replace
from datetime import UTC, datetime
from random import Random

import jsonpatch
import pytest

from migwarden.admission import authorship, verdict
from migwarden.admission.predict import predict
from migwarden.admission.review import Review
from migwarden.admission.rules import gpu_grants
from migwarden.gpus import kinds
from migwarden.kube import defaulting
from migwarden.kube.pod import as_pod
from migwarden.validation import load_policy
from tests.builders import SMALL, facts_of, pod, quota
from tests.cases import CLASSES, POLICIES
from tests.generators import GRANT_KEYS, NAMESPACES, random_pod, random_policy


def generated(seed, policies=40):
    """Each namespace under each of many policies."""
    rng = Random(seed)
    for resolver in (random_policy(rng) for _ in range(policies)):
        for name, labels in NAMESPACES.items():
            if effective := resolver.namespace(name, labels):
                yield rng, resolver, effective, name, labels


@pytest.mark.parametrize("seed", range(5))
def test_the_quotas_gpu_keys_are_all_that_the_grant_lets_in(seed):
    generous = quota({kinds.Kind(resource).quota_key: 99 for resource in GRANT_KEYS.values()})
    for _, resolver, effective, name, labels in generated(seed):
        hard = effective.hard(labels)
        counted = {resource for resource in GRANT_KEYS.values() if hard.get(kinds.Kind(resource).quota_key, "0") != "0"}
        if effective.gpus is None:
            assert not counted
            continue
        for others in ([], [generous]):
            facts = facts_of(resolver, name, labels, others).once_enforced(effective)
            reviews = {
                each: Review(as_pod(pod(gpus={each: 1})), effective, resolver, facts) for each in GRANT_KEYS.values()
            }
            admitted = {each for each, review in reviews.items() if not list(gpu_grants.check(review))}
            assert admitted <= counted if effective.shares else admitted == counted


def with_unknown_fields(value, path=()):
    """A field that no Kubernetes has yet, in every object that is not a map of names."""
    if isinstance(value, list):
        return [with_unknown_fields(item, path) for item in value]
    if not isinstance(value, dict) or path[-1:] in [
        (key,) for key in ("labels", "annotations", "requests", "limits", "nodeSelector")
    ]:
        return value
    return {key: with_unknown_fields(item, (*path, key)) for key, item in value.items()} | {"future": "/".join(path)}


def unknown_fields(value):
    if isinstance(value, list):
        return {each for item in value for each in unknown_fields(item)}
    if not isinstance(value, dict):
        return set()
    return unknown_fields(list(value.values())) | ({value["future"]} if "future" in value else set())


@pytest.mark.parametrize("seed", range(10))
def test_a_patch_applies_keeps_unknown_fields_and_leaves_nothing_for_a_second_pass(seed):
    for rng, resolver, effective, name, labels in generated(seed, policies=80):
        facts = facts_of(resolver, name, labels, CLASSES)
        facts = replace(facts, limit_ranges=[]) if rng.random() < 0.3 else facts
        document = with_unknown_fields(random_pod(rng))
        defaulting.requests_from_limits(document)
        as_written = as_pod(document)
        written = authorship.everything_in(as_written)
        defaulting.limit_range_defaults(document, facts.limit_ranges)
        defaulting.priority(document, facts.classes)

        review = Review(as_pod(document), effective, resolver, facts)
        patched = jsonpatch.apply_patch(document, copy.deepcopy(verdict.mutate(review, written).patch))
        assert as_pod(patched) == review.pod
        # A term that rules out every pool is dropped whole.
        assert {
            each for each in unknown_fields(document) - unknown_fields(patched) if "nodeSelectorTerms/" not in each
        } == set()
        for old, new in zip(as_written.all_containers, review.pod.all_containers, strict=True):
            assert old.requests.items() <= new.requests.items()
            assert all(new.limits[name] == amount for name, amount in old.limits.items() if name != "cpu")

        defaulting.requests_from_limits(patched)
        assert verdict.mutate(Review(as_pod(patched), effective, resolver, facts), written).patch == []


def test_an_exception_holds_through_its_last_day():
    resolver = load_policy(POLICIES["research"]).resolver
    study = pod(kind="training", gpus={SMALL: 3}, labels={"experiment": "scaling"})
    assert not predict(
        study, resolver, facts_of(resolver, "speech", now=datetime(2099, 1, 31, 23, 59, tzinfo=UTC))
    ).violations
    assert predict(study, resolver, facts_of(resolver, "speech", now=datetime(2099, 2, 1, tzinfo=UTC))).violations
