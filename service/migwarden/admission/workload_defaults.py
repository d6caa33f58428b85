"""Rule 9, first half: a workload type's defaults, where the pod's author gave nothing.

Reads labels, owners, and the requests and limits of the main container and of the pod.
"""

from migwarden import names
from migwarden.admission import totals
from migwarden.admission.authorship import Authorship
from migwarden.admission.edit import Edit, Section
from migwarden.admission.pod import Container
from migwarden.admission.review import Review
from migwarden.policy import gpus, quantity
from migwarden.policy.effective import full_names
from migwarden.policy.model import WORKLOAD_TYPES
from migwarden.policy.workloads import TypePolicy

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_PROXIES = ("istio-proxy", "linkerd-proxy", "queue-proxy")
_AMOUNTS: dict[str, tuple[Section, str]] = {
    "cpu": ("requests", "cpu"),
    "memory": ("requests", "memory"),
    "memoryLimit": ("limits", "memory"),
}


def mutate(review: Review, edit: Edit, authorship: Authorship) -> None:
    types, spec = review.effective.workloads, review.pod.spec
    if not types or not spec.containers:
        return
    if (label := review.pod.metadata.labels.get(names.WORKLOAD_TYPE_LABEL, "other")) not in WORKLOAD_TYPES:
        choices = ", ".join(WORKLOAD_TYPES)
        edit.warnings.append(
            f'The label {names.WORKLOAD_TYPE_LABEL} is "{label}", and is ignored. It takes: {choices}.'
        )
    path, main = _main_container(review)
    # A default label or GPU can change the pod's type, and then that type's defaults hold as well.
    applied = None
    while applied != (kind := review.workload_type):
        _add_labels(review, edit, types[kind])
        _add_gpus(review, edit, types[kind], path, main)
        applied = kind
    for key, (section, resource) in _AMOUNTS.items() if types[kind].defaults else ():
        default = types[kind].defaults.get(key)
        pod_level = spec.resources and resource in spec.resources.requests | spec.resources.limits
        if default and not pod_level and authorship.is_open(path, main, section, resource):
            edit.set_amount(path, main, section, resource, default.value, ".".join(default.scope))
            # The type's limit wins over a LimitRange's default request too.
            above = key == "memoryLimit" and totals.amount(main.requests, resource) > quantity.parse(default.value)
            if above and authorship.is_open(path, main, "requests", resource):
                edit.set_amount(path, main, "requests", resource, default.value, ".".join(default.scope))


def _main_container(review: Review) -> tuple[str, Container]:
    containers = review.pod.spec.containers
    if len(containers) == 1:
        return "/spec/containers/0", containers[0]
    named = review.pod.metadata.annotations.get(_DEFAULT_CONTAINER)
    index = min(range(len(containers)), key=lambda at: (containers[at].name != named, containers[at].name in _PROXIES))
    return f"/spec/containers/{index}", containers[index]


def _add_labels(review: Review, edit: Edit, policy: TypePolicy) -> None:
    for key, default in policy.labels.items():
        if key not in review.pod.metadata.labels:
            edit.set_metadata("labels", key, default.value)
            edit.note(f"label {key}={default.value}", ".".join(default.scope))


def _add_gpus(review: Review, edit: Edit, policy: TypePolicy, path: str, main: Container) -> None:
    default = policy.defaults.get("gpus")
    # A GPU at "0" is the author's way to say none, and a DRA claim may well be for a GPU.
    if (
        not default
        or review.gpus
        or review.pod.spec.resource_claims
        or any(map(gpus.is_gpu, main.requests | main.limits))
    ):
        return
    for resource, count in full_names(default.value).items():
        for section in ("requests", "limits") if count else ():
            edit.set_amount(
                path, main, section, resource, quantity.spell(count * quantity.ONE), ".".join(default.scope)
            )
    review.gpus = totals.pod_gpus(review.pod)
