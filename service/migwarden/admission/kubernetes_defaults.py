"""What the API server does to a pod before a webhook sees it, as far as the rules can tell the difference."""

from typing import Any

from migwarden.admission import totals
from migwarden.admission.facts import Facts
from migwarden.admission.pod import as_pod
from migwarden.admission.review import Violation
from migwarden.policy import quantity

Document = dict[str, Any]


def _containers(pod: Document) -> list[Document]:
    return [*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())]


def respell_amounts(pod: Document) -> None:
    for owner in (pod["spec"], *_containers(pod)):
        for section in ("requests", "limits"):
            amounts = owner.get("resources", {}).get(section, {})
            amounts.update({resource: quantity.canonical(amount) for resource, amount in amounts.items()})


def requests_from_limits(pod: Document) -> None:
    for container in _containers(pod):
        resources = container.setdefault("resources", {})
        if resources.get("limits"):
            resources["requests"] = resources["limits"] | resources.get("requests", {})
    own = pod["spec"].get("resources", {})
    if own.get("limits"):
        decoded = as_pod(pod)
        for resource in totals.POD_LEVEL:
            if any(resource in container.requests for container in decoded.all_containers):
                total = quantity.spell_resource(resource, totals.container_requests(decoded, resource))
                own.setdefault("requests", {}).setdefault(resource, total)
        own["requests"] = own["limits"] | own.get("requests", {})


def limit_range_defaults(pod: Document, facts: Facts) -> None:
    for item in facts.limits:
        for section, defaults in (("limits", item.default), ("requests", item.default_request)):
            for container in _containers(pod) if defaults and item.type == "Container" else ():
                container["resources"][section] = defaults | container["resources"].get(section, {})


def priority(pod: Document, facts: Facts) -> list[Violation]:
    spec = pod["spec"]
    if name := spec.get("priorityClassName"):
        live = facts.classes.get(name)
        if live is None:
            return [Violation("kubernetes-priority-class", f'no PriorityClass is named "{name}".')]
    else:
        live = min(
            (each for each in facts.classes.values() if each.global_default), key=lambda each: each.value, default=None
        )
    filled: Document = {"priority": 0, "preemptionPolicy": "PreemptLowerPriority"}
    if live:
        spec["priorityClassName"] = live.metadata.name
        filled = {"priority": live.value, "preemptionPolicy": live.preemption_policy}
    clashes = [field for field, value in filled.items() if spec.get(field, value) != value]
    spec.update(filled)
    return [
        Violation("kubernetes-priority-class", f"spec.{field} comes from the pod's class; remove it.")
        for field in clashes
    ]
