"""Every way to a GPU, the pods that must run all the same, and locks in observe mode."""

from tests.builders import GPU, SMALL, container, pod
from tests.cases.vocabulary import (
    ALL_DEVICES,
    CHANGES,
    CLASS,
    LIMITS,
    MAIN,
    NUMBER,
    PREEMPTION,
    REQUESTS,
    VOID,
    Namespace,
)

GRANTED, UNGRANTED, OPEN = Namespace("granted"), Namespace("ungranted"), Namespace("open")
BY_CLASS = "deviceclass.resource.kubernetes.io/"
OTHER_NAMES = (
    "nvidia.com/pgpu",
    "nvidia.com/NVIDIA_A10-12Q",
    "nvidia.com/GA102GL_A10",
    "volcano.sh/vgpu-number",
    "amd.com/gpu",
)
GPU_CLASSES = ("gpu.nvidia.com", "mig.nvidia.com", "vfio.gpu.nvidia.com", "mig-1g-12gb.gpu.nvidia.com")
ENV, OURS = f"{MAIN}/env", f"{LIMITS}/{SMALL.replace('/', '~1')}"


def mounting(path, **fields):
    mounts = [{"name": "v", "mountPath": path}]
    return pod(container(volumeMounts=mounts, **fields), volumes=[{"name": "v", "emptyDir": {}}])


def fraction(key="gpu-fraction", scheduler="kai-scheduler"):
    share = {"valueFrom": {"configMapKeyRef": {"name": "share", "key": "NVIDIA_VISIBLE_DEVICES"}}}
    return pod(env={"NVIDIA_VISIBLE_DEVICES": share}, annotations={key: "0.5"}, schedulerName=scheduler)


def ways_past_a_grant():
    for name in OTHER_NAMES:
        yield f"an ungranted {name}", UNGRANTED, pod(gpus={name: 1}), {"denied": ("gpu-not-granted",), "says": (name,)}
    for name, code in zip(
        GPU_CLASSES, ("gpu-not-granted", *["claim-not-countable"] * 2, "mig-not-granted"), strict=True
    ):
        yield f"a limit on the class {name}", UNGRANTED, pod(gpus={BY_CLASS + name: 1}), {"denied": (code,)}
    alone = pod(requests={BY_CLASS + GPU_CLASSES[0]: "1"})
    yield "a request alone on a class", UNGRANTED, alone, {"denied": ("gpu-not-granted",)}
    yield (
        "a class, past its kind's grant",
        GRANTED,
        pod(gpus={BY_CLASS + GPU_CLASSES[0]: 3}),
        {"denied": ("gpu-over-grant", "workload-max")},
    )
    for key in ("cdi.k8s.io/gpu", "nvidia.cdi.k8s.io/container.main"):
        asking = pod(annotations={key: "nvidia.com/gpu=all"})
        yield f"the annotation {key}", UNGRANTED, asking, {"denied": ("device-annotation",), "says": (key,)}
    for path in ("/var/run/nvidia-container-devices/all", "/var/run/./x/../nvidia-container-devices/0"):
        yield f"a mount at {path}", UNGRANTED, mounting(path), {"denied": ("device-mount",)}
    yield "IMEX channels", UNGRANTED, pod(env={"NVIDIA_IMEX_CHANNELS": "0"}), {"denied": ("visible-devices",)}
    for key in ("gpu-fraction", "gpu-memory"):
        yield f"{key} under grants", UNGRANTED, fraction(key), {"denied": ("gpu-fraction",), "says": ("fraction",)}
    yield (
        "a fraction that no scheduler reads",
        OPEN,
        fraction(scheduler="default-scheduler"),
        {"denied": ("visible-devices",)},
    )
    pretender = Namespace("cattle-x")
    yield "a GPU under a system name", pretender, pod(gpus={GPU: 1}), {"denied": ("gpu-not-granted",)}
    yield "all devices under a system name", pretender, pod(env=ALL_DEVICES), {"denied": ("visible-devices",)}
    yield (
        "a name like NVIDIA's",
        Namespace("nvidia-device-plugin-x"),
        pod(env=ALL_DEVICES),
        {"denied": ("visible-devices",)},
    )
    yield (
        "a GPU in NVIDIA's namespace",
        Namespace("nvidia-device-plugin"),
        pod(gpus={GPU: 1}),
        {"denied": ("gpu-not-granted",)},
    )


def good_pods():
    polite = {CLASS: "gpu-workload-no-preempt", NUMBER: 700000, PREEMPTION: "Never", ENV: None}
    for name in (
        SMALL,
        "nvidia.com/pgpu",
        "nvidia.com/NVIDIA_A10-12Q",
        "amd.com/gpu",
        f"{BY_CLASS}vfio.gpu.nvidia.com",
    ):
        yield f"a granted {name}, which never preempts", GRANTED, pod(gpus={name: 1}), {"stored": polite}
    yield "a class without GPUs", UNGRANTED, pod(gpus={f"{BY_CLASS}compute-domain-daemon.nvidia.com": 1}), {}
    yield "a fraction where grants are open", OPEN, fraction(), {}
    privileged = {"securityContext": {"privileged": True}}
    yield "no void in a privileged container", UNGRANTED, pod(container(**privileged)), {"stored": {ENV: None}}
    yield "no void under an exception", UNGRANTED, pod(labels={"app": "exporter"}), {"stored": {ENV: None}}
    yield (
        "a privileged container's mount",
        UNGRANTED,
        mounting("/var/run/nvidia-container-devices/all", **privileged),
        {},
    )
    critical = {"priorityClassName": "system-node-critical"}
    for name in ("nvidia-device-plugin", "nvidia-dra-driver-gpu", "dra-driver-nvidia-gpu"):
        plugin = pod(container(env=ALL_DEVICES), container("other"), **critical)
        untouched = {CHANGES: None, LIMITS: None, "/spec/containers/1/env": None}
        yield f"NVIDIA's pod in {name}", Namespace(name), plugin, {"stored": untouched}
    for name in ("calico-system", "openshift-dns", "gke-managed-cim"):
        stored = {CLASS: "system-node-critical", LIMITS: None, ENV: VOID}
        yield f"the cluster's pod in {name}", Namespace(name), pod(kind="distributed", **critical), {"stored": stored}
    yield (
        "a system namespace as a project",
        Namespace("cattle-owned"),
        pod(**critical),
        {"denied": ("priority-above-tier",)},
    )
    yield (
        "a namespace that a glob excludes",
        Namespace("ci-7"),
        pod(gpus={GPU: 3}),
        {"stored": {CHANGES: None, ENV: None}},
    )
    forged = {"migwarden.io/api-server-changes": "main/limits.memory=x,main/limits.memory=1Mi,main/,=,a/b=c"}
    stored = {ENV: VOID, f"{LIMITS}/memory": "1Gi", CLASS: "tier-polite"}
    yield "a forged record of changes", UNGRANTED, pod(annotations=forged, limits={"memory": "1Gi"}), {"stored": stored}


def default_gpus():
    notebooks = Namespace("notebooks")
    second = {OURS: None, ENV: VOID, OURS.replace("/0/", "/1/"): "1", "/spec/containers/1/env": None}
    for how, names, labels in (
        ("its label", ("mesh", "nb"), {"notebook-name": "nb"}),
        ("its operator", ("wait", "main"), {"workflows.argoproj.io/workflow": "w"}),
        ("the proxy's name", ("envoy", "nb"), None),
    ):
        meshed = pod(*map(container, names), labels=labels)
        yield f"the main container is known by {how}", notebooks, meshed, {"stored": second}
    yield "a default GPU", notebooks, pod(), {"stored": {OURS: "1", ENV: None}}
    for queue, fields in (
        ("Kueue", {"labels": {"kueue.x-k8s.io/queue-name": "q"}}),
        ("Kueue's Job", {"annotations": {"kueue.x-k8s.io/workload": "w"}}),
        ("Volcano", {"schedulerName": "volcano"}),
    ):
        yield f"no default GPU under {queue}", notebooks, pod(**fields), {"stored": {OURS: None, ENV: VOID}}


def locks_in_observe_mode():
    watched = Namespace("watched")
    says = ("cluster.workloads.all.rules.gpus",)
    yield "a locked rule in observe mode", watched, pod(gpus={GPU: 3}), {"denied": ("workload-max",), "says": says}
    observed = {"warns": "would deny this pod: gpu-not-granted", "stored": {CLASS: None, CHANGES: None}}
    yield "the rest is only observed", watched, pod(gpus={GPU: 2}), observed
    needed = {"warns": "would change", "stored": {f"{REQUESTS}/memory": "512Mi", CLASS: None, ENV: None}}
    yield "a default that a locked rule needs", watched, pod(kind="distributed"), needed
