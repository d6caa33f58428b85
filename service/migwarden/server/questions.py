"""Answer a question about a namespace: its policy, its room, and totals for its department and its nodes."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from migwarden.admission import caps, people, pod_claims
from migwarden.admission.caps import Cap
from migwarden.admission.facts import Facts
from migwarden.cluster import questions
from migwarden.cluster.caches import Caches
from migwarden.cluster.lookups import Lookups
from migwarden.cluster.policies import Policies
from migwarden.cluster.questions import Answer, Bound, Offer, Supply, Wait
from migwarden.cluster.watch import gently
from migwarden.gpus import amounts, claims
from migwarden.gpus.holders import Holder
from migwarden.gpus.holdings import Holdings
from migwarden.gpus.kinds import Kind
from migwarden.kube.pod import Pod
from migwarden.ledger.ledger import Ledger
from migwarden.policy.effective import Effective
from migwarden.policy.excerpt import excerpt
from migwarden.policy.resolver import Resolver
from migwarden.server import protocol
from migwarden.server.gathering import Gatherer
from migwarden.server.protocol import Response
from migwarden.server.supply import Stocks

# Pods that differ in what they need or where they may run. Each takes a look at every node.
_MOST_SORTS_OF_PODS = 20
# Past this many, a question gets no answer. They would wait longer than the API server does.
_MOST_QUEUED = 20


class Questions:
    def __init__(self, gather: Gatherer, caches: Caches, lookups: Lookups, ledger: Ledger, policies: Policies) -> None:
        self._gather, self._caches, self._lookups = gather, caches, lookups
        self._ledger, self._policies = ledger, policies
        # One at a time, so that a flood of questions slows reviews no more than one does.
        self._turn, self._queued = asyncio.Lock(), 0

    async def answer(self, body: bytes) -> Response:
        """Raises ValueError for a review that is malformed."""
        request = protocol.any_request(body)
        if request.kind.kind != "ConfigMap":
            raise ValueError("this route answers questions only")
        facts = await self._gather.facts(request.namespace, request.user) if request.dry_run else None
        resolver = self._policies.in_force
        effective = facts and resolver.namespace(facts.namespace, facts.labels)
        if not (facts and effective) or self._queued >= _MOST_QUEUED:
            return protocol.allow(request.uid)
        self._queued += 1
        try:
            async with self._turn:
                answer = await self._about(facts, effective, resolver)
        finally:
            self._queued -= 1
        return protocol.answer(request.uid, questions.ANSWER, answer)

    async def _about(self, facts: Facts, effective: Effective, resolver: Resolver) -> Answer:
        await self._gather.add_tally(facts)
        # Before the nodes are looked at, so that no pod is newer than what is known of them.
        waiting = self._ledger.pods.items.get(facts.namespace, {}).values()
        pods = await self._lookups.waiting_pods(facts.namespace) if any(not pod.node for pod in waiting) else None
        stocks = await Stocks.take(self._caches, self._ledger, resolver.kind_of)
        supply = await stocks.in_pools(resolver.selectors_of(effective.node_pools))
        person = facts.user if people.is_person(facts.user) else ""
        own, borrowing = (
            caps.caps_of(Holder(facts.namespace, "", (), person, borrows), effective, facts.tally, facts.now)
            for borrows in (False, True)
        )
        grant = effective.grant_at(facts.now)
        usable = {*(supply if grant is None else +Counter(grant)), *+Counter(effective.borrow)} - {amounts.SLICES}
        offers = [
            Offer(str(kind), _room(own, kind), _room_to_borrow(borrowing, kind, facts), supply.get(kind, Supply()))
            for kind in sorted(usable)
        ]
        bounds = list(_bounds({cap.key: cap for cap in (*own, *borrowing)}.values()))
        policy = excerpt(resolver, facts.namespace, facts.labels, effective)
        waits = await self._waits(pods or (), stocks, facts, effective, resolver)
        return Answer(facts.user, dict(facts.labels), resolver.digest, policy, bounds, offers, waits)

    async def _waits(
        self, pods: Iterable[Pod], stocks: Stocks, facts: Facts, effective: Effective, resolver: Resolver
    ) -> dict[str, Wait]:
        self._gather.add_all_claims(facts)
        classes = claims.Classes(facts.device_classes, False, effective.device_classes, resolver.kind_of)
        by_sort: dict[bytes, Wait] = {}
        waits = {}
        async for pod in gently(pods):
            requested = {kind: n for kind, n in Holdings(pod, resolver.kind_of).total.items() if not kind.device_class}
            # A claim that has its devices already keeps no pod waiting.
            asked = pod_claims.of(pod, facts, classes)
            claimed = amounts.plus(
                {}, *(own.demand.gpus for own in asked if not own.named or facts.tally.is_pending(own.named))
            )
            if any(kind.device_class for kind in claimed):
                continue  # Only the scheduler knows which devices would do.
            placement = (pod.spec.node_selector, pod.spec.affinity, pod.spec.tolerations)
            sort = msgspec.json.encode([list(requested.items()), list(claimed.items()), placement])
            if (requested or claimed) and sort not in by_sort and len(by_sort) < _MOST_SORTS_OF_PODS:
                by_sort[sort] = await stocks.for_pod(pod, requested, claimed)
            if sort in by_sort:
                waits[pod.metadata.uid] = by_sort[sort]
        return waits


def _room(own: list[Cap], kind: Kind) -> int | None:
    one = {kind: 1}
    rooms = (max(cap.room(key), 0) // amounts.measure(one, key) for cap in own for key in cap.bounds(one))
    return min(rooms, default=None)


def _room_to_borrow(borrowing: list[Cap], kind: Kind, facts: Facts) -> int:
    may_borrow = any(cap.key == "borrow" for cap in borrowing) and kind not in facts.tally.wanted_back
    return (may_borrow and _room(borrowing, kind)) or 0


def _bounds(own: Iterable[Cap]) -> Iterator[Bound]:
    for cap in own:
        for key, limit in cap.limit.items():
            if limit != amounts.ANY:
                yield Bound(cap.key, str(key), limit, amounts.measure(cap.used, key))
