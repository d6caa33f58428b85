"""Decide which namespaces need a look, and when."""

import asyncio
import random
from functools import partial

from migwarden import names, telemetry
from migwarden.cluster.api import Api, ClusterError
from migwarden.cluster.caches import Caches
from migwarden.controller.classes import DeviceClasses, PriorityClasses
from migwarden.controller.gate import Gate
from migwarden.controller.namespaces import LABELS, NamespaceObjects
from migwarden.controller.progress import Progress, Standing
from migwarden.controller.queue import Urgency, WorkQueue
from migwarden.kube.deploys import DescribedClass
from migwarden.kube.dra import DeviceClass
from migwarden.kube.meta import Namespace
from migwarden.kube.quotas import LimitRange, Quota
from migwarden.policy.resolver import Resolver

_WORKERS = 8
_LONGEST_RETRY_SECONDS = 30
# These take about 2.5 s.
_MOST_AWAITED_FAILURES = 7
# The PriorityClasses and DeviceClasses wait in the same queue, under a name that no namespace has.
_CLASSES = ""


class Controller:
    def __init__(self, api: Api, caches: Caches, gate: Gate) -> None:
        self._caches, self._gate = caches, gate
        self._objects = NamespaceObjects(api, caches, gate)
        self._classes = (PriorityClasses(api, caches.classes, gate), DeviceClasses(api, caches.device_classes, gate))
        self._queue = WorkQueue()
        self.progress = Progress()
        self._touched: dict[str, set[str]] = {}
        self._failures: dict[str, int] = {}
        self._swept_under: object = None
        self._allowed: object = None

    @property
    def lacks_namespaces(self) -> bool:
        """Whether a project's namespace has yet to be created."""
        return any(name and self._caches.namespaces.get(name) is None for name in self.progress.unfinished)

    async def run(self) -> None:
        """To be started once the caches are synced."""
        caches = self._caches
        caches.namespaces.listeners.append(self._namespace_changed)
        caches.limit_ranges.listeners.append(partial(self._object_changed, "LimitRange"))
        caches.quotas.listeners.append(partial(self._object_changed, "ResourceQuota"))
        caches.classes.listeners.append(self._class_changed)
        caches.device_classes.listeners.append(self._class_changed)
        self._gate.listen(self.follow_gate)
        async with asyncio.TaskGroup() as workers:
            for _ in range(_WORKERS):
                workers.create_task(self._work())
            while True:
                self.follow_gate()
                await asyncio.sleep(0.2)

    def follow_gate(self) -> None:
        """Look at everything under a new goal, and at what is unfinished once more is allowed."""
        gate = self._gate
        if (goal := gate.goal) is None:
            return
        under, allowed = (goal, gate.owner, gate.owns_all), (gate.keeps_all, gate.is_in_force)
        if under != self._swept_under:
            projects = goal.policy.projects
            due = list({*self._caches.namespaces.items.get("", ()), *projects})
            # Each replica in an order of its own, so that they share the work and seldom collide.
            random.shuffle(due)
            self.progress.start(goal, [_CLASSES, *due])
            self._queue.add(_CLASSES, Urgency.REPAIR)
            for name in due:
                self._queue.add(name, Urgency.NAMESPACE if name in projects else Urgency.SWEEP)
        elif allowed != self._allowed:
            for name in self.progress.unfinished:
                self._queue.add(name, Urgency.NAMESPACE)
        for name in self._touched if (under, allowed) != (self._swept_under, self._allowed) else ():
            self._queue.add(name, Urgency.REPAIR)
        self._swept_under, self._allowed = under, allowed

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if old and new is None:
            self._remember(old.metadata.name, {"Namespace"})
            self._queue.add(old.metadata.name, Urgency.REPAIR)
        elif new and (old is None or _essentials(old) != _essentials(new)):
            self._remember(new.metadata.name, {LABELS} if old and old.given_labels else set())
            self._queue.add(new.metadata.name, Urgency.NAMESPACE)

    def _object_changed(self, kind: str, old: LimitRange | Quota | None, new: LimitRange | Quota | None) -> None:
        either = new or old
        if either is None or either.metadata.name not in names.QUOTA_NAMES:
            return
        namespace = either.metadata.namespace
        if old and (new is None or old.spec != new.spec):
            self._remember(namespace, {kind})
        self._queue.add(namespace, Urgency.REPAIR if namespace in self._touched else Urgency.NAMESPACE)

    def _class_changed(self, old: DescribedClass | DeviceClass | None, _: object) -> None:
        self._remember(_CLASSES, {old.metadata.name} if old else set())
        self._queue.add(_CLASSES, Urgency.REPAIR)

    async def _work(self) -> None:
        while True:
            name = await self._queue.take()
            touched, goal = self._touched.pop(name, set()), self._gate.goal
            try:
                standing = await self._reconcile(goal, name, touched) if goal else Standing.UNSEEN
                self._failures.pop(name, None)
            except Exception as error:
                standing = self._retry(name, touched, error)
            finally:
                self._queue.done(name)
            if goal is None or goal is not self._gate.goal:
                # Have another look follow, even if the gate is open again before anybody sees it shut.
                standing, self._allowed = Standing.UNSEEN, None
                self._remember(name, touched)
            self.progress.note(name, standing)
            await asyncio.sleep(0)  # Reviews go first during a sweep.

    async def _reconcile(self, goal: Resolver, name: str, touched: set[str]) -> Standing:
        if name == _CLASSES:
            return min([await own.reconcile(goal, touched) for own in self._classes])
        return await self._objects.reconcile(goal, name, touched)

    def _remember(self, name: str, touched: set[str]) -> None:
        if touched:
            self._touched.setdefault(name, set()).update(touched)

    def _retry(self, name: str, touched: set[str], error: Exception) -> Standing:
        failures = self._failures[name] = self._failures.get(name, 0) + 1
        is_race = isinstance(error, ClusterError) and (error.is_race or "being terminated" in str(error))
        if not is_race:
            telemetry.failed("controller", error, namespace=name)
        self._remember(name, touched)
        delay = min(_LONGEST_RETRY_SECONDS, 0.02 * 2 ** min(failures, 12))
        asyncio.get_running_loop().call_later(
            delay, self._queue.add, name, Urgency.REPAIR if touched else Urgency.NAMESPACE
        )
        # A deploy must not end without its classes, but no tenant's namespace may hold it up.
        return Standing.DONE if name != _CLASSES and failures >= _MOST_AWAITED_FAILURES else Standing.UNSEEN


def _essentials(namespace: Namespace) -> object:
    return namespace.metadata.labels, namespace.metadata.uid, namespace.metadata.deletion_timestamp
