"""Whether a pod could run on a node, as far as labels, taints and amounts tell."""

from collections import Counter
from typing import Any

import msgspec

from migwarden.kube import quantity, totals
from migwarden.kube.affinity import NodeTerm, affinity_of
from migwarden.kube.meta import Labelled, Part
from migwarden.kube.objects import Node, NodeStatus
from migwarden.kube.pod import Pod


class _Taint(Part):
    key: str = ""
    value: str = ""
    effect: str = ""

    def is_tolerated_by(self, toleration: dict[str, Any]) -> bool:
        has_value = toleration.get("operator") == "Exists" or toleration.get("value", "") == self.value
        return (
            has_value
            and toleration.get("key", "") in ("", self.key)
            and toleration.get("effect", "") in ("", self.effect)
        )


class _NodeSpec(Part):
    unschedulable: bool = False
    taints: list[_Taint] = []


class TaintedNode(Node):
    spec: _NodeSpec = msgspec.field(default_factory=_NodeSpec)

    def takes(self, pod: Pod) -> bool:
        return not self.spec.unschedulable and self.would_take(pod)

    def would_take(self, pod: Pod) -> bool:
        """If it were not cordoned."""
        taints = (taint for taint in self.spec.taints if taint.key != "node.kubernetes.io/unschedulable")
        barring = (taint for taint in taints if taint.effect != "PreferNoSchedule")
        return all(any(map(taint.is_tolerated_by, pod.spec.tolerations)) for taint in barring) and selects(pod, self)

    @property
    def room(self) -> Counter[str]:
        return Counter({resource: quantity.parse(amount) for resource, amount in self.status.allocatable.items()})


class _Capacity(NodeStatus):
    capacity: dict[str, str] = {}


class FullNode(TaintedNode):
    """More than the service has to keep of each node."""

    status: _Capacity = msgspec.field(default_factory=_Capacity)


def selects(pod: Pod, node: Labelled) -> bool:
    required = affinity_of(pod).node_affinity.required
    terms = required.node_selector_terms if required else [NodeTerm()]
    return any(term.matches(pod.spec.node_selector, node) for term in terms)


def needs(pod: Pod) -> Counter[str]:
    """What it takes of a node's allocatable, in thousandths."""
    resources = {*totals.POD_LEVEL, *(resource for container in pod.all_containers for resource in container.requests)}
    return +Counter({resource: totals.request(pod, resource) for resource in resources} | {"pods": quantity.ONE})
