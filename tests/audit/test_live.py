"""audit, usage and init against a real cluster, which first has no migwarden and then gets it."""

import json

import pytest
import yaml

from migwarden.sandbox.client import write_kubeconfig
from migwarden.validation import load_policy
from tests.builders import GPU, MEDIUM, SMALL, limit_range, pod, quota
from tests.cases import wait_for_quota
from tests.cli.invoke import invoke

POLICY = """
version: 1
cluster: {ndots: 2, exclude: [network]}
tiers:
  research: {priority: 1000, quota: {pods: 10}}
nodePools:
  h100: {selector: {nvidia.com/gpu.product: NVIDIA-H100-NVL}}
  a100: {selector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}}
departments:
  science: {gpuBudget: {1g.12gb: 30, 2g.24gb: 1}}
projects:
  vision: {tier: research, department: science, gpus: {1g.12gb: 4}, nodePools: [h100]}
  speech: {tier: research, department: science, gpus: {1g.12gb: 2}}
"""


class Cluster:
    def __init__(self, sandbox, folder):
        self.sandbox, self.api, self.folder = sandbox, sandbox.api, folder

    def run(self, *arguments, policy=POLICY):
        (self.folder / "policy.yaml").write_text(policy)
        return invoke(*arguments, folder=self.folder, env={"KUBECONFIG": str(self.sandbox.kubeconfig)})

    def audit(self, *arguments, policy=POLICY):
        """Messages by code, then by object."""
        done, found = self.run("audit", "-o", "json", *arguments, policy=policy), {}
        for each in (findings := json.loads(done.stdout)):
            about = "/".join(filter(None, (each["namespace"], each["name"])))
            messages = found.setdefault(each["code"], {})
            messages[about] = messages.get(about, "") + each["message"]
        assert done.returncode == any(each["severity"] == "error" for each in findings)
        assert len({each["id"] for each in findings}) == len(findings)
        return found

    def start(self, namespace, name, **fields):
        made = pod(namespace=namespace, **fields)
        made["metadata"]["name"] = name
        self.api.create(made).check()


@pytest.fixture(scope="module")
def before(sandbox, tmp_path_factory):
    """What the commands say of a cluster in use, before migwarden is there."""
    cluster = Cluster(sandbox, tmp_path_factory.mktemp("live"))
    for name, labels in (("vision", {}), ("network", {}), ("lab", {"tier": "research"})):
        sandbox.create_namespace(name, labels)
    cluster.start("vision", "granted", gpus={SMALL: 3}, nodeName="h100")
    cluster.start("vision", "ungranted", gpus={MEDIUM: 2}, nodeName="h100")
    cluster.start("vision", "waiting", gpus={SMALL: 2}, schedulingGates=[{"name": "later"}])
    cluster.start("vision", "done", gpus={GPU: 1}, schedulerName="nobody")
    done = sandbox.api.path("Pod", "done", "vision")
    sandbox.api.patch(done, {"status": {"phase": "Succeeded"}}, subresource="status").check()
    cluster.start("network", "router", nodeName="cpu")
    for each in (
        quota({"requests.cpu": 8, f"requests.{GPU}": 2, SMALL: 1, "services": 3}, namespace="lab"),
        quota({"requests.cpu": "4500m"}, name="tighter", namespace="lab"),
        quota({"pods": 1}, name="scoped", namespace="lab", scopes=["Terminating"]),
        limit_range(namespace="lab", max={"cpu": "2"}),
    ):
        sandbox.api.create(each).check()
    node = sandbox.api.path("Node", "a100")
    sandbox.api.patch(node, {"metadata": {"labels": {"nvidia.com/mig.strategy": "single"}}}).check()
    said = {
        "audit": cluster.audit(),
        "usage": cluster.run("usage", "-o", "json"),
        "table": cluster.run("usage"),
        "init": cluster.run("init", "--from-cluster", "--policy", "drafted.yaml"),
    }
    said["audit of the draft"] = cluster.audit("--policy", "drafted.yaml")
    sandbox.api.patch(node, {"metadata": {"labels": {"nvidia.com/mig.strategy": "mixed"}}}).check()
    return cluster, said


@pytest.fixture(scope="module")
def deployed(before):
    """The same cluster under the policy, with only pods that were admitted under it."""
    cluster, _ = before
    sandbox = cluster.sandbox
    for name in ("granted", "ungranted", "waiting"):
        sandbox.api.delete(sandbox.api.path("Pod", name, "vision"), now=True).check()
    sandbox.api.delete(sandbox.api.path("ResourceQuota", "by-hand", "lab")).check()
    sandbox.deploy(POLICY)
    resolver = load_policy(cluster.folder / "policy.yaml").resolver
    for name, labels in (("vision", {}), ("speech", {}), ("lab", {"tier": "research"})):
        wait_for_quota(sandbox, resolver, name, labels)
    cluster.start("vision", "trainer", gpus={SMALL: 3}, nodeName="h100")
    cluster.start("lab", "tool", nodeName="cpu")
    return cluster


def test_audit_lists_the_pods_at_risk_before_a_first_install(before):
    found = before[1]["audit"]
    assert list(found["not-deployed"]) == ["migwarden"]
    assert set(found["preemption-risk"]) == {"vision/granted", "vision/ungranted", "network/router"}
    assert "is excluded" in found["preemption-risk"]["network/router"]


def test_audit_says_what_a_first_install_would_meet(before):
    found = before[1]["audit"]
    assert list(found["pod-breaks-policy"]) == ["vision/ungranted"]
    assert found["pod-breaks-policy"]["vision/ungranted"].startswith("mig-not-granted")
    assert list(found["over-quota"]) == ["vision"]
    assert f"uses 5 of requests.{SMALL}, above its 4" in found["over-quota"]["vision"]
    assert {"speech", "tier-research", "vision/migwarden-project", "lab/migwarden-tier"} <= set(found["would-change"])
    assert f"rename it to requests.{SMALL}" in found["quota-key-ignored"]["lab/by-hand"]
    assert "drift" not in found


def test_audit_says_that_profiles_need_the_mixed_strategy(before):
    found = before[1]["audit"]["single-strategy"]
    assert list(found) == ["a100"]
    assert "mixed" in found["a100"]


def test_usage_counts_unfinished_pods_by_profile_project_and_department(before):
    counted = json.loads(before[1]["usage"].stdout)
    profiles = {each.pop("resource"): each for each in counted["profiles"]}
    assert profiles[SMALL] == {"granted": 6, "used": 5, "pending": 2, "borrowed": 0, "present": 18}
    assert profiles[GPU] == {"granted": 0, "used": 0, "pending": 0, "borrowed": 0, "present": 7}
    assert [(each["namespace"], each["resource"], each["granted"], each["used"]) for each in counted["namespaces"]] == [
        ("lab", GPU, None, 0),
        ("speech", SMALL, 2, 0),
        ("vision", SMALL, 4, 5),
        ("vision", MEDIUM, 0, 2),
    ]
    fields = ("department", "resource", "budget", "granted", "used")
    assert [tuple(map(each.get, fields)) for each in counted["departments"]] == [
        ("science", SMALL, 30, 6, 5),
        ("science", MEDIUM, 1, 0, 2),
    ]
    assert "vision science 1g.12gb 4 5 (over) 2" in " ".join(before[1]["table"].stdout.split())
    assert "does not run this policy" in before[1]["table"].stderr


def test_init_drafts_a_valid_policy_that_observes(before):
    cluster, said = before
    assert said["init"].returncode == 0
    assert all(each.observe for each in load_policy(cluster.folder / "drafted.yaml").resolver.all_scopes())
    assert yaml.safe_load((cluster.folder / "drafted.yaml").read_text())["projects"] == {
        "default": {"tier": "existing"},
        "network": {"tier": "existing"},
        "vision": {"tier": "existing", "gpus": {"1g.12gb": 5, "2g.24gb": 2}},
        "lab": {
            "tier": "existing",
            "gpus": {"gpu": 2},
            "quota": {"requests.cpu": "4500m", "services": 3},
            "limitRange": {section: {"cpu": "2"} for section in ("default", "defaultRequest", "max")},
        },
    }
    assert "the quota scoped has scopes" in said["init"].stderr
    assert f"the quota key {SMALL} is left out" in said["init"].stderr
    assert not said["audit of the draft"].keys() & {"pod-breaks-policy", "over-quota", "preemption-risk"}


def test_audit_finds_nothing_in_a_cluster_that_keeps_its_policy(deployed):
    assert deployed.audit() == {}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("1g.12gb: 4", "1g.12gb: 2", {"over-quota": "vision", "pod-breaks-policy": "vision/trainer"}),
        ("1g.12gb: 4", "2g.24gb: 1", {"pod-breaks-policy": "vision/trainer"}),
        ("[h100]", "[a100]", {"pod-breaks-policy": "vision/trainer", "grant-above-capacity": "vision"}),
        ("1g.12gb: 4", "1g.12gb: 17", {"grant-above-capacity": " vision"}),
        ("priority: 1000", "priority: 10", {}),
        ("priority: 1000", "priority: 2000", {"preemption-risk": "lab/tool vision/trainer"}),
        ("research", "study", {"unknown-tier": "lab", "pod-unmodified": "vision/trainer"}),
    ],
)
def test_audit_says_what_a_changed_policy_would_break(deployed, old, new, expected):
    found = deployed.audit(policy=POLICY.replace(old, new))
    assert "policy-differs" in found
    others = found.keys() - {"policy-differs", "would-change"}
    assert {code: " ".join(found[code]) for code in others} == expected


def test_audit_lists_an_excluded_namespace_in_which_a_pod_holds_a_gpu(deployed):
    found = deployed.audit(policy="version: 1\ncluster: {exclude: [network, 'vis*']}")
    assert found["gpu-in-excluded"] == {
        "vision": f"It is excluded, so no grant counts the 3 x {SMALL} that its pods hold."
    }


def test_since_leaves_out_what_the_earlier_policy_has_too(deployed):
    earlier = POLICY.replace("1g.12gb: 4", "1g.12gb: 2")
    (deployed.folder / "earlier.yaml").write_text(earlier)
    found = deployed.audit("--since", "earlier.yaml", policy=earlier.replace("pods: 10", "pods: 0"))
    assert "requests.nvidia.com" not in found["over-quota"]["vision"]
    assert "uses 1 of pods" in found["over-quota"]["vision"]


def test_explain_reads_a_namespaces_tier_from_the_cluster(deployed):
    assert json.loads(deployed.run("explain", "lab", "-o", "json").stdout)["tier"] == "research"


def test_a_mistyped_namespace_is_an_error_not_a_clean_audit(deployed):
    done = deployed.run("audit", "-n", "visoin")
    assert (done.returncode, done.stderr) == (2, 'The cluster has no namespace "visoin".\n')


@pytest.fixture(scope="module")
def tenant(deployed):
    """The kubeconfig of somebody who may read only the pods of one namespace."""
    kubectl = deployed.sandbox.kubectl
    kubectl("-n", "vision", "create", "role", "reader", "--verb=list", "--resource=pods")
    kubectl("-n", "vision", "create", "rolebinding", "reader", "--role=reader", "--serviceaccount=vision:default")
    token, path = kubectl("-n", "vision", "create", "token", "default").stdout.strip(), deployed.folder / "tenant"
    write_kubeconfig(path, deployed.api.server, deployed.api.authority, token)
    return path


def test_audit_reports_what_it_may_not_see(deployed, tenant):
    found = deployed.audit("--kubeconfig", tenant)
    assert list(found) == ["unseen"]
    assert all(f"may not read {each}" in found["unseen"][""] for each in ("pods", "nodes", "resourcequotas"))
    own = deployed.audit("--kubeconfig", tenant, "-n", "vision", policy=POLICY.replace("1g.12gb: 4", "2g.24gb: 1"))
    assert list(own) == ["unseen", "pod-breaks-policy"]


def test_usage_leaves_open_what_it_may_not_see(deployed, tenant):
    done = deployed.run("usage", "--kubeconfig", tenant, "-o", "json")
    assert json.loads(done.stdout)["profiles"] == [
        {"resource": SMALL, "granted": 6, "used": None, "pending": None, "borrowed": None, "present": None}
    ]
    assert "may not read namespaces, nodes, pods" in done.stderr
    own = json.loads(deployed.run("usage", "--kubeconfig", tenant, "-n", "vision", "-o", "json").stdout)
    assert [(each["namespace"], each["used"]) for each in own["namespaces"]] == [("vision", 3)]


def test_init_drafts_nothing_from_namespaces_that_it_may_not_see(deployed, tenant):
    assert deployed.run("init", "--from-cluster", "--kubeconfig", tenant, "--policy", "blind.yaml").returncode == 2
    assert not (deployed.folder / "blind.yaml").exists()


def test_audit_finds_what_happened_while_the_service_was_down(deployed):
    sandbox, api = deployed.sandbox, deployed.api
    sandbox.scale_service(0)
    deployed.start("speech", "slipped", nodeName="cpu")
    api.patch(api.path("ResourceQuota", "migwarden-project", "vision"), {"spec": {"hard": {"pods": "99"}}}).check()
    api.delete(api.path("ResourceQuota", "migwarden-tier", "lab")).check()
    sandbox.wait_until(lambda: "service-down" in deployed.audit(), "the Deployment's status")
    found = deployed.audit()
    assert found["drift"] == {
        "lab/migwarden-tier": "It is missing.",
        "migwarden-system/migwarden": "It differs from what was deployed in spec.replicas. Deploy again.",
        "vision/migwarden-project": "pods is 99; the policy says 10.",
    }
    assert list(found["pod-unmodified"]) == list(found["preemption-risk"]) == ["speech/slipped"]
    assert "ndots=2" in found["pod-unmodified"]["speech/slipped"]
