"""One watch loop for every kind: list, follow, resume after a break, and list again only if that cannot work."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Callable, Iterable
from http import HTTPStatus
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from migwarden import telemetry
from migwarden.cluster.api import Api, ClusterError, Status, path
from migwarden.kube.meta import Labelled, Namespace

# The server ends each watch after this long, so a connection that stays silent for longer is dead.
WATCH_SECONDS = 30
SILENCE_SECONDS = 40
# How often to ask for an optional API that is not served: clusters get upgraded.
UNSERVED_SECONDS = 30
# The length of a watch that is catching up. The server sends a bookmark 2 s before a watch ends.
CATCH_UP_SECONDS = 3
# After this many resumed watches that never caught up, the fault is taken to lie with the version.
_MOST_RESUMPTIONS = 20
_LONGEST_PAUSE_SECONDS = 2.0
_LONGEST_RETRY_AFTER_SECONDS = 300


class _HasMetadata(Protocol):
    @property
    def metadata(self) -> Any: ...


T = TypeVar("T", bound=_HasMetadata)
_Item = TypeVar("_Item")
_AT_A_TIME = 100


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


_EVENT = msgspec.json.Decoder(_Event)


class _EndedEarly(ClusterError):
    """An API server ends watches when it shuts down, and drops a watcher that has fallen behind."""

    def __init__(self) -> None:
        super().__init__(0, "The watch ended early.")


class Watch(Generic[T]):
    """A cache of one kind. `only` narrows it to the object of that name, and `fields` by a field selector.

    An `optional` kind counts as empty on a cluster that does not serve its API.
    """

    def __init__(
        self,
        api: Api,
        plural: str,
        kind: type[T],
        *,
        namespace: str = "",
        only: str = "",
        fields: str = "",
        optional: bool = False,
    ) -> None:
        self.plural = plural
        # By namespace, which is "" for cluster-wide kinds, and then by name.
        self.items: dict[str, dict[str, T]] = {}
        # Each is called with an object before and after a change; None stands for absent.
        self.listeners: list[Callable[[T | None, T | None], None]] = []
        # Whether a first list is done. Until then an empty cache means nothing.
        self.synced = False
        # Whether changes are arriving now, as far as can be known. Not while a resumed watch catches up.
        self.live = False
        # Whether the cluster had this API at the last list.
        self.served = False
        # The newest version that the cache shows.
        self.position = 0
        self._optional = optional
        self._api, self._kind, self._namespace, self._only = api, kind, namespace, only
        self._metadata_only = kind in (Labelled, Namespace)
        self._decoder = msgspec.json.Decoder(kind)
        self._query = {"fieldSelector": fields or f"metadata.name={only}"} if only or fields else {}
        self._collection = path(plural, namespace=namespace)
        self._heard = time.monotonic()
        # The version that the cache shows, or "" if it takes a list to go on.
        self._version = ""
        self._failed_resumptions = 0

    @property
    def age(self) -> float:
        """Seconds since the API server last showed that this cache is current."""
        return 0.0 if self.live and not self.served else time.monotonic() - self._heard

    @property
    def one(self) -> T | None:
        return self.get(self._only, self._namespace)

    def get(self, name: str, namespace: str = "") -> T | None:
        found = self.items.get(namespace)
        return found.get(name) if found else None

    def _kept(self, item: Any) -> T | None:
        """What to hold of an object. A cache of a large kind may keep a part, or nothing."""
        return item  # type: ignore[no-any-return]

    async def run(self) -> None:
        """Started again after it was cancelled, it lists anew."""
        self._version, failures = "", 0
        while True:
            started = time.monotonic()
            try:
                await (self._resume() if self._version else self._start())
                continue
            except Exception as error:
                self._heard, self.live = time.monotonic() - self.age, False
                retry_after = self._note(error)
            failures = 1 if time.monotonic() - started > _LONGEST_PAUSE_SECONDS else failures + 1
            pause = min(_LONGEST_PAUSE_SECONDS, 0.05 * 2 ** min(failures, 6)) * random.uniform(0.5, 1)
            await asyncio.sleep(min(retry_after, _LONGEST_RETRY_AFTER_SECONDS) + pause)

    def _note(self, error: Exception) -> int:
        """Give up the version if resuming from it would fail again. Returns the wait that the server asked for."""
        if not isinstance(error, ClusterError):
            self._version = ""
            telemetry.failed("watch", error, kind=self.plural)
            return 0
        is_withdrawn = self._optional and error.status == HTTPStatus.NOT_FOUND
        if error.status == HTTPStatus.GONE or is_withdrawn or "Too large resource version" in str(error):
            self._version = ""
        elif not isinstance(error, _EndedEarly):
            telemetry.failed("watch", error, kind=self.plural)
        return max(error.retry_after or 0, 0)

    async def _start(self) -> None:
        self._version, self._failed_resumptions = await self._list(), 0
        while self.served:
            await self._follow(WATCH_SECONDS)
        await asyncio.sleep(UNSERVED_SECONDS)

    async def _resume(self) -> None:
        # A watch does not say when it has caught up. And once etcd is restored from a backup, the API server accepts
        # a watch from a version that is yet to come, and keeps silent. The present version settles both.
        present = int(await self._api.version(self._collection, self._query))
        if present < int(self._version) or self._failed_resumptions >= _MOST_RESUMPTIONS:
            self._version = ""
            return
        try:
            while int(self._version) < present:
                before = self._version
                await self._follow(CATCH_UP_SECONDS, live_from=present)
                if self._version == before:
                    break  # Nothing is left to replay: the versions in between belong to other kinds.
        except ClusterError as error:
            if not self.live and error.status != HTTPStatus.TOO_MANY_REQUESTS:
                self._failed_resumptions += 1
            raise
        while True:
            await self._follow(WATCH_SECONDS)

    async def _list(self) -> str:
        listed: list[T] = []
        version = ""
        try:
            pages = self._api.pages(self._collection, self._query, metadata_only=self._metadata_only)
            async for page, version in pages:  # noqa: B007
                for item in filter(None, (self._kept(self._api.decoded(each, self._kind)) for each in page)):
                    # Nearly all are unchanged, and would otherwise be held twice until the list is complete.
                    old = self.get(item.metadata.name, item.metadata.namespace)
                    listed.append(old if old is not None and old == item else item)
            self.served = True
        except ClusterError as error:
            if not (self._optional and error.status == HTTPStatus.NOT_FOUND):
                raise
            listed, version = [], ""
            self.served, self.live = False, True
        fresh: dict[str, dict[str, T]] = {}
        for item in listed:
            fresh.setdefault(item.metadata.namespace, {})[item.metadata.name] = item
        before, self.items = self.items, fresh
        self.synced, self._heard, self.position = True, time.monotonic(), int(version or 0)
        for item in listed if self.listeners else ():
            old = before.get(item.metadata.namespace, {}).pop(item.metadata.name, None)
            if old != item:
                self._tell(old, item)
        for gone in (item for items in before.values() for item in items.values()) if self.listeners else ():
            self._tell(gone, None)
        return version

    async def _follow(self, seconds: int, live_from: int = 0) -> None:
        """One connection. The cache is current once it has reached the version `live_from`."""
        query = self._query | {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": self._version}
        query["timeoutSeconds"] = str(seconds)
        started = time.monotonic()
        async with self._api.stream(
            self._collection, query, silence=SILENCE_SECONDS, metadata_only=self._metadata_only
        ) as lines:
            self._hear(live_from)
            async for line in lines:
                self._version = self._apply(_EVENT.decode(line))
                self.position = int(self._version)
                self._hear(live_from)
        # The margin is for the server's clock running faster than ours.
        if time.monotonic() - started < 0.9 * seconds:
            raise _EndedEarly

    def _hear(self, live_from: int) -> None:
        if not live_from or int(self._version) >= live_from:
            self.live, self._heard, self._failed_resumptions = True, time.monotonic(), 0

    def _apply(self, event: _Event) -> str:
        if event.type == "ERROR":
            status = msgspec.json.decode(event.object, type=Status)
            raise ClusterError(
                status.code, status.message, status.details.retry_after_seconds if status.details else None
            )
        if event.type == "BOOKMARK":
            return msgspec.json.decode(event.object, type=Labelled).metadata.resource_version
        item = self._decoder.decode(event.object)
        namespace, name = item.metadata.namespace, item.metadata.name
        items = self.items.setdefault(namespace, {})
        old = items.pop(name, None)
        if new := None if event.type == "DELETED" else self._kept(item):
            items[name] = new
        elif not items:
            del self.items[namespace]
        if old or new:
            self._tell(old, new)
        return str(item.metadata.resource_version)

    def _tell(self, old: T | None, new: T | None) -> None:
        for listener in self.listeners:
            listener(old, new)


async def until(condition: Callable[[], object], seconds: float) -> bool:
    """Wait for the caches to show something. False if they did not in time."""
    clock = asyncio.get_running_loop().time
    deadline, pause = clock() + seconds, 0.002
    while not condition():
        if clock() >= deadline:
            return False
        await asyncio.sleep(pause)
        pause = min(pause * 2, 0.05)
    return True


async def gently(items: Iterable[_Item]) -> AsyncIterator[_Item]:
    """Reviews go first in a long loop. It takes a copy, since a cache may change meanwhile."""
    for number, item in enumerate(list(items), 1):
        yield item
        if not number % _AT_A_TIME:
            await asyncio.sleep(0)
