"""What the API server does to a pod before a webhook sees it, as far as the rules can tell the difference."""

import re
from typing import Any

from migwarden.admission import totals
from migwarden.admission.facts import Facts
from migwarden.admission.pod import as_pod
from migwarden.admission.review import Violation
from migwarden.policy import quantity

Document = dict[str, Any]

_EXPONENT = re.compile(r"[eE][-+]?[0-9]")


def _containers(pod: Document) -> list[Document]:
    return [*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())]


def as_stored(text: str) -> str:
    """A quantity as the API server hands it back, which keeps an exponent as one. Raises ValueError."""
    amount, exponent = quantity.parse(text), -3
    if not amount or not _EXPONENT.search(text):
        return quantity.canonical(text)
    while amount % 1000 == 0:
        amount, exponent = amount // 1000, exponent + 3
    return f"{amount}e{exponent}" if exponent else str(amount)


def respell_amounts(pod: Document) -> None:
    for owner in (pod["spec"], *_containers(pod)):
        for section in ("requests", "limits"):
            amounts = owner.get("resources", {}).get(section, {})
            amounts.update({resource: as_stored(amount) for resource, amount in amounts.items()})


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


def drop_empty_amounts(pod: Document) -> None:
    for owner in (pod["spec"], *_containers(pod)):
        if "resources" in owner:
            owner["resources"] = {section: amounts for section, amounts in owner["resources"].items() if amounts}


def limit_range_defaults(pod: Document, facts: Facts) -> None:
    for limit_range in facts.limit_ranges:
        defaults: dict[str, dict[str, str]] = {"requests": {}, "limits": {}}
        for item in limit_range.spec.limits or ():
            if item.type == "Container":
                defaults["requests"] |= item.default_request
                defaults["limits"] |= item.default
        notes = [
            f"{', '.join(filled)} {section[:-1]} for {sort} {container.get('name', '')}"
            for key, sort in (("containers", "container"), ("initContainers", "init container"))
            for container in pod["spec"].get(key, ())
            for section, amounts in defaults.items()
            if (filled := _fill(container["resources"], section, amounts))
        ]
        if notes:
            annotations = pod["metadata"].setdefault("annotations", {})
            annotations["kubernetes.io/limit-ranger"] = f"LimitRanger plugin set: {'; '.join(notes)}"


def _fill(resources: Document, section: str, defaults: dict[str, str]) -> list[str]:
    """The resources that got their default."""
    absent = sorted(defaults.keys() - resources.get(section, {}).keys())
    if absent:
        resources[section] = defaults | resources.get(section, {})
    return absent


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
