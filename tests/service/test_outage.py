"""The outage promise, with the real API server evaluating our conditions and no service at all."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from migwarden.admission import evaluate, kubernetes_defaults
from migwarden.admission.pod import as_pod
from migwarden.admission.review import Review
from migwarden.policy import gpus
from migwarden.render import classes, registrations
from migwarden.validation import check_policy
from tests.builders import SMALL, facts_of, in_namespace, pod
from tests.cases import CLASSES
from tests.generators import NAMESPACES, random_pod, random_policy


@pytest.fixture(scope="module")
def cluster(sandbox):
    for name, labels in NAMESPACES.items():
        sandbox.create_namespace(name, labels)
    for each in CLASSES:
        sandbox.api.create(each).check()
    return sandbox


def register(cluster, resolver, mark):
    for each in classes.priority_classes(resolver):
        if not cluster.api.apply(each).ok:
            cluster.api.delete(each).check()
            cluster.api.create(each).check()
    _, validating = registrations.registrations(resolver, {})
    # An entry of the test's own shows when the API server has taken the registration up.
    rules = [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}]
    sentinel = {"name": f"{mark}.test.example", "rules": rules, "failurePolicy": "Fail", "matchConditions": []}
    validating["webhooks"].append(validating["webhooks"][0] | sentinel)
    cluster.api.apply(validating).check()
    probe = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "probe"}}
    cluster.wait_until(lambda: sentinel["name"] in cluster.api.create(probe, dry_run=True).message, "the registration")


def could_be_denied(review):
    """Whether a rule that the conditions do not work out in full applies to this pod."""
    effective = review.effective
    rules = effective.workloads[review.workload_type].rules if effective.workloads else ()
    if review.gpus and (effective.gpus is not None or effective.node_pools or any(map(gpus.is_mig, review.gpus))):
        return True
    return any(rule.key not in ("images", "labels") and (review.gpus or not rule.spares_plain_pods) for rule in rules)


@pytest.mark.parametrize("seed", range(4))
def test_every_pod_that_would_be_denied_waits_and_no_pod_that_no_rule_could_deny(cluster, seed):
    rng, outcomes = Random(seed), Counter()
    for number in range(10):
        resolver = random_policy(rng)
        register(cluster, resolver, f"p{seed}-{number}")
        for name, labels in list(NAMESPACES.items()) * 15:
            document = in_namespace(random_pod(rng, [*resolver.classes, "low", "low-polite", "urgent"]), name)
            response = cluster.api.create(document, dry_run=True)
            if response.status == 422:
                continue
            facts = replace(facts_of(resolver, name, labels, CLASSES), quotas=[], limit_ranges=[])
            kubernetes_defaults.requests_from_limits(document)
            kubernetes_defaults.priority(document, facts)
            review = Review(as_pod(document), resolver.namespace(name, labels), resolver, facts)
            violations = [] if review.effective.observe else evaluate.violations(review)
            context = (name, document, resolver.policy.as_written())
            if response.ok:
                assert not violations, context
                outcomes["started"] += 1
                continue
            assert "failed calling webhook" in response.message, response.message
            outcomes.update(each.code for each in violations)
            # A project that carries another tier's label meets that tier's entry as well.
            mislabelled = name == "q" and review.effective.tier != "high" and not review.effective.observe
            assert violations or mislabelled or (not review.effective.observe and could_be_denied(review)), context
    assert outcomes["started"] > 100
    assert {"mig-no-quota", "mig-not-granted", "visible-devices", "priority-above-tier"} < outcomes.keys()


def test_ten_thousand_projects_with_the_longest_names_fit_in_etcd(cluster):
    projects = {f"p{number:062}": {"tier": "t", "gpus": {"1g.12gb": 1}} for number in range(10_000)}
    register(
        cluster, check_policy({"version": 1, "tiers": {"t": {"priority": 1}}, "projects": projects}).resolver, "large"
    )
    last = max(projects)
    cluster.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": last}}).check()
    cluster.wait_until(
        lambda: cluster.api.create(pod(namespace=last, priorityClassName="tier-t"), dry_run=True).ok, "a plain pod"
    )
    assert "projects-0" in cluster.api.create(pod(namespace=last, gpus={SMALL: 1}), dry_run=True).message
