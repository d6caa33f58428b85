"""What a node has free, and what each pod takes of it, DRA devices included. Amounts are in thousandths."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable

from migwarden.controller.victims import Occupant, victims
from migwarden.gpus.devices import Published
from migwarden.gpus.holders import Holder
from migwarden.kube import quantity, scheduling
from migwarden.kube.live_pods import LivePod
from migwarden.kube.scheduling import TaintedNode

# Before a resource's name, since a claim cannot use what the device plugin offers.
_DRA = "dra:"


class Room:
    def __init__(
        self,
        node: TaintedNode,
        pods: list[LivePod],
        slices: list[Published],
        extended: Collection[str],
        claims_of: Callable[[LivePod], Iterable[Holder]],
    ) -> None:
        """`extended` has the resources that some DeviceClass stands for."""
        self._node, self._pods, self._claims_of = node, pods, claims_of
        self._offered = node.room
        self._by_dra = {resource for resource in extended if not self._offered[resource]}
        for published in slices:
            self._offered.update(
                Counter({_DRA + str(kind): n * quantity.ONE for kind, n in Counter(published.kinds.values()).items()})
            )
        if any(published.overlap for published in slices):
            # Which of these are free depends on their neighbours, so only those that are in use are certain.
            in_use = sum((self._needs(pod, set()) for pod in pods), Counter[str]())
            self._offered = Counter(
                {key: in_use[key] if key.startswith(_DRA) else n for key, n in self._offered.items()}
            )

    def takes_devices(self, pod: LivePod) -> bool:
        """The scheduler preempts for none of those."""
        return any(resource.startswith(_DRA) for resource in self._needs(pod, set()))

    def victims(
        self, owner: LivePod, evictable: Collection[str], doomed: Collection[str] = (), coming: Iterable[LivePod] = ()
    ) -> list[Occupant] | None:
        """`doomed` will leave the node, and `coming` will take their room. None if the owner cannot get in."""
        if not self._node.takes(owner):
            return None
        free, occupants, shared = self._offered.copy(), [], set[Holder]()
        for pod in (*self._pods, *coming):
            metadata = pod.metadata
            if not (metadata.deletion_timestamp or metadata.uid in doomed):
                free.subtract(self._needs(pod, shared))
                if metadata.uid in evictable:
                    # A claim that it did not borrow counts against a grant, and others may use it.
                    freed = self._needs(pod, {claim for claim in self._claims_of(pod) if not claim.borrows})
                    occupants.append(
                        Occupant(metadata.uid, freed, (metadata.creation_timestamp, int(metadata.resource_version)))
                    )
        return victims(self._needs(owner, shared), free, occupants)

    def _needs(self, pod: LivePod, counted: set[Holder]) -> Counter[str]:
        """Without the claims that are `counted` already. It adds the pod's to those."""
        needs = Counter({_DRA * (key in self._by_dra) + key: amount for key, amount in scheduling.needs(pod).items()})
        for claim in set(self._claims_of(pod)) - counted:
            counted.add(claim)
            needs.update({_DRA + resource: count * quantity.ONE for resource, count in claim.counts})
        return needs
