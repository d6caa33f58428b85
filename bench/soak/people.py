"""What tenants and administrators do. A pod is known to be forbidden by how it was built, not from the service."""

import itertools
import random
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import yaml

from bench import cluster, workload
from bench.soak import caps
from bench.workload import SLICE, UNGRANTED
from migwarden import names
from migwarden.gpus.kinds import Kind
from migwarden.sandbox.client import Client, Object, Response, Unreachable

FORBIDDEN = "bench.migwarden.io/forbidden"
# Without grants or a quota for MIG.
OPEN = next(name for name, tier in workload.TIERS.items() if tier == "serving")
_EDITED = ["vision", *(name for cap in list(caps.caps().values())[1:] for name in cap.projects)]
_QUOTAS = dict.fromkeys(_EDITED, names.PROJECT_QUOTA) | {"ns-00000": names.TIER_QUOTA}
_LIVE_PODS = 50
_LIVE_NAMESPACES = 5

EDITS: dict[str, Callable[[Client, str], Response]] = {
    "raised": lambda api, quota: api.patch(quota, {"spec": {"hard": {Kind(SLICE).quota_key: "9000"}}}),
    "widened": lambda api, quota: api.patch(quota, {"spec": {"hard": {Kind(UNGRANTED).quota_key: "9"}}}),
    "emptied": lambda api, quota: api.patch(quota, {"spec": {"hard": {Kind(SLICE).quota_key: None}}}),
    "deleted": lambda api, quota: api.delete(quota),
    "limits deleted": lambda api, quota: api.delete(quota.replace("resourcequotas", "limitranges")),
}


def policy() -> str:
    document = yaml.safe_load(cluster.POLICY.read_bytes())
    for cap in caps.caps().values():
        document["projects"] |= {name: {"tier": "research"} | own for name, own in cap.projects.items()}
    document |= {"departments": caps.DEPARTMENTS, "loans": caps.LOANS}
    return yaml.safe_dump(document)


class People:
    def __init__(self, api: Client) -> None:
        self._api, self._rng = api, random.Random(9)
        self._lock = threading.Lock()
        self._pods: deque[Object] = deque()
        self._namespaces: deque[str] = deque()
        self._numbers = itertools.count()
        self.counts: Counter[str] = Counter()
        # The offence of each forbidden pod that got in.
        self.admitted: list[str] = []
        self.caps = caps.caps()

    @contextmanager
    def at_work(self) -> Iterator[None]:
        stop = threading.Event()

        def repeat(act: Callable[[], None], pause: float) -> None:
            while not stop.wait(pause):
                with suppress(Unreachable):
                    act()

        acts: list[tuple[Callable[[], None], float]] = [
            (self._behave, 0.04),
            (lambda: self._offend(self._rng.choice([*workload.PROJECTS, "ns-00000"])), 0.04),
            (lambda: self._send_forbidden(workload.pod(OPEN, {SLICE: 1}), "MIG without a quota"), 0.1),
            *((partial(cap.want_more, self._api, self._rng), 0.4) for cap in self.caps.values()),
            (self._edit, 0.15),
            (self._churn, 1),
        ]
        with ThreadPoolExecutor(len(acts)) as pool:
            running = [pool.submit(repeat, act, pause) for act, pause in acts]
            try:
                yield
            finally:
                stop.set()
        for future in running:
            future.result()

    def _count(self, what: str) -> None:
        with self._lock:
            self.counts[what] += 1

    def _behave(self) -> None:
        namespace = self._rng.choice([*workload.PROJECTS, "ns-00000"])
        response = self._api.create(workload.pod(namespace, self._rng.choice([{}, {SLICE: 1}])))
        self._count("allowed" if response.ok else "held up")
        if response.ok:
            self._pods.append(response.body)
        if len(self._pods) > _LIVE_PODS:
            self._api.delete(self._pods.popleft(), now=True)

    def _offend(self, namespace: str) -> None:
        offence, pod = self._rng.choice(list(workload.OFFENCES)), workload.pod(namespace, {SLICE: 1})
        workload.OFFENCES[offence](pod)
        self._send_forbidden(pod, offence)

    def _send_forbidden(self, pod: Object, offence: str) -> None:
        pod["metadata"]["labels"][FORBIDDEN] = "true"
        if self._api.create(pod).ok:
            self.admitted.append(offence)
        self._count("forbidden")

    def _edit(self) -> None:
        namespace = self._rng.choice(list(_QUOTAS))
        self._rng.choice(list(EDITS.values()))(
            self._api, self._api.path("ResourceQuota", _QUOTAS[namespace], namespace)
        )
        self._count("edits")

    def _churn(self) -> None:
        """Its first pod comes at once, before the service can have made its quota."""
        name = f"churn-{next(self._numbers)}"
        metadata = {"name": name, "labels": {"tier": "research"}}
        if not self._api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).ok:
            return
        self._count("namespaces")
        self._namespaces.append(name)
        self._api.create(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}}
        )
        self._offend(name)
        self._api.create(workload.pod(name, {SLICE: 1}))
        moved = {"metadata": {"labels": {"tier": self._rng.choice(["serving", "batch"])}}}
        self._api.patch(self._api.path("Namespace", self._namespaces[0]), moved)
        if len(self._namespaces) > _LIVE_NAMESPACES:
            self._api.delete(self._api.path("Namespace", self._namespaces.popleft()))
