"""Small builders for the objects that tests send."""

import itertools
from datetime import UTC, datetime

import msgspec
import yaml

from migwarden.admission.facts import Facts, policy_classes
from migwarden.kube.meta import Labelled, LabelledMetadata
from migwarden.kube.objects import LivePriorityClass
from migwarden.kube.quotas import LimitRange, Quota
from migwarden.sandbox.base import PAUSE_IMAGE
from migwarden.validation import parse_policy

SMALL = "nvidia.com/mig-1g.12gb"
MEDIUM = "nvidia.com/mig-2g.24gb"
GPU = "nvidia.com/gpu"

_numbers = itertools.count()


def container(name="main", *, gpus=None, requests=None, limits=None, env=None, **fields):
    limits = {**(limits or {}), **{resource: str(count) for resource, count in (gpus or {}).items()}}
    resources = {section: amounts for section, amounts in (("requests", requests), ("limits", limits)) if amounts}
    variables = [{"name": key, **({"value": v} if isinstance(v, str) else v)} for key, v in (env or {}).items()]
    optional = {"resources": resources, "env": variables}
    return {"name": name, "image": PAUSE_IMAGE, **{key: value for key, value in optional.items() if value}, **fields}


def sidecar(name="sidecar", **fields):
    return container(name, restartPolicy="Always", **fields)


def pod(*containers, namespace=None, kind=None, labels=None, annotations=None, owner=None, **fields):
    """Container arguments describe the only container, and the rest the spec. `kind` is the workload type."""
    single = {key: fields.pop(key) for key in ("gpus", "requests", "limits", "env", "image") if key in fields}
    labels = {**(labels or {}), **({"migwarden.io/workload-type": kind} if kind else {})}
    owners = [{"apiVersion": "example.invalid/v1", "kind": owner, "name": "owner", "uid": "1"}] if owner else None
    optional = {"namespace": namespace, "labels": labels, "annotations": annotations, "ownerReferences": owners}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": f"pod-{next(_numbers)}", **{key: value for key, value in optional.items() if value}},
        "spec": {"containers": list(containers) or [container(**single)], **fields},
    }


def quota(hard, *, name="by-hand", namespace=None, **spec):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    hard = {key: str(amount) for key, amount in hard.items()}
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard, **spec}}


def limit_range(*, name="by-hand", namespace=None, **sections):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    spec = {"limits": [{"type": "Container", **sections}]}
    return {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": spec}


def priority_class(name, value, **fields):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
        **fields,
    }


def in_namespace(document, namespace):
    return {**document, "metadata": {**document["metadata"], "namespace": namespace}}


def policy_text(**sections):
    return yaml.safe_dump({"version": 1, **sections}, sort_keys=False)


def resolver_of(text):
    return parse_policy(text.encode()).resolver


def facts_of(resolver, namespace, labels=None, objects=(), now=datetime(2030, 1, 1, tzinfo=UTC)):
    """What a converged sandbox would know of a namespace, with these other objects in the cluster."""
    classes = policy_classes(resolver)
    classes["system-node-critical"] = LivePriorityClass(LabelledMetadata("system-node-critical"), 2_000_001_000)
    of_kind = {
        kind: [each for each in objects if each["kind"] == kind]
        for kind in ("ResourceQuota", "LimitRange", "PriorityClass")
    }
    classes |= {each["metadata"]["name"]: msgspec.convert(each, LivePriorityClass) for each in of_kind["PriorityClass"]}
    products = {"h100": "NVIDIA-H100-NVL", "a100": "NVIDIA-A100-SXM4-80GB"}
    facts = Facts(
        namespace,
        labels or {},
        [msgspec.convert(each, Quota).unused() for each in of_kind["ResourceQuota"]],
        [msgspec.convert(each, LimitRange) for each in of_kind["LimitRange"]],
        classes,
        {
            name: Labelled(LabelledMetadata(name, labels={"nvidia.com/gpu.product": product}))
            for name, product in products.items()
        },
        now,
    )
    effective = resolver.namespace(namespace, facts.labels)
    return facts.once_enforced(effective) if effective and not effective.observe else facts
