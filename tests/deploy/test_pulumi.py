"""One stack's life on the real engine and provider. The tests run in order, each from where the last one left off."""

import json
import re

import pytest

from migwarden import names
from pulumi_migwarden.resources import CLAIM_ANNOTATION
from tests.deploy import scenario
from tests.deploy.scenario import LARGE, MEDIUM, SMALL, history, policy, uid, usable

DEPLOYMENT = ("Deployment", names.SERVICE, names.NAMESPACE)


def assert_no_changes(sandbox):
    sandbox.pulumi("preview", "--refresh", "--expect-no-changes", "--diff")


def identities(sandbox):
    return {each["metadata"]["uid"] for each in scenario.ours(sandbox)}


def assert_always_limited(states):
    assert len(states) > 2
    assert all(any(quota["status"].get("hard") for quota in state.values()) for state in states)


@pytest.fixture(scope="module")
def belongings(sandbox):
    return scenario.settle_in(sandbox, "team")


@pytest.fixture(scope="module", autouse=True)
def first_deploy(sandbox, belongings):
    scenario.earlier_class(sandbox, "tier-batch", 1000)
    with history(sandbox, "PriorityClass") as classes:
        sandbox.deploy(policy({"lab": [SMALL]}))
        seen = {"usable": usable(sandbox, "lab"), "bundles": scenario.every_entry_has_its_bundle(sandbox)}
    return seen | {"classes": classes}


def test_enforcement_is_live_when_the_first_up_returns(sandbox, first_deploy):
    assert (first_deploy["usable"], first_deploy["bundles"]) == ([SMALL], True)
    assert scenario.priority(sandbox, "lab") == ("tier-batch", 1000)


def test_an_existing_class_is_taken_over_and_never_missing(first_deploy):
    states = [state["tier-batch"] for state in first_deploy["classes"]]
    assert len({each["metadata"]["uid"] for each in states}) == 1
    assert (states[0]["description"], states[-1]["description"]) == ("From before", scenario.AWKWARD_TEXT)


def test_only_config_maps_have_names_that_vary(sandbox):
    fixed = {each["metadata"]["name"] for each in scenario.ours(sandbox) if each["kind"] != "ConfigMap"}
    assert fixed == {names.NAMESPACE, names.SERVICE, names.PROJECT_PAIR, names.TIER_PAIR, "tier-batch"}


def test_the_state_holds_no_tenant_namespace_and_no_secret(sandbox):
    resources = json.loads(sandbox.pulumi("stack", "export").stdout)["deployment"]["resources"]
    assert [each["id"] for each in resources if each["type"].endswith((":Namespace", ":Secret"))] == [names.NAMESPACE]


def test_ca_bundles_and_the_additions_of_aks_are_no_change(sandbox):
    scenario.append_as_aks_does(sandbox)
    assert_no_changes(sandbox)


def test_the_first_pod_after_a_changed_grant_and_priority_meets_both(sandbox):
    kept = [DEPLOYMENT, ("ClusterRole", names.SERVICE), ("ResourceQuota", names.TIER_PAIR, "team")]
    before = [uid(sandbox, *each) for each in kept]
    sandbox.deploy(policy({"lab": [MEDIUM]}, priority=2000, cleanupFailedPods={"after": "1h"}))
    assert (usable(sandbox, "lab"), scenario.priority(sandbox, "lab")) == ([MEDIUM], ("tier-batch", 2000))
    # Cleanup changes the ClusterRole. Replacing that would take every tier's pair with it.
    assert any("pods" in rule["resources"] for rule in sandbox.api.read("ClusterRole", names.SERVICE)["rules"])
    assert [uid(sandbox, *each) for each in kept] == before
    assert_no_changes(sandbox)


def test_a_bad_policy_changes_nothing_even_without_a_preview(sandbox):
    before = identities(sandbox)
    sandbox.configure("version: 1\nprojcts: {}\n")
    refused = sandbox.pulumi("up", "--yes", "--skip-preview", check=False)
    assert refused.returncode != 0
    assert "policy.yaml:2: error" in refused.stdout
    assert "Traceback" not in refused.stdout + refused.stderr
    assert identities(sandbox) == before


def test_repaired_quotas_are_no_change_and_lose_a_revoked_grant(sandbox):
    tampering = {
        "deleted": None,
        "raised": {f"requests.nvidia.com/mig-{SMALL}": "9"},
        "widened": {f"requests.nvidia.com/mig-{LARGE}": "1"},
    }
    sandbox.deploy(policy({name: [SMALL] for name in tampering}))
    sandbox.wait_for_service()
    for namespace, hard in tampering.items():
        quota = sandbox.api.read("ResourceQuota", names.PROJECT_PAIR, namespace)
        (sandbox.api.patch(quota, {"spec": {"hard": hard}}) if hard else sandbox.api.delete(quota)).check()
        sandbox.wait_until(lambda was=quota: sandbox.api.get(was).body.get("spec") == was["spec"], "the repair")
    assert_no_changes(sandbox)

    sandbox.deploy(policy({name: [MEDIUM] for name in tampering}))
    assert [usable(sandbox, name) for name in tampering] == [[MEDIUM]] * 3
    sandbox.wait_until(lambda: all(scenario.granted_keys(sandbox, name) == [MEDIUM] for name in tampering), "old keys")
    assert_no_changes(sandbox)


def test_a_namespace_that_becomes_a_project_always_has_a_quota(sandbox, belongings):
    assert scenario.pair_names(sandbox, "team") == [names.TIER_PAIR] * 2
    with history(sandbox, "ResourceQuota", "team") as quotas, history(sandbox, "LimitRange", "team") as ranges:
        # Its own rule gives it an entry of its own in the registration.
        own = {"gpus": {LARGE: 1}, "workloads": {"all": {"rules": {"images": {"options": ["registry.k8s.io/*"]}}}}}
        sandbox.deploy(policy({"lab": [SMALL], "team": own}))
        assert (usable(sandbox, "team"), scenario.every_entry_has_its_bundle(sandbox)) == ([LARGE], True)
        sandbox.wait_until(lambda: scenario.pair_names(sandbox, "team") == [names.PROJECT_PAIR] * 2, "the hand-over")
    assert_always_limited(quotas)
    assert all(ranges)
    scenario.assert_spared(sandbox, belongings)


def test_a_dropped_project_always_has_a_quota_and_keeps_its_claim(sandbox, belongings):
    with history(sandbox, "ResourceQuota", "team") as quotas, history(sandbox, "LimitRange", "team") as ranges:
        sandbox.deploy(policy({"lab": [SMALL]}))
        assert usable(sandbox, "team") == []
        sandbox.wait_for_service()
        sandbox.wait_until(lambda: scenario.pair_names(sandbox, "team") == [names.TIER_PAIR] * 2, "the hand-over")
    assert_always_limited(quotas)
    assert all(ranges)
    scenario.assert_spared(sandbox, belongings)


def test_monitoring_selects_the_service_and_asks_only_for_metrics_that_exist(sandbox):
    scenario.define_monitoring_kinds(sandbox)
    sandbox.deploy(policy({"lab": [SMALL]}), monitoring=True, monitoring_labels={"release": "prometheus"})
    [monitor] = sandbox.api.list("ServiceMonitor", names.NAMESPACE, labels="release=prometheus")
    [rules] = sandbox.api.list("PrometheusRule", names.NAMESPACE, labels="release=prometheus")
    service = sandbox.api.read("Service", names.SERVICE, names.NAMESPACE)
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    ports = {port["name"]: port["targetPort"] for port in service["spec"]["ports"]}
    assert [ports[endpoint["port"]] for endpoint in monitor["spec"]["endpoints"]] == [names.HEALTH_PORT]

    usable(sandbox, "lab")
    [metrics] = sandbox.service_metrics().values()
    served = set(re.findall(r"^(?:# TYPE )?(\w+)", metrics, re.MULTILINE))
    asked = {
        name for rule in rules["spec"]["groups"][0]["rules"] for name in re.findall(r"migwarden_\w+", rule["expr"])
    }
    assert len(asked) == 5
    assert asked <= served


def test_a_rename_is_refused_without_an_alias_and_changes_nothing_with_one(sandbox):
    program, before = sandbox.stack.program / "__main__.py", identities(sandbox)
    renamed = program.read_text().replace('"governance"', '"gpus"')
    program.write_text(renamed)
    refused = sandbox.pulumi("up", "--yes", "--skip-preview", check=False)
    assert refused.returncode != 0
    assert CLAIM_ANNOTATION in refused.stdout
    assert identities(sandbox) == before

    alias = 'pulumi.ResourceOptions(aliases=[pulumi.Alias(name="governance")])'
    program.write_text(f"import pulumi\n{renamed.rstrip().removesuffix(')')}, {alias})\n")
    sandbox.pulumi("up", "--yes")
    assert (identities(sandbox), usable(sandbox, "lab")) == (before, [SMALL])


def test_destroy_takes_all_of_ours_and_spares_tenants(sandbox, belongings):
    made_for_a_project = sandbox.api.read("Namespace", "lab")
    sandbox.destroy()
    sandbox.wait_until(lambda: not scenario.ours(sandbox), "our objects to go")
    scenario.assert_spared(sandbox, [*belongings, made_for_a_project])
    assert usable(sandbox, "lab") == [SMALL, MEDIUM, LARGE]
