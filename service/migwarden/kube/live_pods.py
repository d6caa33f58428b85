"""A stored pod, with what tells whether it waits, runs or is leaving."""

import msgspec

from migwarden.kube.meta import Metadata, Part
from migwarden.kube.pod import Pod, PodClaim


class LiveMetadata(Metadata):
    # As text, which sorts by time too.
    creation_timestamp: str = ""
    deletion_grace_period_seconds: int | None = None


class _Condition(Part):
    type: str = ""
    reason: str = ""


class _Status(Part):
    phase: str = ""
    conditions: list[_Condition] = []
    nominated_node_name: str = ""
    resource_claim_statuses: list[PodClaim] = []


class LivePod(Pod):
    metadata: LiveMetadata
    status: _Status = msgspec.field(default_factory=_Status)

    @property
    def claim_names(self) -> tuple[str, ...]:
        """Those that it names, and those that were generated for it."""
        claims = (*self.spec.resource_claims, *self.status.resource_claim_statuses)
        return tuple(claim.resource_claim_name for claim in claims if claim.resource_claim_name)

    @property
    def is_finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def is_preempted(self) -> bool:
        return any(
            (met.type, met.reason) == ("DisruptionTarget", "PreemptionByScheduler") for met in self.status.conditions
        )

    @property
    def is_stuck(self) -> bool:
        """Whether the scheduler found no node for it, and preempts nobody for it either."""
        if self.spec.node_name or self.status.nominated_node_name or self.metadata.deletion_timestamp:
            return False
        return any((met.type, met.reason) == ("PodScheduled", "Unschedulable") for met in self.status.conditions)
