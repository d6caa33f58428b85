"""Where the cluster's objects differ from those that a policy renders."""

from collections.abc import Iterator
from typing import Any

import msgspec

from migwarden import names
from migwarden.admission.facts import policy_objects
from migwarden.audit import service_drift
from migwarden.audit.findings import Finding
from migwarden.cluster.snapshot import Snapshot
from migwarden.kube import quantity
from migwarden.kube.dra import DeviceClass
from migwarden.kube.quotas import LimitRange, Quota
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver
from migwarden.render.classes import device_classes

_MISSING = {"drift": "It is missing.", "would-change": "A deploy creates it."}
_LEFT_OVER = {"drift": "The policy has no such object.", "would-change": "A deploy deletes it."}


def of_deploy(snapshot: Snapshot, resolver: Resolver) -> Iterator[Finding]:
    if snapshot.runs(resolver) is None:
        return
    about = ("ValidatingWebhookConfiguration", "", names.SERVICE)
    if not snapshot.policy:
        yield Finding(
            "not-deployed", "Nothing is enforced. The other findings show what to expect after a deploy.", *about
        )
        return
    if not snapshot.runs(resolver):
        message = f"It names the policy {snapshot.policy}, and this one is {resolver.digest}. "
        yield Finding("policy-differs", message + "The other findings show what to expect under this one.", *about)
    if snapshot.installation and snapshot.runs(resolver):
        yield from service_drift.of_installation(snapshot.installation, resolver)
    elif snapshot.sees("mutatingwebhookconfigurations") and not snapshot.mutates:
        message = "It is missing, so no pod gets its class or defaults. Deploy again."
        yield Finding("drift", message, "MutatingWebhookConfiguration", "", names.SERVICE)
    if snapshot.sees("deployments") and not snapshot.ready_replicas:
        message = "No replica is ready: pods that a rule could deny are refused, and the others start unmodified."
        yield Finding("service-down", message, "Deployment", names.NAMESPACE, names.SERVICE)


def of_objects(snapshot: Snapshot, resolver: Resolver, governed: dict[str, Effective]) -> Iterator[Finding]:
    """A difference is drift only under the policy that the cluster runs. Under another, it is a deploy's work."""
    code = "would-change" if snapshot.runs(resolver) is False else "drift"
    for name, wanted in resolver.classes.items() if snapshot.sees("priorityclasses") and not snapshot.only else ():
        live = snapshot.classes.get(name)
        has = {"value": str(live.value), "preemptionPolicy": live.preemption_policy} if live else None
        due = {"value": str(wanted.value), "preemptionPolicy": wanted.preemption_policy}
        yield from _difference(code, ("PriorityClass", "", name), has, due)
    for name, target in (
        device_classes(resolver).items() if snapshot.sees("deviceclasses") and not snapshot.only else ()
    ):
        stored, rendered = snapshot.device_classes.get(name), msgspec.convert(target, DeviceClass)
        yield from _difference(
            code, ("DeviceClass", "", name), _of_class(stored, rendered), _of_class(rendered, rendered)
        )
    for namespace in sorted({*governed, *snapshot.namespaces}):
        found = snapshot.namespaces.get(namespace)
        if found is None and snapshot.sees("namespaces"):
            if not governed[namespace].observe:
                yield Finding(code, _MISSING[code], "Namespace", "", namespace)
        elif found is None or not found.metadata.deletion_timestamp:
            yield from _of_namespace(code, snapshot, namespace, governed.get(namespace))


def _of_class(target: DeviceClass | None, rendered: DeviceClass) -> dict[str, str] | None:
    if target is None:
        return None
    # An older API server drops the resource's name.
    resource = target.spec.extended_resource_name or rendered.spec.extended_resource_name
    return {
        "selectors": "; ".join(own.cel.expression for own in target.spec.selectors),
        "extendedResourceName": resource,
    }


def _of_namespace(code: str, snapshot: Snapshot, namespace: str, effective: Effective | None) -> Iterator[Finding]:
    enforces = effective and not effective.observe
    if effective and enforces and namespace in snapshot.namespaces:
        due, present = effective.namespace_labels, snapshot.labels(namespace)
        has = {key: present[key] for key in due if key in present}
        yield from _difference(code, ("Namespace", "", namespace), has, due)
    limit_ranges, quotas = policy_objects(effective, snapshot.labels(namespace)) if effective and enforces else ([], [])
    sorts: tuple[tuple[str, list[Any], list[Any]], ...] = (
        ("LimitRange", snapshot.limit_ranges.get(namespace, []), limit_ranges),
        ("ResourceQuota", snapshot.quotas.get(namespace, []), quotas),
    )
    for kind, *sides in sorts:
        live, wanted = ({target.metadata.name: target for target in side} for side in sides)
        for name in names.QUOTA_NAMES if snapshot.sees(f"{kind.lower()}s") else ():
            yield from _difference(code, (kind, namespace, name), _flat(live.get(name)), _flat(wanted.get(name)))


def _flat(target: LimitRange | Quota | None) -> dict[str, str] | None:
    if target is None:
        return None
    if isinstance(target, Quota):
        scoped = {"scopes": "set"} if target.spec.has_scopes else {}
        return {key: quantity.canonical(amount) for key, amount in target.spec.hard.items()} | scoped
    flat: dict[str, str] = {}
    for index, item in enumerate(target.spec.limits or ()):
        sections = msgspec.to_builtins(item)
        at = "" if (sections.pop("type"), index) == ("Container", 0) else f"limits[{index}].{item.type}."
        for section, amounts in sections.items():
            flat |= {f"{at}{section}.{resource}": quantity.canonical(amount) for resource, amount in amounts.items()}
    return flat


def _difference(
    code: str, about: tuple[str, str, str], live: dict[str, str] | None, wanted: dict[str, str] | None
) -> Iterator[Finding]:
    if live == wanted:
        return
    has, due = live or {}, wanted or {}
    keys = [key for key in sorted({*has, *due}) if has.get(key) != due.get(key)]
    if live is None:
        message = _MISSING[code]
    elif wanted is None:
        message = _LEFT_OVER[code]
    else:
        message = " ".join(
            f"{key} is {has.get(key, 'unset')}; the policy says {due.get(key, 'unset')}." for key in keys
        )
    yield Finding(code, message, *about, tuple(f"{key}={due.get(key, '')}" for key in keys))
