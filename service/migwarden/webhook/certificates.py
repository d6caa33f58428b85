"""Keep the certificate Secret, the registrations' caBundle and the TLS context in step. Every replica does, unled."""

import asyncio
import contextlib
import ssl
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import Any

from migwarden import names, telemetry
from migwarden.cluster.api import Api, ClusterError, path
from migwarden.cluster.caches import Caches, Registration, Secret
from migwarden.cluster.watch import Watch
from migwarden.render.objects import make
from migwarden.webhook.keys import KeyPair
from migwarden.webhook.rotation import Rotation

_SECRET = path("secrets", names.TLS_SECRET, names.NAMESPACE)
_RACES = (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)
_IDLE_SECONDS = 60


class Certificates:
    def __init__(self, api: Api, caches: Caches) -> None:
        self._api, self._caches = api, caches
        self._registrations = (caches.mutating, caches.validating)
        self._trusted: tuple[bytes, datetime] | None = None
        self._wake = asyncio.Event()
        self.serving: KeyPair | None = None
        self._current: ssl.SSLContext | None = None
        # The listener keeps this context, and each handshake is handed on to the current one.
        self.listener_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.listener_context.sni_callback = self._hand_over

    def _hand_over(self, connection: Any, *_: object) -> None:
        connection.context = self._current

    async def run(self) -> None:
        """To be started once the caches are synced."""
        watches: list[Watch[Any]] = [self._caches.secret, *self._registrations]
        for watch in watches:
            watch.listeners.append(lambda *_: self._wake.set())
        while True:
            self._wake.clear()
            settled = False
            try:
                settled = await self._advance()
            except Exception as error:
                # On a conflict the other replica was first, and its write wakes us.
                if not (isinstance(error, ClusterError) and error.status in _RACES):
                    telemetry.failed("certificates", error)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), _IDLE_SECONDS if settled else 1)

    async def _advance(self) -> bool:
        """Whether no renewal is under way."""
        now, secret = datetime.now(UTC), self._caches.secret.one
        rotation = Rotation.read(secret.data if secret else {}, now)
        if secret and rotation.serving:
            self._serve(rotation.serving)
            await self._inject(secret, rotation.bundle)
        forced = secret is not None and names.RENEW_ANNOTATION in secret.metadata.annotations
        trusted_for = self._trusted_for(rotation.bundle, now)
        following = rotation.step(now, last_good=self.serving, forced=forced, trusted_for=trusted_for)
        if following is not rotation:
            await self._store(secret, following)
        return following is rotation and rotation.staged is None

    def _serve(self, pair: KeyPair) -> None:
        if pair != self.serving:
            self._current, self.serving = pair.context(), pair
            telemetry.log("info", "serving a certificate", expires=pair.expires)

    def _lacking(self, bundle: bytes) -> list[tuple[str, Registration]]:
        present = ((watch.plural, watch.one) for watch in self._registrations)
        return [
            (plural, registration)
            for plural, registration in present
            if registration and any(entry.client_config.ca_bundle != bundle for entry in registration.webhooks)
        ]

    def _trusted_for(self, bundle: bytes, now: datetime) -> timedelta:
        if self._lacking(bundle) or not self._caches.live:
            self._trusted = None
        elif self._trusted is None or self._trusted[0] != bundle:
            self._trusted = (bundle, now)
        return now - self._trusted[1] if self._trusted else timedelta(0)

    async def _inject(self, secret: Secret, bundle: bytes) -> None:
        """By JSON Patch: a bundle that we had applied would keep a deploy from removing its entry."""
        lacking = self._lacking(bundle)
        # With a cache that is behind, we would undo the other replica's newer bundle.
        live = await self._api.get(_SECRET, Secret) if lacking else None
        if live is None or live.metadata.resource_version != secret.metadata.resource_version:
            return
        for plural, registration in lacking:
            operations = [
                {"op": "add", "path": f"/webhooks/{index}/clientConfig/caBundle", "value": bundle}
                for index in range(len(registration.webhooks))
            ]
            await self._api.patch(path(plural, names.SERVICE), registration.metadata.resource_version, operations)

    async def _store(self, secret: Secret | None, rotation: Rotation) -> None:
        """A create, or an update from a known version, so that of two replicas exactly one wins."""
        body = make("v1", "Secret", names.TLS_SECRET, names.NAMESPACE, data=rotation.data)
        if secret is None:
            await self._api.create(path("secrets", namespace=names.NAMESPACE), body)
        else:
            body["metadata"]["resourceVersion"] = secret.metadata.resource_version
            await self._api.send("PUT", _SECRET, body)
