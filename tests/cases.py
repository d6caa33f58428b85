"""One table of cases for the evaluator, `check`, the sandbox and kind.

`install(sandbox, policy)` sets a cluster up for a policy's cases, and `assert_on_cluster(sandbox, case)` runs one.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

from jsonpointer import resolve_pointer

from migwarden.render import pair
from migwarden.validation import load_policy
from tests.builders import GPU, MEDIUM, SMALL, container, in_namespace, limit_range, pod, priority_class, quota, sidecar

POLICIES = {
    "tiers": Path(__file__).parents[1] / "infra/policy.yaml",
    "research": Path(__file__).parent / "policies/research.yaml",
    "rules": Path(__file__).parent / "policies/rules.yaml",
}
CLASSES = [
    priority_class("low", 10),
    priority_class("low-polite", 10, preemptionPolicy="Never"),
    priority_class("urgent", 5_000_000),
]


@dataclass(frozen=True)
class Namespace:
    name: str
    labels: dict = field(default_factory=dict)
    # Quotas and LimitRanges that somebody else made there.
    objects: tuple = ()


@dataclass(frozen=True)
class Case:
    name: str
    policy: str
    namespace: Namespace
    pod: dict
    # Codes. One that starts with "kubernetes-" is Kubernetes' own refusal.
    denied: tuple = ()
    # Words in our denial.
    says: tuple = ()
    # Values in the stored pod, by JSON Pointer. None stands for absent.
    stored: dict = field(default_factory=dict)
    warns: str | None = None

    def __str__(self):
        return self.name


CLASS, NUMBER, PREEMPTION = "/spec/priorityClassName", "/spec/priority", "/spec/preemptionPolicy"
MAIN = "/spec/containers/0"
REQUESTS, LIMITS = f"{MAIN}/resources/requests", f"{MAIN}/resources/limits"
CHANGES = "/metadata/annotations/migwarden.io~1changes"
NODE_TERMS = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms"
VOID = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]
ALL_DEVICES = {"NVIDIA_VISIBLE_DEVICES": "all"}
PRODUCT, H100, A100 = "nvidia.com/gpu.product", "NVIDIA-H100-NVL", "NVIDIA-A100-SXM4-80GB"
ONE_SLICE = {f"requests.{SMALL}": 1}


def term(key, value, operator="In"):
    return {"key": key, "operator": operator, "values": [value]}


def node_affinity(*terms):
    required = {"nodeSelectorTerms": [{"matchExpressions": each} for each in terms]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def tiered(tier, *objects, name=None):
    return Namespace(name or f"in-{tier}", {"tier": tier}, objects)


def scoped_by_class(name):
    return {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": [name]}]}


def _gpu_quota_cases():
    bare, ollama = Namespace("no-tier"), Namespace("ollama")
    by_hand = Namespace("by-hand", objects=(quota(ONE_SLICE),))
    slice_pod = pod(gpus={SMALL: 1})
    no_quota = {"denied": ("mig-no-quota",)}

    def with_quota(name, hard=ONE_SLICE, labels=None, **spec):
        return Namespace(name, labels or {}, (quota(hard, **spec),))

    terminating = with_quota("terminating", scopes=["Terminating"])
    own_limits = {"resource-governance/custom-limitrange": "true"}
    not_best_effort = with_quota("not-best-effort", labels=own_limits, scopes=["NotBestEffort"])
    crossing = with_quota("crossing", scopes=["CrossNamespacePodAffinity"])
    elsewhere = [{"topologyKey": "zone", "namespaces": ["other"], "labelSelector": {}}]
    yield "a slice without any quota", bare, slice_pod, no_quota | {"says": (f"requests.{SMALL}", '"main"')}
    yield "a whole GPU where grants are open", bare, pod(gpus={GPU: 1}), {"stored": {CLASS: "gpu-workload"}}
    yield "a slice that a hand-made quota names", by_hand, slice_pod, {}
    yield "five of a profile that the quota omits", by_hand, pod(gpus={MEDIUM: 5}), no_quota | {"says": (SMALL,)}
    yield "more slices than the quota", by_hand, pod(gpus={SMALL: 2}), {"denied": ("kubernetes-quota",)}
    for name, key in (("bare-key", SMALL), ("limits-key", f"limits.{SMALL}")):
        says = {"says": (f"has the key {key},", f"rename it to requests.{SMALL}")}
        yield f"a quota with a {name}", with_quota(name, {key: 1}), slice_pod, no_quota | says
    yield "a pod outside a Terminating quota", terminating, slice_pod, no_quota | {"says": ("scopes",)}
    yield "a pod inside a Terminating quota", terminating, pod(gpus={SMALL: 1}, activeDeadlineSeconds=60), {}
    yield "a pod with only a GPU is BestEffort", not_best_effort, slice_pod, no_quota
    yield "a pod inside a NotBestEffort quota", not_best_effort, pod(gpus={SMALL: 1}, requests={"cpu": "1"}), {}
    yield (
        "a scope met only after mutation",
        with_quota("gpu-class", scopeSelector=scoped_by_class("gpu-workload")),
        slice_pod,
        {},
    )
    yield (
        "a scope selector for another class",
        with_quota("low-class", scopeSelector=scoped_by_class("low")),
        slice_pod,
        no_quota,
    )
    yield "a pod outside a cross-namespace quota", crossing, slice_pod, no_quota
    anti = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": elsewhere}}
    yield "a pod inside a cross-namespace quota", crossing, pod(gpus={SMALL: 1}, affinity=anti), {}
    yield (
        "a slice in an init container",
        by_hand,
        pod(initContainers=[container("init", gpus={MEDIUM: 1})]),
        no_quota | {"says": ('"init"',)},
    )
    yield "a slice in a sidecar", by_hand, pod(initContainers=[sidecar(gpus={MEDIUM: 1})]), no_quota
    for suffix in (".me", ".shared"):
        yield f"a profile that only begins alike: {suffix}", by_hand, pod(gpus={SMALL + suffix: 1}), no_quota
    yield "an ungranted profile at 0", ollama, pod(gpus={MEDIUM: 0}), {"stored": {CLASS: "tier-2-gpu"}}
    yield "a network card is no GPU", ollama, pod(limits={"nvidia.com/hostdev": "1"}), {"stored": {CLASS: "tier-2-gpu"}}
    yield (
        "a granted slice",
        ollama,
        slice_pod,
        {"stored": {CLASS: "gpu-workload", NUMBER: 1200000, f"{MAIN}/env": None}},
    )
    says = (
        f'container "llm" asks for 1 x {MEDIUM}, which project "ollama" is not granted',
        f"{SMALL} (1)",
        "projects.ollama.gpus",
    )
    yield (
        "an ungranted slice",
        ollama,
        pod(container("llm", gpus={MEDIUM: 1})),
        {"denied": ("mig-not-granted",), "says": says},
    )
    yield "an ungranted whole GPU", ollama, pod(gpus={GPU: 1}), {"denied": ("gpu-not-granted",)}
    yield "an ungranted shared GPU", ollama, pod(gpus={f"{GPU}.shared": 1}), {"denied": ("gpu-not-granted",)}
    everything = pod(gpus={GPU: 1, MEDIUM: 1}, env=ALL_DEVICES, priorityClassName="urgent")
    codes = ("gpu-not-granted", "mig-not-granted", "visible-devices", "priority-above-tier")
    yield "every violation at once", ollama, everything, {"denied": codes}
    yield "an excluded namespace", Namespace("kyverno"), pod(gpus={MEDIUM: 1}), {"stored": {CLASS: None, CHANGES: None}}


def _device_guard_cases():
    bare, ollama, denied = Namespace("no-tier"), Namespace("ollama"), {"denied": ("visible-devices",)}
    indirect = {"NVIDIA_VISIBLE_DEVICES": {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}}
    yield "all devices through the variable", bare, pod(env=ALL_DEVICES), denied
    yield "the variable from another source", bare, pod(env=indirect), denied
    yield "the variable in an init container", bare, pod(initContainers=[container("init", env=ALL_DEVICES)]), denied
    yield (
        "the variable at none",
        ollama,
        pod(env={"NVIDIA_VISIBLE_DEVICES": "none"}),
        {"stored": {f"{MAIN}/env/1": None}},
    )
    yield "a privileged container", bare, pod(container(env=ALL_DEVICES, securityContext={"privileged": True})), {}
    yield "no void where grants are open", bare, pod(), {"stored": {f"{MAIN}/env": None}}
    both = pod(container(gpus={SMALL: 1}), container("other", env={"A": "b"}), initContainers=[container("init")])
    stored = {f"{MAIN}/env": None, "/spec/containers/1/env/1": VOID[0], "/spec/initContainers/0/env": VOID}
    yield "void for containers without a GPU", ollama, both, {"stored": stored}


def _priority_cases():
    bare, edge, aux, above = (
        Namespace("no-tier"),
        tiered("3-edge"),
        tiered("4-aux"),
        {"denied": ("priority-above-tier",)},
    )
    tiers = {"0-core": 1000000, "1-cluster": 800000, "2-gpu": 600000, "3-edge": 400000, "4-aux": 200000}
    for tier, number in tiers.items():
        stored = {
            CLASS: f"tier-{tier}",
            NUMBER: number,
            PREEMPTION: "Never" if tier == "4-aux" else "PreemptLowerPriority",
        }
        yield f"a plain pod in {tier}", tiered(tier), pod(), {"stored": stored}
    yield "no class without a tier", bare, pod(), {"stored": {CLASS: None, NUMBER: 0, f"{LIMITS}/memory": "192Mi"}}
    yield "an unknown tier label", tiered("gold"), pod(), {"stored": {CLASS: None, f"{LIMITS}/memory": "192Mi"}}
    gpu_class = {"stored": {CLASS: "gpu-workload", NUMBER: 1200000, PREEMPTION: "PreemptLowerPriority"}}
    yield "a GPU pod that names its tier", aux, pod(gpus={GPU: 1}, priorityClassName="tier-4-aux"), gpu_class
    yield "a GPU in an init container", aux, pod(initContainers=[container("init", gpus={GPU: 1})]), gpu_class
    yield "a GPU pod that names the GPU class", aux, pod(gpus={GPU: 1}, priorityClassName="gpu-workload"), gpu_class
    yield "a GPU pod keeps a lower class", edge, pod(gpus={GPU: 1}, priorityClassName="low"), {"stored": {CLASS: "low"}}
    yield (
        "a system class",
        edge,
        pod(priorityClassName="system-node-critical"),
        above | {"says": ("tiers.3-edge.priority",)},
    )
    yield "a better tier's class", edge, pod(priorityClassName="tier-0-core"), above
    yield "the GPU class without a GPU", edge, pod(priorityClassName="gpu-workload"), above
    yield "a preempting class where none may", aux, pod(priorityClassName="low"), {"denied": ("priority-preempts",)}
    yield "a polite class where none may preempt", aux, pod(priorityClassName="low-polite"), {}
    yield "our class without a tier", bare, pod(priorityClassName="tier-4-aux"), above
    yield "the service's class", bare, pod(gpus={GPU: 1}, priorityClassName="migwarden"), above
    yield "another's class without a tier", bare, pod(priorityClassName="urgent"), {"stored": {NUMBER: 5000000}}


def _default_cases():
    edge = tiered("3-edge")
    options, two = "/spec/dnsConfig/options", {"name": "ndots", "value": "2"}
    own, other = [{"name": "ndots", "value": "5"}], [{"name": "edns0"}]
    changes = "priorityClassName=tier-3-edge (tiers.3-edge); ndots=2 (cluster)"
    yield "ndots and the record of changes", edge, pod(), {"stored": {options: [two], CHANGES: changes}}
    yield "the pod's own ndots", edge, pod(dnsConfig={"options": own}), {"stored": {options: own}}
    yield "ndots beside other options", edge, pod(dnsConfig={"options": other}), {"stored": {options: [*other, two]}}
    yield (
        "no ndots under dnsPolicy None",
        edge,
        pod(dnsPolicy="None", dnsConfig={"nameservers": ["127.0.0.1"]}),
        {"stored": {options: None}},
    )

    half, kept = {"cpu": "500m"}, {"stored": {f"{LIMITS}/cpu": "500m"}}
    yield (
        "a CPU limit is stripped",
        edge,
        pod(limits=half),
        {"stored": {f"{LIMITS}/cpu": None, f"{REQUESTS}/cpu": "500m"}},
    )
    yield (
        "a CPU limit kept by annotation",
        edge,
        pod(limits=half, annotations={"migwarden.io/keep-cpu-limits": "true"}),
        kept,
    )
    reads = {"resourceFieldRef": {"resource": "limits.cpu", "containerName": "main"}}
    readers = pod(container(limits=half), container("reader", limits=half, env={"N": {"valueFrom": reads}}))
    yield (
        "a CPU limit that is read",
        edge,
        readers,
        {"stored": kept["stored"] | {"/spec/containers/1/resources/limits/cpu": None}},
    )
    volume = {"name": "v", "projected": {"sources": [{"downwardAPI": {"items": [{"path": "cpu", **reads}]}}]}}
    yield "a CPU limit that a volume reads", edge, pod(limits=half, volumes=[volume]), kept
    cpu_default = tiered("3-edge", limit_range(default={"cpu": "1"}, defaultRequest={"cpu": "50m"}), name="cpu-default")
    yield (
        "a CPU limit under a LimitRange's default",
        cpu_default,
        pod(limits={"cpu": "2"}),
        {"stored": {f"{LIMITS}/cpu": "2"}},
    )
    yield (
        "a CPU limit under a quota on limits",
        tiered("3-edge", quota({"limits.cpu": 4}), name="cpu-quota"),
        pod(limits=half),
        kept,
    )
    yield (
        "stripping a pinned pod warns",
        edge,
        pod(limits={"cpu": "2", "memory": "1Gi"}),
        {"warns": "migwarden.io/keep-cpu-limits"},
    )

    yield (
        "a request above the default limit",
        edge,
        pod(requests={"memory": "1Gi"}),
        {"stored": {f"{LIMITS}/memory": "1Gi"}},
    )
    written = pod(requests={"memory": "1Gi"}, limits={"memory": "256Mi"})
    yield "a written limit equal to the default", edge, written, {"denied": ("kubernetes-invalid",)}
    yield (
        "a request above the max",
        Namespace("no-tier"),
        pod(requests={"memory": "5Gi"}),
        {"denied": ("kubernetes-limit-range",)},
    )
    whole = {"limits": {"memory": "128Mi"}}
    core = tiered("0-core")
    yield (
        "a pod-level limit below the default",
        core,
        pod(resources=whole),
        {"stored": {f"{LIMITS}/memory": "128Mi", f"{REQUESTS}/memory": "128Mi"}},
    )
    shared = pod(container(), container("other"), resources=whole)
    yield (
        "a pod-level limit shared by two",
        core,
        shared,
        {"stored": {f"{LIMITS}/memory": "128Mi", f"{REQUESTS}/memory": "64Mi"}},
    )
    stripped = {"/spec/resources/limits/cpu": None, "/spec/resources/requests/cpu": "1"}
    yield "a pod-level CPU limit is stripped", core, pod(resources={"limits": {"cpu": "1"}}), {"stored": stripped}


def _workload_cases():
    vision = Namespace("vision", objects=(quota({f"requests.{MEDIUM}": 9}),))
    speech, too_many, too_little = Namespace("speech"), {"denied": ("workload-max",)}, {"denied": ("workload-min",)}
    notebook = {"notebook-name": "mine"}
    yield (
        "a hand-made quota widens nothing",
        vision,
        pod(gpus={MEDIUM: 1}),
        {"denied": ("mig-not-granted",), "says": ("ask #gpu-platform",)},
    )
    yield (
        "no GPU without a grant",
        Namespace("stranger"),
        pod(gpus={GPU: 1}),
        {"denied": ("gpu-not-granted",), "says": ("cluster.gpus",)},
    )
    stored = {f"{LIMITS}/nvidia.com~1mig-1g.12gb": "1", CLASS: "gpu-workload", f"{MAIN}/env": None}
    yield "a notebook gets a slice", vision, pod(labels=notebook), {"stored": stored}
    behind_proxy = pod(container("istio-proxy"), container(), labels=notebook)
    yield (
        "the slice skips a proxy",
        vision,
        behind_proxy,
        {"stored": {"/spec/containers/1/resources/limits/nvidia.com~1mig-1g.12gb": "1", f"{MAIN}/env": VOID}},
    )
    named = pod(
        container(), container("b"), labels=notebook, annotations={"kubectl.kubernetes.io/default-container": "b"}
    )
    yield (
        "the slice goes to the named container",
        vision,
        named,
        {"stored": {f"{MAIN}/env": VOID, "/spec/containers/1/env": None}},
    )
    yield (
        "a notebook that says no GPU",
        vision,
        pod(labels=notebook, gpus={SMALL: 0}),
        {"stored": {CLASS: "tier-research"}},
    )
    yield "a notebook with two slices", vision, pod(labels=notebook, gpus={SMALL: 2}), too_many
    yield (
        "a notebook with a whole GPU",
        vision,
        pod(labels=notebook, gpus={GPU: 1}),
        {"denied": ("profile-not-allowed",)},
    )
    yield "training on 4 in vision", vision, pod(kind="training", gpus={SMALL: 4}), {}
    says = {"says": ("is 5", "at most 4", "projects.vision.workloads.training.rules.gpus")}
    yield "training on 5 in vision", vision, pod(kind="training", gpus={SMALL: 3, GPU: 2}), too_many | says
    yield "training on 2 in speech", speech, pod(kind="training", gpus={SMALL: 2}), {}
    yield (
        "training on 3 in speech",
        speech,
        pod(kind="training", gpus={SMALL: 3}),
        too_many | {"says": ("cluster.workloads",)},
    )
    yield "a Job's GPU pod is training", speech, pod(owner="Job", gpus={SMALL: 3}), too_many
    yield "a ReplicaSet's GPU pod is not", speech, pod(owner="ReplicaSet", gpus={SMALL: 3}), {}
    scaling = {"experiment": "scaling"}
    yield "training on 3 under the exception", speech, pod(kind="training", gpus={SMALL: 3}, labels=scaling), {}
    yield "the lock on all holds for any type", vision, pod(kind="other", gpus={SMALL: 7, GPU: 2}), too_many
    yield (
        "an init container is not added",
        speech,
        pod(kind="training", gpus={SMALL: 2}, initContainers=[container("init", gpus={SMALL: 2})]),
        {},
    )
    yield (
        "a sidecar is added",
        speech,
        pod(kind="training", gpus={SMALL: 2}, initContainers=[sidecar(gpus={SMALL: 1})]),
        too_many,
    )
    late = [sidecar(gpus={SMALL: 1}), container("init", gpus={SMALL: 2})]
    yield "an init container runs beside earlier sidecars", speech, pod(kind="training", initContainers=late), too_many
    yield "but not beside later ones", speech, pod(kind="training", initContainers=late[::-1]), {}
    yield (
        "the type's memory beats the LimitRange's",
        vision,
        pod(kind="training"),
        {"stored": {f"{REQUESTS}/memory": "1Gi", f"{LIMITS}/memory": "2Gi"}},
    )
    yield (
        "written memory equal to the default",
        vision,
        pod(kind="training", requests={"memory": "2Gi"}),
        {"stored": {f"{REQUESTS}/memory": "2Gi"}},
    )
    yield (
        "a request beside a written limit",
        vision,
        pod(kind="training", limits={"memory": "2Gi"}),
        {"stored": {f"{REQUESTS}/memory": "2Gi"}},
    )
    stale = {"kubernetes.io/limit-ranger": "LimitRanger plugin set: memory request for container main"}
    copied = pod(kind="training", requests={"memory": "2Gi"}, annotations=stale)
    yield "a stale limit-ranger annotation", vision, copied, {"stored": {f"{REQUESTS}/memory": "2Gi"}}
    yield "training with 512Mi", vision, pod(kind="training", requests={"memory": "512Mi"}), too_little
    yield (
        "pod-level memory is the total",
        vision,
        pod(kind="training", resources={"requests": {"memory": "512Mi"}}),
        too_little,
    )
    yield "a mistyped type warns", vision, pod(kind="trainig"), {"warns": "trainig"}
    unchanged = {"stored": {CLASS: None, CHANGES: None}}
    yield (
        "observe refuses nothing",
        Namespace("chat"),
        pod(gpus={GPU: 1}),
        unchanged | {"warns": "would deny this pod: gpu-not-granted"},
    )
    yield "observe changes nothing", Namespace("chat"), pod(), unchanged | {"warns": "priorityClassName=tier-serving"}

    one, elsewhere = {SMALL: 1}, {"denied": ("node-pool-not-allowed",)}
    both = [{"matchExpressions": [term(PRODUCT, product)]} for product in (H100, A100)]
    yield "a GPU pod gets its pools", vision, pod(gpus=one), {"stored": {NODE_TERMS: both}}
    yield "a plain pod gets none", vision, pod(), {"stored": {"/spec/affinity": None}}
    zones = node_affinity([term("zone", "a")], [term("zone", "b")])
    anded = [{"matchExpressions": [term("zone", zone), term(PRODUCT, H100)]} for zone in "ab"]
    yield "pools are ANDed with each own term", speech, pod(gpus=one, affinity=zones), {"stored": {NODE_TERMS: anded}}
    either = node_affinity([term(PRODUCT, A100)], [term(PRODUCT, H100)])
    yield (
        "a term for another pool is dropped",
        speech,
        pod(gpus=one, affinity=either),
        {"stored": {NODE_TERMS: both[:1]}},
    )
    pick = {"migwarden.io/node-pools": "a100"}
    yield "the annotation picks a pool", vision, pod(gpus=one, annotations=pick), {"stored": {NODE_TERMS: both[1:]}}
    yield (
        "another pool by annotation",
        speech,
        pod(gpus=one, annotations=pick),
        elsewhere | {"says": ("projects.speech.nodePools",)},
    )
    yield "another pool by selector", speech, pod(gpus=one, nodeSelector={PRODUCT: A100}), elsewhere
    yield (
        "another pool by affinity",
        speech,
        pod(gpus=one, affinity=node_affinity([term(PRODUCT, H100, "NotIn")])),
        elsewhere,
    )
    yield "another pool by nodeName", speech, pod(gpus=one, nodeName="a100"), elsewhere


def _rule_cases():
    lab, free, team = Namespace("lab"), Namespace("free"), {"team": "a"}
    yield (
        "the default tier, by another label",
        Namespace("anywhere", {"tier": "gold"}),
        pod(),
        {"stored": {CLASS: "tier-basic"}},
    )
    yield (
        "the tier label of the policy",
        Namespace("golden", {"example.com/class": "gold"}),
        pod(),
        {"stored": {CLASS: "tier-gold"}},
    )
    yield (
        "a GPU class below the tier",
        Namespace("golden", {"example.com/class": "gold"}),
        pod(gpus={GPU: 1}),
        {"stored": {CLASS: "tier-gold"}},
    )
    yield "an allowed class", free, pod(priorityClassName="urgent"), {}
    yield "the guard is off", free, pod(env=ALL_DEVICES), {}
    yield (
        "an image outside the globs",
        lab,
        pod(image="elsewhere.example/x:1", labels=team),
        {"denied": ("image-not-allowed",)},
    )
    yield "a dot in a glob is a dot", lab, pod(image="labXexample/x:1", labels=team), {"denied": ("image-not-allowed",)}
    yield "an image inside the globs", lab, pod(image="lab.example/team/x:1", labels=team), {}
    yield "a missing label", lab, pod(), {"denied": ("label-required",), "says": ("team",)}
    stored = {
        "/metadata/labels/example.com~1cost": "lab",
        f"{LIMITS}/memory": "128Mi",
        f"{REQUESTS}/memory": "128Mi",
        f"{REQUESTS}/cpu": "250m",
    }
    yield "a default limit below the default request", lab, pod(kind="inference", labels=team), {"stored": stored}
    yield (
        "off a fixed amount",
        lab,
        pod(kind="inference", labels=team, requests={"cpu": "1"}),
        {"denied": ("workload-fixed",)},
    )
    yield (
        "off a step",
        lab,
        pod(kind="distributed", labels=team, requests={"cpu": "750m"}, gpus={SMALL: 1}),
        {"denied": ("workload-step",)},
    )
    yield (
        "a required GPU",
        lab,
        pod(kind="distributed", labels=team, requests={"cpu": "1"}),
        {"denied": ("workload-required",)},
    )
    unlimited = pod(container(limits={"memory": "1Gi"}), container("other"), kind="training")
    yield "no limit is above any max", free, unlimited, {"denied": ("workload-max",), "says": ('"other"',)}
    excepted = team | {"excepted": "true"}
    yield (
        "an exception to priority and the guard",
        lab,
        pod(labels=excepted, priorityClassName="urgent", env=ALL_DEVICES),
        {},
    )
    yield (
        "an exception that has ended",
        lab,
        pod(labels=excepted, image="elsewhere.example/x:1"),
        {"denied": ("image-not-allowed",)},
    )
    yield "an exception lifts down to the lock", lab, pod(labels=excepted, gpus={SMALL: 4}), {}
    yield (
        "and no further",
        lab,
        pod(labels=excepted, gpus={SMALL: 5}),
        {"denied": ("workload-max",), "says": ("cluster.workloads.all",)},
    )
    yield "without it the tighter rule holds", lab, pod(labels=team, gpus={SMALL: 3}), {"denied": ("workload-max",)}


_TABLES = {
    "tiers": (_gpu_quota_cases, _device_guard_cases, _priority_cases, _default_cases),
    "research": (_workload_cases,),
    "rules": (_rule_cases,),
}
CASES = [
    Case(name, policy, namespace, document, **expected)
    for policy, tables in _TABLES.items()
    for table in tables
    for name, namespace, document, expected in table()
]


def cases_of(policy):
    return [case for case in CASES if case.policy == policy]


def assert_stored(case, stored_pod, warnings):
    assert {pointer: resolve_pointer(stored_pod, pointer, None) for pointer in case.stored} == case.stored
    if case.warns:
        assert any(case.warns in warning for warning in warnings), warnings
    else:
        assert not warnings


def codes_in(message):
    return sorted(re.findall(r"(?:denied the request: |\n)([a-z-]+): ", message))


def wait_for_pair(sandbox, resolver, namespace, labels):
    """Until the namespace has its pair, and every quota there is in force."""
    effective = resolver.namespace(namespace, labels)
    wanted = pair.pair(effective, namespace, labels) if effective and not effective.observe else []

    def converged():
        live = [sandbox.api.read(each["kind"], each["metadata"]["name"], namespace) for each in wanted]
        quotas = sandbox.api.list("ResourceQuota", namespace)
        settled = all(each.get("status", {}).get("hard") == each["spec"]["hard"] for each in quotas)
        return settled and [each and each["spec"] for each in live] == [each["spec"] for each in wanted]

    sandbox.wait_until(converged, f"the pair of {namespace}")


def install(sandbox, policy, replicas=1):
    sandbox.deploy(POLICIES[policy], replicas=replicas)
    resolver = load_policy(POLICIES[policy]).resolver
    for each in CLASSES:
        sandbox.api.apply(each).check()
    namespaces = {case.namespace.name: case.namespace for case in cases_of(policy)}.values()
    for namespace in namespaces:
        sandbox.create_namespace(namespace.name, namespace.labels)
        for each in namespace.objects:
            sandbox.api.apply(in_namespace(each, namespace.name)).check()
    for namespace in namespaces:
        wait_for_pair(sandbox, resolver, namespace.name, namespace.labels)


def assert_on_cluster(sandbox, case):
    """A dry run, which takes the whole of admission and leaves the quotas free for the next case."""
    response = sandbox.api.create(in_namespace(case.pod, case.namespace.name), dry_run=True)
    if not case.denied:
        assert_stored(case, response.check(), response.warnings)
        return
    assert not response.ok
    own_refusals = {
        "kubernetes-quota": "exceeded quota",
        "kubernetes-invalid": "is invalid",
        "kubernetes-limit-range": "usage per",
    }
    assert codes_in(response.message) == sorted(code for code in case.denied if code not in own_refusals), (
        response.message
    )
    for words in (*case.says, *(own_refusals[code] for code in case.denied if code in own_refusals)):
        assert words in response.message
