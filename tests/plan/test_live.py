"""With the real scheduler. The test plays the MIG manager and the device plugin."""

import json
import shlex
from collections import Counter

import pytest
import yaml

from migwarden.gpus import kinds
from tests.builders import policy_text
from tests.cli.invoke import invoke
from tests.dra import claim, pod_using, request
from tests.sharing import gpu_pod, running

GRANTS = {"lab": {"1g.18gb": 9, "2g.35gb": 1, "3g.71gb": 2, "gpu": 3}, "small": {"1g.18gb": 2}}
POLICY = policy_text(
    nodePools={"h200": {"selector": {"nvidia.com/gpu.product": "NVIDIA-H200"}}},
    projects={name: {"gpus": gpus, "nodePools": ["h200"]} for name, gpus in GRANTS.items()} | {"claims": {}},
)


def add_node(sandbox, name, offers, product="NVIDIA-H200", healthy=None, **labels):
    labels = {"gpu.product": product, "gpu.count": "2", "mig.strategy": "mixed"} | labels
    metadata = {"name": name, "labels": {f"nvidia.com/{key}": value for key, value in labels.items()}}
    sandbox.api.create({"apiVersion": "v1", "kind": "Node", "metadata": metadata}).check()
    sandbox.api.patch(sandbox.api.path("Node", name), {"spec": {"taints": None}}).check()
    offer(sandbox, name, offers, healthy)


def offer(sandbox, name, offers, healthy=None):
    node = sandbox.api.get(sandbox.api.path("Node", name)).check()
    room = dict.fromkeys(node["status"].get("capacity", ()), "0") | {"cpu": "64", "memory": "1Ti", "pods": "110"}
    capacity, allocatable = (
        room | {str(kinds.parse(key)): str(n) for key, n in own.items()} for own in (offers, healthy or offers)
    )
    sandbox.api.patch(
        node, {"status": {"capacity": capacity, "allocatable": allocatable}}, subresource="status"
    ).check()


@pytest.fixture(scope="module")
def sandbox(new_sandbox):
    with new_sandbox() as started:
        started.deploy(POLICY, managed_by="service")
        for name in (*GRANTS, "claims"):
            started.create_namespace(name)
        yield started


@pytest.fixture
def run(sandbox, tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY)
    return lambda *words: invoke(*words, "--kubeconfig", sandbox.kubeconfig, folder=tmp_path)


def plan(run, *options):
    answer = json.loads(run("plan", "-o", "json", *options).stdout)
    return answer, {node["name"] for node in answer["nodes"] if node["changed"]}


def apply_as_the_mig_manager_would(sandbox, text):
    sandbox.api.apply(yaml.safe_load(text)).check()
    configs = yaml.safe_load(yaml.safe_load(text)["data"]["config.yaml"])["mig-configs"]
    commands = [shlex.split(line[1:]) for line in text.splitlines() if line.startswith("#   kubectl label node")]
    for _, _, _, node, label, _ in commands:
        key, name = label.split("=")
        assert sorted(index for entry in configs[name] for index in entry["devices"]) == [0, 1]
        cards = (entry.get("mig-devices", {"gpu": 1}) for entry in configs[name] for _ in entry["devices"])
        sandbox.api.patch(sandbox.api.path("Node", node), {"metadata": {"labels": {key: name}}}).check()
        offer(sandbox, node, sum(map(Counter, cards), Counter()))
    return {command[3] for command in commands}, configs


def test_waiting_pods_run_once_the_nodes_are_cut_as_the_plan_says(sandbox, run):
    sandbox.create_namespace("gpu-operator")
    add_node(sandbox, "busy", {"gpu": 2})
    running(sandbox, gpu_pod("lab", "nvidia.com/gpu"))
    for name in ("idle-1", "idle-2"):
        add_node(sandbox, name, {"gpu": 2})
    asks = [("lab", "1g.18gb", 5), ("lab", "1g.18gb", 4), ("lab", "2g.35gb", 1), ("lab", "3g.71gb", 2)]
    asks += [("small", "1g.18gb", 1)] * 2 + [("lab", "gpu", 1)]
    pods = [sandbox.api.create(gpu_pod(own, str(kinds.parse(key)), n)).check() for own, key, n in asks]
    running(sandbox, pods.pop())

    def waiting():
        found = json.loads(run("audit", "-o", "json").stdout)
        return {(own["name"], own["message"]) for own in found if own["code"] == "profile-not-offered"}

    assert len(waiting()) == 4
    assert all("migwarden plan" in message for _, message in waiting())
    busy = {own["spec"]["nodeName"] for own in sandbox.api.list("Pod", "lab") if "nodeName" in own["spec"]}
    if len(busy) > 1:
        add_node(sandbox, "idle-3", {"gpu": 2})

    written = run("plan", "--for", "pods", "-o", "mig-parted")
    assert (written.returncode, written.stderr) == (0, "")
    changed, configs = apply_as_the_mig_manager_would(sandbox, written.stdout)
    assert len(changed) == 2
    assert not changed & busy
    for pod in pods:
        running(sandbox, pod)
    assert not waiting()

    for options in (["--for", "pods"], ["--for", "pods", "--drain"]):
        again = run("plan", *options, "-o", "mig-parted")
        assert (again.returncode, apply_as_the_mig_manager_would(sandbox, again.stdout)) == (0, (set(), configs))


def test_a_busy_node_changes_only_with_drain(sandbox, run):
    running(sandbox, pod_using(sandbox.api.create(claim("claims", request("1g.12gb"))).check()))
    for node in sandbox.api.list("Node", labels="nvidia.com/gpu.product=NVIDIA-H200"):
        sandbox.api.delete(sandbox.api.path("Node", node["metadata"]["name"])).check()
    for pod in (*sandbox.api.list("Pod", "lab"), *sandbox.api.list("Pod", "small")):
        sandbox.api.delete(sandbox.api.path("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"]))
    sandbox.wait_until(lambda: not sandbox.api.list("Pod", "lab") and not sandbox.api.list("Pod", "small"), "no pods")
    add_node(sandbox, "only", {"gpu": 2})
    running(sandbox, gpu_pod("lab", "nvidia.com/gpu"))
    sandbox.api.create(gpu_pod("small", "nvidia.com/mig-1g.18gb")).check()

    answer, changed = plan(run, "--for", "pods")
    assert (answer["short"], changed) == ({"1g.18gb": 1}, set())
    assert "--drain" in answer["shortages"][0]["cause"]
    assert [node["running"] for node in answer["nodes"] if node["name"] == "dra"] == [1]
    answer, changed = plan(run, "--for", "pods", "--drain")
    assert (answer["fits"], changed) == (True, {"only"})
    assert "#   kubectl drain only " in run("plan", "--for", "pods", "--drain", "-o", "mig-parted").stdout


def test_nodes_that_cannot_be_planned_for_are_listed_and_left(sandbox, run):
    odd = {
        "single": ({"gpu": 14}, {"mig.strategy": "single"}, "its MIG strategy is single"),
        "l40s": ({"gpu": 2}, {"product": "NVIDIA-L40S"}, "NVIDIA-L40S is no card with MIG"),
        "shared": ({"gpu": 8}, {}, "is no layout of 2 x NVIDIA-H200"),
        "sick": ({"gpu": 2}, {"healthy": {"gpu": 1}}, "unhealthy"),
        "uncounted": ({"gpu": 2}, {"gpu.count": "many"}, "nvidia.com/gpu.count"),
        "changing": ({}, {"mig.config.state": "pending"}, "is changing it"),
    }
    for name, (offers, more, _) in odd.items():
        add_node(sandbox, name, offers, **more)
    answer, changed = plan(run)
    assert not changed & odd.keys()
    reasons = {node["name"]: node["unplanned"] for node in answer["nodes"]}
    assert all(words in reasons[name] for name, (*_, words) in odd.items()), reasons
    assert "its MIG strategy is single" in run("plan").stdout


def test_the_configuration_of_a_node_that_stays_is_carried_over(sandbox, run):
    add_node(sandbox, "own", {"1g.10gb": 14}, product="NVIDIA-H100-PCIe", **{"mig.config": "all-1g.10gb"})
    assert "Add the configuration all-1g.10gb" in run("plan", "-o", "mig-parted").stderr

    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": "nvidia.com", "scope": "Cluster", "names": {"plural": "clusterpolicies", "kind": "ClusterPolicy"}}
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    sandbox.api.request("POST", definitions, definition | {"metadata": {"name": "clusterpolicies.nvidia.com"}}).check()
    operator = {"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "gpus"}}
    operator |= {"spec": {"migManager": {"config": {"name": "mine"}}}, "status": {"namespace": "default"}}
    sandbox.wait_until(
        lambda: sandbox.api.request("POST", "/apis/nvidia.com/v1/clusterpolicies", operator).status == 201, "the CRD"
    )
    entries = [{"devices": "all", "mig-enabled": True, "mig-devices": {"1g.10gb": 7}}]
    data = {"config.yaml": yaml.safe_dump({"version": "v1", "mig-configs": {"all-1g.10gb": entries, "unused": []}})}
    sandbox.api.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "mine", "namespace": "default"}, "data": data}
    ).check()

    done = run("plan", "-o", "mig-parted")
    written = yaml.safe_load(done.stdout)
    configs = yaml.safe_load(written["data"]["config.yaml"])["mig-configs"]
    assert (written["metadata"]["namespace"], configs["all-1g.10gb"]) == ("default", entries)
    assert "unused" not in configs
    assert "Add the configuration" not in done.stderr
    assert "kubectl patch clusterpolicy gpus " in done.stdout
