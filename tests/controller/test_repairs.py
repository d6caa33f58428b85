"""Whatever is edited or deleted among our objects, the service puts it back or `audit` reports it."""

import json
import random

import pytest

from migwarden import names
from tests.cli.invoke import invoke
from tests.deploy import scenario
from tests.deploy.scenario import SMALL, policy
from tests.generators import SEEDS
from tests.probes import repairs_paused

POLICY = policy({"lab": [SMALL]}, gpuClass={"name": "gpu", "priority": 5000})
KEPT = ("PriorityClass", "LimitRange", "ResourceQuota", *scenario.WEBHOOK_KINDS)
# Their loss takes others with it, so the last tests here and those of an uninstall have it.
NEVER_DELETED = ("Namespace", "ClusterRole", "Deployment", "Service", "ServiceAccount", *scenario.WEBHOOK_KINDS)
AKS = {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}
WEBHOOK_EDITS = [
    ("/webhooks/1/failurePolicy", "Ignore"),
    ("/webhooks/0/timeoutSeconds", 1),
    ("/webhooks/1/objectSelector", {"matchLabels": {"a": "b"}}),
    ("/webhooks/1/namespaceSelector/matchExpressions/-", AKS),
    ("/webhooks/0/matchConditions", [{"name": "never", "expression": "false"}]),
    ("/webhooks/0/clientConfig", {"url": "https://127.0.0.1:1/"}),
    ("/webhooks/0/clientConfig/caBundle", ""),
    ("/webhooks", []),
    ("/metadata/annotations/migwarden.io~1policy", "other"),
]
CONFIG_MAP_EDITS = {
    names.DEPLOY_CONFIG_MAP: [("/metadata/labels/migwarden.io~1deploy", "none")],
    names.POLICY_CONFIG_MAP: [("/data/digest", "other"), ("/data/options", "[")],
}
EDITS = {
    "Namespace": [("/metadata/labels/pod-security.kubernetes.io~1enforce", "privileged")],
    "PriorityClass": [("/description", "Other"), ("/globalDefault", True), ("/metadata/labels", {})],
    "ServiceAccount": [("/metadata/labels", {})],
    "ClusterRole": [("/rules/0/verbs/-", "delete")],
    "ClusterRoleBinding": [("/subjects/-", {"kind": "User", "name": "other"})],
    "Role": [("/rules/-", {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]})],
    "RoleBinding": [("/subjects/-", {"kind": "User", "name": "other"})],
    "Deployment": [("/spec/revisionHistoryLimit", 9), ("/spec/strategy/rollingUpdate/maxSurge", 1)],
    "Service": [("/spec/ports/1/targetPort", 9)],
    "PodDisruptionBudget": [("/spec/maxUnavailable", 0)],
    "LimitRange": [("/spec/limits/0/default/memory", "9Gi"), ("/metadata/labels", {})],
    "ResourceQuota": [("/spec/hard/pods", "9999"), ("/spec/hard/secrets", "1")],
    **dict.fromkeys(scenario.WEBHOOK_KINDS, WEBHOOK_EDITS),
}


@pytest.fixture(scope="module")
def cluster(sandbox):
    sandbox.deploy(POLICY, replicas=2)
    sandbox.create_namespace("lab")
    return sandbox


def findings(sandbox):
    env = {"KUBECONFIG": str(sandbox.kubeconfig)}
    found = json.loads(invoke("audit", "-o", "json", folder=sandbox.stack.program, env=env).stdout)
    return {(finding["code"], finding["kind"]) for finding in found}


def essentials(live):
    """Without what differs in an object that was made again."""
    if "metadata" not in live or live["kind"] == "Status":
        return None
    body = json.loads(json.dumps({key: value for key, value in live.items() if key not in ("metadata", "status")}))
    for webhook in body.get("webhooks", ()):
        webhook["clientConfig"].get("service", {}).pop("path", None)
    digest = live["metadata"].get("annotations", {}).get(names.POLICY_ANNOTATION)
    return body, live["metadata"].get("labels"), digest


def tamper(sandbox, live, edit):
    """Whether that changed anything."""
    if edit is None:
        return sandbox.api.delete(live).ok
    answer = sandbox.api.patch(live, [{"op": "add", "path": edit[0], "value": edit[1]}])
    return answer.ok and essentials(answer.body) != essentials(live)


def put_back(sandbox, live):
    now = sandbox.api.get(live)
    metadata = {key: value for key, value in live["metadata"].items() if key not in ("uid", "resourceVersion")}
    if now.ok:
        path = sandbox.api.path(live["kind"], metadata["name"], metadata.get("namespace", ""))
        metadata["resourceVersion"] = now.body["metadata"]["resourceVersion"]
        return sandbox.api.request("PUT", path, live | {"metadata": metadata}).ok
    return sandbox.api.create(live | {"metadata": metadata}).ok


def is_kept(live):
    return live["kind"] in KEPT or live["metadata"]["name"].startswith("migwarden-enforced-")


def repairs(sandbox):
    return [event["involvedObject"]["kind"] for event in sandbox.api.list("Event") if event["reason"] == "Repaired"]


def assert_repaired_or_reported(sandbox, live, edit):
    if not tamper(sandbox, live, edit):
        return False
    what = f"{live['kind']} {live['metadata']['name']} after {edit}"
    if is_kept(live):
        sandbox.wait_until(lambda: essentials(sandbox.api.get(live).body) == essentials(live), f"the repair of {what}")
    else:
        sandbox.wait_until(lambda: live["kind"] in {kind for _, kind in findings(sandbox)}, f"the report of {what}", 10)
        sandbox.wait_until(lambda: put_back(sandbox, live), f"the restoration of {what}")
        sandbox.wait_until(lambda: not findings(sandbox), f"a quiet audit once {what} is restored")
    return True


@pytest.mark.parametrize("seed", SEEDS)
def test_each_edit_or_deletion_is_repaired_or_reported(cluster, seed):
    rng, done = random.Random(seed), 0
    cluster.wait_until(lambda: not findings(cluster), "a quiet audit")
    # The ledger has tests of its own.
    for listed in (own for own in scenario.ours(cluster) if own["metadata"]["name"] != names.LEDGER_CONFIG_MAP):
        live, kind = cluster.api.get(listed).check(), listed["kind"]
        edits = [*EDITS.get(kind, ()), *CONFIG_MAP_EDITS.get(live["metadata"]["name"], ())]
        edits += [] if kind in NEVER_DELETED else [None]
        for edit in rng.sample(edits, 4 if "Webhook" in kind else 1):
            done += assert_repaired_or_reported(cluster, cluster.api.get(live).check(), edit)
    assert done > 20


def test_after_repairs_of_all_that_is_kept_a_preview_is_empty_and_each_has_an_event(cluster):
    cluster.pulumi("up", "--yes", "--skip-preview", "--refresh")
    before = repairs(cluster)
    for live in filter(is_kept, scenario.ours(cluster)):
        edit = WEBHOOK_EDITS[3] if "Webhook" in live["kind"] else None
        assert assert_repaired_or_reported(cluster, cluster.api.get(live).check(), edit)
    cluster.wait_until(lambda: all(repairs(cluster).count(kind) > before.count(kind) for kind in KEPT), "the Events")
    cluster.pulumi("preview", "--refresh", "--expect-no-changes", "--diff")


def test_a_class_that_was_made_again_with_another_value_is_replaced(cluster):
    live = cluster.api.read("PriorityClass", "tier-batch")
    with repairs_paused(cluster):
        cluster.api.delete(live).check()
        scenario.earlier_class(cluster, "tier-batch", 7)
        assert ("drift", "PriorityClass") in findings(cluster)
    cluster.wait_until(lambda: essentials(cluster.api.get(live).body) == essentials(live), "the repair")


def test_a_deleted_project_namespace_comes_back_with_its_quota(cluster):
    before = scenario.uid(cluster, "Namespace", "lab")
    cluster.api.delete(cluster.api.path("Namespace", "lab")).check()
    cluster.wait_until(lambda: "Namespace" in repairs(cluster), "the Event", 120)
    assert scenario.uid(cluster, "Namespace", "lab") != before
    scenario.wait_for_limits(cluster, "lab", names.PROJECT_QUOTA)


def test_the_emergency_stop_stays_and_an_update_without_a_refresh_says_so(cluster):
    cluster.kubectl("delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", names.SERVICE)
    try:
        refused = cluster.pulumi("up", "--yes", "--skip-preview", check=False)
        assert (refused.returncode != 0, "run `pulumi up --refresh`" in refused.stdout) == (True, True)
        assert [cluster.api.read(kind, names.SERVICE) for kind in scenario.WEBHOOK_KINDS] == [None, None]
    finally:
        cluster.pulumi("up", "--yes", "--skip-preview", "--refresh")
    assert scenario.usable(cluster, "lab") == [SMALL]


def test_audit_reports_the_loss_of_what_the_service_runs_on_and_a_deploy_restores_it(cluster):
    kinds = {"Deployment", "Service", "ServiceAccount", "ClusterRole"}
    try:
        for live in scenario.ours(cluster):
            if live["kind"] in kinds:
                cluster.api.delete(live).check()
        assert {("drift", kind) for kind in kinds} <= findings(cluster)
    finally:
        cluster.pulumi("up", "--yes", "--skip-preview", "--refresh")
    cluster.wait_until(lambda: not findings(cluster), "a quiet audit")
    assert scenario.usable(cluster, "lab") == [SMALL]
