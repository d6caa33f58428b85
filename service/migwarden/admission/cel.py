"""Pieces of CEL for the rules' terms and for the MutatingAdmissionPolicy.

A term may use `cs` (all containers), `fresh` (those that the request adds or gives a new image), `hasGpu`,
`hasClaims` and `podType`. What a DRA claim holds cannot be seen here, so with one a pod may have a GPU and any type.
"""

import json
from collections.abc import Iterable

from migwarden import globs, names
from migwarden.gpus import kinds
from migwarden.kube import dra
from migwarden.policy.resolver import Resolver

CREATE = "request.operation == 'CREATE'"
LABELS = "object.metadata.?labels.orValue({})"
OLD_LABELS = "oldObject.metadata.?labels.orValue({})"
ANNOTATIONS = "object.metadata.?annotations.orValue({})"

# For each regular expression. A match costs a 40th of its length times the text's, rounded up.
_REGEX_STEPS = 100_000


def literal(value: object) -> str:
    """JSON's strings, lists and maps are CEL's too, so users' text stays text."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def is_among(value: str, choices: Iterable[str]) -> str:
    """Kubernetes charges for a look into a list by its length, and for one into a map by a constant."""
    return f"{value} in {literal(dict.fromkeys(choices, 1))}"


def matches(value: str, regex: str) -> str:
    return f"{value}.matches({literal(f'(?s)^(?:{regex})$')})"


def namespace_matches(patterns: Iterable[str]) -> str:
    return matches("request.namespace", globs.regex(patterns))


def containers(pod: str, *more: str) -> str:
    return "(" + " + ".join([f"{pod}.spec.containers", *(f"{pod}.spec.?{field}.orValue([])" for field in more)]) + ")"


def requests(container: str) -> str:
    """By now the API server has given each limit a request, so the requests tell all."""
    return f"{container}.?resources.?requests.orValue({{}})"


def asks_for(container: str, resource: str) -> str:
    """Whether the container asks for some of a resource `k` that meets the test."""
    return f"{requests(container)}.exists(k, {resource} && {container}.resources.requests[k] != '0')"


def gpu_regex(resolver: Resolver) -> str:
    return kinds.resource_regex(resolver.policy.cluster.gpu_resources)


def holds_gpu(container: str, resolver: Resolver) -> str:
    return asks_for(container, matches("k", gpu_regex(resolver)))


def is_privileged(container: str) -> str:
    return f"{container}.?securityContext.?privileged.orValue(false)"


def of_type(workload_type: str, term: str) -> str:
    return term if workload_type == "all" else f"(podType == '{workload_type}' || hasClaims) && {term}"


def claims_a_class(test: str) -> str:
    """Whether a ResourceClaim has a request or an alternative `e` that meets the test."""
    choices = "r.?firstAvailable.orValue([r.?exactly.orValue(r)])"
    return f"object.spec.?devices.?requests.orValue([]).exists(r, {choices}.exists(e, {test}))"


def text_within_budget(regex: str) -> int:
    """How many characters it may be matched against, counting 10 more for each text."""
    return _REGEX_STEPS * 40 // (len(regex) + 20)


def add(path: str, value: str) -> str:
    return f"JSONPatch{{op: 'add', path: {path}, value: {value}}}"


class ClaimTerm(str):
    """A term that reads a ResourceClaim. Plain text reads a pod."""


class WorkloadTerm(str):
    """A term that reads a built-in workload."""


HAS_MIG = asks_for("c", f"k.startsWith({literal(kinds.MIG_PREFIX)})")
_BY_CLASS = f"k.startsWith({literal(dra.RESOURCE_PREFIX)}) && !{matches('k', f'.*/{kinds.CLASSES_WITHOUT_GPUS}')}"
HAS_CLAIMS = f"has(object.spec.resourceClaims) || cs.exists(c, {asks_for('c', _BY_CLASS)})"
NEW_MIG_POD = f"{CREATE} && cs.exists(c, {HAS_MIG})"
NEW_GPU_POD = f"{CREATE} && (hasGpu || hasClaims)"
NEW_POD_WITH_CLAIMS = f"{CREATE} && hasClaims"
GETS_DEADLINE = (
    f"!({CREATE}) && has(object.spec.activeDeadlineSeconds) && !has(oldObject.spec.activeDeadlineSeconds)"
    f" && {containers('object', 'initContainers')}.exists(c, {HAS_MIG})"
)
NEW_BORROWER = f"{NEW_GPU_POD} && object.spec.?priorityClassName.orValue('') == {literal(names.BORROWED_CLASS)}"

# Offline, only a class's name can show that it has no GPUs.
NEW_GPU_CLAIM = ClaimTerm(
    f"{CREATE} && {claims_a_class('!' + matches('e.deviceClassName', kinds.CLASSES_WITHOUT_GPUS))}"
)
