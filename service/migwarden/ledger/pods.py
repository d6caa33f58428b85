"""Watch all pods, and keep a little of the unfinished ones that have GPUs."""

import sys

import msgspec

from migwarden.cluster.api import Api
from migwarden.cluster.snapshot import UNFINISHED
from migwarden.cluster.watch import Watch
from migwarden.gpus import holders, kinds
from migwarden.gpus.holders import Holder
from migwarden.gpus.holdings import Holdings
from migwarden.kube.live_pods import LivePod
from migwarden.kube.meta import Identity


class GpuPod(msgspec.Struct, gc=False):
    metadata: Identity
    holder: Holder
    node: str
    is_stuck: bool
    # Set once it is being deleted.
    grace_seconds: int | None


class GpuPods(Watch[GpuPod]):
    def __init__(self, api: Api) -> None:
        super().__init__(api, "pods", LivePod, fields=UNFINISHED["fieldSelector"])  # type: ignore[arg-type]
        self.kind_of = kinds.built_in_kind

    def _kept(self, item: LivePod) -> GpuPod | None:
        if not (gpus := Holdings(item, self.kind_of).total):
            return None
        metadata = item.metadata
        holder = holders.of_pod(item, metadata.namespace, gpus)
        identity = Identity(holder.name, holder.namespace, metadata.uid, metadata.resource_version)
        node = sys.intern(item.spec.node_name)
        return GpuPod(identity, holder, node, item.is_stuck, metadata.deletion_grace_period_seconds)
