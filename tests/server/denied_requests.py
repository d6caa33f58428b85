"""For each denial code, requests that earn it and no other, each under the least policy that denies it."""

from dataclasses import dataclass, field

from migwarden.kube import dra
from tests.builders import GPU, MEDIUM, SMALL, container, pod, quota
from tests.cases import A100, ALL_DEVICES, H100, ONE_SLICE, PRODUCT
from tests.dra import claim, pod_using, request, template


@dataclass(frozen=True)
class Denied:
    code: str
    # What the policy sets for the project.
    project: dict
    # A new pod or claim, or the pod that `patch` updates.
    document: dict
    patch: list = field(default_factory=list)
    subresource: str = ""
    # What the namespace has, in place of the project's own ResourceQuota.
    quotas: list | None = None
    # Where two rules share the code.
    variant: str = ""

    def __str__(self):
        return "-".join(filter(None, (self.document["kind"].lower(), self.patch and "update", self.code, self.variant)))


def with_rules(defaults=None, **rules):
    return {"workloads": {"all": {"rules": rules, "defaults": defaults or {}}}}


def add(path, value):
    return [{"op": "add", "path": path, "value": value}]


SHARED_POLICY = {
    "version": 1,
    "tiers": {"polite": {"priority": 100, "preempts": False}},
    "nodePools": {"h100": {"selector": {PRODUCT: H100}}},
    "departments": {"capped": {"gpuLimit": {"gpu": 1}}},
}
PERSON, PER_USER, BORROW = "migwarden.io/person", {"perUser": {"gpu": 1}}, {"borrow": {"gpu": 1}}
LINGERING = {"priorityClassName": "gpu-borrowed", "terminationGracePeriodSeconds": 31}
GRANT, TIER, POOL = {"gpus": {"1g.12gb": 1}}, {"tier": "polite"}, {"nodePools": ["h100"]}
LISTED = GRANT | {"deviceClasses": {"fast": 1}}
IMAGES, LABELS = with_rules(images={"options": ["registry.k8s.io/*"]}), with_rules(labels={"required": ["team"]})
VOLUME = {"volumes": [{"name": "v", "emptyDir": {}}]}
MOUNT = {"volumeMounts": [{"name": "v", "mountPath": "/var/run/nvidia-container-devices/0"}]}
# Each with a CPU request that breaks it. 200m meets them all.
BOUNDS = [
    ("workload-required", with_rules(cpu={"required": True}), "0"),
    ("workload-min", with_rules(cpu={"min": "200m"}), "100m"),
    ("workload-max", with_rules(cpu={"max": "200m"}), "300m"),
    ("workload-step", with_rules(cpu={"step": "200m"}), "300m"),
    ("workload-fixed", with_rules({"cpu": "200m"}, cpu={"fixed": True}), "300m"),
]

NEW_PODS = [
    Denied("mig-no-quota", {}, pod(gpus={SMALL: 1})),
    Denied("quota-not-ready", {}, pod(gpus={SMALL: 1}), quotas=[quota(ONE_SLICE)]),
    Denied("department-over-limit", {"department": "capped"}, pod(gpus={GPU: 2})),
    Denied("user-over-limit", PER_USER, pod(gpus={GPU: 2}, annotations={PERSON: "admin"})),
    Denied("person-mismatch", PER_USER, pod(gpus={GPU: 1}, annotations={PERSON: "somebody else"})),
    Denied("borrow-over-limit", BORROW, pod(gpus={GPU: 2}, priorityClassName="gpu-borrowed")),
    Denied("borrower-grace-period", BORROW, pod(gpus={GPU: 1}, **LINGERING)),
    Denied("workload-max", with_rules(runtime={"max": "1h"}), pod(gpus={GPU: 1}), variant="runtime"),
    Denied("mig-not-granted", GRANT, pod(gpus={MEDIUM: 1})),
    Denied("gpu-not-granted", GRANT, pod(gpus={GPU: 1})),
    Denied("gpu-over-grant", {"gpus": {"gpu": 1}}, pod(gpus={GPU: 2})),
    Denied("device-class-not-granted", LISTED, pod(gpus={f"{dra.RESOURCE_PREFIX}fast": 2})),
    Denied("claim-not-countable", GRANT, pod(gpus={f"{dra.RESOURCE_PREFIX}fast": 1})),
    Denied("claim-not-found", POOL, pod_using(template(""))),
    Denied("visible-devices", {}, pod(env=ALL_DEVICES)),
    Denied("device-mount", {}, pod(container(**MOUNT), **VOLUME)),
    Denied("device-annotation", {}, pod(annotations={"cdi.k8s.io/a": "b"})),
    Denied("gpu-fraction", GRANT, pod(annotations={"gpu-fraction": "0.5"})),
    Denied("priority-above-tier", TIER, pod(priorityClassName="urgent")),
    Denied("priority-preempts", TIER, pod(priorityClassName="low")),
    Denied("node-pool-not-allowed", POOL, pod(gpus={GPU: 1}, nodeSelector={PRODUCT: A100})),
    Denied("node-pool-missing", POOL, pod(gpus={GPU: 1})),
    Denied("profile-not-allowed", with_rules(profiles={"options": ["1g.*"]}), pod(gpus={GPU: 1})),
    Denied("image-not-allowed", IMAGES, pod(image="elsewhere.example/x")),
    Denied("label-required", LABELS, pod()),
    *(Denied(code, project, pod(requests={"cpu": cpu})) for code, project, cpu in BOUNDS),
]

_DEBUG, _CPU = "/spec/ephemeralContainers", "/spec/containers/0/resources/requests/cpu"
# Without a node, since a fake one cannot resize a pod.
_RESIZABLE = pod(requests={"cpu": "200m", "memory": "64Mi"}, schedulerName="none")
UPDATES = [
    Denied(
        "mig-no-quota",
        {},
        pod(gpus={SMALL: 1}),
        add("/spec/activeDeadlineSeconds", 60),
        quotas=[quota(ONE_SLICE, scopes=["NotTerminating"])],
    ),
    Denied("visible-devices", {}, pod(), add(_DEBUG, [container("debug", env=ALL_DEVICES)]), "ephemeralcontainers"),
    Denied("device-mount", {}, pod(**VOLUME), add(_DEBUG, [container("debug", **MOUNT)]), "ephemeralcontainers"),
    Denied("device-annotation", {}, pod(), add("/metadata/annotations", {"cdi.k8s.io/a": "b"})),
    Denied("gpu-fraction", GRANT, pod(), add("/metadata/annotations", {"gpu-fraction": "0.5"})),
    Denied("image-not-allowed", IMAGES, pod(), add("/spec/containers/0/image", "elsewhere.example/x")),
    Denied("person-mismatch", PER_USER, pod(gpus={GPU: 1}), add("/metadata/annotations", {PERSON: "somebody else"})),
    Denied("label-required", LABELS, pod(labels={"team": "a"}), [{"op": "remove", "path": "/metadata/labels/team"}]),
    *(Denied(code, project, _RESIZABLE, add(_CPU, cpu), "resize") for code, project, cpu in BOUNDS),
]
# These are about the GPUs that a pod asks for, which no update can change.
ONLY_FOR_NEW_PODS = {"quota-not-ready", "profile-not-allowed"}

CLAIMS = [
    Denied("device-class-not-granted", LISTED, claim("", request(of="fast", count=2))),
    Denied("claim-not-countable", GRANT, claim("", request())),
    Denied("mig-not-granted", GRANT, claim("", request("2g.24gb"))),
    Denied("gpu-not-granted", GRANT, claim("", request(of="gpu.nvidia.com"))),
    Denied("gpu-over-grant", GRANT, claim("", request("1g.12gb", count=2))),
    Denied("department-over-limit", {"department": "capped"}, claim("", request(of="gpu.nvidia.com", count=2))),
    Denied("user-over-limit", PER_USER, claim("", request(of="gpu.nvidia.com", count=2))),
    Denied(
        "claim-count-mismatch",
        GRANT,
        claim("", request(of="compute-domain-a.nvidia.com"), annotations={"migwarden.io/counted-as": "{}"}),
    ),
]
# Only a claim that Kubernetes generates can borrow, and it meets the same condition as any other.
NOT_FOR_A_TENANTS_CLAIM = {"borrow-over-limit", "claim-not-found"}

DENIED = [*NEW_PODS, *UPDATES, *CLAIMS]
