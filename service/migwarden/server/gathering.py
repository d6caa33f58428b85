"""Gather the facts for a review. All reading and waiting happens here, before any rule runs.

An allowed pod costs no read from the API server, other than of its Job.
"""

import time
from collections.abc import Sequence

from migwarden.admission import people
from migwarden.admission.claim_review import ClaimReview
from migwarden.admission.facts import Facts
from migwarden.admission.quota_counts import Standing, standings
from migwarden.admission.review import Review
from migwarden.cluster.caches import Caches
from migwarden.cluster.lookups import Lookups
from migwarden.cluster.watch import until
from migwarden.gpus import devices, holders, kinds
from migwarden.gpus.holders import Holder
from migwarden.gpus.holdings import Holdings
from migwarden.kube import dra, queues, refusals
from migwarden.kube.dra import Result
from migwarden.kube.meta import Owner
from migwarden.kube.pod import Pod
from migwarden.kube.quotas import Quota
from migwarden.kube.violation import Violation
from migwarden.ledger.ledger import Ledger

# How long a review waits for a new namespace, quota or DeviceClass to show up.
_PATIENCE_SECONDS = 2.0


class Gatherer:
    def __init__(self, caches: Caches, lookups: Lookups, ledger: Ledger) -> None:
        self._caches, self._lookups, self._ledger = caches, lookups, ledger

    async def facts(self, name: str, user: str) -> Facts | None:
        """None if the namespace cannot be seen."""
        namespace = self._caches.namespaces.get(name) or await self._lookups.namespace(name)
        if namespace is None:
            await until(lambda: self._caches.namespaces.get(name), _PATIENCE_SECONDS)
            namespace = self._caches.namespaces.get(name)
        return self._caches.facts(namespace, user) if namespace else None

    async def add_queue(self, review: Review) -> None:
        """Whether the pod's Job is in a queue, if that would keep the pod from a default GPU."""
        job = next((owner for owner in review.pod.metadata.owner_references if owner.is_job), None)
        if job and review.effective.gives_gpus and not queues.is_queued(review.pod):
            review.facts.job_has_queue = await self._lookups.job_has_queue(review.facts.namespace, job)

    async def add_tally(self, facts: Facts) -> None:
        facts.is_counted = await self._ledger.catch_up()
        facts.tally = self._ledger.tally

    async def add_observed_tally(self, facts: Facts) -> None:
        """Nothing is reserved in observe mode, so only a watch that is open has every pod."""
        await self.add_tally(facts)
        facts.is_counted = facts.is_counted and self._ledger.pods.live

    async def add_claims(self, facts: Facts, pod: Pod, *, waits: bool) -> None:
        """A claim or a template may have been applied together with its pod."""
        claims, templates, namespace = self._ledger.claims, self._caches.claim_templates, facts.namespace

        def are_there() -> bool:
            return all(
                claims.get(own.resource_claim_name, namespace)
                or templates.get(own.resource_claim_template_name, namespace)
                for own in pod.spec.resource_claims
            )

        if waits and templates.served:
            await until(are_there, _PATIENCE_SECONDS)
        self.add_all_claims(facts)

    def add_all_claims(self, facts: Facts) -> None:
        facts.claims = self._ledger.claims.items.get(facts.namespace, {})
        facts.claim_templates = self._caches.claim_templates.items.get(facts.namespace, {})

    async def complete_claim(self, review: ClaimReview) -> bool:
        """Its classes, its pod and its devices. False if its pod cannot be seen."""
        claim, watch = review.claim, self._caches.device_classes
        if not (watch.served and review.effective.caps_gpus):
            return True
        if review.old:
            results = [result for result in claim.allocated if result.driver == kinds.DRA_DRIVER]
            await until(lambda: self._add_devices(review, results), _PATIENCE_SECONDS)
            return True
        # A class may have been applied together with the claim.
        others = [name for name in claim.spec.by_class if not kinds.is_gpu_class(name)]
        if not all(map(watch.get, others)):
            await until(lambda: all(map(watch.get, others)), _PATIENCE_SECONDS)
            review.facts.device_classes = watch.items.get("", {})
            review.count_gpus()
        owner = next((owner for owner in claim.metadata.owner_references if owner.kind == "Pod"), None)
        if owner and review.demand.counted and people.makes_claims_for_pods(review.facts.user):
            review.owner = await self._holder_of(review, owner)
            return review.owner is not None
        return True

    def _add_devices(self, review: ClaimReview, results: list[Result]) -> bool:
        pools = {result.pool for result in results}
        slices = devices.newest(own for own in self._caches.slices.items.get("", {}).values() if own.pool in pools)
        review.devices = {(own.pool, name): kind for own in slices for name, kind in own.kinds.items()}
        return pools <= {own.pool for own in slices}

    async def _holder_of(self, review: ClaimReview, owner: Owner) -> Holder | None:
        namespace = review.facts.namespace
        if (seen := self._ledger.pods.get(owner.name, namespace)) and seen.metadata.uid == owner.uid:
            return seen.holder
        pod = await self._lookups.pod(f"{namespace}/{owner.name}")
        if pod is None or pod.metadata.uid != owner.uid:
            return None
        return holders.of_pod(pod, namespace, Holdings(pod, review.resolver.kind_of).total)

    async def refresh_quotas(self, review: Review) -> bool:
        """Get newer quotas where a MIG profile needs one and the cache has none. False if they may be stale."""
        watch, facts, found = self._caches.quotas, review.facts, _standings(review)
        if not found or (watch.live and found == {Standing.COUNTED}):
            return True
        deadline = time.monotonic() + _PATIENCE_SECONDS
        read = await self._lookups.quotas(facts.namespace)
        facts.quotas = facts.quotas if read is None else read
        are_current = read is not None or watch.live

        def is_decided() -> bool:
            found = _standings(review)
            return Standing.UNCOUNTED in found or (are_current and found == {Standing.COUNTED})

        def follow_cache() -> bool:
            nonlocal are_current
            if watch.live:
                known, facts.quotas = facts.quotas, list(watch.items.get(facts.namespace, {}).values())
                are_current = True
                # The cache may not yet have the quota that the live read showed.
                if read is not None and Standing.UNCOUNTED in _standings(review):
                    facts.quotas = known
            return is_decided()

        if not is_decided():
            await until(follow_cache, deadline - time.monotonic())
        return are_current

    async def quota_refusal(self, review: Review | ClaimReview) -> Violation | None:
        """What a ResourceQuota is about to say to this pod or claim. Its reservation would hold GPUs for nothing."""

        def refusal(quotas: Sequence[Quota]) -> Violation | None:
            if isinstance(review, Review):
                return refusals.by_quotas_now(review.pod, quotas)
            is_schedulers = review.facts.user == dra.SCHEDULER
            return (
                None if is_schedulers else refusals.of_claim_now(review.claim.spec, review.facts.device_classes, quotas)
            )

        # The cache may lack a deletion or a raise of a moment ago.
        if (cached := refusal(review.facts.quotas)) and (
            read := await self._lookups.quotas(review.facts.namespace)
        ) is not None:
            return refusal(read)
        return cached


def _standings(review: Review) -> set[Standing]:
    return set(standings(review).values())
