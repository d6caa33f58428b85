"""Read and write the book, by compare-and-swap."""

from collections.abc import Callable
from http import HTTPStatus

from prometheus_client import Counter

from migwarden import names, telemetry
from migwarden.cluster.api import Api, ClusterError, path
from migwarden.cluster.watch import Watch
from migwarden.kube.deploys import ConfigMap
from migwarden.ledger import book
from migwarden.ledger.book import Book

_WRITES = Counter("migwarden_ledger_writes", "Writes of the ledger, by their outcome.", ["outcome"])
_PATH = path("configmaps", names.LEDGER_CONFIG_MAP, names.NAMESPACE)


class Store:
    def __init__(self, api: Api, on_change: Callable[[], None], is_announced: Callable[[], bool]) -> None:
        """`is_announced` says whether the cluster shows that a ledger has been in use."""
        self._api, self._on_change, self._is_announced = api, on_change, is_announced
        self.watch = Watch(api, "configmaps", ConfigMap, namespace=names.NAMESPACE, only=names.LEDGER_CONFIG_MAP)
        self.watch.listeners.append(self._watched)
        # The newest that this replica knows. None while it is missing or damaged.
        self.book: Book | None = None
        self.stored: ConfigMap | None = None
        self._has_existed = False

    async def write(self, changed: Book, base: ConfigMap | None) -> bool:
        """False if it was not written, since `base` is no longer the newest. That has been read then."""
        body = book.config_map(changed, base)
        try:
            if base:
                answer = await self._api.send("PUT", _PATH, body)
            else:
                answer = await self._api.create(path("configmaps", namespace=names.NAMESPACE), body)
        except ClusterError as error:
            _WRITES.labels("conflict" if error.is_race else "failed").inc()
            if base and error.status == HTTPStatus.UNPROCESSABLE_ENTITY:
                # Somebody made it immutable.
                await self._api.delete(_PATH, base.metadata.uid)
            elif not error.is_race:
                raise
            if self.stored is base:
                found = await self._api.get(_PATH, ConfigMap)
                # Even if it is older than `base`, as after a restore of etcd.
                self._take(found, is_final=self.stored is base)
            return False
        _WRITES.labels("written").inc()
        self._take(self._api.decoded(answer, ConfigMap), is_final=self.stored is base)
        return True

    async def mend(self) -> None:
        """For a book that is missing or damaged. Only the very first can start empty."""
        is_first = not (self._has_existed or self._is_announced())
        if await self.write(Book() if is_first else book.after_a_loss(), self.stored) and not is_first:
            telemetry.log("error", "the ledger was deleted or edited; GPU pods are refused while it is rebuilt")
            if self.stored and self.book is None:
                # Once its managedFields are cleared, the API server records no more writers for an object.
                await self._api.delete(_PATH, self.stored.metadata.uid)

    def _watched(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        is_deleted = new is None and old and self.stored and old.metadata.uid == self.stored.metadata.uid
        self._take(new, is_final=bool(is_deleted))

    def _take(self, found: ConfigMap | None, *, is_final: bool) -> None:
        """The watch is often behind our own writes."""
        if is_final or (found and (self.stored is None or _version(found) > _version(self.stored))):
            self.stored, self.book = found, book.read(found) if found else None
            self._has_existed = self._has_existed or found is not None
            self._on_change()


def _version(stored: ConfigMap) -> int:
    return int(stored.metadata.resource_version)
