"""Keep track of the objects that a stack holds and that have gone, so that its next deploy does not fail on them."""

from collections.abc import Callable
from typing import Any

from migwarden import names
from migwarden.cluster.caches import Caches
from migwarden.kube.meta import Labelled
from migwarden.policy.resolver import Resolver
from migwarden.render.classes import device_classes
from migwarden.render.deploys import Missing

# The list has to fit into an annotation. A deploy that finishes drops the older ones from its state.
_MOST = 500


class MissingObjects:
    def __init__(self, caches: Caches) -> None:
        self._caches = caches
        self.listeners: list[Callable[[], None]] = []
        self._projects: set[str] = set()
        self._classes: set[str] = set()
        namespaces = caches.namespaces.items.get("", {})
        self._terminating = {name for name, found in namespaces.items() if found.metadata.deletion_timestamp}
        caches.namespaces.listeners.append(self._namespace_changed)
        caches.quotas.listeners.append(self._project_changed)
        caches.limit_ranges.listeners.append(self._project_changed)
        caches.classes.listeners.append(self._class_changed)
        caches.device_classes.listeners.append(self._class_changed)

    def since(self, known: Missing, goal: Resolver) -> Missing:
        """What was `known` before, brought up to date. The controller restores what the goal has."""
        projects = goal.policy.projects
        self._projects = set(filter(self._lacks_objects, self._projects))
        self._classes = set(filter(self._lacks_class, self._classes))
        gone = filter(self._lacks_objects, dict.fromkeys((*known.projects, *sorted(self._projects))))
        classes = filter(self._lacks_class, dict.fromkeys((*known.classes, *sorted(self._classes))))
        return Missing(
            sorted(name for name in self._terminating if name in projects)[:_MOST],
            [name for name in gone if name not in projects or goal.project(name).observe][-_MOST:],
            [name for name in classes if name not in goal.classes and name not in device_classes(goal)][-_MOST:],
        )

    def _lacks_objects(self, project: str) -> bool:
        watches = (self._caches.quotas, self._caches.limit_ranges)
        return not any(watch.get(names.PROJECT_QUOTA, project) for watch in watches)

    def _lacks_class(self, name: str) -> bool:
        return not (self._caches.classes.get(name) or self._caches.device_classes.get(name))

    def _namespace_changed(self, old: Labelled | None, new: Labelled | None) -> None:
        if new and new.metadata.deletion_timestamp:
            self._terminating.add(new.metadata.name)
            self._tell()
        elif old and old.metadata.name in self._terminating:
            self._terminating.remove(old.metadata.name)
            self._tell()

    def _project_changed(self, old: Any, new: Any) -> None:
        if new is None and old.metadata.name == names.PROJECT_QUOTA:
            self._projects.add(old.metadata.namespace)

    def _class_changed(self, old: Any, new: Any) -> None:
        if new is None and old.metadata.labels.get(names.OWNER_LABEL) == names.SERVICE:
            self._classes.add(old.metadata.name)

    def _tell(self) -> None:
        for listener in self.listeners:
            listener()
