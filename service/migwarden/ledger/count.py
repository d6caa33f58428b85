"""One replica's count: the pods and claims that it has seen, and the book's reservations for the others."""

from collections.abc import Callable, Iterator

from migwarden.admission.tally import Tally
from migwarden.gpus.holders import Holder
from migwarden.gpus.kinds import Kind
from migwarden.ledger.book import Book
from migwarden.ledger.watches import Borrower, Claims, GpuPod, GpuPods, SeenClaim

# Longer than the 60 s after which the API server gives a request up. From then on, no pod can come of it.
RESERVATION_SECONDS = 65
# How long a deleted pod counts beyond its grace period. A node that has died must not hold on to a grant.
_LINGERING_SECONDS = 60


class Count:
    def __init__(self, pods: GpuPods, claims: Claims, clock: Callable[[], float]) -> None:
        self._pods, self._claims, self._clock = pods, claims, clock
        self.tally = Tally()
        # The rest are by UID. These three have the pods that are being deleted, that borrow, and that wait as owners.
        self.leaving: dict[str, GpuPod] = {}
        self.borrowers: dict[str, Borrower] = {}
        self.stuck: dict[str, GpuPod] = {}
        # The reservations in the tally, each with the time at which this replica first saw it.
        self._awaited: dict[str, tuple[Holder, float]] = {}
        # When a pod that is being deleted stops counting. It has no entry after that.
        self._releases: dict[str, float] = {}
        # When a pod went. Its reservation may yet reach us.
        self._gone: dict[str, float] = {}
        pods.listeners.append(self._pod_changed)
        claims.listeners.append(self._claim_changed)

    def follow(self, book: Book) -> None:
        now = self._clock()
        for uid in self._awaited.keys() - book.reservations.keys():
            self._drop(uid)
        for uid in book.reservations.keys() - self._awaited.keys():
            holder = book.reservations[uid]
            if self.arrival(uid, holder) is None:
                self._awaited[uid] = holder, now
                self.tally.add(holder)
        self.tally.wanted_back = frozenset(Kind(name) for reclaim in book.reclaims.values() for name in reclaim.kinds)

    def arrival(self, uid: str, holder: Holder) -> int | None:
        """A version from which on every watch counts this pod or claim rightly. None if it has not been seen."""
        seen = (self._claims if holder.is_claim else self._pods).get(holder.name, holder.namespace)
        if seen and seen.metadata.uid == uid:
            return int(seen.metadata.resource_version)
        return 0 if uid in self._gone else None

    def overdue(self) -> Iterator[tuple[str, Holder]]:
        """The reservations whose pod either exists already or never will."""
        oldest = self._clock() - RESERVATION_SECONDS
        return ((uid, holder) for uid, (holder, since) in self._awaited.items() if since <= oldest)

    def write_off(self, uid: str) -> None:
        """For a pod that has gone, or will never come."""
        self._gone[uid] = self._clock()
        self._drop(uid)

    def age(self) -> None:
        now = self._clock()
        self._gone = {uid: since for uid, since in self._gone.items() if since > now - RESERVATION_SECONDS}
        for uid in [uid for uid, due in self._releases.items() if due <= now]:
            del self._releases[uid]
            self.tally.remove(self.leaving[uid].holder, has_node=bool(self.leaving[uid].node))

    def _drop(self, uid: str) -> None:
        if awaited := self._awaited.pop(uid, None):
            self.tally.remove(awaited[0])

    def _counts(self, pod: GpuPod) -> bool:
        return pod.grace_seconds is None or pod.metadata.uid in self._releases

    def _claim_changed(self, old: SeenClaim | None, new: SeenClaim | None) -> None:
        if old:
            self.tally.remove(old.holder, has_node=bool(old.node))
            if new is None or new.metadata.uid != old.metadata.uid:
                self.write_off(old.metadata.uid)
        if new:
            self.tally.add(new.holder, has_node=bool(new.node))
            self._drop(new.metadata.uid)

    def _pod_changed(self, old: GpuPod | None, new: GpuPod | None) -> None:
        if old:
            uid = old.metadata.uid
            if self._counts(old):
                self.tally.remove(old.holder, has_node=bool(old.node))
            if new is None or new.metadata.uid != uid:
                self._releases.pop(uid, None)
                self.leaving.pop(uid, None)
                self.write_off(uid)
            self.borrowers.pop(uid, None)
            self.stuck.pop(uid, None)
        if new:
            uid = new.metadata.uid
            if new.grace_seconds is not None:
                if uid not in self.leaving:
                    self._releases[uid] = self._clock() + new.grace_seconds + _LINGERING_SECONDS
                self.leaving[uid] = new
            if self._counts(new):
                self.tally.add(new.holder, has_node=bool(new.node))
            if isinstance(new, Borrower):
                self.borrowers[uid] = new
            elif new.is_stuck:
                self.stuck[uid] = new
            self._drop(uid)
