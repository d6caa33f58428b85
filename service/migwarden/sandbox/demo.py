"""A few pods that show a deployed policy at work."""

from dataclasses import dataclass, replace
from typing import Literal

import msgspec

from migwarden import names
from migwarden.gpus.kinds import Kind
from migwarden.kube.objects import Node
from migwarden.policy.resolver import Resolver
from migwarden.programs import wait_until
from migwarden.sandbox.base import Sandbox, is_ready
from migwarden.sandbox.client import Object
from migwarden.sandbox.demo_plan import Plan, choose, pod_asking
from migwarden.sandbox.nodes import H100

EXPECTED = {
    **dict.fromkeys(("granted", "owner"), "Running on node"),
    "ungranted": "mig-not-granted",
    "over-quota": "exceeded quota",
    "borrower": "It had borrowed",
}
_LENT = Kind("nvidia.com/mig-3g.47gb")
_ALL_OF_THEM = H100.devices[_LENT.resource]
# The owner's tier never preempts, so it is the service that takes the slice back.
SHARING_POLICY = f"""
version: 1
tiers:
  research: {{priority: 1000, preempts: false}}
projects:
  speech: {{tier: research, gpus: {{{_LENT.short_name}: 1}}}}
  vision: {{tier: research, gpus: {{}}, borrow: {{{_LENT.short_name}: {_ALL_OF_THEM}}}}}
"""


@dataclass(frozen=True)
class Attempt:
    namespace: str
    pod: str
    asks: str
    result: Literal["scheduled", "refused", "evicted"]
    detail: str

    @property
    def is_right(self) -> bool:
        """A refusal for any other reason, such as a failed call, proves nothing."""
        return EXPECTED[self.pod] in self.detail


def plan_for(sandbox: Sandbox, own: Resolver | None) -> Plan:
    return choose(own, msgspec.convert(sandbox.api.list("Node"), list[Node]))


def try_three_pods(sandbox: Sandbox, plan: Plan) -> list[Attempt]:
    """A granted slice, an ungranted profile, and one slice too many."""
    sandbox.create_namespace(plan.project)
    return [
        _attempt(sandbox, plan.project, "granted", plan.granted, 1),
        _attempt(sandbox, plan.project, "ungranted", plan.ungranted, 1),
        _attempt(sandbox, plan.project, "over-quota", plan.granted, plan.count),
    ]


def take_a_slice_back(sandbox: Sandbox, earlier: Plan) -> list[Attempt]:
    """Under SHARING_POLICY: one project borrows every slice of a profile, and then its owner comes."""
    sandbox.api.delete(sandbox.api.path("Pod", namespace=earlier.project), now=True).check()
    for namespace in ("speech", "vision"):
        sandbox.create_namespace(namespace)
    borrower = _attempt(sandbox, "vision", "borrower", _LENT, _ALL_OF_THEM, priorityClassName=names.BORROWED_CLASS)
    if borrower.result == "refused":
        return [borrower]
    owner = _attempt(sandbox, "speech", "owner", _LENT, 1)

    def why() -> list[str]:
        return [
            event["message"]
            for event in sandbox.api.list("Event", "vision")
            if event["reason"] == names.BORROWER_EVICTED
        ]

    detail = f"{borrower.detail}. Then: {wait_until(why, 'the borrower to be told')[0]}"
    return [replace(borrower, result="evicted", detail=detail), owner]


def _attempt(sandbox: Sandbox, namespace: str, name: str, kind: Kind, count: int, **spec: str) -> Attempt:
    pod = pod_asking(namespace, name, kind, count)
    pod["spec"] |= spec
    response = sandbox.api.create(pod)
    detail = response.message.partition("denied the request: ")[2] or response.message
    if response.ok:

        def running() -> Object | None:
            stored = sandbox.api.get(pod).check()
            return stored["spec"] if is_ready(stored) else None

        placed = wait_until(running, f"the pod {name} to run")
        detail = f"Running on node {placed['nodeName']}, with priority {placed['priority']}"
    return Attempt(namespace, name, f"{count} x {kind.short_name}", "scheduled" if response.ok else "refused", detail)
