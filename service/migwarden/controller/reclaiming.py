"""Take GPUs back from borrowers for a pod that the scheduler will not preempt for."""

import asyncio
import time
from collections.abc import Iterable

from prometheus_client import Counter as Metric

from migwarden import names, telemetry
from migwarden.cluster import events
from migwarden.cluster.api import Api, ClusterError, path
from migwarden.cluster.caches import Caches
from migwarden.cluster.snapshot import UNFINISHED
from migwarden.controller.gate import Gate
from migwarden.controller.rooms import Room
from migwarden.controller.victims import Occupant
from migwarden.gpus import devices
from migwarden.gpus.holders import Holder
from migwarden.kube import scheduling
from migwarden.kube.live_pods import LivePod
from migwarden.kube.scheduling import TaintedNode
from migwarden.ledger.book import Reclaim
from migwarden.ledger.ledger import Ledger
from migwarden.ledger.watches import Borrower, GpuPod

_EVICTIONS = Metric("migwarden_borrowers_evicted", "Borrowers that the controller deleted.")
_LOOK_SECONDS = 0.5
# Room can also come from other pods, or from a change to a node.
_RETHINK_SECONDS = 15
_MOST_RIVALS = 100


class Reclaiming:
    def __init__(self, api: Api, caches: Caches, gate: Gate, ledger: Ledger) -> None:
        self._api, self._caches, self._gate, self._ledger = api, caches, gate, ledger
        # Read at most once in a round.
        self._rooms: dict[str, Room | None] = {}
        # By the scheduler, whose own Event does not say that they had borrowed.
        self._preempted: list[Borrower] = []

    async def run(self) -> None:
        self._ledger.pods.listeners.append(self._pod_changed)
        looked_at: object = None
        due = 0.0
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            while self._preempted:
                if self._has_borrowed(preempted := self._preempted.pop()) and self._gate.is_open:
                    await self._record_eviction(preempted)
            count, book = self._ledger.count, self._ledger.store.book
            # A pod cannot be brought back, so none is deleted on a stale view, or after the emergency stop.
            is_sure = self._ledger.is_sure and self._ledger.pods.live and self._gate.is_open
            if not (book and count.borrowers and is_sure and self._caches.has_configurations):
                continue
            try:
                borrowers = {uid: pod for uid, pod in count.borrowers.items() if self._has_borrowed(pod)}
                await self._hurry(borrowers)
                state = (
                    {uid: pod.claims for uid, pod in count.stuck.items()},
                    {uid: pod.node for uid, pod in borrowers.items()},
                    book.reclaims,
                )
                if count.stuck and (state != looked_at or time.monotonic() > due):
                    started = time.monotonic()
                    await self._round(borrowers, book.reclaims)
                    looked_at, due = state, time.monotonic() + _RETHINK_SECONDS
                    # Where pods come and go without end, these reads take no more than a fifth of the time.
                    await asyncio.sleep(4 * (time.monotonic() - started))
            except Exception as error:
                telemetry.failed("reclaim", error)
            finally:
                self._rooms.clear()

    def _has_borrowed(self, pod: GpuPod) -> bool:
        """Elsewhere, the class alone takes nothing from a grant."""
        namespace, resolver = self._caches.namespaces.get(pod.holder.namespace), self._ledger.tally.resolver
        effective = namespace and resolver and resolver.namespace(pod.holder.namespace, namespace.metadata.labels)
        return bool(effective and effective.borrow is not None and not effective.observe)

    async def _hurry(self, borrowers: dict[str, Borrower]) -> None:
        """A borrower that deletes itself can name any grace period, and no eviction would shorten that."""
        for pod in borrowers.values():
            if (pod.grace_seconds or 0) > names.BORROWER_GRACE_SECONDS:
                await self._delete(pod, names.BORROWER_GRACE_SECONDS)

    def _claims(self, namespace: str, claim_names: Iterable[str]) -> list[Holder]:
        found = (self._ledger.claims.get(name, namespace) for name in claim_names)
        return [claim.holder for claim in found if claim and claim.holder.counts]

    def _kinds(self, pod: GpuPod) -> set[str]:
        holders = (pod.holder, *self._claims(pod.holder.namespace, pod.claims))
        return {resource for holder in holders for resource, _ in holder.counts}

    async def _round(self, borrowers: dict[str, Borrower], reclaims: dict[str, Reclaim]) -> None:
        held = {kind for pod in borrowers.values() if pod.node for kind in self._kinds(pod)}
        stuck = {
            uid: pod for uid, pod in self._ledger.count.stuck.items() if held & self._kinds(pod) or uid in reclaims
        }
        if not stuck:
            return
        unplaced, _ = await self._api.list(path("pods"), LivePod, _on_node(""))
        owners = {pod.metadata.uid: pod for pod in unplaced if pod.metadata.uid in stuck and pod.is_stuck}
        owners = {uid: pod for uid, pod in owners.items() if pod.spec.priority > names.BORROWED_PRIORITY}
        taken = {uid: reclaim for uid, reclaim in reclaims.items() if reclaim.kinds and uid in owners}
        for uid, reclaim in taken.items():
            await self._carry_out(owners[uid], reclaim, borrowers)
        for owner in sorted(owners.values(), key=lambda pod: (-pod.spec.priority, pod.metadata.creation_timestamp)):
            uid = owner.metadata.uid
            if uid not in reclaims and (plan := await self._plan(owner, stuck[uid], borrowers, taken, owners)):
                taken[uid] = plan
                self._ledger.propose(uid, plan)

    async def _plan(
        self,
        owner: LivePod,
        counted: GpuPod,
        borrowers: dict[str, Borrower],
        taken: dict[str, Reclaim],
        owners: dict[str, LivePod],
    ) -> Reclaim | None:
        """The node that costs the fewest borrowers, and of those the youngest."""
        kinds = self._kinds(counted)
        of_its_kind = {uid: pod for uid, pod in borrowers.items() if kinds & self._kinds(pod)}
        doomed = {uid for reclaim in taken.values() for uid in reclaim.victims}
        never_preempts = owner.spec.preemption_policy == "Never"
        with_dra = {published.node for published in self._caches.slices.items.get("", {}).values()}
        choices: dict[str, list[Occupant]] = {}
        for name in sorted({pod.node for pod in of_its_kind.values() if never_preempts or pod.node in with_dra}):
            node = self._caches.nodes.get(name)
            room = await self._room(name) if node and scheduling.selects(owner, node) else None
            if room and (never_preempts or room.takes_devices(owner)):
                coming = [owners[uid] for uid, reclaim in taken.items() if reclaim.node == name]
                chosen = room.victims(owner, borrowers, doomed, coming)
                if chosen == []:
                    return None  # There is room, or there soon will be.
                choices |= {name: chosen} if chosen else {}
        if not choices:
            return None
        best = max(choices, key=lambda name: (-len(choices[name]), choices[name][0].born))
        rivals = tuple(uid for uid, pod in of_its_kind.items() if not pod.node)[:_MOST_RIVALS]
        return Reclaim(best, tuple(sorted(kinds)), tuple(victim.uid for victim in choices[best]), rivals)

    async def _carry_out(self, owner: LivePod, reclaim: Reclaim, borrowers: dict[str, Borrower]) -> None:
        leaving = [uid for uid in reclaim.victims if uid in borrowers]
        is_overtaken = any(uid in borrowers and borrowers[uid].node == reclaim.node for uid in reclaim.rivals)
        if not leaving and is_overtaken and (room := await self._room(reclaim.node)):
            leaving = [victim.uid for victim in room.victims(owner, reclaim.rivals) or ()]
        for pod in (borrowers[uid] for uid in leaving if uid in borrowers):
            if pod.grace_seconds is None and await self._delete(pod, None):
                _EVICTIONS.inc()
                telemetry.log("info", "evicted a borrower", namespace=pod.metadata.namespace, pod=pod.metadata.name)
                await self._record_eviction(pod)

    async def _record_eviction(self, pod: Borrower) -> None:
        """The Event names the pod's owner, since it outlives the pod."""
        metadata = pod.metadata
        about = {"kind": "Pod", "name": metadata.name, "namespace": metadata.namespace, "uid": metadata.uid}
        message = f"It had borrowed a GPU on node {pod.node}, which a pod with a grant now needs."
        await events.record(self._api, about, names.BORROWER_EVICTED, message, pod.owner, once=True)

    def _pod_changed(self, old: GpuPod | None, new: GpuPod | None) -> None:
        if isinstance(new, Borrower) and new.is_preempted and not (isinstance(old, Borrower) and old.is_preempted):
            self._preempted.append(new)

    async def _room(self, name: str) -> Room | None:
        if name not in self._rooms:
            node = await self._api.get(path("nodes", name), TaintedNode)
            pods, _ = await self._api.list(path("pods"), LivePod, _on_node(name))
            slices = devices.newest(own for own in self._caches.slices.items.get("", {}).values() if own.node == name)
            classes = self._caches.device_classes.items.get("", {}).values()
            extended = {own.spec.extended_resource_name for own in classes}
            self._rooms[name] = (
                Room(node, pods, slices, extended, lambda pod: self._claims(pod.metadata.namespace, pod.claim_names))
                if node
                else None
            )
        return self._rooms[name]

    async def _delete(self, pod: GpuPod, grace_seconds: int | None) -> bool:
        """Not an eviction, which a disruption budget could refuse. False if the pod had gone."""
        metadata = pod.metadata
        options = {"preconditions": {"uid": metadata.uid}, "gracePeriodSeconds": grace_seconds}
        try:
            await self._api.send("DELETE", path("pods", metadata.name, metadata.namespace), options)
        except ClusterError as error:
            if not error.is_race:
                raise
            return False
        return True


def _on_node(name: str) -> dict[str, str]:
    return {"fieldSelector": f"spec.nodeName={name},{UNFINISHED['fieldSelector']}"}
