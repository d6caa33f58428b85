"""GPUs outside pod templates, misspelt resources, and what only a cluster knows."""

import json
import time
from functools import partial

import pytest

from migwarden.validation import load_policy
from tests.builders import GPU, SMALL, pod, policy_text, priority_class, quota, resolver_of
from tests.cases import POLICIES
from tests.check.workloads import checked, codes, deployment, limits, machine, made, ray_cluster, said, template

PATCH = json.dumps({"containers": [{"name": "main", "resources": limits(1)}]})
CLASS = "gpu.nvidia.com"


def other(spec, **metadata):
    return made("example.org", "Anything", spec, **metadata)


@pytest.mark.parametrize(
    ("document", "code"),
    [
        (other({"resources": {"limits": {GPU: 1}, "requests": {GPU: 1}}}), "gpu-not-granted"),
        (other({"values": {"worker": {"resources": {"requests": {SMALL: 1}}}}}), "mig-not-granted"),
        (other({"helm": {"values": f"resources:\n  limits:\n    {GPU}: 1\n"}}), "gpu-not-granted"),
        (other({"executor": {"gpu": {"name": GPU, "quantity": 1}}}), "gpu-not-granted"),
        (other({"containers": [{"ports": "*", "resources": limits(1)}]}), "gpu-not-granted"),
        (other({"claim": {"exactly": {"deviceClassName": CLASS}}}), "gpu-not-granted"),
        (other({}, annotations={"serving.kserve.io/exp-dra-device-class": CLASS}), "gpu-not-granted"),
        (made("kubevirt.io", "VirtualMachineInstance", machine()), "gpu-not-granted"),
        (
            made(
                "kubevirt.io",
                "VirtualMachineInstance",
                {"domain": {"devices": {"hostDevices": [{"deviceName": "nvidia.com/GH100"}]}}},
            ),
            "gpu-not-granted",
        ),
        (
            made(
                "apps.nvidia.com", "NIMService", {"draResources": [{"claimCreationSpec": {"devices": [{"name": "a"}]}}]}
            ),
            "gpu-not-granted",
        ),
    ],
)
def test_a_request_outside_any_template_is_held_against_the_grants(document, code):
    verdicts = checked(document, namespace="none")
    assert codes(verdicts) == [code]
    assert all(verdict.pod is None and verdict.unknown for verdict in verdicts)


def test_a_request_that_is_granted_is_still_only_checked_in_part():
    assert [verdict.outcome for verdict in checked(other({"resources": limits(8)}))] == ["unknown"]
    counted = {"a/device-class": CLASS, "a/device-count": "9"}
    assert codes(checked(other({}, annotations=counted), namespace="claims")) == ["device-class-not-granted"]


@pytest.mark.parametrize(
    "field",
    [
        PATCH,
        json.dumps(PATCH),
        f"limits:\n  {GPU}: {{{{ .Values.gpus }}}}\n",
        '[{"op": "add", "path": "/spec/containers/0/resources/limits/nvidia.com~1gpu", "value": 1}]',
        "--set resources.limits.nvidia\\.com/gpu=2",
        f"requests:\n- exactly:\n    deviceClassName: {CLASS}\n",
        "training:\n  num_gpus: 8\n",
        GPU,
        "mig.nvidia.com",
        {"capability": {GPU: 64}},
        {"limits": {GPU: "$(params.gpus)"}},
        {"limits": {"nvidia.com/gpus": 1}},
        {"gpus": 2},
        {"requestGPU": 1},
        {"numGPUs": "{{ n }}"},
        {"gpu_count": 1},
        {"gpu": {"enabled": True, "type": "nvidia"}},
        {"gpus": [{"name": "a", "claimName": "b"}]},
        {"parameters": [{"name": "worker.gpus", "value": "2"}]},
    ],
    ids=str,
)
def test_what_looks_like_a_request_and_cannot_be_judged_is_named(field):
    (verdict,) = checked(other({"field": field}), namespace="none")
    (sentence,) = verdict.unknown
    assert (verdict.outcome, sentence.startswith("spec.field"), "not checked" in sentence) == ("unknown", True, True)


@pytest.mark.parametrize(
    "document",
    [
        other({"nodeSelector": {GPU: "true"}, "resources": limits(0), "tolerations": [{"key": GPU}]}),
        other(
            {
                "gpus": 0,
                "gpu": {"enabled": False, "count": 1},
                "gpuMemoryUtilization": 0.9,
                "image": "nvidia.com/gpu:v1",
            }
        ),
        other({"args": [f"--taint={GPU}=present:NoSchedule"], "env": [{"name": "NUM_GPUS", "value": "2"}]}),
        quota({GPU: 1}),
        made("kueue.x-k8s.io", "ClusterQueue", {"coveredResources": [GPU]}),
        made("scheduling.volcano.sh", "Queue", {"capability": {GPU: 8}}),
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "it"}, "stringData": {"a": PATCH}},
    ],
)
def test_naming_a_gpu_is_no_request(document):
    assert checked(document, namespace="none") == []


def test_what_a_known_kind_says_of_its_own_gpus_is_no_second_request():
    applied = deployment()
    applied["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(deployment())}
    ray = made("ray.io", "RayCluster", ray_cluster(replicas=1, rayStartParams={"num-gpus": "1"}))
    assert {verdict.outcome for verdict in checked(applied, ray)} == {"allowed"}


def test_only_the_gpu_operators_own_kinds_are_skipped_in_its_group():
    spec = {"services": {"worker": {"resources": {"limits": {"gpu": "1"}}}}}
    assert [len(checked(made("nvidia.com", kind, spec))) for kind in ("DynamoGraphDeployment", "ClusterPolicy")] == [
        1,
        0,
    ]


def test_a_built_in_workloads_annotations_are_searched():
    document = deployment(gpus=0)
    document["spec"]["template"]["metadata"]["annotations"] = {"example.org/gpu-count": "2"}
    assert said(checked(document), "unknown") == [
        "spec.template.metadata.annotations.example.org/gpu-count looks like a GPU request, and was not checked."
    ]


def test_a_manifest_in_a_config_map_is_named_and_not_denied():
    document = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "it"}, "data": {"pod": PATCH}}
    (verdict,) = checked(document, namespace="none")
    assert (verdict.outcome, verdict.unknown) == (
        "unknown",
        [f"data.pod holds text that asks for {GPU}, and was not checked."],
    )


@pytest.mark.parametrize("piece", ["a", "a/", "a.", "\n ", "limits/", "deviceClassName", "gpu: "])
def test_long_text_is_searched_in_linear_time(piece):
    started = time.process_time()
    checked(other({"text": f"/\n{piece * (500_000 // len(piece))}"}))
    assert time.process_time() - started < 5


def test_a_template_in_an_unknown_kind_is_judged_and_never_simply_allowed():
    document = other({"head": {"template": template(0)}, "workers": [{"template": template(1)}]})
    head, worker = checked(document, namespace="none")
    assert (head.path, head.outcome) == ("spec.head.template.spec", "unknown")
    assert (worker.path, codes([worker])) == ("spec.workers[0].template.spec", ["gpu-not-granted"])


@pytest.mark.parametrize(
    ("written", "meant", "is_refused"),
    [
        ("nvidia.com/gpus", GPU, False),
        ("nvidia.com/GPU", GPU, False),
        ("nvida.com/gpu", GPU, False),
        ("nvidia/gpu", GPU, False),
        ("nvidia.com/1g.12gb", SMALL, False),
        ("nvidia.com/mig_1g_12gb", SMALL, False),
        ("nvidia.com/gpu-shared", "nvidia.com/gpu.shared", False),
        ("NVIDIA.com/gpu", GPU, True),
        ("nvidia.com/mig-1g.12gb+me", f"{SMALL}.me", True),
    ],
)
def test_a_misspelt_resource_gets_the_name_that_was_meant(written, meant, is_refused):
    verdicts = checked(pod(gpus={written: 1}), namespace="kube-system")
    (sentence,) = said(verdicts, "violations" if is_refused else "warnings")
    assert sentence.endswith(f"Did you mean {meant}?")
    assert codes(verdicts) == ["kubernetes-invalid"] * is_refused


@pytest.mark.parametrize(
    "name",
    [
        GPU,
        SMALL,
        "amd.com/gpu",
        "nvidia.com/gpumem",
        "nvidia.com/pgpu",
        "nvidia.com/hostdev",
        "nvidia.com/A100",
        "rdma/ib",
    ],
)
def test_a_real_resource_is_not_taken_for_a_slip(name):
    assert said(checked(pod(gpus={name: 1}), namespace="kube-system"), "warnings") == []


def test_a_name_that_the_policy_lists_is_no_slip():
    resolver = resolver_of(policy_text(cluster={"gpuResources": ["nvidia.com/gpus"]}))
    assert said(checked(pod(gpus={"nvidia.com/gpus": 1}), resolver=resolver), "warnings") == []


def test_a_runtime_class_adds_its_overhead_or_is_unknown():
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "it"}, "handler": "a"}
    document = pod(runtimeClassName="it", requests={"cpu": "1"})
    assert codes(checked(document, runtime | {"overhead": {"podFixed": {"cpu": 4}}}, namespace="small")) == [
        "kubernetes-quota"
    ]
    (verdict,) = checked(document, namespace="small")
    assert (verdict.outcome, verdict.cluster_knows) == ("unknown", verdict.unknown)


def test_a_missing_priority_class_denies_only_beside_a_clusters_whole_list():
    document, system = pod(priorityClassName="ours"), priority_class("system-node-critical", 2_000_001_000)
    outcomes = [checked(document, *others)[0].outcome for others in ([], [priority_class("ours", 0)], [system])]
    assert outcomes == ["unknown", "allowed", "denied"]


def test_a_namespaces_labels_are_unknown_only_where_another_tier_would_answer_otherwise():
    tiers = {"low": {"priority": 1, "quota": {"requests.cpu": 2}}, "high": {"priority": 2}}
    check = partial(checked, namespace="default", resolver=resolver_of(policy_text(tiers=tiers)))
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}
    small, large = (pod(requests={"cpu": cpu}) for cpu in "13")
    assert [verdict.outcome for verdict in check(small, large)] == ["allowed", "unknown"]
    assert check(large, namespace)[0].outcome == "allowed"


def test_a_named_node_is_unknown_only_for_a_pod_that_the_pools_bind():
    documents = pod(nodeName="a"), pod(nodeName="a", gpus={SMALL: 1})
    verdicts = checked(*documents, namespace="speech", resolver=load_policy(POLICIES["research"]).resolver)
    assert [verdict.outcome for verdict in verdicts] == ["allowed", "unknown"]


def test_the_submitted_pod_has_none_of_admissions_changes():
    (verdict,) = checked(deployment(gpus=0), namespace="given")
    assert "resources" not in verdict.submitted["spec"]["containers"][0]
    assert verdict.pod["spec"]["containers"][0]["resources"]["limits"] == {GPU: "1"}
    assert verdict.submitted["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet"
