"""Whether a bearer token may read the metrics by project. Kubernetes decides, as for its own components' /metrics."""

import hashlib
import time
from functools import lru_cache
from http import HTTPStatus
from typing import Any

import msgspec

from migwarden import telemetry
from migwarden.cluster.api import Api, ClusterError, path
from migwarden.cluster.rate import Allowance

_REMEMBERED_SECONDS = 120
_LONGEST_TOKEN = 16_384
_READING = {"path": "/metrics", "verb": "get"}


class Scrapers:
    def __init__(self, api: Api) -> None:
        self._api = api
        # Anybody can reach this port. No stranger may flood the API server, or use up Prometheus' turn to ask it.
        self._of_strangers = Allowance(per_second=2, burst=20)
        self._of_address = lru_cache(1024)(lambda address: Allowance(per_second=0.1, burst=5))
        # By the hash of each token that was allowed, when that was and from which address.
        self._allowed: dict[bytes, tuple[float, str]] = {}

    async def status_for(self, authorization: str, address: str) -> HTTPStatus:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not 0 < len(token) <= _LONGEST_TOKEN:
            return HTTPStatus.UNAUTHORIZED
        key, now = hashlib.sha256(token.encode()).digest(), time.monotonic()
        if key not in self._allowed:
            # Kubernetes renews a pod's token every hour.
            is_known = any(address == known for _, known in self._allowed.values())
            if not (self._of_address(address).take() and (is_known or self._of_strangers.take())):
                return HTTPStatus.TOO_MANY_REQUESTS
        elif now < self._allowed[key][0] + _REMEMBERED_SECONDS:
            return HTTPStatus.OK
        try:
            status = await self._asked(token)
        except ClusterError as error:
            telemetry.failed("scrape", error)
            return HTTPStatus.SERVICE_UNAVAILABLE
        recent = now - 10 * _REMEMBERED_SECONDS
        self._allowed = {other: own for other, own in self._allowed.items() if own[0] > recent and other != key}
        if status is HTTPStatus.OK:
            self._allowed[key] = now, address
        return status

    async def _asked(self, token: str) -> HTTPStatus:
        who = await self._review("tokenreviews", {"token": token})
        if not who.get("authenticated"):
            return HTTPStatus.UNAUTHORIZED
        user = who["user"]
        subject = {key: user.get(key) for key in ("uid", "groups", "extra")} | {"user": user.get("username")}
        may = await self._review("subjectaccessreviews", subject | {"nonResourceAttributes": _READING})
        return HTTPStatus.OK if may.get("allowed") else HTTPStatus.FORBIDDEN

    async def _review(self, plural: str, spec: dict[str, Any]) -> dict[str, Any]:
        return dict(msgspec.json.decode(await self._api.create(path(plural), {"spec": spec}))["status"])
