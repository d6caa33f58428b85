"""Bring the DeviceClasses of the granted profiles in line with the policy."""

import msgspec

from migwarden import names
from migwarden.cluster.api import Api, path
from migwarden.cluster.caches import Caches
from migwarden.cluster.watch import until
from migwarden.controller.gate import Gate
from migwarden.controller.progress import Standing
from migwarden.controller.writes import WRITES, add, owned, report_repair, with_keys
from migwarden.kube.dra import DeviceClass, DeviceClassSpec
from migwarden.policy.resolver import Resolver
from migwarden.render.classes import device_classes
from migwarden.render.objects import Object

_KIND = "DeviceClass"


class DeviceClasses:
    def __init__(self, api: Api, caches: Caches, gate: Gate) -> None:
        self._api, self._watch, self._gate = api, caches.device_classes, gate
        # Before Kubernetes 1.36, the API server drops `extendedResourceName` from what it is sent.
        self._drops_resource = False

    async def reconcile(self, goal: Resolver, touched: set[str]) -> Standing:
        """`touched` has the names of those that somebody just edited or deleted."""
        wanted, gate = device_classes(goal) if self._watch.served else {}, self._gate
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
                WRITES.labels(_KIND, "delete").inc()
                await self._api.delete(path("deviceclasses", metadata.name), metadata.uid)
        return Standing.DONE

    def _repairs(self, live: DeviceClass, target: Object) -> list[Object]:
        wanted, gate = msgspec.convert(target["spec"], DeviceClassSpec), self._gate
        if self._drops_resource:
            wanted.extended_resource_name = ""
        operations = [] if live.spec == wanted else [add("/spec", target["spec"])]
        operations += with_keys("labels", live.metadata.labels, target["metadata"]["labels"])
        operations += with_keys("annotations", live.metadata.annotations, target["metadata"]["annotations"])
        if gate.owns_all and all(owner.uid != gate.owner["uid"] for owner in live.metadata.owner_references):
            operations.append(add("/metadata/ownerReferences", [gate.owner]))
        return operations

    async def _write(
        self, live: DeviceClass | None, target: Object, operations: list[Object] | None
    ) -> DeviceClass | None:
        """None if nothing changed."""
        name = target["metadata"]["name"]
        WRITES.labels(_KIND, "patch" if live else "create").inc()
        if live:
            answer = await self._api.patch(path("deviceclasses", name), live.metadata.resource_version, operations)
        else:
            answer = await self._api.create(path("deviceclasses"), owned(target, self._gate.owner))
        written = self._api.decoded(answer, DeviceClass)
        self._drops_resource = not written.spec.extended_resource_name
        if live and written.metadata.resource_version == live.metadata.resource_version:
            return None
        # Until the cache has this write, another pass would send it again.
        await until(lambda: self._watch.get(name) not in (live, None), 1)
        return written
