"""The pod that a built-in workload's controller would make."""

from typing import Any

_TEMPLATE = ("spec", "template")
# For each kind: where its template is, the kind that owns its pods, and the labels that its controller adds.
_JOB_LABELS = ("batch.kubernetes.io/job-name", "batch.kubernetes.io/controller-uid", "job-name", "controller-uid")
WORKLOADS: dict[str, tuple[tuple[str, ...], str, tuple[str, ...]]] = {
    "Deployment": (_TEMPLATE, "ReplicaSet", ("pod-template-hash",)),
    "ReplicaSet": (_TEMPLATE, "ReplicaSet", ()),
    "ReplicationController": (_TEMPLATE, "ReplicationController", ()),
    "StatefulSet": (_TEMPLATE, "StatefulSet", ("controller-revision-hash", "statefulset.kubernetes.io/pod-name")),
    "DaemonSet": (_TEMPLATE, "DaemonSet", ("controller-revision-hash",)),
    "Job": (_TEMPLATE, "Job", _JOB_LABELS),
    "CronJob": (("spec", "jobTemplate", *_TEMPLATE), "Job", _JOB_LABELS),
}


def pod_of(workload: dict[str, Any]) -> dict[str, Any]:
    """Values that only the controller knows read "generated". Raises ValueError if there is no template."""
    try:
        path, owner, added = WORKLOADS[workload["kind"]]
        template = workload
        for step in path:
            template = template[step]
        name = workload.get("metadata", {}).get("name", "generated")
        metadata = {"generateName": f"{name}-", **template.get("metadata", {})}
        metadata["labels"] = dict.fromkeys(added, "generated") | metadata.get("labels", {})
        metadata["ownerReferences"] = [{"kind": owner, "name": name}]
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
    except (KeyError, TypeError, AttributeError):
        raise ValueError("it has no pod template where its kind needs one") from None
