"""One stack's life on the real engine and provider."""

import json
import re
from collections import defaultdict

import pytest

from migwarden import names
from pulumi_migwarden.governance import CLAIM_ANNOTATION
from tests.deploy import scenario
from tests.deploy.scenario import DEPLOYMENT, LARGE, MEDIUM, SMALL, WITH_A_RULE, history, policy, uid, usable
from tests.deploy.tools import Pulumi

FIRST = policy({"lab": [SMALL]})
WITH_TEAM = policy({"lab": [SMALL], "team": WITH_A_RULE})


def identities(sandbox):
    return {live["metadata"]["uid"] for live in scenario.ours(sandbox)}


def kind_in(urn):
    return urn.split("::")[2].rpartition(":")[2]


@pytest.fixture(scope="module")
def belongings(sandbox):
    return scenario.settle_in(sandbox, "team")


@pytest.fixture(scope="module")
def pulumi(sandbox, tmp_path_factory):
    return Pulumi(sandbox, tmp_path_factory.mktemp("pulumi"))


@pytest.fixture(scope="module", autouse=True)
def first_deploy(sandbox, pulumi, belongings):
    """What the first deploy left, on a cluster that had one of its PriorityClasses already."""
    scenario.earlier_class(sandbox, "tier-batch", 1000)
    with history(sandbox, "PriorityClass") as classes:
        pulumi.apply(FIRST)
        seen = {"usable": usable(sandbox, "lab"), "bundles": scenario.has_ca_bundles(sandbox)}
    scenario.wait_for_limits(sandbox, "team", names.TIER_QUOTA)
    return seen | {
        "classes": classes,
        "priority": scenario.priority(sandbox, "lab"),
        "objects": scenario.ours(sandbox),
        "state": json.loads(sandbox.pulumi("stack", "export").stdout)["deployment"]["resources"],
    }


def test_enforcement_is_live_when_the_first_up_returns(first_deploy):
    assert (first_deploy["usable"], first_deploy["bundles"]) == ([SMALL], True)
    assert first_deploy["priority"] == ("tier-batch", 1000)


def test_an_existing_class_is_taken_over_and_never_missing(first_deploy):
    states = [state["tier-batch"] for state in first_deploy["classes"]]
    assert len({state["metadata"]["uid"] for state in states}) == 1
    assert (states[0]["description"], states[-1]["description"]) == ("From before", scenario.AWKWARD_TEXT)


def test_only_config_maps_have_names_that_vary(first_deploy):
    fixed = {live["metadata"]["name"] for live in first_deploy["objects"] if live["kind"] != "ConfigMap"}
    assert fixed == {names.NAMESPACE, names.SERVICE, names.PROJECT_QUOTA, names.TIER_QUOTA, "tier-batch"}


def test_the_state_holds_no_tenant_namespace_and_no_secret(first_deploy):
    found = [
        resource["id"] for resource in first_deploy["state"] if kind_in(resource["urn"]) in ("Namespace", "Secret")
    ]
    assert found == [names.NAMESPACE]


def test_the_components_form_a_tree_and_name_their_children_after_themselves(first_deploy):
    tree = defaultdict(list)
    for resource in first_deploy["state"]:
        if "migwarden:index:" in resource.get("parent", ""):
            name = resource["urn"].rpartition("::")[2]
            tree[kind_in(resource["parent"])].append(f"{kind_in(resource['urn'])} {name}")
    workload = ("Deployment", "Service", "PodDisruptionBudget")
    rbac = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")
    assert {parent: set(children) for parent, children in tree.items()} == {
        "Governance": {
            *(f"{kind} governance" for kind in ("PriorityTiers", "AdmissionService", "ProjectQuotas")),
            *(f"{kind} governance-migwarden" for kind in scenario.WEBHOOK_KINDS),
            *(f"ConfigMap governance-{name}" for name in ("migwarden-policy", "live", "migwarden-deploy")),
            *(f"ConfigMapPatch governance-{name}" for name in ("policy", "service")),
            "Namespace governance-migwarden-system",
        },
        "PriorityTiers": {"PriorityClass governance-migwarden", "PriorityClass governance-tier-batch"},
        "AdmissionService": {f"{kind} governance-migwarden" for kind in (*rbac, *workload)},
        "ProjectQuotas": {"LimitRange governance-lab", "ResourceQuota governance-lab"},
    }


def test_a_second_update_changes_nothing(sandbox, pulumi):
    pulumi.start_from(FIRST)
    sandbox.pulumi("up", "--yes", "--skip-preview", "--expect-no-changes")


def test_a_bad_policy_changes_nothing_even_without_a_preview(sandbox, pulumi, request):
    pulumi.start_from(FIRST)
    before = identities(sandbox)
    request.addfinalizer(lambda: sandbox.configure(FIRST))
    sandbox.configure("version: 1\nprojcts: {}\n")
    refused = sandbox.pulumi("up", "--yes", "--skip-preview", check=False)
    assert refused.returncode != 0
    assert "policy.yaml:2: error" in refused.stdout
    assert "Traceback" not in refused.stdout + refused.stderr
    assert identities(sandbox) == before


def test_a_rename_is_refused_without_an_alias_and_changes_nothing_with_one(sandbox, pulumi):
    pulumi.start_from(FIRST)
    program, before = sandbox.stack.program / "__main__.py", identities(sandbox)
    renamed = program.read_text().replace('"governance"', '"gpus"')
    alias = 'pulumi.ResourceOptions(aliases=[pulumi.Alias(name="governance")])'
    program.write_text(renamed)
    refused = sandbox.pulumi("up", "--yes", "--skip-preview", check=False)
    # Before any assertion, since other tests can work with this program but not with that one.
    program.write_text(f"import pulumi\n{renamed.rstrip().removesuffix(')')}, {alias})\n")
    assert refused.returncode != 0
    assert CLAIM_ANNOTATION in refused.stdout
    assert identities(sandbox) == before

    sandbox.pulumi("up", "--yes")
    assert (identities(sandbox), usable(sandbox, "lab")) == (before, [SMALL])


def test_a_namespace_that_becomes_a_project_always_has_a_quota(sandbox, pulumi, belongings):
    pulumi.start_from(FIRST)
    scenario.wait_for_limits(sandbox, "team", names.TIER_QUOTA)
    with history(sandbox, "ResourceQuota", "team") as quotas, history(sandbox, "LimitRange", "team") as ranges:
        pulumi.apply(WITH_TEAM)
        assert (usable(sandbox, "team"), scenario.has_ca_bundles(sandbox)) == ([LARGE], True)
        scenario.wait_for_limits(sandbox, "team", names.PROJECT_QUOTA)
    scenario.assert_always_limited(quotas)
    assert all(ranges)
    scenario.assert_spared(sandbox, belongings)


def test_a_dropped_project_always_has_a_quota_and_keeps_its_claim(sandbox, pulumi, belongings):
    pulumi.start_from(WITH_TEAM)
    scenario.wait_for_limits(sandbox, "team", names.PROJECT_QUOTA)
    with history(sandbox, "ResourceQuota", "team") as quotas, history(sandbox, "LimitRange", "team") as ranges:
        pulumi.apply(FIRST)
        assert usable(sandbox, "team") == []
        sandbox.wait_for_service()
        scenario.wait_for_limits(sandbox, "team", names.TIER_QUOTA)
    scenario.assert_always_limited(quotas)
    assert all(ranges)
    scenario.assert_spared(sandbox, belongings)


def test_the_first_pod_after_a_changed_grant_and_priority_meets_both(sandbox, pulumi):
    pulumi.start_from(FIRST)
    scenario.wait_for_limits(sandbox, "team", names.TIER_QUOTA)
    kept = [DEPLOYMENT, ("ClusterRole", names.SERVICE), ("ResourceQuota", names.TIER_QUOTA, "team")]
    before, replicas = [uid(sandbox, *place) for place in kept], sandbox.service_pids()
    pulumi.apply(policy({"lab": [MEDIUM]}, priority=2000, cleanupFailedPods={"after": "1h"}))
    assert (usable(sandbox, "lab"), scenario.priority(sandbox, "lab")) == ([MEDIUM], ("tier-batch", 2000))
    # Cleanup changes the ClusterRole. Replacing that would take every tier's LimitRange and ResourceQuota with it.
    assert any("pods" in rule["resources"] for rule in sandbox.api.read("ClusterRole", names.SERVICE)["rules"])
    assert ([uid(sandbox, *place) for place in kept], sandbox.service_pids()) == (before, replicas)
    pulumi.assert_no_changes()


def test_a_rollback_that_the_state_takes_for_done_is_carried_out(sandbox, pulumi, tmp_path):
    """The state is as if a whole update had been killed before it recorded anything."""
    pulumi.start_from(FIRST)
    sandbox.pulumi("stack", "export", "--file", str(tmp_path / "state.json"))
    pulumi.apply(policy({"lab": [MEDIUM], "team": [SMALL]}, priority=2000), replicas=2, **pulumi.QUICKLY)
    sandbox.pulumi("stack", "import", "--file", str(tmp_path / "state.json"))
    pulumi.apply(FIRST)
    assert (usable(sandbox, "lab"), scenario.granted_keys(sandbox, "lab")) == ([SMALL], [SMALL])
    assert scenario.priority(sandbox, "lab") == ("tier-batch", 1000)
    assert scenario.quota_names(sandbox, "team") == [names.TIER_QUOTA]
    assert sandbox.api.read(*DEPLOYMENT)["spec"]["replicas"] == 1


def test_repaired_quotas_are_no_change_and_lose_a_revoked_grant(sandbox, pulumi):
    tampering = {
        "deleted": None,
        "raised": {f"requests.nvidia.com/mig-{SMALL}": "9"},
        "widened": {f"requests.nvidia.com/mig-{LARGE}": "1"},
    }
    pulumi.apply(policy({name: [SMALL] for name in tampering}))
    sandbox.wait_for_service()
    for namespace, hard in tampering.items():
        quota = sandbox.api.read("ResourceQuota", names.PROJECT_QUOTA, namespace)
        (sandbox.api.patch(quota, {"spec": {"hard": hard}}) if hard else sandbox.api.delete(quota)).check()
        sandbox.wait_until(lambda was=quota: sandbox.api.get(was).body.get("spec") == was["spec"], "the repair")
    pulumi.assert_no_changes()

    pulumi.apply(policy({name: [MEDIUM] for name in tampering}))
    assert [usable(sandbox, name) for name in tampering] == [[MEDIUM]] * 3
    sandbox.wait_until(lambda: all(scenario.granted_keys(sandbox, name) == [MEDIUM] for name in tampering), "old keys")
    pulumi.assert_no_changes()


def test_monitoring_selects_the_service_and_asks_only_for_metrics_that_exist(sandbox, pulumi):
    scenario.define_monitoring_kinds(sandbox)
    pulumi.apply(FIRST, monitoring=True, monitoring_labels={"release": "prometheus"})
    sandbox.wait_for_service()
    [monitor] = sandbox.api.list("ServiceMonitor", names.NAMESPACE, labels="release=prometheus")
    [rules] = sandbox.api.list("PrometheusRule", names.NAMESPACE, labels="release=prometheus")
    service = sandbox.api.read("Service", names.SERVICE, names.NAMESPACE)
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    ports = {port["name"]: port["targetPort"] for port in service["spec"]["ports"]}
    assert [ports[endpoint["port"]] for endpoint in monitor["spec"]["endpoints"]] == [names.HEALTH_PORT, "webhook"]
    [dashboard] = sandbox.api.list("ConfigMap", names.NAMESPACE, labels="grafana_dashboard=1")
    assert json.loads(dashboard["data"]["migwarden.json"])["panels"]

    usable(sandbox, "lab")
    [metrics] = sandbox.service_metrics().values()
    served = set(re.findall(r"^(?:# TYPE )?(\w+)", metrics, re.MULTILINE))
    asked = {
        name for rule in rules["spec"]["groups"][0]["rules"] for name in re.findall(r"migwarden_\w+", rule["expr"])
    }
    assert (len(asked), asked - served) == (6, {names.PROJECTS_METRIC})


def test_destroy_takes_all_of_ours_and_spares_tenants(sandbox, pulumi, belongings):
    pulumi.start_from(FIRST)
    made_for_a_project = sandbox.api.read("Namespace", "lab")
    pulumi.destroy()
    scenario.assert_spared(sandbox, [*belongings, made_for_a_project])
    assert usable(sandbox, "lab") == [SMALL, MEDIUM, LARGE]
