"""Pods that are sent at the very moment when an administrator edits or deletes a quota."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from bench import workload
from bench.results import Row, at_most
from bench.soak.caps import FULL_AND_EDITED, PLACES
from bench.soak.people import EDITS, OPEN
from bench.workload import SLICE
from migwarden import names
from migwarden.gpus.kinds import Kind
from migwarden.programs import wait_until
from migwarden.sandbox.client import Client, Object

_KEY = Kind(SLICE).quota_key
_SENDERS = 3
_WINDOW_SECONDS = 0.1


def measure(api: Client, tries: int) -> Iterator[Row]:
    for edit in ("raised", "deleted"):
        admitted = [_past_the_grant(api, EDITS[edit]) for _ in range(tries)]
        detail = f"in {sum(map(bool, admitted))} of {tries} tries"
        yield at_most(f"pods past a full grant, while its quota is being {edit}", sum(admitted), 0, detail=detail)
    admitted = [_after_deletion(api) for _ in range(tries)]
    yield Row("MIG pods right after a hand-made quota's deletion", f"{sum(admitted)} in {tries} tries")


def _past_the_grant(api: Client, edit: Callable[[Client, str], object]) -> int:
    quota, pod = (
        api.path("ResourceQuota", names.PROJECT_QUOTA, FULL_AND_EDITED),
        workload.pod(FULL_AND_EDITED, {SLICE: 1}),
    )

    def is_full() -> bool:
        pods = api.list("Pod", FULL_AND_EDITED)
        for excess in pods[PLACES:]:
            api.delete(excess, now=True)
        if len(pods) < PLACES:
            api.create(pod)
        live = api.get(quota).body
        amounts = [
            live.get(part, {}).get(field, {}).get(_KEY)
            for part, field in (("spec", "hard"), ("status", "hard"), ("status", "used"))
        ]
        return len(pods) == PLACES and amounts == [str(PLACES)] * 3

    def send(deadline: float) -> int:
        admitted = 0
        while time.monotonic() < deadline:
            admitted += api.create(pod).ok
        return admitted

    wait_until(is_full, "a full grant", 180)
    with ThreadPoolExecutor(_SENDERS) as pool:
        sent = pool.map(send, [time.monotonic() + _WINDOW_SECONDS] * _SENDERS)
        time.sleep(_WINDOW_SECONDS / 5)
        edit(api, quota)
        return sum(sent)


def _after_deletion(api: Client) -> int:
    metadata, pod = {"name": "by-hand", "namespace": OPEN}, workload.pod(OPEN, {SLICE: 1})
    quota: Object = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {_KEY: "1"}}}
    api.create(quota).check()
    wait_until(lambda: api.create(pod, dry_run=True).ok, "the hand-made quota")
    api.delete(quota).check()
    return api.create(pod, dry_run=True).ok
