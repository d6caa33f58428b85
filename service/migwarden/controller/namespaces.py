"""Bring one namespace, its labels, its LimitRange and its ResourceQuota in line with the policy."""

from collections.abc import Mapping
from http import HTTPStatus
from itertools import product
from typing import Any

import msgspec

from migwarden import names, telemetry
from migwarden.cluster.api import Api, ClusterError, path
from migwarden.cluster.caches import Caches
from migwarden.cluster.watch import Watch, until
from migwarden.controller.gate import Gate
from migwarden.controller.progress import Standing
from migwarden.controller.writes import WRITES, add, owned, report_repair, with_keys
from migwarden.kube.meta import Labelled
from migwarden.kube.quotas import LimitRange, Quota
from migwarden.policy.resolver import Resolver
from migwarden.render.namespace_objects import namespace_objects
from migwarden.render.objects import Object

_TYPES: dict[str, type[LimitRange | Quota]] = {"LimitRange": LimitRange, "ResourceQuota": Quota}
# Among the kinds that somebody touched, it stands for the namespace's own labels.
LABELS = "labels"


def _labelling(labels: Mapping[str, str | None]) -> Object:
    """Metadata for a merge patch, in which None removes. The record tells later which labels are ours to remove."""
    given = ",".join(sorted(key for key, value in labels.items() if value is not None))
    return {"labels": labels, "annotations": {names.LABELS_ANNOTATION: given or None}}


def _namespace(name: str, labels: dict[str, str]) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": name, **(_labelling(labels) if labels else {})},
    }


class NamespaceObjects:
    def __init__(self, api: Api, caches: Caches, gate: Gate) -> None:
        self._api, self._caches, self._gate = api, caches, gate
        self._watches: dict[str, Watch[Any]] = {"LimitRange": caches.limit_ranges, "ResourceQuota": caches.quotas}

    async def reconcile(self, goal: Resolver, name: str, touched: set[str]) -> Standing:
        """`touched` has the kinds that somebody just edited or deleted there."""
        namespace = self._caches.namespaces.get(name) or await self._create_namespace(goal, name, touched)
        if namespace is None or namespace.metadata.deletion_timestamp:
            return Standing.DONE
        standing = await self._keep_objects(goal, name, namespace.metadata.labels, touched)
        # Last, so that a label which somebody's admission policy refuses keeps no quota away.
        if name in goal.policy.projects and not goal.project(name).observe and self._gate.goal is goal:
            await self._keep_labels(name, goal.project(name).namespace_labels, LABELS in touched)
        return standing

    async def _keep_labels(self, name: str, due: dict[str, str], were_edited: bool) -> None:
        watch = self._caches.namespaces
        live = watch.get(name)
        if live is None or (live.matches(due) and live.given_labels == due.keys()):
            return
        metadata = _labelling(dict.fromkeys(live.given_labels) | due)
        metadata["resourceVersion"] = live.metadata.resource_version
        WRITES.labels("Namespace", "patch").inc()
        await self._api.send("PATCH", path("namespaces", name), {"metadata": metadata}, "application/merge-patch+json")
        if were_edited and self._gate.is_in_force:
            await report_repair(self._api, _namespace(name, due), live.metadata.uid)
        await until(lambda: watch.get(name) is not live, 1)

    async def _keep_objects(self, goal: Resolver, name: str, labels: dict[str, str], touched: set[str]) -> Standing:
        wanted = {target["kind"]: target for target in namespace_objects(goal.namespace(name, labels), name, labels)}
        for kind, target in wanted.items():
            live = self._live(target)
            operations = self._repairs(live, target) if live else None
            if operations == []:
                continue
            if not self._may_write(goal, target["metadata"]["name"]):
                return Standing.AWAITS_DEPLOY
            is_repair = kind in touched and self._gate.is_in_force
            await self._write(live, target, operations)
            if is_repair and (repaired := self._live(target)):
                await report_repair(self._api, target, repaired.metadata.uid)
        if not all(map(self._is_in_force, wanted.values())):
            return Standing.AWAITS_STATUS
        return await self._retire(goal, name, wanted)

    def _may_write(self, goal: Resolver, name: str) -> bool:
        return self._gate.goal is goal and (name != names.PROJECT_QUOTA or self._gate.keeps_all)

    async def _create_namespace(self, goal: Resolver, name: str, touched: set[str]) -> Labelled | None:
        """No stack owns a tenant's namespace, so that none can delete it."""
        if name not in goal.policy.projects or goal.project(name).observe:
            return None
        target = _namespace(name, goal.project(name).namespace_labels)
        WRITES.labels("Namespace", "create").inc()
        await self._api.create(path("namespaces"), target)
        telemetry.log("info", "created a project's namespace", namespace=name)
        await until(lambda: self._caches.namespaces.get(name), 1)
        if (created := self._caches.namespaces.get(name)) is None:
            raise ClusterError(HTTPStatus.NOT_FOUND, f"The namespace {name} is not in the cache yet.")
        if "Namespace" in touched:
            await report_repair(self._api, target, created.metadata.uid)
        return created

    def _is_in_force(self, target: Object) -> bool:
        live = self._live(target)
        return live is not None and (not isinstance(live, Quota) or live.spec.hard == live.status.hard)

    def _live(self, target: Object) -> LimitRange | Quota | None:
        return self._watches[target["kind"]].get(target["metadata"]["name"], target["metadata"]["namespace"])

    def _repairs(self, live: LimitRange | Quota, target: Object) -> list[Object]:
        """A JSON Patch, since server-side apply would keep the keys that somebody added."""
        wanted = msgspec.convert(target, _TYPES[target["kind"]])
        operations = [] if live.spec == wanted.spec else [add("/spec", target["spec"])]
        for field in ("labels", "annotations"):
            if (present := getattr(live.metadata, field)) != getattr(wanted.metadata, field):
                operations += with_keys(field, msgspec.to_builtins(present), target["metadata"].get(field, {}))
        if live.metadata.name == names.TIER_QUOTA or self._gate.owns_all:
            owner = self._gate.owner
            if all(reference.uid != owner["uid"] for reference in live.metadata.owner_references):
                operations.append(add("/metadata/ownerReferences", [owner]))
        return operations

    async def _write(self, live: LimitRange | Quota | None, target: Object, operations: list[Object] | None) -> None:
        kind, namespace = target["kind"], target["metadata"]["namespace"]
        plural = self._watches[kind].plural
        if live and operations:
            try:
                WRITES.labels(kind, "patch").inc()
                await self._api.patch(
                    path(plural, live.metadata.name, namespace), live.metadata.resource_version, operations
                )
            except ClusterError as error:
                # A quota's scopes are immutable, so one that was made again with scopes has to go.
                if error.status != HTTPStatus.UNPROCESSABLE_ENTITY or not getattr(live.spec, "scopes", None):
                    raise
                await self._delete(kind, live)
                operations = None
        if operations is None:
            WRITES.labels(kind, "create").inc()
            await self._api.create(path(plural, namespace=namespace), owned(target, self._gate.owner))
        # Until the cache has this write, another pass would send it again.
        await until(lambda: self._live(target) not in (live, None), 1)

    async def _retire(self, goal: Resolver, namespace: str, wanted: dict[str, Object]) -> Standing:
        """Delete the objects of ours that are no longer wanted. The quota goes first, as it needs the LimitRange."""
        for kind, name in product(reversed(self._watches), names.QUOTA_NAMES):
            live = self._watches[kind].get(name, namespace)
            if live is None or (kind in wanted and wanted[kind]["metadata"]["name"] == name):
                continue
            if live.metadata.deletion_timestamp or getattr(live.metadata.labels, "owner", "") != names.SERVICE:
                continue
            if name == names.PROJECT_QUOTA and self._gate.leaves_pruning:
                continue
            if not (self._may_write(goal, name) and self._gate.is_in_force):
                return Standing.AWAITS_SWITCH
            await self._delete(kind, live)
        return Standing.DONE

    async def _delete(self, kind: str, live: LimitRange | Quota) -> None:
        WRITES.labels(kind, "delete").inc()
        metadata, watch = live.metadata, self._watches[kind]
        await self._api.delete(path(watch.plural, metadata.name, metadata.namespace), metadata.uid)
        await until(lambda: watch.get(metadata.name, metadata.namespace) is not live, 1)
