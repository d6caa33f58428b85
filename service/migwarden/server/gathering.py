"""Gather the facts for a review. All reading and waiting happens here, before any rule runs.

An allowed pod costs no read from the API server, other than of its Job.
"""

import time

from migwarden.admission.facts import Facts
from migwarden.admission.quota_counts import Standing, standings
from migwarden.admission.review import Context, Review
from migwarden.cluster.caches import Caches
from migwarden.cluster.lookups import Lookups
from migwarden.cluster.watch import until
from migwarden.gpus import kinds
from migwarden.kube import queues, refusals
from migwarden.kube.dra import Claim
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

    async def add_device_classes(self, context: Context, claim: Claim) -> None:
        """A class may have been applied together with the claim."""
        watch = self._caches.device_classes
        if watch.served and context.effective.gpus is not None:
            await until(
                lambda: all(kinds.is_gpu_class(name) or watch.get(name) for name in claim.classes), _PATIENCE_SECONDS
            )
            context.facts.device_classes = watch.items.get("", {})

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

    async def quota_refusal(self, review: Review) -> Violation | None:
        """What a ResourceQuota is about to say to this pod. Its reservation would hold GPUs for nothing."""
        refusal = refusals.by_quotas_now(review.pod, review.facts.quotas)
        # The cache may lack a deletion or a raise of a moment ago.
        if refusal and (read := await self._lookups.quotas(review.facts.namespace)) is not None:
            return refusals.by_quotas_now(review.pod, read)
        return refusal


def _standings(review: Review) -> set[Standing]:
    return set(standings(review).values())
