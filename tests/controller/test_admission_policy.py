"""The changes that the API server makes by itself where it has MutatingAdmissionPolicy."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime, time
from random import Random

import pytest

from migwarden import names
from migwarden.admission import authorship, container_changes
from migwarden.admission.patch import Edit
from migwarden.admission.review import Review
from migwarden.admission.rules import API_SERVER_CHANGES
from migwarden.kube import defaulting
from migwarden.kube.pod import as_pod
from migwarden.render.admission_policy import admission_policy
from migwarden.validation import check_policy, load_policy
from tests.builders import GPU, container, facts_of, in_namespace, limit_range, pod
from tests.cases import POLICIES, VOID, wait_for_admission_policy
from tests.generators import NAMESPACES, SEEDS, random_pod, random_policy
from tests.probes import CONFIGURATIONS, existing, metric, service_down

KINDS = ("MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding")
CLOSED = load_policy(POLICIES["closed"]).resolver
DEFAULTS = limit_range(default={"memory": "128Mi", "cpu": "100m"}, defaultRequest={"memory": "16Mi", "cpu": "10m"})
TODAY = date(2030, 1, 1)


def main_of(cluster, namespace, **fields):
    return cluster.api.create(pod(namespace=namespace, **fields), dry_run=True).check()["spec"]["containers"][0]


def debugger(cluster, created, **fields):
    patch = {"spec": {"ephemeralContainers": [container("debug", image="cuda", **fields)]}}
    changed = cluster.api.patch(created, patch, subresource="ephemeralcontainers", dry_run=True).check()
    return changed["spec"]["ephemeralContainers"][0]


def test_an_ephemeral_container_sees_no_gpu(closed_on_each):
    with existing(closed_on_each, pod(namespace="ungranted")) as created:
        assert debugger(closed_on_each, created).get("env") == VOID
        assert "env" not in debugger(closed_on_each, created, securityContext={"privileged": True})


def test_while_the_service_is_down_containers_still_get_void(closed_on_1_37):
    cluster = closed_on_1_37
    with existing(cluster, pod(namespace="ungranted")) as created, service_down(cluster):
        for namespace in ("ungranted", "default", "calico-system"):
            assert main_of(cluster, namespace).get("env") == VOID, namespace
        assert debugger(cluster, created).get("env") == VOID
        for namespace in ("open", "watched", "nvidia-device-plugin", "ci-7", "kube-system"):
            assert "env" not in main_of(cluster, namespace), namespace
        assert "env" not in main_of(cluster, "ungranted", labels={"app": "exporter"})


def test_while_the_service_is_down_a_request_above_the_default_limit_starts(closed_on_1_37):
    with service_down(closed_on_1_37):
        assert main_of(closed_on_1_37, "ungranted", requests={"memory": "4Gi"})["resources"]["limits"] == {
            "memory": "4Gi"
        }
        written = pod(namespace="ungranted", requests={"memory": "4Gi"}, limits={"memory": "256Mi"})
        assert "is invalid" in closed_on_1_37.api.create(written, dry_run=True).message


def test_a_plain_pod_still_costs_one_call(closed_on_1_37):
    before = metric(closed_on_1_37, "migwarden_decisions_total")
    assert main_of(closed_on_1_37, "ungranted", requests={"memory": "4Gi"})["env"] == VOID
    assert metric(closed_on_1_37, "migwarden_decisions_total") == before + 1


def test_an_edit_or_deletion_is_undone(closed_on_1_37):
    policy, binding = (closed_on_1_37.api.read(kind, names.SERVICE) for kind in KINDS)
    closed_on_1_37.api.patch(policy, {"spec": {"matchConditions": [{"name": "never", "expression": "false"}]}}).check()
    closed_on_1_37.api.delete(binding).check()
    wait_for_admission_policy(closed_on_1_37, CLOSED)


def test_the_emergency_stop_and_an_uninstall_remove_it(each_version):
    cluster = each_version

    def present():
        return [kind for kind in KINDS if cluster.kubernetes == "1.37" and cluster.api.read(kind, names.SERVICE)]

    def wait_until_in_force():
        cluster.wait_until(lambda: len(present()) == (2 if cluster.kubernetes == "1.37" else 0), "the policy")

    cluster.deploy(POLICIES["closed"])
    wait_until_in_force()
    cluster.kubectl("delete", ",".join(CONFIGURATIONS), names.SERVICE)
    cluster.wait_until(lambda: not present() and "env" not in main_of(cluster, "default"), "pods to pass unchanged")
    cluster.pulumi("up", "--yes", "--refresh", "--skip-preview")
    wait_until_in_force()
    assert not any('"level":"error"' in log for log in cluster.service_logs().values()), cluster.service_logs()
    cluster.destroy()
    cluster.wait_until(lambda: not present(), "the policy to go")


@pytest.fixture(scope="module")
def bare(newest):
    for name, labels in NAMESPACES.items():
        newest.create_namespace(name, labels)
        newest.api.create(in_namespace(DEFAULTS, name)).check()
    return newest


def register(cluster, objects, mark):
    """A second mutation, of the test's own, shows when the API server has taken the policy up."""
    policy, binding = objects
    marking = f"[JSONPatch{{op: 'add', path: '/spec/hostname', value: '{mark}'}}]"
    policy["spec"]["mutations"].append({"patchType": "JSONPatch", "jsonPatch": {"expression": marking}})
    policy["spec"]["matchConditions"][-1]["expression"] += " || has(object.spec.subdomain)"
    policy["spec"]["failurePolicy"] = "Fail"
    for each in (policy, binding):
        cluster.api.apply(each).check()
    probe = pod(namespace="plain", subdomain="probe")
    cluster.wait_until(lambda: f'"hostname":"{mark}"' in cluster.api.create(probe, dry_run=True).text, "the policy")


def in_python(document, resolver, namespace, labels):
    facts = facts_of(resolver, namespace, labels, [DEFAULTS], datetime.combine(TODAY, time(), UTC))
    facts = replace(facts, limit_ranges=facts.limit_ranges[-1:])
    defaulting.requests_from_limits(document)
    written = authorship.everything_in(as_pod(document))
    defaulting.limit_range_defaults(document, facts.limit_ranges)
    made, effective = as_pod(document), resolver.namespace(namespace, labels)
    if effective is None or effective.observe:
        return made, []
    edit = Edit(Review(made, effective, resolver, facts), written)
    for changes in API_SERVER_CHANGES:
        if container_changes.are_in_force(changes, edit.review):
            container_changes.apply(changes, edit)
    edit.write_amounts()
    return made, edit.changes


@pytest.mark.parametrize("seed", SEEDS)
def test_the_cel_and_the_python_make_the_same_changes(bare, seed):
    rng, seen = Random(seed), Counter()
    for number in range(10):
        resolver = random_policy(rng, exceptions=True)
        if not (objects := admission_policy(resolver, TODAY)):
            continue
        register(bare, objects, f"p{seed}-{number}")
        for name, labels in list(NAMESPACES.items()) * 10:
            document = in_namespace(random_pod(rng, ["system-node-critical"]), name)
            response = bare.api.create(document, dry_run=True)
            expected, changes = in_python(document, resolver, name, labels)
            if not response.ok:
                assert response.status == 422
                assert "MutatingAdmissionPolicy" not in response.message
                assert not changes or "must be less than or equal to memory limit of 128Mi" not in response.message
                continue
            stored = as_pod(response.body)
            assert [(each.env, each.limits) for each in stored.all_containers] == [
                (each.env, each.limits) for each in expected.all_containers
            ], (name, resolver.policy.as_written())
            seen.update("void" if "void" in change else "limit" for change in changes)
    assert min(seen["void"], seen["limit"]) > 20, seen


def test_ten_thousand_projects_with_the_longest_names_fit(bare):
    projects = {f"p{number:062}": {"gpus": {}} for number in range(10_000)}
    register(bare, admission_policy(check_policy({"version": 1, "projects": projects}).resolver, TODAY), "large")
    bare.create_namespace(max(projects))
    assert main_of(bare, max(projects))["env"] == VOID
    assert "env" not in main_of(bare, max(projects), gpus={GPU: 1})
    assert "env" not in main_of(bare, "plain")
