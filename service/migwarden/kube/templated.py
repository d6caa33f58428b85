"""A built-in workload, reduced to its pod template."""

from typing import Any

import msgspec

from migwarden.kube.meta import Metadata, Part
from migwarden.kube.pod import Pod, Spec

# By API group.
RESOURCES = {
    "": ["replicationcontrollers"],
    "apps": ["daemonsets", "deployments", "replicasets", "statefulsets"],
    "batch": ["cronjobs", "jobs"],
}
KINDS = ("ReplicationController", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet", "CronJob", "Job")


class _Template(Part):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: dict[str, Any] = {}


class _WorkloadSpec(Part):
    template: _Template | None = None
    job_template: "Templated | None" = None


class Templated(Part):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _WorkloadSpec = msgspec.field(default_factory=_WorkloadSpec)

    @property
    def template(self) -> Pod | None:
        if self.spec.job_template:
            return self.spec.job_template.template
        written = self.spec.template
        if written is None or not written.spec.get("containers"):
            return None
        return Pod(written.metadata, msgspec.json.decode(msgspec.json.encode(written.spec), type=Spec))

    @property
    def pointer(self) -> str:
        """To the template, in a JSON Patch."""
        return "/spec/jobTemplate/spec/template" if self.spec.job_template else "/spec/template"
