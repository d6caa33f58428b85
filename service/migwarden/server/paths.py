"""The webhooks' secret paths. Only who may read the webhook configurations knows them, so strangers get no answer."""

import math
import secrets
import time
from enum import StrEnum
from typing import Any

from migwarden.cluster.caches import Caches
from migwarden.render import webhook_configurations

# For every API server of the cluster to see a new path.
GRACE_SECONDS = 20


class Route(StrEnum):
    MUTATE = "mutate"
    VALIDATE = "validate"
    VALIDATE_PROJECT = "validate-project"
    WARN = "warn"
    ANSWER = "answer"


def route_of(webhook: str, *, mutating: bool) -> Route:
    if mutating:
        return Route.ANSWER if webhook == webhook_configurations.QUESTIONS_WEBHOOK else Route.MUTATE
    if webhook == webhook_configurations.WORKLOADS_WEBHOOK:
        return Route.WARN
    return (
        Route.VALIDATE_PROJECT if webhook.startswith(webhook_configurations.PROJECTS_WEBHOOK_PREFIX) else Route.VALIDATE
    )


def new_prefix() -> str:
    return f"/{time.time_ns()}-{secrets.token_hex(16)}"


def path_of(webhook: dict[str, Any]) -> str:
    return str(webhook["clientConfig"].get("service", {}).get("path", ""))


def issued(path: str) -> float:
    """In seconds since 1970. 0 for a path that is not secret."""
    stamp = path[1:].partition("-")[0]
    return int(stamp) / 1e9 if stamp.isdecimal() else 0


class Paths:
    """Those that are registered, and those that were until a moment ago."""

    def __init__(self, caches: Caches) -> None:
        self._caches = caches
        self._known: dict[str, tuple[Route, float]] = {}
        for watch in (caches.mutating, caches.validating):
            watch.listeners.append(lambda *_: self._refresh())
        self._refresh()

    def route(self, path: str) -> Route | None:
        route, until = self._known.get(path, (None, 0))
        return route if time.monotonic() < until else None

    def _refresh(self) -> None:
        now, caches = time.monotonic(), self._caches
        known = {
            path: (route, min(end, now + GRACE_SECONDS)) for path, (route, end) in self._known.items() if now < end
        }
        for watch in (caches.mutating, caches.validating):
            for webhook in reversed(watch.one.webhooks) if watch.one else ():
                route = route_of(webhook["name"], mutating=watch is caches.mutating)
                known[path_of(webhook)] = (route, math.inf)
        self._known = known
