"""Tenants who always want more than their cap, of each sort."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from bench import workload
from bench.workload import SLICE
from migwarden import names
from migwarden.sandbox.client import Client, Object, Unreachable

PLACES = 4
FULL_AND_EDITED = "full-and-edited"
DEPARTMENTS = {"capped": {"gpuLimit": {"slices": PLACES}}}
LOANS = [{"to": "loan", "gpus": {"1g.12gb": 1}, "until": "9999-12-31", "reason": "The soak"}]
_PLENTY = {"gpus": {"1g.12gb": 100}}
_AT_ONCE = 3


@dataclass
class Cap:
    projects: dict[str, Object]
    priority_class: str = ""
    asked: int = 0
    admitted: int = 0
    # The most pods that it ever had beyond its places.
    excess: int = 0

    def want_more(self, api: Client, rng: random.Random) -> None:
        """Nobody else makes or deletes pods here, and none is deleted before all have been counted."""

        def create(namespace: str) -> bool:
            pod = workload.pod(namespace, {SLICE: 1})
            pod["spec"]["priorityClassName"] = self.priority_class
            with suppress(Unreachable):
                return api.create(pod).ok
            return False

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            self.admitted += sum(pool.map(create, rng.choices(list(self.projects), k=_AT_ONCE)))
        self.asked += _AT_ONCE
        if (pods := self.count(api)) and len(pods) <= PLACES and rng.random() < 0.3:
            api.delete(rng.choice(pods) | {"kind": "Pod"}, now=True)

    def count(self, api: Client) -> list[Object] | None:
        answers = [api.get(api.path("Pod", namespace=namespace)) for namespace in self.projects]
        if not all(answer.ok for answer in answers):
            return None
        pods = [pod for answer in answers for pod in answer.body["items"]]
        self.excess = max(self.excess, len(pods) - PLACES)
        return pods


def caps() -> dict[str, Cap]:
    """Administrators edit and delete all their quotas but the first."""
    return {
        "a grant whose quota nobody edits": Cap({"full": {"gpus": {"1g.12gb": PLACES}}}),
        "a grant": Cap({FULL_AND_EDITED: {"gpus": {"1g.12gb": PLACES}}}),
        "slices": Cap({"slices": {"gpus": {"slices": PLACES, "1g.12gb": "any"}}}),
        "a grant with a loan": Cap({"loan": {"gpus": {"1g.12gb": PLACES - 1}}}),
        "gpuLimit": Cap({name: _PLENTY | {"department": "capped"} for name in ("limit-a", "limit-b")}),
        "perUser": Cap({"per-user": _PLENTY | {"perUser": {"1g.12gb": PLACES}}}),
        "borrow": Cap({"borrow": _PLENTY | {"borrow": {"1g.12gb": PLACES}}}, names.BORROWED_CLASS),
    }
