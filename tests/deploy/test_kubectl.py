"""The documented kubectl commands, and that every tool leaves the same objects in the cluster."""

import json

import pytest

from migwarden import names
from pulumi_migwarden.deploy import CLASSES_ANNOTATION, RETAINED_ANNOTATION, SERVICE_ANNOTATION
from pulumi_migwarden.governance import CLAIM_ANNOTATION
from tests.deploy import scenario
from tests.deploy.scenario import MEDIUM, SMALL, policy, usable
from tests.deploy.tools import Kubectl, Pulumi, Tofu

POLICY = policy({"lab": [SMALL], "open": {"limitRange": {"min": {"memory": "4Mi"}, "max": {"memory": "8Gi"}}}})
CHANGED = policy({"lab": [MEDIUM]}, priority=2000)
NOT_ON_GPUS = {"matchExpressions": [{"key": "nvidia.com/gpu.product", "operator": "DoesNotExist"}]}
AFFINITY = {
    "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": NOT_ON_GPUS}]}
}
# The same options, as the command and as the component take them.
# The selector matches several nodes, because a rollout on the host's network needs a second one.
OPTIONS = [
    *("--replicas", "1", "--request", "cpu=0.25", "--limit", "memory=1024Mi", "--image-pull-secret", "registry"),
    *("--node-selector", "kubernetes.io/os=linux", "--toleration", "dedicated=infra:NoSchedule"),
    *("--affinity", json.dumps(AFFINITY), "--monitoring", "--monitoring-label", "scrape=true"),
    *("--host-network", "--webhook-port", "10260", "--health-port", "10261"),
]
ARGUMENTS = {
    "replicas": 1,
    "resources": {"requests": {"cpu": 0.25}, "limits": {"memory": "1024Mi"}},
    "image_pull_secrets": ["registry"],
    "node_selector": {"kubernetes.io/os": "linux"},
    "tolerations": [{"key": "dedicated", "operator": "Equal", "value": "infra", "effect": "NoSchedule"}],
    "affinity": AFFINITY,
    "monitoring": True,
    "monitoring_labels": {"scrape": "true"},
    "host_network": True,
    "webhook_port": 10260,
    "health_port": 10261,
}
OF_ONE_TOOL = (
    *(CLAIM_ANNOTATION, CLASSES_ANNOTATION, RETAINED_ANNOTATION, SERVICE_ANNOTATION, names.ANSWERED_ANNOTATION),
    names.DEPLOY_LABEL,
    *(names.PATCH_FORCE_ANNOTATION, "pulumi.com/waitFor", "pulumi.com/skipAwait", "deployment.kubernetes.io/revision"),
)


def comparable(sandbox):
    """Our live objects, less what differs between any two installations and what only tells Pulumi how to deploy."""
    found = {}
    monitors = [monitor for kind in ("ServiceMonitor", "PrometheusRule") for monitor in sandbox.api.list(kind)]
    for live in [*scenario.ours(sandbox), *monitors]:
        metadata = live.pop("metadata")
        if metadata["name"] == names.TIER_QUOTA or names.DEPLOY_LABEL in metadata["labels"]:
            continue
        live.get("data", {}).pop("id", None)
        live.pop("status", None)
        for webhook in live.get("webhooks", ()):
            del webhook["clientConfig"]["caBundle"], webhook["clientConfig"]["service"]["path"]
        if live["kind"] == "Service":
            del live["spec"]["clusterIP"], live["spec"]["clusterIPs"]
        annotations = {key: value for key, value in metadata.get("annotations", {}).items() if key not in OF_ONE_TOOL}
        place = (live["kind"], metadata.get("namespace"), metadata["name"])
        found[place] = live | {"labels": metadata["labels"], "annotations": annotations}
    return found


@pytest.fixture(scope="module")
def kubectl(sandbox, tmp_path_factory):
    return Kubectl(sandbox, tmp_path_factory.mktemp("kubectl"), OPTIONS)


@pytest.fixture(scope="module", autouse=True)
def first_apply(sandbox, kubectl):
    """What the first apply left, on a cluster that had one of its PriorityClasses already."""
    scenario.define_monitoring_kinds(sandbox)
    earlier = scenario.earlier_class(sandbox, "tier-batch", 1000)
    kubectl.apply(POLICY)
    return {
        "usable": usable(sandbox, "lab"),
        "objects": comparable(sandbox),
        "classes": (earlier, sandbox.api.read("PriorityClass", "tier-batch")),
        "pods": sandbox.service_pods(),
    }


def test_enforcement_is_live_when_the_commands_return(first_apply):
    assert first_apply["usable"] == [SMALL]


def test_an_existing_class_is_taken_over_and_gets_its_text_unchanged(first_apply):
    earlier, live = first_apply["classes"]
    assert live["metadata"]["uid"] == earlier["metadata"]["uid"]
    assert live["description"] == scenario.AWKWARD_TEXT


def test_every_option_reaches_the_services_pod(first_apply):
    [spec] = [pod["spec"] for pod in first_apply["pods"]]
    assert (spec["nodeSelector"], spec["affinity"]) == (ARGUMENTS["node_selector"], AFFINITY)
    assert spec["imagePullSecrets"] == [{"name": "registry"}]
    assert ARGUMENTS["tolerations"][0] in spec["tolerations"]
    resources = {"requests": {"cpu": "250m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}}
    assert spec["containers"][0]["resources"] == resources


def test_a_changed_policy_applies_and_leaves_nothing_stale(sandbox, kubectl):
    kubectl.start_from(POLICY)
    replicas = sandbox.service_pids()
    kubectl.apply(CHANGED)
    assert (usable(sandbox, "lab"), scenario.priority(sandbox, "lab")) == ([MEDIUM], ("tier-batch", 2000))
    assert scenario.quota_names(sandbox, "open") == [names.TIER_QUOTA]
    assert len([live for live in scenario.ours(sandbox) if live["kind"] == "ConfigMap"]) == 5
    assert sandbox.service_pids() == replicas


def test_removal_takes_all_of_ours_and_spares_tenants(sandbox, kubectl):
    kubectl.start_from(CHANGED)
    belongings = scenario.settle_in(sandbox, "lab")
    kubectl.destroy()
    assert scenario.ours(sandbox) == []
    scenario.assert_spared(sandbox, belongings)


def test_terraform_gives_the_same_live_objects(sandbox, kubectl, first_apply, tmp_path, request):
    kubectl.destroy()
    tofu = Tofu(sandbox, tmp_path)
    request.addfinalizer(tofu.destroy)
    tofu.apply(POLICY, *OPTIONS)
    assert comparable(sandbox) == first_apply["objects"]


def test_pulumi_gives_the_same_live_objects(sandbox, kubectl, first_apply, tmp_path, request):
    kubectl.destroy()
    request.addfinalizer(Pulumi(sandbox, tmp_path).destroy)
    sandbox.configure(POLICY, **ARGUMENTS)
    sandbox.pulumi("up", "--yes", "--skip-preview")
    assert len(first_apply["objects"]) == 23
    assert comparable(sandbox) == first_apply["objects"]
