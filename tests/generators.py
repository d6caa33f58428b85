"""Policies and pods, generated from a seeded `random.Random`."""

import os

from migwarden.admission.workload_types import GPU_TYPE_BY_LABEL, TYPE_BY_LABEL
from migwarden.policy.model import WORKLOAD_TYPES
from migwarden.problems import PolicyError
from migwarden.sandbox.base import PAUSE_IMAGE
from migwarden.validation import check_policy
from tests.builders import GPU, MEDIUM, SMALL, container, pod
from tests.cases import A100, H100, PRODUCT, node_affinity, term

# MIGWARDEN_FUZZ_SEEDS=300 makes a long run of it.
SEEDS = range(int(os.environ.get("MIGWARDEN_FUZZ_SEEDS", "3")))
GRANT_KEYS = {
    "1g.12gb": SMALL,
    MEDIUM: MEDIUM,
    "gpu": GPU,
    "1g.10gb+me": "nvidia.com/mig-1g.10gb.me",
    "gpu.shared": f"{GPU}.shared",
    "nvidia.com/GA102GL_A10": "nvidia.com/GA102GL_A10",
}
OTHER_RESOURCES = ("amd.com/gpu", "nvidia.com/hostdev", "deviceclass.resource.kubernetes.io/mig.nvidia.com")
# Every namespace that a generated policy can tell apart, with its labels. The projects are p and q.
NAMESPACES = {
    "p": {},
    "q": {"tier": "high"},
    "in-high": {"tier": "high"},
    "in-low": {"tier": "low"},
    "plain": {},
    "odd": {"tier": "x"},
    "cattle-x": {"tier": "low"},
    "nvidia-device-plugin": {},
    "ci-1": {},
}


def some(rng, chance, /, **choices):
    """Each key with this chance, set to one of its choices."""
    return {key: rng.choice(values) for key, values in choices.items() if rng.random() < chance}


def random_rules(rng, chance):
    images = [["registry.k8s.io/*"], ["a.b/[x]+?", "'\"\\\n"], [PAUSE_IMAGE, "aXb/*"], []]
    return some(
        rng,
        chance,
        cpu=[some(rng, 0.5, min=["100m"], max=[2], step=["100m"], required=[True, False])],
        memory=[some(rng, 0.6, min=["128Mi"], max=["1Gi"])],
        memoryLimit=[some(rng, 0.6, max=["2Gi"], required=[True])],
        gpus=[some(rng, 0.5, min=[1], max=[1, 2], required=[True, False])],
        profiles=[{"options": options} for options in (["1g.12gb"], ["1g.*", "gpu"])],
        images=[{"options": options} for options in images],
        labels=[{"required": ["team"]}],
        runtime=[{"max": "2h"}, {"max": "1d"}],
    )


def _workload(rng):
    rules = {key: rule | some(rng, 0.3, locked=[True]) for key, rule in random_rules(rng, 0.2).items()}
    labels = [{"team": "a"}, {"migwarden.io/workload-type": "training"}]
    defaults = some(
        rng, 0.2, cpu=["200m"], memory=["512Mi"], memoryLimit=["512Mi", "2Gi"], gpus=[{"1g.12gb": 1}], labels=labels
    )
    return {"rules": rules, "defaults": defaults | some(rng, 0.2, runtime=["1h"])}


def random_scope(rng):
    grants = some(rng, 0.4, **dict.fromkeys(GRANT_KEYS, range(5)))
    caps = [{"slices": 1}, {"gpu": 1}, {"1g.12gb": 2, "slices": 3}]
    return some(rng, 0.08, perUser=caps, borrow=caps) | some(
        rng,
        0.25,
        gpus=[None, grants, grants, grants | {"slices": 3, MEDIUM: "any"}],
        deviceGuard=[True, False],
        allowPriorityClasses=[[], ["urgent", "tier-high"]],
        nodePools=[None, ["h100"], ["a100", "h100"]],
        workloads=[{kind: _workload(rng) for kind in rng.sample(["all", *WORKLOAD_TYPES], 3)}],
        limitRange=[{"default": {"memory": "256Mi"}}, {"default": {"memory": "1Gi"}, "defaultRequest": {"cpu": "50m"}}],
        ndots=[None, 2],
        stripCpuLimits=[True, False],
        mode=["enforce", "enforce", "observe"],
    )


def random_policy(rng, *, exceptions=False):
    """The resolver of a policy that is valid."""
    tiers = ["high", "low"]
    gpu_classes = [{"name": "gpu", "priority": value} for value in (50, 500, 5000)]
    lifted = {
        "namespace": "p",
        "rule": "deviceGuard",
        "matchLabels": {"team": "x"},
        "until": "2099-01-01",
        "reason": "r",
    }
    data = {
        "version": 1,
        "cluster": random_scope(rng)
        | some(rng, 0.5, gpuClass=gpu_classes, defaultTier=tiers, exclude=[["ci-*"]], gpuResources=[["amd.com/*"]]),
        "tiers": {
            name: random_scope(rng) | {"priority": value} | some(rng, 0.6, preempts=[True, False])
            for name, value in (("high", 1000), ("low", 100))
        },
        "departments": {"d": random_scope(rng) | some(rng, 0.3, gpuLimit=[{"slices": 2}, {"gpu": 1}])},
        "projects": {
            name: random_scope(rng) | some(rng, 0.5, tier=tiers, department=["d"], gpuClass=[None]) for name in "pq"
        },
        "exceptions": [lifted] * (rng.random() < 0.3 and exceptions),
        "nodePools": {
            "h100": {"selector": {PRODUCT: H100}, "tolerations": [{"key": "gpu", "operator": "Exists"}]},
            "a100": {"selector": {PRODUCT: A100, "zone": "a"}},
        },
    }
    try:
        return check_policy(data).resolver
    except PolicyError:
        return random_policy(rng, exceptions=exceptions)


def _container(rng, name, **more):
    devices = ["all", "void", "", "0", {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]
    usual = some(
        rng,
        0.3,
        gpus=[some(rng, 0.2, **dict.fromkeys([*GRANT_KEYS.values(), *OTHER_RESOURCES], range(4)))],
        requests=[some(rng, 0.6, cpu=["50m", "1"], memory=["64Mi", "256Mi", "1Gi"])],
        limits=[some(rng, 0.6, cpu=["1", "3"], memory=["1Gi", "4Gi"])],
        **more,
    )
    rare = some(
        rng,
        0.12,
        env=[some(rng, 0.7, NVIDIA_VISIBLE_DEVICES=devices, A=["b"]), {"NVIDIA_IMEX_CHANNELS": "0"}],
        volumeMounts=[[{"name": "v", "mountPath": path}] for path in ("/data", "/var/run/nvidia-container-devices/0")],
        securityContext=[{"privileged": True}, {"privileged": False}],
        image=["a.b/[x]+1", "aXb/x1"],
    )
    return container(name, **usual, **rare)


def random_pod(rng, classes=("tier-high", "tier-low", "low", "low-polite", "urgent", "system-node-critical")):
    requirements = [term(PRODUCT, H100), term(PRODUCT, A100), term("zone", "b", "NotIn")]
    terms = [rng.sample(requirements, rng.randrange(3)) for _ in range(rng.randint(1, 2))]
    usual = some(
        rng,
        0.25,
        labels=[dict.fromkeys(rng.sample(["team", "team", *TYPE_BY_LABEL, *GPU_TYPE_BY_LABEL], 2), "x"), {"team": "x"}],
        kind=[*WORKLOAD_TYPES, "odd"],
        owner=["Job", "ReplicaSet"],
        priorityClassName=classes,
        initContainers=[[_container(rng, "init", restartPolicy=["Always"])]],
    )
    rare = some(
        rng,
        0.1,
        annotations=[{"migwarden.io/node-pools": "a100"}, {"a": "b"}, {"cdi.k8s.io/a": "b"}, {"gpu-memory": "1"}],
        affinity=[node_affinity(*terms)],
        dnsConfig=[{}, {"options": [{"name": "edns0"}]}],
        resources=[{"limits": {"memory": "768Mi"}}],
        nodeSelector=[{PRODUCT: A100}],
        activeDeadlineSeconds=[60, 10_000],
        terminationGracePeriodSeconds=[5, 600],
    )
    names = rng.choice([["main"], ["main"], ["istio-proxy", "main"]])
    return pod(*(_container(rng, name) for name in names), volumes=[{"name": "v", "emptyDir": {}}], **usual, **rare)
