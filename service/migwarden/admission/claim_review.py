"""One ResourceClaim under one namespace's policy."""

from collections.abc import Mapping

from migwarden import names
from migwarden.admission import people
from migwarden.admission.facts import Facts
from migwarden.admission.review import Context
from migwarden.gpus import claims
from migwarden.gpus.claims import Record
from migwarden.gpus.holders import Holder
from migwarden.gpus.kinds import Kind
from migwarden.kube import dra
from migwarden.kube.dra import Claim
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver


class ClaimReview(Context):
    __slots__ = ("claim", "demand", "devices", "old", "owner")

    def __init__(
        self, claim: Claim, effective: Effective, resolver: Resolver, facts: Facts, old: Claim | None = None
    ) -> None:
        super().__init__(effective, resolver, facts)
        self.claim = claim
        # None for a new claim.
        self.old = old
        # The pod for which Kubernetes makes it, if any.
        self.owner: Holder | None = None
        # The kinds of the GPUs that an update allocates to it, by pool and name.
        self.devices: Mapping[tuple[str, str], Kind] = {}
        self.count_gpus()

    def count_gpus(self) -> None:
        """To be called again if the facts have gained a class."""
        self.demand = claims.demand(self.claim.spec, self.device_classes)

    @property
    def is_its_pods(self) -> bool:
        """Whether the scheduler makes it for GPUs that were counted with its pod."""
        if self.owner is None or self.facts.user != dra.SCHEDULER:
            return False
        by_kind = claims.demand(
            self.claim.spec, claims.Classes(self.facts.device_classes, True, (), self.resolver.kind_of)
        )
        held = self.owner.gpus
        return all(count <= held.get(kind, 0) for kind, count in by_kind.counted.items())

    @property
    def record(self) -> Record | None:
        """What a new claim counts as. None if it has no GPU, or no cap holds."""
        if not (self.demand.counted and self.effective.caps_gpus):
            return None
        gpus, owner, user = claims.as_record(self.demand.counted), self.owner, self.facts.user
        if owner and self.is_its_pods:
            return Record(dict(owner.counts), owner.person, owner.borrows, owner.name)
        if owner:
            return Record(gpus, owner.person, owner.borrows)
        person = user if people.is_person(user) else self.claim.metadata.labels.get(people.HUB_LABEL, "")
        return Record(gpus, person[: names.LONGEST_PERSON] if self.effective.per_user is not None else "")

    @property
    def holder(self) -> Holder:
        return (self.record or Record({})).holder(self.facts.namespace, self.claim.metadata.name)

    def asks_for(self, *kinds: Kind) -> str:
        return f"the claim asks for {' and '.join(f'{self.demand.counted[kind]} x {kind}' for kind in kinds)}"
