"""Choose the policy, project and profiles with which the demo can show a grant at work."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from migwarden.admission.facts import Facts, policy_classes
from migwarden.admission.predict import predict
from migwarden.errors import UserError
from migwarden.gpus import amounts, holdings
from migwarden.gpus.kinds import Kind
from migwarden.kube import totals
from migwarden.kube.objects import Node
from migwarden.kube.pod import as_pod
from migwarden.policy.resolver import Resolver
from migwarden.problems import PolicyError
from migwarden.sandbox.base import PAUSE_IMAGE
from migwarden.sandbox.client import Object
from migwarden.validation import check_policy

_EXAMPLE = {
    "version": 1,
    "tiers": {"research": {"priority": 400000}},
    "projects": {"example": {"tier": "research", "gpus": {"1g.12gb": 2}}},
}


@dataclass(frozen=True)
class Plan:
    resolver: Resolver
    project: str
    granted: Kind
    count: int
    ungranted: Kind
    # How and why this differs from the user's policy. Empty if it does not.
    note: str


def pod_asking(namespace: str, name: str, kind: Kind, count: int) -> Object:
    container = {"name": "llm", "image": PAUSE_IMAGE, "resources": {"limits": {kind.resource: str(count)}}}
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}


def choose(own: Resolver | None, nodes: list[Node]) -> Plan:
    """The user's policy if one of its projects will do, else an example."""
    if own is None:
        return _of_example(nodes, "There is no policy here")
    # Those that enforce come first, since they need no change.
    for name in sorted(own.policy.projects, key=lambda name: (own.project(name).observe, name)):
        for plan in _plans(own, name, nodes, ""):
            if not own.project(name).observe:
                return plan
            with suppress(PolicyError):
                note = f'The project "{name}" is in observe mode. The demo enforces it, in the sandbox only.'
                for enforced in _plans(_enforcing(own, name), name, nodes, note):
                    return enforced
    profiles = ", ".join(kind.short_name for kind in _profiles(own, nodes))
    why = f"No project of your policy is granted some but not all of {profiles} and can run a plain pod on these nodes"
    return _of_example(nodes, why)


def _of_example(nodes: list[Node], why: str) -> Plan:
    for plan in _plans(
        check_policy(_EXAMPLE).resolver, "example", nodes, f"{why}, so the demo uses an example policy."
    ):
        return plan
    raise UserError("The sandbox's nodes lack their fake MIG profiles.")


def _enforcing(resolver: Resolver, project: str) -> Resolver:
    written = resolver.policy.as_written()
    written["projects"][project]["mode"] = "enforce"
    return check_policy(written).resolver


def _profiles(resolver: Resolver, nodes: list[Node]) -> list[Kind]:
    return [kind for kind in holdings.of_nodes(reversed(nodes), resolver.kind_of) if kind.is_mig]


def _plans(resolver: Resolver, project: str, nodes: list[Node], note: str) -> Iterator[Plan]:
    grants, profiles = (
        amounts.most(resolver.project(project).grant_at(datetime.now(UTC)) or {}),
        _profiles(resolver, nodes),
    )
    if ungranted := next((kind for kind in profiles if not grants.get(kind)), None):
        for kind in profiles:
            if grants.get(kind) and _would_run(resolver, project, kind, nodes):
                yield Plan(resolver, project, kind, grants[kind], ungranted, note)


def _would_run(resolver: Resolver, project: str, kind: Kind, nodes: list[Node]) -> bool:
    effective = resolver.project(project)
    facts = Facts(project, {}, (), (), policy_classes(resolver), None, datetime.now(UTC))
    prediction = predict(pod_asking(project, "granted", kind, 1), resolver, facts.once_enforced(effective))
    pod, needs = as_pod(prediction.pod), (*totals.COMPUTE, kind.resource)
    return not (prediction.violations or prediction.observed) and any(
        all(totals.request(pod, resource) <= totals.amount(node.status.allocatable, resource) for resource in needs)
        for node in resolver.nodes_in(effective.node_pools, nodes)
    )
