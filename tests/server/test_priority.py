from migwarden import names
from migwarden.sandbox.base import is_ready
from tests.builders import GPU, pod, priority_class
from tests.probes import existing, metric, new_namespace, node_of, repairs_paused, service_down


def stored_class(sandbox, namespace, **fields):
    spec = sandbox.api.create(pod(namespace=namespace, **fields), dry_run=True).check()["spec"]
    return spec.get("priorityClassName"), spec["priority"], spec["preemptionPolicy"]


def test_the_scheduler_evicts_an_aux_pod_for_a_gpu_pod_and_an_aux_pod_evicts_nobody(tiers):
    aux, edge, bare = new_namespace(tiers, "4-aux"), new_namespace(tiers, "3-edge"), new_namespace(tiers)
    room = {"cpu": "1", "memory": "8Gi", "pods": "10", GPU: "1"}
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "small", "labels": {"size": "small"}}}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}

    def filling(namespace, **fields):
        document = pod(namespace=namespace, requests={"cpu": "1"}, nodeSelector={"size": "small"}, **fields)
        return tiers.api.create(document).check()

    def why_pending(created):
        conditions = tiers.api.get(created).body["status"].get("conditions", [])
        return next((each.get("message") for each in conditions if each["type"] == "PodScheduled"), None)

    with existing(tiers, node | {"status": status}):
        tiers.api.patch(node, {"spec": {"taints": None}}).check()
        lowest = filling(bare)
        assert node_of(tiers, lowest) == "small"
        polite = filling(aux)
        assert "preemptionPolicy=Never" in tiers.wait_until(lambda: why_pending(polite), "the scheduler's verdict")
        tiers.wait_until(lambda: is_ready(tiers.api.get(lowest).check()), "the first pod to run on")

        tiers.api.delete(lowest, now=True).check()
        assert node_of(tiers, polite) == "small"
        assert node_of(tiers, filling(edge, gpus={GPU: 1})) == "small"
        assert tiers.api.get(polite).status == 404


def test_a_global_default_counts_as_no_class_and_holds_up_no_pod_in_an_outage(tiers):
    def is_default(name):
        # Kubernetes refuses a pod if the default changes between its two passes of admission.
        answer = tiers.api.create(pod(namespace="no-tier"), dry_run=True)
        return answer.ok and answer.body["spec"].get("priorityClassName") == name

    with existing(tiers, priority_class("everyone", 1000, globalDefault=True)):
        tiers.wait_until(lambda: is_default("everyone"), "the global default")
        tiers.wait_until(lambda: stored_class(tiers, "in-4-aux") == ("tier-4-aux", 200000, "Never"), "the tier's class")
        assert stored_class(tiers, "no-tier", gpus={GPU: 1})[0] == "gpu-workload"
        with service_down(tiers):
            for namespace in ("in-4-aux", "in-3-edge", "no-tier", "ollama"):
                assert stored_class(tiers, namespace) == ("everyone", 1000, "PreemptLowerPriority")
            for namespace, name in (
                ("in-4-aux", "low"),
                ("in-3-edge", "system-node-critical"),
                ("no-tier", "tier-0-core"),
            ):
                response = tiers.api.create(pod(namespace=namespace, priorityClassName=name), dry_run=True)
                assert "failed calling webhook" in response.message
            assert stored_class(tiers, "ollama", priorityClassName="tier-2-gpu")[1] == 600000
    tiers.wait_until(lambda: is_default(None), "the global default to go")


def test_a_pod_is_admitted_without_a_class_that_is_missing(tiers):
    def settles_at(name, **fields):
        document = pod(namespace="in-1-cluster", **fields)

        def stored():
            response = tiers.api.create(document, dry_run=True)
            return response.ok and response.body["spec"].get("priorityClassName") == name

        tiers.wait_until(stored, f"pods to get {name}")

    with repairs_paused(tiers):
        for gone, instead in (("gpu-workload", "tier-1-cluster"), ("tier-1-cluster", None)):
            tiers.api.delete(tiers.api.path("PriorityClass", gone)).check()
            settles_at(instead, gpus={GPU: 1})
    settles_at("gpu-workload", gpus={GPU: 1})
    settles_at("tier-1-cluster")


def test_the_service_outranks_every_tier_without_a_system_class(tiers):
    assert {(each["spec"]["priorityClassName"], each["spec"]["priority"]) for each in tiers.service_pods()} == {
        (names.SERVICE, 1_000_000_000)
    }


def test_a_plain_pod_costs_one_call_in_a_tier_in_a_project_and_elsewhere(tiers):
    before = metric(tiers, "migwarden_decisions_total")
    for namespace in ("in-4-aux", "ollama", "no-tier"):
        stored_class(tiers, namespace, limits={"cpu": "1"})
    assert metric(tiers, "migwarden_decisions_total") - before == 3
