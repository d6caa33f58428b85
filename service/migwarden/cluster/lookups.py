"""Live reads for when a cache may be a moment behind. Shared and limited: a flood of pods is no flood of reads."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from prometheus_client import Counter

from migwarden import telemetry
from migwarden.cluster.api import Api, ClusterError, path
from migwarden.cluster.rate import Allowance
from migwarden.kube import queues
from migwarden.kube.meta import Labelled, Owner
from migwarden.kube.pod import Pod
from migwarden.kube.quotas import Quota

T = TypeVar("T")

_READS = Counter("migwarden_live_reads", "Reads from the API server that a review caused.", ["kind"])
# Well inside a webhook's timeout.
_TIMEOUT_SECONDS = 2
_MOST_JOBS_REMEMBERED = 4096
_WITHOUT_A_NODE = {"fieldSelector": "spec.nodeName=,status.phase=Pending"}


class Lookup(Generic[T]):
    def __init__(self, kind: str, read: Callable[[str], Awaitable[T | None]], allowance: Allowance) -> None:
        self._read, self._allowance, self._reads = read, allowance, _READS.labels(kind)
        self._under_way: dict[str, asyncio.Task[T | None]] = {}

    async def __call__(self, namespace: str) -> T | None:
        """None if there is nothing, the read failed, or too many were made just now."""
        if namespace not in self._under_way:
            if not self._allowance.take():
                return None
            self._under_way[namespace] = asyncio.create_task(self._once(namespace))
        return await asyncio.shield(self._under_way[namespace])

    async def _once(self, namespace: str) -> T | None:
        self._reads.inc()
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                return await self._read(namespace)
        except TimeoutError:
            telemetry.failed("lookup", ClusterError(0, "The cluster did not answer in time."), namespace=namespace)
        except ClusterError as error:
            telemetry.failed("lookup", error, namespace=namespace)
        finally:
            del self._under_way[namespace]
        return None


class Lookups:
    def __init__(self, api: Api) -> None:
        async def read_namespace(name: str) -> Labelled | None:
            return await api.get(path("namespaces", name), Labelled)

        async def read_quotas(namespace: str) -> list[Quota]:
            quotas, _ = await api.list(path("resourcequotas", namespace=namespace), Quota)
            return quotas

        async def read_pod(place: str) -> Pod | None:
            namespace, _, name = place.partition("/")
            return await api.get(path("pods", name, namespace), Pod)

        async def read_waiting(namespace: str) -> list[Pod]:
            async for page, _ in api.pages(path("pods", namespace=namespace), _WITHOUT_A_NODE):
                return [api.decoded(item, Pod) for item in page]
            return []

        async def read_job(place: str) -> Labelled | None:
            namespace, _, name = place.partition("/")
            return await api.get(path("jobs", name, namespace), Labelled)

        # Separate allowances, so that denied pods in one namespace cannot starve a new namespace's first pod.
        self.namespace = Lookup("namespaces", read_namespace, Allowance(per_second=10, burst=20))
        self.quotas = Lookup("resourcequotas", read_quotas, Allowance(per_second=1, burst=10))
        self.pod = Lookup("pods", read_pod, Allowance(per_second=50, burst=200))
        # One page of them.
        self.waiting_pods = Lookup("pods", read_waiting, Allowance(per_second=5, burst=50))
        self._job = Lookup("jobs", read_job, Allowance(per_second=50, burst=200))
        self._queued: dict[str, bool] = {}

    async def job_has_queue(self, namespace: str, job: Owner) -> bool:
        """One read for all of a Job's pods."""
        if job.uid not in self._queued and (found := await self._job(f"{namespace}/{job.name}")):
            if len(self._queued) >= _MOST_JOBS_REMEMBERED:
                self._queued.clear()
            self._queued[job.uid] = queues.KUEUE_QUEUE in found.metadata.labels
        return self._queued.get(job.uid, False)
