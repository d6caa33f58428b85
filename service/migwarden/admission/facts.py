"""What the rules know of a namespace and its cluster, whether from watches or from files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Protocol

from migwarden import names
from migwarden.admission import people
from migwarden.admission.tally import Tally
from migwarden.gpus.holders import Holder
from migwarden.kube.dra import ClaimSpec, ClaimTemplate, DeviceClass
from migwarden.kube.meta import Labelled, LabelledMetadata, OwnMetadata
from migwarden.kube.objects import LivePriorityClass
from migwarden.kube.quotas import LimitRange, LimitRangeSpec, Limits, Quota, QuotaSpec
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver

_NOTHING_HELD = Tally()


class NamedClaim(Protocol):
    @property
    def spec(self) -> ClaimSpec: ...
    @property
    def holder(self) -> Holder: ...


@dataclass(slots=True)
class Facts:
    namespace: str
    labels: Mapping[str, str]
    quotas: Sequence[Quota]
    limit_ranges: Sequence[LimitRange]
    classes: Mapping[str, LivePriorityClass]
    # None where nodes are unknown.
    nodes: Mapping[str, Labelled] | None
    # In UTC.
    now: datetime
    device_classes: Mapping[str, DeviceClass] = field(default_factory=dict)
    # Whether a DeviceClass, claim or template that is not among these does not exist.
    has_all_of_dra: bool = False
    # The namespace's, by name.
    claims: Mapping[str, NamedClaim] = field(default_factory=dict)
    claim_templates: Mapping[str, ClaimTemplate] = field(default_factory=dict)
    # False where the service can watch no claims, since the cluster lacks resource.k8s.io/v1.
    counts_claims: bool = True
    # Whether the pod's Job is in a queue. Older versions of Kueue leave no mark on the pod.
    job_has_queue: bool = False
    # Who sends the request.
    user: str = people.CONTROLLER
    # The GPUs in use. Where pods are judged alone, none.
    tally: Tally = _NOTHING_HELD
    # False where the tally may have too few.
    is_counted: bool = True

    @property
    def limits(self) -> list[Limits]:
        return [item for limit_range in self.limit_ranges for item in limit_range.spec.limits or ()]

    def once_enforced(self, effective: Effective) -> "Facts":
        """For judging a pod alone: the policy's LimitRange and quota in place of earlier ones, and nothing used."""
        limit_ranges, quotas = policy_objects(effective, self.labels)
        limit_ranges += (other for other in self.limit_ranges if other.metadata.name not in names.QUOTA_NAMES)
        quotas += (other for other in self.quotas if other.metadata.name not in names.QUOTA_NAMES)
        return replace(self, limit_ranges=limit_ranges, quotas=[quota.unused() for quota in quotas])


def policy_objects(effective: Effective, labels: Mapping[str, str]) -> tuple[list[LimitRange], list[Quota]]:
    """What a namespace with these labels has when it enforces: at most one of each."""
    metadata, limits, hard = OwnMetadata(effective.object_name), effective.limits(labels), effective.hard(labels)
    item = Limits("Container", *(limits.get(section, {}) for section in ("default", "defaultRequest", "min", "max")))
    return (
        [LimitRange(metadata, LimitRangeSpec((item,)))] if limits else [],
        [Quota(metadata, QuotaSpec(hard))] if hard else [],
    )


def policy_classes(resolver: Resolver) -> dict[str, LivePriorityClass]:
    """The policy's PriorityClasses, as they would stand in a cluster."""
    return {
        name: LivePriorityClass(LabelledMetadata(name), declared.value, declared.preemption_policy)
        for name, declared in resolver.classes.items()
    }
