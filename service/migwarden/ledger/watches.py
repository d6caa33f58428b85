"""Watch all pods and claims, and keep a little of those that may hold GPUs."""

import sys
from collections.abc import Callable, Collection

import msgspec

from migwarden.cluster.api import Api
from migwarden.cluster.snapshot import UNFINISHED
from migwarden.cluster.watch import Watch
from migwarden.gpus import claims, holders, kinds
from migwarden.gpus.holders import Holder
from migwarden.gpus.holdings import Holdings
from migwarden.kube.dra import Claim, ClaimSpec
from migwarden.kube.live_pods import LivePod
from migwarden.kube.meta import Identity, Owner


class Seen(msgspec.Struct, gc=False):
    metadata: Identity
    holder: Holder
    # For a claim, the pool of its devices. Empty while it waits.
    node: str


class GpuPod(Seen):
    is_stuck: bool
    # Set once it is being deleted.
    grace_seconds: int | None
    claims: tuple[str, ...]


class Borrower(GpuPod):
    owner: Owner | None
    is_preempted: bool


class SeenClaim(Seen):
    spec: ClaimSpec


class GpuPods(Watch[GpuPod]):
    """Of the unfinished pods, those with a GPU or a claim."""

    def __init__(self, api: Api) -> None:
        super().__init__(api, "pods", LivePod, fields=UNFINISHED["fieldSelector"])  # type: ignore[arg-type]
        self.kind_of = kinds.built_in_kind

    def _kept(self, item: LivePod) -> GpuPod | None:
        if not ((gpus := Holdings(item, self.kind_of).total) or item.spec.resource_claims):
            return None
        metadata = item.metadata
        holder = holders.of_pod(item, metadata.namespace, gpus)
        identity = Identity(holder.name, holder.namespace, metadata.uid, metadata.resource_version)
        node = sys.intern(item.spec.node_name)
        fields = (identity, holder, node, item.is_stuck, metadata.deletion_grace_period_seconds, item.claim_names)
        return Borrower(*fields, metadata.owner, item.is_preempted) if holder.borrows else GpuPod(*fields)


class Claims(Watch[SeenClaim]):
    """All of them, since a pod may name any."""

    def __init__(self, api: Api, listed: Callable[[str], Collection[str]]) -> None:
        """`listed` gives a namespace's `deviceClasses`."""
        super().__init__(api, "resourceclaims", Claim, optional=True)  # type: ignore[arg-type]
        self._listed = listed

    def _kept(self, item: Claim) -> SeenClaim:
        metadata = item.metadata
        # Without the live classes, so that what a claim counts as never changes.
        holder = claims.stored_holder(item, claims.Classes(listed=self._listed(metadata.namespace)))
        identity = Identity(metadata.name, metadata.namespace, metadata.uid, metadata.resource_version)
        return SeenClaim(identity, holder, sys.intern(item.allocated[0].pool) if item.allocated else "", item.spec)
