"""The project "eight" is granted 8 GPUs."""

import re

import pytest

from migwarden.admission.pod_counts import TooManyPods
from tests.builders import GPU, quota
from tests.check.workloads import (
    checked,
    codes,
    deployment,
    job,
    job_set,
    leader_workers,
    limits,
    machine,
    made,
    ray_cluster,
    replicated_job,
    roles,
    said,
    spark,
    steps,
    tasks,
    template,
    train_job,
)

CAP = f'requests.{GPU} of the quota "migwarden-project"'


def ray(kind="RayCluster", labels=None, **group):
    key = {"RayJob": "rayClusterSpec", "RayService": "rayClusterConfig"}.get(kind)
    return made("ray.io", kind, {key: ray_cluster(**group)} if key else ray_cluster(**group), labels=labels or {})


def lws(*arguments, **fields):
    return made("leaderworkerset.x-k8s.io", "LeaderWorkerSet", leader_workers(*arguments, **fields))


def pytorch(workers, **fields):
    return made("kubeflow.org", "PyTorchJob", {"pytorchReplicaSpecs": roles(Master=1, Worker=workers), **fields})


def volcano(spec):
    return made("batch.volcano.sh", "Job", spec)


def sparking(**fields):
    return made("sparkoperator.k8s.io", "SparkApplication", spark(**fields))


def wrapped(*documents):
    return made("workload.codeflare.dev", "AppWrapper", {"components": [{"template": each} for each in documents]})


def knative(gpus, **annotations):
    pods = template(gpus)
    pods["metadata"]["annotations"] = {f"autoscaling.knative.dev/{key}-scale": n for key, n in annotations.items()}
    return made("serving.knative.dev", "Service", {"template": pods})


def served(gpus, **fields):
    return made(
        "serving.kserve.io", "InferenceService", {"predictor": {"model": {"resources": limits(gpus)}, **fields}}
    )


def rolling(replicas, gpus, **bounds):
    return deployment(replicas, gpus, strategy={"rollingUpdate": bounds})


def sized(replicas, gpus, **fields):
    return {"replicas": replicas, "template": template(gpus), **fields}


LEADER = {"leaderTemplate": template(2), "workerTemplate": template(1)}
LLM = {"template": template(4)["spec"], "worker": template(4)["spec"]}

FIT = {
    "a Job's completions bound its pods": made("batch", "Job", job(parallelism=20, completions=8)),
    "no replicas": deployment(0, 8),
    "JobSet": job_set(replicated_job("a", 2, parallelism=2), replicated_job("b", 4)),
    "JobSet, one Job after another": job_set(
        replicated_job("a", 8), replicated_job("b", 8, depends_on={"a": "Complete"})
    ),
    "PyTorchJob": pytorch(7),
    "MPIJob has no worker by default": made(
        "kubeflow.org", "MPIJob", {"mpiReplicaSpecs": {"Launcher": sized(1, 8), "Worker": {"template": template()}}}
    ),
    "Ray's maximum": ray(replicas=16, maxReplicas=8),
    "Ray's suspended group": ray(replicas=16, suspend=True),
    "Ray's maximum without an autoscaler": ray(replicas=1, maxReplicas=16),
    "a leader is one of the size": made(
        "leaderworkerset.x-k8s.io", "LeaderWorkerSet", {"leaderWorkerTemplate": LEADER | {"size": 7}}
    ),
    "a pipeline's tasks take turns": made("tekton.dev", "Pipeline", {"tasks": [{"taskSpec": steps(8)}] * 2}),
    "the objects in an unknown kind": made("example.org", "Catalog", {"entries": [pytorch(7), pytorch(7)]}),
    "25% of 4 is 1": deployment(4, 2),
    "room for one more": deployment(3, 2),
    "Recreate": deployment(1, 8, strategy={"type": "Recreate"}),
    "no surge": rolling(1, 8, maxSurge=0, maxUnavailable=1),
    "both round to 0": rolling(2, 4, maxSurge="0%", maxUnavailable="10%"),
    "a large surge needs room for only one": rolling(7, 1, maxSurge="100%", maxUnavailable=0),
    "LeaderWorkerSet's default strategy": lws(2, 4),
    "Knative scales to zero": knative(8),
}
NEVER_RUN = {
    "a Job's gang": (made("batch", "Job", job(parallelism=9, scheduling={"schedulingPolicy": {"gang": {}}})), 9),
    "JobSet": (job_set(replicated_job("a", 2, parallelism=2), replicated_job("b", 5)), 9),
    "JobSet, one Job beside another": (
        job_set(replicated_job("a", 8), replicated_job("b", depends_on={"a": "Ready"})),
        9,
    ),
    "PyTorchJob": (pytorch(8), 9),
    "elastic PyTorchJob": (pytorch(16, elasticPolicy={"minReplicas": 10}), 10),
    "TrainJob": (train_job(numNodes=3, resourcesPerNode=limits(3)), 3),
    "Volcano": (volcano(tasks(4, 5)), 9),
    "Volcano's minAvailable": (volcano({"tasks": [sized(4, 3), sized(2, 1)], "minAvailable": 5}), 5),
    "a Volcano task's minAvailable": (
        volcano({"tasks": [sized(4, 3, minAvailable=3), sized(9, 0, minAvailable=0)]}),
        3,
    ),
    "RayJob": (ray("RayJob", replicas=3, numOfHosts=3), 10),
    "RayJob's minimum": (ray("RayJob", autoscaling=True, minReplicas=9), 10),
    "a RayCluster's gang": (ray(labels={"ray.io/gang-scheduling-enabled": "true"}, replicas=9), 10),
    "LeaderWorkerSet": (lws(1, 9), 9),
    "a leader and its workers": (
        made("leaderworkerset.x-k8s.io", "LeaderWorkerSet", {"leaderWorkerTemplate": LEADER | {"size": 8}}),
        8,
    ),
    "Spark's driver and one executor": (sparking(driver=4, gpus=5), 2),
    "KServe's group": (
        made("serving.kserve.io", "LLMInferenceService", LLM | {"parallelism": {"data": 12, "dataLocal": 4}}),
        3,
    ),
    "NIM's group": (
        made("apps.nvidia.com", "NIMService", {"resources": limits(8), "multiNode": {"parallelism": {"pipeline": 2}}}),
        2,
    ),
    "AppWrapper": (wrapped(pytorch(4), pytorch(4)), 10),
}
RUN_IN_PART = {
    "Deployment": (deployment(9), 8, 9),
    "Job": (made("batch", "Job", job(2, parallelism=5)), 4, 5),
    "a JobSet's queue of work": (job_set(replicated_job(parallelism=9, completions=100)), 8, 9),
    "elastic PyTorchJob": (pytorch(16, elasticPolicy={"minReplicas": 2}), 8, 17),
    "TFJob's evaluator": (made("kubeflow.org", "TFJob", {"tfReplicaSpecs": roles(Worker=8, Evaluator=1)}), 8, 9),
    "Volcano's minAvailable": (volcano({"tasks": [sized(4, 3), sized(2, 1)], "minAvailable": 4}), 4, 6),
    "RayCluster": (ray(replicas=4, numOfHosts=4), 9, 17),
    "Ray's minimum": (ray(replicas=1, minReplicas=16), 9, 17),
    "RayJob with an autoscaler": (ray("RayJob", autoscaling=True, replicas=16), 9, 17),
    "LeaderWorkerSet": (lws(2, 8), 8, 16),
    "Spark": (sparking(instances=16), 8, 16),
    "Knative": (knative(1, min="9"), 8, 9),
    "KServe": (served(2, minReplicas=5), 4, 5),
    "virtual machines": (
        made("kubevirt.io", "VirtualMachineInstanceReplicaSet", {"replicas": 5, "template": {"spec": machine(2)}}),
        4,
        5,
    ),
    "an unknown kind": (made("example.org", "CloneSet", sized(9, 1)), 8, 9),
}
STALL = {
    "one replica": (deployment(1, 5), "spec.strategy to {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}"),
    "25% of 2 is 0": (deployment(2, 4), "spec.strategy"),
    "maxUnavailable rounds down and maxSurge up": (rolling(8, 1, maxSurge="1%", maxUnavailable="12%"), "spec.strategy"),
    "inside another kind": (wrapped(deployment(2, 4)), "spec.components[0].template.spec.strategy"),
    "LeaderWorkerSet": (
        lws(1, 5, rolloutStrategy={"rollingUpdateConfiguration": {"maxSurge": 1, "maxUnavailable": 0}}),
        "spec.rolloutStrategy",
    ),
    "Knative": (knative(4, min="2"), "new revision"),
    "KServe": (served(8), "spec.predictor.deploymentStrategy"),
    "RayService": (ray("RayService", replicas=5), "spec.upgradeStrategy.type"),
}


@pytest.mark.parametrize("case", FIT)
def test_work_that_fits_gets_no_warning(case):
    verdicts = checked(FIT[case])
    assert verdicts
    assert said(verdicts, "violations") == said(verdicts, "warnings") == []


@pytest.mark.parametrize("case", NEVER_RUN)
def test_work_that_needs_more_pods_at_once_than_fit_is_denied(case):
    document, pods = NEVER_RUN[case]
    (violation,) = (violation for verdict in checked(document) for violation in verdict.violations)
    assert (type(violation), violation.code) == (TooManyPods, "gpu-over-grant")
    assert violation.message.startswith(f"it needs {pods} pods at once")


@pytest.mark.parametrize("case", RUN_IN_PART)
def test_other_work_that_does_not_fit_gets_a_warning(case):
    document, fitting, pods = RUN_IN_PART[case]
    verdicts = checked(document)
    (warning,) = said(verdicts, "warnings")
    assert codes(verdicts) == []
    assert warning.startswith(f"only {fitting} of its {pods} pods fit {CAP}.")


@pytest.mark.parametrize("case", STALL)
def test_a_rollout_that_will_stall_gets_a_warning_with_its_cure(case):
    document, cure = STALL[case]
    (warning,) = said(checked(document), "warnings")
    assert warning.startswith("its next rollout will stall")
    assert cure in warning


@pytest.mark.parametrize(("may_lack", "stalls"), [(2, True), (3, False)])
def test_replicas_that_do_not_fit_count_as_unavailable(may_lack, stalls):
    (warning,) = said(checked(rolling(10, 1, maxUnavailable=may_lack)), "warnings")
    assert ("will stall" in warning) == stalls


def test_a_daemon_set_that_surges_is_warned_unless_it_has_too_few_nodes():
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template(4, nodeSelector={"gpu": "yes"})}
    surging = made(
        "apps", "DaemonSet", spec | {"updateStrategy": {"rollingUpdate": {"maxSurge": "1%", "maxUnavailable": 0}}}
    )
    nodes = [
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"gpu": has}}}
        for name, has in (("a", "yes"), ("b", "no"), ("c", "yes"))
    ]
    for others in ([], nodes):
        assert "will stall once it runs on 2 nodes" in said(checked(surging, *others), "warnings")[0]
    assert said(checked(surging, *nodes[:2], made("apps", "DaemonSet", spec)), "warnings") == []


def test_an_autoscaler_that_will_meet_the_grant_gets_a_warning():
    documents = [ray(autoscaling=True, maxReplicas=16), knative(1, max="16"), served(1, maxReplicas=16)]
    assert [warning.partition(" fit")[0] for warning in said(checked(*documents), "warnings")] == [
        "it may scale to 17 pods, of which only 9",
        *["it may scale to 16 pods, of which only 8"] * 2,
    ]


def test_every_quota_counts_and_so_do_defaults():
    cpus = {"pytorchReplicaSpecs": {"Worker": {"replicas": 5, "template": template(0, requests={"cpu": "1"})}}}
    assert codes(checked(made("kubeflow.org", "PyTorchJob", cpus), namespace="small")) == ["kubernetes-quota"]
    assert codes(checked(pytorch(3), quota({f"requests.{GPU}": 3}))) == ["kubernetes-quota"]
    assert codes(checked(pytorch(3), quota({"pods": 3}, scopes=["Terminating"]))) == []
    assert said(checked(deployment(9, 0), namespace="given"), "warnings")[0].startswith("only 8 of its 9")


def test_each_pod_counts_the_devices_of_its_claim_template():
    request = {"name": "a", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": 2}}
    claim = made("resource.k8s.io", "ResourceClaimTemplate", {"spec": {"devices": {"requests": [request]}}})
    pods = template(0, resourceClaims=[{"name": "a", "resourceClaimTemplateName": "it"}])
    (warning,) = checked(deployment(5, pods=pods), claim, namespace="claims")[0].warnings
    assert warning.startswith("only 4 of its 5 pods fit gpu.nvidia.com.deviceclass.resource.k8s.io/devices")
    assert codes(checked(deployment(5, pods=pods), claim, namespace="none")) == ["gpu-not-granted"] * 2
    (warning,) = checked(deployment(5, pods=pods), claim)[0].warnings
    assert re.match(r"only 4 of its 5 pods fit projects\.\w+\.gpus\.gpu\.", warning)
    assert [verdict.outcome for verdict in checked(deployment(5, pods=pods), namespace="claims")] == ["unknown"]


def test_observe_mode_says_what_enforcing_would_do():
    verdicts = checked(pytorch(8), deployment(9), namespace="watched")
    denial, warning = said(verdicts, "warnings")
    assert codes(verdicts) == []
    assert denial.startswith("migwarden would deny its pods: gpu-over-grant: it needs 9 pods")
    assert warning.startswith("once enforced, only 8 of its 9 pods")


def test_a_count_that_is_a_placeholder_is_unknown():
    verdicts = checked(pytorch("${WORKERS}"))
    assert said(verdicts, "unknown") == [
        "spec.pytorchReplicaSpecs.Worker.replicas is no count, so its pods were not added up."
    ]
