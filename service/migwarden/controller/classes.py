"""Bring the PriorityClasses, and the DeviceClasses of the granted profiles, in line with the policy."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import msgspec

from migwarden import names
from migwarden.cluster.api import Api, path
from migwarden.cluster.watch import Watch, until
from migwarden.controller.gate import Gate
from migwarden.controller.progress import Standing
from migwarden.controller.writes import WRITES, add, owned, report_repair, with_keys
from migwarden.kube.deploys import DescribedClass
from migwarden.kube.dra import DeviceClass, DeviceClassSpec
from migwarden.policy.resolver import Resolver
from migwarden.render.classes import device_classes, priority_classes
from migwarden.render.objects import Object

T = TypeVar("T", DescribedClass, DeviceClass)


class _Classes(ABC, Generic[T]):
    kind: str

    def __init__(self, api: Api, watch: Watch[T], gate: Gate) -> None:
        self._api, self._gate = api, gate
        self._watch: Watch[T] = watch

    @abstractmethod
    def _wanted(self, goal: Resolver) -> dict[str, Object]: ...

    @abstractmethod
    def _own_repairs(self, live: T, target: Object) -> list[Object] | None:
        """A JSON Patch for all but its metadata. None if an immutable field differs."""

    @abstractmethod
    def _stored(self, answer: bytes) -> T:
        """What the API server made of a write."""

    async def reconcile(self, goal: Resolver, touched: set[str]) -> Standing:
        """`touched` has the names of those that somebody just edited or deleted."""
        wanted, gate = self._wanted(goal), self._gate
        for name, target in wanted.items():
            live = self._watch.get(name)
            operations = self._repairs(live, target) if live else None
            if operations == []:
                continue
            if not (gate.keeps_all and gate.goal is goal):
                return Standing.AWAITS_DEPLOY
            is_repair = name in touched and gate.is_in_force
            if (written := await self._write(live, target, operations)) and is_repair:
                await report_repair(self._api, target, written.metadata.uid)
        for live in () if gate.leaves_pruning else list(self._watch.items.get("", {}).values()):
            metadata = live.metadata
            if metadata.name not in wanted and metadata.labels.get(names.OWNER_LABEL) == names.SERVICE:
                if not (gate.keeps_all and gate.goal is goal and gate.is_in_force):
                    return Standing.AWAITS_SWITCH
                await self._delete(live)
        return Standing.DONE

    def _repairs(self, live: T, target: Object) -> list[Object] | None:
        if (operations := self._own_repairs(live, target)) is None:
            return None
        metadata, gate = live.metadata, self._gate
        operations += with_keys("labels", metadata.labels, target["metadata"]["labels"])
        operations += with_keys("annotations", metadata.annotations, target["metadata"]["annotations"])
        # The service's own class stays the deploy's.
        is_adopted = gate.owns_all and metadata.name != names.SERVICE
        if is_adopted and all(owner.uid != gate.owner["uid"] for owner in metadata.owner_references):
            operations.append(add("/metadata/ownerReferences", [gate.owner]))
        return operations

    async def _write(self, live: T | None, target: Object, operations: list[Object] | None) -> T | None:
        """None if nothing changed."""
        name, plural = target["metadata"]["name"], self._watch.plural
        if live and operations:
            WRITES.labels(self.kind, "patch").inc()
            answer = await self._api.patch(path(plural, name), live.metadata.resource_version, operations)
        else:
            if live:
                await self._delete(live)
            WRITES.labels(self.kind, "create").inc()
            answer = await self._api.create(path(plural), owned(target, self._gate.owner))
        written = self._stored(answer)
        if live and written.metadata.resource_version == live.metadata.resource_version:
            return None
        # Until the cache has this write, another pass would send it again.
        await until(lambda: self._watch.get(name) not in (live, None), 1)
        return written

    async def _delete(self, live: T) -> None:
        WRITES.labels(self.kind, "delete").inc()
        await self._api.delete(path(self._watch.plural, live.metadata.name), live.metadata.uid)


class PriorityClasses(_Classes[DescribedClass]):
    kind = "PriorityClass"

    def _wanted(self, goal: Resolver) -> dict[str, Object]:
        return priority_classes(goal)

    def _own_repairs(self, live: DescribedClass, target: Object) -> list[Object] | None:
        if (live.value, live.preemption_policy) != (target["value"], target["preemptionPolicy"]):
            return None
        operations = [] if live.description == target["description"] else [add("/description", target["description"])]
        return [*operations, add("/globalDefault", False)] if live.global_default else operations

    def _stored(self, answer: bytes) -> DescribedClass:
        return self._api.decoded(answer, DescribedClass)


class DeviceClasses(_Classes[DeviceClass]):
    kind = "DeviceClass"
    # Before Kubernetes 1.36, the API server drops `extendedResourceName` from what it is sent.
    _drops_resource = False

    def _wanted(self, goal: Resolver) -> dict[str, Object]:
        return device_classes(goal) if self._watch.served else {}

    def _own_repairs(self, live: DeviceClass, target: Object) -> list[Object]:
        wanted = msgspec.convert(target["spec"], DeviceClassSpec)
        if self._drops_resource:
            wanted.extended_resource_name = ""
        return [] if live.spec == wanted else [add("/spec", target["spec"])]

    def _stored(self, answer: bytes) -> DeviceClass:
        written = self._api.decoded(answer, DeviceClass)
        self._drops_resource = not written.spec.extended_resource_name
        return written
