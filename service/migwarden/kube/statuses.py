"""What the status of a pod, or of a workload that makes pods, says of it."""

import msgspec

from migwarden.kube.meta import Part
from migwarden.kube.objects import DatedMetadata
from migwarden.kube.pod import Pod, PodClaim, Spec


class Condition(Part):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class _State(Part):
    reason: str = ""
    message: str = ""
    exit_code: int = 0


class _States(Part):
    waiting: _State | None = None
    terminated: _State | None = None


class ContainerStatus(Part):
    name: str = ""
    state: _States = msgspec.field(default_factory=_States)
    last_state: _States = msgspec.field(default_factory=_States)


class _Conditions(Part):
    conditions: list[Condition] = []

    def condition(self, kind: str, status: str = "True") -> Condition | None:
        return next((own for own in self.conditions if (own.type, own.status) == (kind, status)), None)


class _PodStatus(_Conditions):
    phase: str = ""
    reason: str = ""
    message: str = ""
    nominated_node_name: str = ""
    init_container_statuses: list[ContainerStatus] = []
    container_statuses: list[ContainerStatus] = []
    resource_claim_statuses: list[PodClaim] = []


class _GatedSpec(Spec):
    scheduling_gates: list[dict[str, str]] = []


class DescribedPod(Pod):
    metadata: DatedMetadata
    spec: _GatedSpec
    status: _PodStatus = msgspec.field(default_factory=_PodStatus)

    @property
    def is_active(self) -> bool:
        return self.status.phase not in ("Succeeded", "Failed") and not self.metadata.deletion_timestamp


class _WorkloadSpec(Part):
    replicas: int | None = None
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    schedule: str = ""


class _WorkloadStatus(_Conditions):
    desired_number_scheduled: int = 0
    succeeded: int = 0


class Workload(Part):
    """A built-in one. Of any other kind, only the metadata is read."""

    metadata: DatedMetadata
    spec: _WorkloadSpec = msgspec.field(default_factory=_WorkloadSpec)
    status: _WorkloadStatus = msgspec.field(default_factory=_WorkloadStatus)

    @property
    def is_finished(self) -> bool:
        return bool(self.status.condition("Complete") or self.status.condition("Failed"))

    def pods_wanted(self, kind: str) -> int | None:
        """None for a kind that makes no pods itself, or that we do not know."""
        if kind == "Job":
            spec, done = self.spec, self.status.succeeded
            left = spec.parallelism * (not done) if spec.completions is None else spec.completions - done
            return 0 if spec.suspend or self.is_finished else min(spec.parallelism, left)
        if kind == "DaemonSet":
            return self.status.desired_number_scheduled
        return self.spec.replicas if kind in ("ReplicaSet", "ReplicationController", "StatefulSet") else None
