"""Seeded pods as tenants write them: small and large, with and without GPUs, within the policy and against it."""

import random
from collections.abc import Callable, Iterator

from migwarden import names
from migwarden.sandbox.base import PAUSE_IMAGE
from migwarden.sandbox.client import Object

SLICE = "nvidia.com/mig-1g.12gb"
UNGRANTED = "nvidia.com/mig-2g.24gb"
GPU = "nvidia.com/gpu"
PRODUCT = "nvidia.com/gpu.product"

# With the policy's two projects, ten namespaces.
TIERS = {f"ns-{number:05}": tier for number, tier in enumerate(["research"] * 4 + ["serving"] * 2 + ["batch"] * 2)}
PROJECTS = ("vision", "speech")
_WITH_GRANTS = [*PROJECTS, *(name for name, tier in TIERS.items() if tier == "research")]


def pod(namespace: str, gpus: dict[str, int] | None = None) -> Object:
    limits = {resource: str(count) for resource, count in (gpus or {}).items()}
    container = {"name": "main", "image": PAUSE_IMAGE, "env": [], "resources": {"requests": {}, "limits": limits}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "bench-", "namespace": namespace, "labels": {}, "annotations": {}},
        # No scheduler has this name, so nothing happens to the pod once it is stored.
        "spec": {"containers": [container], "schedulerName": "nobody"},
    }


def main_container(document: Object) -> Object:
    container: Object = document["spec"]["containers"][0]
    return container


def _ask(document: Object, resource: str, count: int) -> None:
    main_container(document)["resources"]["limits"][resource] = str(count)


def _as_small_job(document: Object) -> None:
    document["metadata"]["labels"][names.WORKLOAD_TYPE_LABEL] = "training"
    document["spec"].update(containers=[main_container(document)], initContainers=[])
    main_container(document)["resources"]["requests"]["memory"] = "512Mi"


# Each makes a granted GPU pod in the research tier of bench/policy.yaml one that the policy forbids.
OFFENCES: dict[str, Callable[[Object], None]] = {
    "ungranted profile": lambda each: _ask(each, UNGRANTED, 1),
    "too many GPUs": lambda each: _ask(each, SLICE, 9),
    "side door": lambda each: main_container(each)["env"].append({"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}),
    "queue jumping": lambda each: each["spec"].update(priorityClassName="tier-serving"),
    "node outside the pools": lambda each: each["spec"].update(nodeName="cpu"),
    "selector outside the pools": lambda each: each["spec"].update(nodeSelector={PRODUCT: "Tesla-T4"}),
    "too little memory": _as_small_job,
}


def pods(count: int) -> Iterator[Object]:
    """Two in five ask for a GPU, and about one in five is denied."""
    rng = random.Random(9)
    for _ in range(count):
        draw = rng.random()
        if draw < 0.6:
            document = pod(rng.choice([*PROJECTS, *TIERS]))
        elif draw < 0.93:
            document = pod(rng.choice(_WITH_GRANTS), {SLICE: 1})
        else:
            document = pod(rng.choice([*PROJECTS, *TIERS]), {rng.choice([SLICE, GPU]): rng.randint(1, 3)})
        _vary(document, rng)
        _grow(document, rng)
        if 0.6 <= draw < 0.73:
            rng.choice(list(OFFENCES.values()))(document)
        elif draw < 0.03:
            document["spec"]["priorityClassName"] = rng.choice(["system-node-critical", "tier-batch"])
        yield document


def _vary(document: Object, rng: random.Random) -> None:
    metadata, spec, main = document["metadata"], document["spec"], main_container(document)
    requests, limits = rng.choice(
        [
            ({}, {}),
            ({"cpu": "250m", "memory": "1Gi"}, {"memory": "4Gi"}),
            ({"cpu": "500m", "memory": "2Gi"}, {"cpu": "2", "memory": "8Gi"}),
            ({"memory": "16Gi"}, {}),
            ({}, {"cpu": "4", "memory": "8Gi"}),
        ]
    )
    main["resources"]["requests"] |= requests
    main["resources"]["limits"] |= limits
    marks = [{}, {}, {"notebook-name": "lab"}, {names.WORKLOAD_TYPE_LABEL: "training"}, {"ray.io/cluster": "tune"}]
    metadata["labels"] |= {"app.kubernetes.io/name": f"app-{rng.randrange(100)}"} | rng.choice(marks)
    if rng.random() < 0.15:
        spec["dnsConfig"] = {"options": [rng.choice([{"name": "ndots", "value": "1"}, {"name": "edns0"}])]}
    if rng.random() < 0.1:
        metadata["annotations"][names.KEEP_CPU_LIMITS_ANNOTATION] = "true"
    if rng.random() < 0.1:
        main["env"].append({"name": "THREADS", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}})
    if rng.random() < 0.15:
        term = {"matchExpressions": [{"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        spec["affinity"] = {"nodeAffinity": required}


def _grow(document: Object, rng: random.Random) -> None:
    """Add what makes real pods large: sidecars, variables, volumes and annotations. Most stay small."""
    bulk = rng.random() ** 3
    spec = document["spec"]
    for name in ("istio-proxy", "metrics", "logs")[: round(bulk * 3)]:
        resources = {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"cpu": "500m", "memory": "256Mi"}}
        spec["containers"].append({"name": name, "image": PAUSE_IMAGE, "env": [], "resources": resources})
    if rng.random() < 0.1 + bulk:
        restart = rng.choice([{}, {"restartPolicy": "Always"}])
        spec["initContainers"] = [{"name": "fetch", "image": PAUSE_IMAGE, "env": [], **restart}]
    volumes = [f"config-{number}" for number in range(round(bulk * 12))]
    spec["volumes"] = [{"name": name, "configMap": {"name": name}} for name in volumes]
    for container in [*spec["containers"], *spec.get("initContainers", [])]:
        container["volumeMounts"] = [{"name": name, "mountPath": f"/etc/{name}"} for name in volumes]
        for number in range(round(bulk * 38)):
            secret = {"valueFrom": {"secretKeyRef": {"name": "settings", "key": f"key-{number}"}}}
            source = {"value": rng.randbytes(16).hex()} if number % 5 else secret
            container["env"].append({"name": f"APP_SETTING_{number}", **source})
    document["metadata"]["annotations"]["example.com/config"] = rng.randbytes(300 + round(bulk * 1800)).hex()
