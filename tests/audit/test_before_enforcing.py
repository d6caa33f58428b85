"""What observe mode and Pulumi's preview say, on one real cluster."""

import re

import pytest

from tests.builders import MEDIUM, SMALL, pod

POLICY = """
version: 1
tiers:
  research: {priority: 1000, quota: {pods: 10}}
projects:
  vision: {gpus: {1g.12gb: 1}, mode: observe}
  speech: {gpus: {1g.12gb: 2}, limitRange: {default: {cpu: 1}, max: {cpu: 8}}}
"""


@pytest.fixture(scope="module")
def first_deploy(sandbox):
    sandbox.create_namespace("vision")
    return sandbox.deploy(POLICY).stdout


@pytest.fixture
def deployed(sandbox, first_deploy):
    return sandbox


def lists_of_pods(sandbox):
    [metrics] = sandbox.service_metrics().values()
    return float(re.search(r'^migwarden_live_reads_total{kind="pods"} (.*)', metrics, re.MULTILINE)[1])


def denials(sandbox, made):
    response = sandbox.api.create(made)
    response.check()
    return [warning for warning in response.warnings if "would deny" in warning or "could not" in warning]


def test_observe_mode_warns_of_a_pod_past_the_grant_and_refuses_none(deployed):
    first, second, third = (pod(namespace="vision", gpus={SMALL: 1}, schedulerName="nobody") for _ in range(3))
    assert denials(deployed, first) == []
    [warning] = denials(deployed, second)
    assert "would deny this pod: gpu-over-grant" in warning
    assert "is granted 1, of which its pods hold 1" in warning
    assert deployed.api.list("ResourceQuota", "vision") == []

    deployed.api.delete(second, now=True).check()
    deployed.api.patch(first, {"status": {"phase": "Succeeded"}}, subresource="status").check()
    assert denials(deployed, third) == []


def test_no_pod_in_observe_mode_costs_a_read(deployed):
    deployed.create_namespace("speech")
    before = lists_of_pods(deployed)
    for namespace, gpus in (("vision", {}), ("vision", {MEDIUM: 1}), ("vision", {SMALL: 2}), ("speech", {SMALL: 1})):
        deployed.api.create(pod(namespace=namespace, gpus=gpus), dry_run=True).check()
    deployed.api.create(pod(namespace="vision", gpus={SMALL: 1}), dry_run=True).check()
    assert lists_of_pods(deployed) == before


def test_a_first_deploy_and_a_raised_grant_warn_of_no_lost_limit(deployed, first_deploy):
    deployed.configure(POLICY.replace("1g.12gb: 2", "1g.12gb: 3"))
    assert "lose" not in first_deploy + deployed.pulumi("preview").stdout


@pytest.mark.parametrize("newer_engine", [False, True])
def test_the_preview_says_which_limits_go(deployed, newer_engine):
    deployed.configure(re.sub(r"  speech.*\n", "", POLICY).replace("research", "study"))
    said = deployed.stack_for(deployed.stack.program, newer_engine=newer_engine).run("preview").stdout
    assert 'The namespace "speech" is no longer a project, and loses the maximum of 8 cpu per container' in said
    assert 'is no longer in the tier "research", and loses the quota of 10 pods' in said


def test_observe_mode_says_so_when_it_cannot_count(deployed):
    role = deployed.api.read("ClusterRole", "migwarden")
    without = [rule for rule in role["rules"] if "pods" not in rule["resources"]]
    deployed.api.patch(role, {"rules": without}).check()
    # A watch that is open outlasts the permission.
    deployed.restart_api_server()

    def is_said():
        warnings = deployed.api.create(pod(namespace="vision", gpus={SMALL: 1}), dry_run=True).warnings
        return any("could not count this namespace's GPUs" in warning for warning in warnings)

    try:
        deployed.wait_until(is_said, "the warning")
    finally:
        deployed.api.patch(role, {"rules": role["rules"]}).check()
