"""Send any object to the API server as `kubectl apply --dry-run=server` would, and store nothing."""

import asyncio
import re
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from migwarden.cluster.api import Admitted, Api, ClusterError
from migwarden.cluster.discovery import Discovery

_IMMUTABLE = re.compile(
    r"immutable|updates to \S+ spec|updates may not|may not change|cannot change|may not be changed"
)
# These say nothing of the object.
_OF_THE_CONNECTION = (0, HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS)
_OF_THE_STORED_OBJECT = ("resourceVersion", "uid", "managedFields")
_MOST_AT_ONCE = 8


@dataclass(frozen=True)
class Refused:
    said: str


@dataclass(frozen=True)
class Undecided:
    why: str


@dataclass(frozen=True)
class NoSuchKind:
    pass


@dataclass(frozen=True)
class DryRun:
    answer: Admitted | Refused | Undecided | NoSuchKind
    # Whether it was an update, and of what, if the user may read that.
    exists: bool = False
    before: dict[str, Any] | None = None
    is_namespaced: bool = True


class DryRuns:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._discovery = Discovery(api)
        self._sending = asyncio.Semaphore(_MOST_AT_ONCE)

    async def of(self, body: dict[str, Any], namespace: str) -> DryRun:
        """`namespace` has to be a valid name. Raises ClusterError if the cluster does not answer."""
        async with self._sending:
            try:
                resource = await self._discovery.resource(str(body.get("apiVersion")), body.get("kind"))
            except ClusterError as error:
                return DryRun(_answer_in(error))
            if resource is None:
                return DryRun(NoSuchKind())
            collection = resource.collection(namespace)
            return replace(await self._sent(_as_new(body), collection), is_namespaced=resource.namespaced)

    async def _sent(self, body: dict[str, Any], collection: str) -> DryRun:
        metadata = body.get("metadata")
        name = metadata.get("name") if isinstance(metadata, dict) else None
        is_named = isinstance(name, str) and name.strip(".") and not {"/", "%"} & set(name)
        target = f"{collection}/{quote(str(name), safe='')}" if is_named else None
        # Asked first, since a full quota would refuse to create even what exists already.
        before = await self._read(target) if target else None
        if before is None:
            try:
                return DryRun(await self._api.dry_run(collection, body))
            except ClusterError as error:
                if error.status != HTTPStatus.CONFLICT or target is None:
                    return DryRun(_answer_in(error))
        return DryRun(await self._updated(body, collection, str(target)), exists=True, before=before)

    async def _read(self, target: str) -> dict[str, Any] | None:
        try:
            return await self._api.get(target, dict[str, Any])
        except ClusterError as error:
            if error.status in _OF_THE_CONNECTION:
                raise
            return None

    async def _updated(self, body: dict[str, Any], collection: str, target: str) -> Admitted | Refused | Undecided:
        try:
            return await self._api.dry_run(target, body, exists=True)
        except ClusterError as error:
            refusal = _answer_in(error)
            if error.status == HTTPStatus.FORBIDDEN or _IMMUTABLE.search(error.said):
                return refusal
            said = error.said
        # Server-side apply keeps some old fields that kubectl's own merge would drop. Is the object sound by itself?
        try:
            await self._api.dry_run(collection, body)
        except ClusterError as error:
            is_broken = error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
            if is_broken and "already allocated" not in error.said:
                return _answer_in(error)
        return Undecided(f"It exists, and a server-side apply fails where a plain `kubectl apply` may not: {said}")


def _as_new(body: dict[str, Any]) -> dict[str, Any]:
    """An object that was saved from a cluster names the version that it had there."""
    if not isinstance(metadata := body.get("metadata"), dict):
        return body
    return body | {"metadata": {key: value for key, value in metadata.items() if key not in _OF_THE_STORED_OBJECT}}


def _answer_in(error: ClusterError) -> Refused | Undecided:
    if error.status in _OF_THE_CONNECTION:
        raise error
    is_passing = error.status > HTTPStatus.INTERNAL_SERVER_ERROR or not error.said
    # A webhook that has side effects makes the API server refuse every dry run.
    if is_passing or "does not support dry run" in error.said:
        return Undecided(str(error))
    return Refused(error.said)
