"""While the service is down, Kubernetes rejects every request that it might have denied, and lets the others in.

A real API server evaluates the webhooks' matchConditions here, and no service runs.
"""

from collections import Counter
from copy import deepcopy
from dataclasses import replace
from random import Random

import jsonpatch
import msgspec
import pytest

from migwarden.admission import verdict
from migwarden.admission.claim_review import ClaimReview
from migwarden.admission.review import Review, Update
from migwarden.admission.rules import RULES
from migwarden.kube import defaulting
from migwarden.kube.dra import Claim
from migwarden.kube.pod import as_pod
from migwarden.kube.quotas import Quota
from migwarden.render import classes, webhook_configurations
from migwarden.validation import check_policy
from tests.builders import SMALL, container, facts_of, in_namespace, pod
from tests.cases import CLASSES
from tests.generators import NAMESPACES, random_pod, random_policy
from tests.server.denied_requests import (
    CLAIMS,
    DENIED,
    NEW_PODS,
    NOT_FOR_A_TENANTS_CLAIM,
    ONLY_FOR_NEW_PODS,
    SHARED_POLICY,
    UPDATES,
)


@pytest.fixture(scope="module")
def cluster(each_version):
    sandbox = each_version
    for name, labels in NAMESPACES.items():
        sandbox.create_namespace(name, labels)
    for priority_class in CLASSES:
        sandbox.api.create(priority_class).check()
    return sandbox


def apply_webhooks(cluster, resolver, mark):
    for priority_class in classes.priority_classes(resolver).values():
        if not cluster.api.apply(priority_class).ok:
            cluster.api.delete(priority_class).check()
            cluster.api.create(priority_class).check()
    _, validating = webhook_configurations.configurations(resolver)
    # A webhook of the test's own shows when the API server has loaded the configuration.
    rules = [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}]
    sentinel = {"name": f"{mark}.test.example", "rules": rules, "failurePolicy": "Fail", "matchConditions": []}
    validating["webhooks"].append(validating["webhooks"][0] | sentinel)
    cluster.api.apply(validating).check()
    probe = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "probe"}}
    cluster.wait_until(lambda: sentinel["name"] in cluster.api.create(probe, dry_run=True).message, "the webhooks")


def as_admitted(cluster, document, facts):
    """With the defaults that the API server gives a new pod before it calls a validating webhook."""
    document, minor = deepcopy(document), int(cluster.kubernetes.removeprefix("1."))
    defaulting.on_decoding(document, minor)
    defaulting.before_validation(document, minor)
    defaulting.priority(document, facts.classes)
    return as_pod(document)


@pytest.mark.parametrize(
    ("check", "requests", "impossible"),
    [
        ("check", NEW_PODS, set()),
        ("check_update", UPDATES, ONLY_FOR_NEW_PODS),
        ("check_claim", CLAIMS, NOT_FOR_A_TENANTS_CLAIM),
    ],
    ids=["new pods", "updates", "claims"],
)
def test_every_denial_code_is_tried_in_an_outage(check, requests, impossible):
    """`try-again` is no rule's code. A running replica answers with it, to a request that was sent for validation."""
    codes = {code for rule in RULES if getattr(rule, check) for code in rule.codes}
    assert {request.code for request in requests} == codes - impossible, "add the code to denied_requests.py"


class TestEachDenialCode:
    @pytest.fixture(scope="class")
    @staticmethod
    def resolver(cluster):
        """Each request has a project of its own, so that no other rule's condition can hold it back."""
        apply_webhooks(cluster, check_policy({"version": 1, "cluster": {"mode": "observe"}}).resolver, "observing")
        for request in DENIED:
            cluster.create_namespace(str(request))
        for request in UPDATES:
            cluster.api.create(in_namespace(request.document, str(request))).check()
        projects = {str(request): request.project for request in DENIED}
        resolver = check_policy(SHARED_POLICY | {"projects": projects}).resolver
        apply_webhooks(cluster, resolver, "enforcing")
        return resolver

    @pytest.mark.parametrize("denied", DENIED, ids=str)
    def test_a_request_that_would_earn_it_is_rejected(self, cluster, resolver, denied):
        name = str(denied)
        document, effective = in_namespace(denied.document, name), resolver.project(name)
        facts = replace(facts_of(resolver, name, objects=CLASSES), has_all_of_dra=True, user="admin")
        if denied.quotas is not None:
            facts.quotas = [msgspec.convert(quota, Quota) for quota in denied.quotas]
        if denied.patch:
            old = cluster.api.get(document).check()
            new, update = as_pod(jsonpatch.apply_patch(old, denied.patch)), Update(as_pod(old), denied.subresource)
            violations = verdict.denials(Review(new, effective, resolver, facts, update))
            response = cluster.api.patch(document, denied.patch, subresource=denied.subresource, dry_run=True)
        elif denied in CLAIMS:
            review = ClaimReview(msgspec.convert(document, Claim), effective, resolver, facts)
            if denied.code != "claim-count-mismatch":
                verdict.claim_mutation(review)
            violations = verdict.claim_violations(review)
            response = cluster.api.create(document, dry_run=True)
        else:
            violations = verdict.denials(Review(as_admitted(cluster, document, facts), effective, resolver, facts))
            response = cluster.api.create(document, dry_run=True)
        assert [violation.code for violation in violations] == [denied.code]
        assert "failed calling webhook" in response.message


def could_be_denied(review):
    """Whether a rule that the conditions do not work out in full applies to this pod."""
    effective = review.effective.under_locks if review.effective.observe else review.effective
    rules = effective.workloads[review.workload_type].rules if effective.workloads else ()
    is_guarded = effective.gpus is not None or effective.node_pools or any(kind.is_mig for kind in review.gpus)
    is_guarded = is_guarded or effective.shares
    if review.claims and (is_guarded or effective.workloads):
        return True
    if review.gpus and is_guarded and not effective.observe:
        return True
    return any(rule.key not in ("images", "labels") and (review.gpus or not rule.spares_plain_pods) for rule in rules)


@pytest.mark.parametrize("seed", range(4))
def test_every_pod_that_would_be_denied_waits_and_no_pod_that_no_rule_could_deny(cluster, seed):
    rng, outcomes = Random(seed), Counter()
    for number in range(10):
        resolver = random_policy(rng)
        apply_webhooks(cluster, resolver, f"p{seed}-{number}")
        for name, labels in list(NAMESPACES.items()) * 10:
            document = in_namespace(random_pod(rng, [*resolver.classes, "low", "low-polite", "urgent"]), name)
            response = cluster.api.create(document, dry_run=True)
            if response.status == 422:
                continue
            facts = replace(facts_of(resolver, name, labels, CLASSES), quotas=[], limit_ranges=[], user="admin")
            if (effective := resolver.namespace(name, labels)) is None:
                assert response.ok, response.message
                continue
            review = Review(as_admitted(cluster, document, facts), effective, resolver, facts)
            violations = verdict.denials(review)
            context = (name, document, resolver.policy.as_written())
            if response.ok:
                assert not violations, context
                outcomes["started"] += 1
                continue
            assert "failed calling webhook" in response.message, response.message
            outcomes.update(violation.code for violation in violations)
            # A project that carries another tier's label meets that tier's webhook as well.
            mislabelled = name == "q" and review.effective.tier != "high" and not review.effective.observe
            assert violations or mislabelled or could_be_denied(review), context
    assert outcomes["started"] > 100
    assert {"mig-no-quota", "mig-not-granted", "visible-devices", "priority-above-tier"} < outcomes.keys()
    assert {"device-annotation", "device-mount", "claim-not-countable", "gpu-not-granted"} < outcomes.keys()


def test_hundreds_of_projects_with_rules_of_their_own_share_webhooks_and_keep_to_their_own(cluster):
    projects = {f"own-{n}": {"workloads": {"all": {"rules": {"labels": {"required": [f"l{n}"]}}}}} for n in range(500)}
    apply_webhooks(cluster, check_policy({"version": 1, "projects": projects}).resolver, "shared")
    for number in (0, 1, 499):
        cluster.create_namespace(name := f"own-{number}")
        assert cluster.api.create(pod(namespace=name, labels={f"l{number}": "x"}), dry_run=True).ok
        for bad in (
            pod(namespace=name, labels={"l2": "x"}),
            pod(namespace=name, labels={f"l{number}": "x"}, gpus={SMALL: 1}),
        ):
            assert "failed calling webhook" in cluster.api.create(bad, dry_run=True).message


PINNED = [f"registry.example/team/image-{number}@sha256:{number:064}" for number in range(800)]


def with_images(options, **cluster):
    rules = {"images": {"options": options}}
    return check_policy({"version": 1, "cluster": {"workloads": {"all": {"rules": rules}}} | cluster}).resolver


def test_five_allowed_containers_under_800_pinned_images_need_no_call(cluster):
    apply_webhooks(cluster, with_images(PINNED), "pinned")
    allowed = [container(f"c{number}", image=image) for number, image in enumerate(PINNED[-5:])]
    cluster.api.create(pod(*allowed, namespace="plain"), dry_run=True).check()
    other = pod(*allowed, container(image=PINNED[0][:-1]), namespace="plain")
    assert "failed calling webhook" in cluster.api.create(other, dry_run=True).message


def heavy_pod(containers, variables, mounts, resources, image, name_length=60):
    """It breaks no rule, so every term is worked out to its end."""
    fields = {
        "image": image,
        "env": {f"V{number}": "" for number in range(variables)},
        "limits": {f"{'d' * name_length}.example/r{number}": "1" for number in range(resources)},
        "volumeMounts": [{"name": "v", "mountPath": f"/{number:0199}"} for number in range(mounts)],
    }
    return pod(
        *(container(f"{number:063}", **fields) for number in range(containers)),
        namespace="plain",
        labels={f"l{number}": "" for number in range(3000)},
        annotations={f"{'a' * 60}.{'b' * 60}.{'c' * 60}/n{number}": "" for number in range(256)},
        volumes=[{"name": "v", "emptyDir": {}}],
    )


@pytest.mark.parametrize("globs", [1, 30, 700])
def test_no_policy_and_pod_reach_the_cost_limit(cluster, globs):
    rules = {"images": {"options": [*(f"{image[:50]}*" for image in PINNED[1:globs]), "i*"]}}
    labels = {"labels": {"required": [f"l{number}" for number in range(3000)]}}
    workloads = {"all": {"rules": rules | labels}, "other": {"rules": {"images": {"options": ["i*", "j" * 60 + "*"]}}}}
    names = [f"vendor-{number}.example/{'g' * 40}*" for number in range(min(globs - 1, 20))]
    apply_webhooks(cluster, with_images([], gpus={}, gpuResources=names, workloads=workloads), f"cost-{globs}")
    outcomes = Counter()
    for containers, variables, mounts, resources, image, name_length in (
        *((32, 500, 64, 16, "i" * length, name) for length in (1, 50, 1000) for name in (1, 15)),
        (1, 500, 64, 16, "i" * 1000, 60),
        (1, 1, 1, 0, "i", 1),
        (1, 40_000, 1, 1, "i", 1),
        (1, 1, 5000, 1, "i", 1),
        (1, 1, 1, 5000, "i", 60),
        (1, 1, 1, 1, "i" * 1_000_000, 1),
        (2000, 1, 1, 1, "i", 1),
    ):
        response = cluster.api.create(
            heavy_pod(containers, variables, mounts, resources, image, name_length), dry_run=True
        )
        assert response.ok or "failed calling webhook" in response.message, response.message[-300:]
        outcomes[response.ok] += 1
    assert outcomes[True]
    assert outcomes[False] >= 5


def test_ten_thousand_projects_with_the_longest_names_fit_in_etcd(cluster):
    projects = {f"p{number:062}": {"tier": "t", "gpus": {"1g.12gb": 1}} for number in range(10_000)}
    apply_webhooks(
        cluster, check_policy({"version": 1, "tiers": {"t": {"priority": 1}}, "projects": projects}).resolver, "large"
    )
    last = max(projects)
    cluster.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": last}}).check()
    cluster.wait_until(
        lambda: cluster.api.create(pod(namespace=last, priorityClassName="tier-t"), dry_run=True).ok, "a plain pod"
    )
    assert "projects-0" in cluster.api.create(pod(namespace=last, gpus={SMALL: 1}), dry_run=True).message
