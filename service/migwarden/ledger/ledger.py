"""Reserve GPUs for a pod before it is admitted, so that no two replicas give away the same ones.

A write of the book succeeds only if the book has not changed since its requests were judged. A reservation leaves the
book once its pod has been seen, and then the floor rises to that pod. So a replica whose watch has reached the floor
finds every admitted pod in its watch or in the book. All of this holds for DRA claims too.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

from msgspec.structs import replace

from migwarden import telemetry
from migwarden.admission.tally import Tally
from migwarden.cluster.api import Api, path
from migwarden.cluster.snapshot import UNFINISHED
from migwarden.cluster.watch import until
from migwarden.gpus.holders import Holder
from migwarden.kube.live_pods import LivePod
from migwarden.kube.meta import Labelled
from migwarden.kube.violation import Violation
from migwarden.ledger.book import Book, Reclaim
from migwarden.ledger.count import RESERVATION_SECONDS, Count
from migwarden.ledger.store import Store
from migwarden.ledger.watches import Claims, GpuPod, GpuPods
from migwarden.policy.resolver import Resolver

UNSURE = Violation("try-again", "the admission service cannot be sure how many GPUs are in use; try again in a minute.")

# These two, and the 2 s for a review's other facts, fit into the webhook's timeout.
_CATCH_UP_SECONDS = 2
_RESERVING_SECONDS = 5
_TIDY_SECONDS = 1
_RETRY_SECONDS = 0.2
# So that the book fits into a ConfigMap, and no one namespace fills it.
_MOST_RESERVATIONS = 1500
_MOST_IN_A_NAMESPACE = 500
# How long new borrowers are refused for a pod that does not start although it was given room.
_RECLAIM_SECONDS = 120


@dataclass(slots=True)
class _Request:
    uid: str
    holder: Holder
    judge: Callable[[], list[Violation]]
    answer: asyncio.Future[list[Violation]]


class Ledger:
    def __init__(
        self,
        api: Api,
        policy: Callable[[], Resolver],
        is_announced: Callable[[], bool],
        listed_classes: Callable[[str], Collection[str]],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`policy` gives the one in force. `is_announced` says whether the cluster shows that a ledger was in use.

        `listed_classes` gives a namespace's `deviceClasses`.
        """
        self._api, self._policy, self._clock = api, policy, clock
        self.pods, self.claims = GpuPods(api), Claims(api, listed_classes)
        self.count = Count(self.pods, self.claims, clock)
        self.store = Store(api, self._book_changed, is_announced)
        self.pods.listeners.append(self._pod_changed)
        self._requests: list[_Request] = []
        self._proposed: dict[str, Reclaim] = {}
        self._wake = asyncio.Event()
        # The gpuResources with which the pods were listed.
        self._resources: list[str] | None = None
        # When this replica first saw the loss, and each reclaim.
        self._first_seen: dict[str, float] = {}
        # When another replica last wrote the book.
        self._contended = -float("inf")

    @property
    def tally(self) -> Tally:
        self.count.tally.follow(self._policy())
        return self.count.tally

    @property
    def has_listed(self) -> bool:
        is_synced = self.pods.synced and self.claims.synced
        return is_synced and self._resources == self._policy().policy.cluster.gpu_resources

    @property
    def is_sure(self) -> bool:
        """Whether the tally has every pod that was admitted, as of the book that this replica knows."""
        book = self.store.book
        if book is None or book.loss or not self.has_listed:
            return False
        return self.pods.position >= book.floor and self.claims.position >= book.claims_floor

    async def catch_up(self) -> bool:
        """Whether it is sure, now or in a moment."""
        book = self.store.book
        return self.is_sure or (not (book and book.loss) and await until(lambda: self.is_sure, _CATCH_UP_SECONDS))

    async def reserve(self, uid: str, holder: Holder, judge: Callable[[], list[Violation]]) -> list[Violation]:
        """Empty once the GPUs are reserved. `judge` says why they do not fit the tally, and may be called again."""
        request = _Request(uid, holder, judge, asyncio.get_running_loop().create_future())
        self._requests.append(request)
        self._wake.set()
        try:
            async with asyncio.timeout(_RESERVING_SECONDS):
                return await request.answer
        except TimeoutError:
            return [UNSURE]

    def propose(self, owner: str, reclaim: Reclaim) -> None:
        """It holds once it is in the book, which takes the first for each waiting pod's UID."""
        self._proposed[owner] = reclaim
        self._wake.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for work in (self.store.watch.run(), self.claims.run(), self._watch_pods(), self._keep_book()):
                tasks.create_task(work)
            await self._look_after()

    async def _watch_pods(self) -> None:
        while True:
            resolver = self._policy()
            self._resources, self.pods.kind_of = resolver.policy.cluster.gpu_resources, resolver.kind_of
            self.pods.synced = False
            async with asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(self.pods.run())
                while self._resources == self._policy().policy.cluster.gpu_resources:
                    await asyncio.sleep(_RETRY_SECONDS)
                watching.cancel()

    def _book_changed(self) -> None:
        if book := self.store.book:
            self.count.follow(book)
            now = self._clock()
            self._first_seen = {key: self._first_seen.get(key, now) for key in (book.loss, *book.reclaims)}
        else:
            self._wake.set()

    def _pod_changed(self, old: GpuPod | None, _: GpuPod | None) -> None:
        if old and self.store.book and old.metadata.uid in self.store.book.reclaims:
            self._wake.set()

    async def _keep_book(self) -> None:
        """One write at a time, for all the requests that came during the one before."""
        await until(lambda: self.store.watch.synced, float("inf"))
        while True:
            self._wake.clear()
            try:
                await self._write()
            except Exception as error:
                telemetry.failed("ledger", error)
                await asyncio.sleep(_RETRY_SECONDS)
            self._requests = [request for request in self._requests if not request.answer.done()]
            if self.store.book and not self._requests:
                await self._wake.wait()

    async def _write(self) -> None:
        if self.store.book is None:
            await self.store.mend()
            await until(lambda: self.store.book, _RETRY_SECONDS)
            return
        if not await self.catch_up():
            for request in self._requests:
                _answer(request, [UNSURE])
            return
        book, base = self.store.book, self.store.stored
        changed = self._tidied(book)
        verdicts = self._judged(changed)
        if changed != book:
            started = self._clock()
            if not await self.store.write(changed, base):
                self._contended = self._clock()
                self._wake.set()
                return
        for request, violations in verdicts:
            _answer(request, violations)
        if changed != book and self._clock() < self._contended + _TIDY_SECONDS:
            # The winner knows the newest book first, and would win every time.
            await asyncio.sleep(min(self._clock() - started, _RETRY_SECONDS))

    def _judged(self, book: Book) -> list[tuple[_Request, list[Violation]]]:
        """It adds to `book` those that fit. The verdicts hold only once that is written."""
        verdicts, added, tally = [], [], self.tally
        reserved = Counter(holder.namespace for holder in book.reservations.values())
        try:
            for request in (request for request in self._requests if not request.answer.done()):
                namespace, violations = request.holder.namespace, []
                # A project's pod can come through two webhooks, and a write whose answer was lost may have been made.
                if request.uid not in book.reservations:
                    is_full = (
                        len(book.reservations) >= _MOST_RESERVATIONS or reserved[namespace] >= _MOST_IN_A_NAMESPACE
                    )
                    violations = [UNSURE] if is_full else request.judge()
                    if not violations:
                        book.reservations[request.uid] = request.holder
                        reserved[namespace] += 1
                        tally.add(request.holder)
                        added.append(request.holder)
                verdicts.append((request, violations))
        finally:
            for holder in added:
                tally.remove(holder)
        return verdicts

    def _tidied(self, book: Book) -> Book:
        """A copy, without what is over."""
        tidied, now = replace(book, reservations={}, reclaims={}), self._clock()
        for uid, holder in book.reservations.items():
            if (arrival := self.count.arrival(uid, holder)) is None:
                tidied.reservations[uid] = holder
            elif holder.is_claim:
                tidied.claims_floor = max(tidied.claims_floor, arrival)
            else:
                tidied.floor = max(tidied.floor, arrival)
        for uid, reclaim in (self._proposed | book.reclaims).items():
            if owner := self.count.stuck.get(uid):
                is_over = self._first_seen.get(uid, now) < now - _RECLAIM_SECONDS
                tidied.reclaims[uid] = Reclaim(reclaim.node) if is_over else reclaim
                if uid not in book.reclaims:
                    # Or a replica that has not seen the owner yet would take it for gone.
                    tidied.floor = max(tidied.floor, int(owner.metadata.resource_version))
        self._proposed = {uid: own for uid, own in tidied.reclaims.items() if uid not in book.reclaims}
        return tidied

    async def _look_after(self) -> None:
        """What time alone brings. Its reads are apart from the writes, so that they hold up no review."""
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            self.count.age()
            try:
                await self._end_loss()
                for uid, holder in list(self.count.overdue()):
                    if not await self._exists(uid, holder):
                        self.count.write_off(uid)
            except Exception as error:
                telemetry.failed("ledger", error)
            self._wake.set()

    async def _exists(self, uid: str, holder: Holder) -> bool:
        """Our watch may be behind, so only the API server can say that it is not there."""
        if holder.is_claim:
            claim = await self._api.get(path("resourceclaims", holder.name, holder.namespace), Labelled)
            return claim is not None and claim.metadata.uid == uid
        pod = await self._api.get(path("pods", holder.name, holder.namespace), LivePod)
        return pod is not None and pod.metadata.uid == uid and not pod.is_finished

    async def _end_loss(self) -> None:
        book, base = self.store.book, self.store.stored
        if book and book.loss and self._first_seen[book.loss] <= self._clock() - RESERVATION_SECONDS:
            rebuilt = Book(floor=await self._newest("pods", UNFINISHED))
            rebuilt.claims_floor = await self._newest("resourceclaims", {}) if self.claims.served else 0
            if await self.store.write(rebuilt, base):
                telemetry.log("info", "the ledger is rebuilt")

    async def _newest(self, plural: str, query: dict[str, str]) -> int:
        """A list's own version would not do, since a watch on a quiet kind may never reach that."""
        newest = 0
        async for page, _ in self._api.pages(path(plural), query, metadata_only=True):
            newest = max(newest, *(int(self._api.decoded(own, Labelled).metadata.resource_version) for own in page), 0)
        return newest


def _answer(request: _Request, violations: list[Violation]) -> None:
    with contextlib.suppress(asyncio.InvalidStateError):
        request.answer.set_result(violations)
