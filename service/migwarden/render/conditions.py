"""CEL that picks out the requests which a scope's rules could deny. Only those wait for the service.

Each rule that can deny has a term here. A term may match more than its rule denies, never less.
"""

import json
import re
from collections.abc import Iterable, Iterator

from migwarden import names
from migwarden.policy import gpus
from migwarden.policy.effective import Effective, Resolver
from migwarden.policy.model import WORKLOAD_TYPES
from migwarden.policy.workload_types import GPU_TYPE_BY_LABEL, GPU_TYPE_BY_OWNER, TYPE_BY_LABEL
from migwarden.policy.workloads import WorkloadRule

# Terms, of which a request must meet one.
Condition = frozenset[str]


def _literal(value: str | Iterable[str]) -> str:
    """JSON's strings and lists are CEL's too, so users' text stays text."""
    return json.dumps(value if isinstance(value, str) else list(value), ensure_ascii=False)


def _containers(pod: str, *more: str) -> str:
    return "(" + " + ".join([f"{pod}.spec.containers", *(f"{pod}.spec.?{each}.orValue([])" for each in more)]) + ")"


def _asks_for(resource: str) -> str:
    # Kubernetes refuses an extended resource that has no limit, so the limits tell all.
    limits = "c.resources.limits"
    asks = f"has(c.resources) && has({limits}) && {limits}.exists(k, ({resource}) && {limits}[k] != '0')"
    return f"{_containers('object', 'initContainers')}.exists(c, {asks})"


def _new_container(test: str) -> str:
    """Whether a container that is new, or has a new image, meets the test."""
    now, before = (_containers(pod, "initContainers", "ephemeralContainers") for pod in ("object", "oldObject"))
    unchanged = f"{before}.exists(o, o.name == c.name && o.image == c.image)"
    return f"{now}.exists(c, ({_CREATE} || !{unchanged}) && {test})"


def _first_of(choices: Iterable[tuple[str, str]], otherwise: str) -> str:
    return "".join(f"{test} ? {_literal(result)} : " for test, result in choices) + otherwise


def _labelled(types: dict[str, str]) -> Iterator[tuple[str, str]]:
    for kind in dict.fromkeys(types.values()):
        yield f"{_literal(label for label in types if types[label] == kind)}.exists(l, l in {_LABELS})", kind


_CREATE = "request.operation == 'CREATE'"
_RESIZE = "has(request.subResource) && request.subResource == 'resize'"
_LABELS = "object.metadata.?labels.orValue({})"
_MIG = _asks_for(f"k.startsWith('{gpus.MIG_PREFIX}')")
_GPU = _asks_for(f"k.startsWith('{gpus.MIG_PREFIX}') || k in {_literal((gpus.WHOLE_GPU, gpus.SHARED_GPU))}")
_NEW_MIG_POD = f"{_CREATE} && {_MIG}"
_NEW_GPU_POD = f"{_CREATE} && {_GPU}"
_SIDE_DOOR = _new_container(
    f"has(c.env) && c.env.exists(e, e.name == '{gpus.VISIBLE_DEVICES}'"
    f" && (has(e.valueFrom) || has(e.value) && !(e.value in {_literal(gpus.NO_DEVICES)})))"
    " && !c.?securityContext.?privileged.orValue(false)"
)
_CLASS = "object.spec.?priorityClassName.orValue('')"
# The API server records who wrote each field before admission runs, so a global default's name is not among them.
_AUTHOR_NAMED_CLASS = (
    "(!has(object.metadata.managedFields) || object.metadata.managedFields.exists(m,"
    " has(m.fieldsV1) && 'f:spec' in m.fieldsV1 && 'f:priorityClassName' in m.fieldsV1['f:spec']))"
)
_OWN_TYPE = f"{_LABELS}[?'{names.WORKLOAD_TYPE_LABEL}'].orValue('')"
_OWNED = (
    (f"object.metadata.?ownerReferences.orValue([]).exists(r, r.kind == '{owner}')", kind)
    for owner, kind in GPU_TYPE_BY_OWNER.items()
)
_GPU_TYPE = _first_of([*_labelled(GPU_TYPE_BY_LABEL), *_OWNED], "'other'")
_MARKED_TYPE = _first_of([*_labelled(TYPE_BY_LABEL), (f"!{_GPU}", "other")], _GPU_TYPE)
_TYPE = f"({_OWN_TYPE} in {_literal(WORKLOAD_TYPES)} ? {_OWN_TYPE} : {_MARKED_TYPE})"

# Requests that some rule would judge, in any scope: the updates that `observe` mode warns about.
JUDGED_UPDATE = f"{_RESIZE} || {_new_container('true')}"


def condition(effective: Effective, resolver: Resolver) -> Condition:
    if effective.observe:
        return frozenset()
    terms = {_NEW_MIG_POD}
    if effective.gpus is not None or effective.node_pools is not None:
        terms.add(_NEW_GPU_POD)
    if effective.device_guard:
        terms.add(_SIDE_DOOR)
    if priority := _tier_priority(effective) if effective.tier_class else _own_classes(effective, resolver):
        terms.add(f"{_CREATE} && {priority}")
    for rule in effective.rules:
        for term in _rule_terms(rule):
            if term != _NEW_GPU_POD or term not in terms:
                terms.add(term if rule.type == "all" else f"{term} && {_TYPE} == '{rule.type}'")
    return frozenset(terms)


def expression(terms: Condition) -> str:
    needed = terms - {_NEW_MIG_POD} if _NEW_GPU_POD in terms else terms
    return " ||\n".join(f"({term})" for term in sorted(needed, key=lambda term: (len(term), term)))


def _tier_priority(effective: Effective) -> str:
    tier, gpu = effective.ceiling(gpu=False), effective.ceiling(gpu=True)
    assert tier and gpu
    always = _literal(["", tier.name, *sorted(effective.allow_priority_classes)])
    ceiling = str(tier.value) if gpu is tier else f"({_GPU} ? {gpu.value} : {tier.value})"
    jumps = f"object.spec.?priority.orValue(0) > {ceiling}"
    if not tier.preempts:
        jumps += f" || object.spec.?preemptionPolicy.orValue('') != 'Never' && {_AUTHOR_NAMED_CLASS}"
    due = "" if gpu is tier else f" && !({_CLASS} == {_literal(gpu.name)} && {_GPU})"
    return f"!({_CLASS} in {always}){due} && ({jumps})"


def _own_classes(effective: Effective, resolver: Resolver) -> str | None:
    plain, gpu = (_classes_above(effective, resolver, gpu=each) for each in (False, True))
    if not plain:
        return None
    return f"{_CLASS} in {_literal(plain)}" + ("" if gpu == plain else f" && ({_CLASS} in {_literal(gpu)} || !{_GPU})")


def _classes_above(effective: Effective, resolver: Resolver, *, gpu: bool) -> list[str]:
    ceiling = effective.ceiling(gpu=gpu)
    return [
        name
        for name, each in resolver.classes.items()
        if each.value > (ceiling.value if ceiling else 0) and name not in effective.allow_priority_classes
    ]


def _rule_terms(rule: WorkloadRule) -> Iterator[str]:
    if rule.spares_plain_pods:
        yield _NEW_GPU_POD
    elif rule.key == "images":
        yield _new_container(f"!c.image.matches({_literal(_regex(rule.bounds['options'].value))})")
    elif rule.key == "labels":
        yield f"{_CREATE} && !{_literal(rule.bounds['required'].value)}.all(l, l in {_LABELS})"
    else:
        # Totals are not worked out here: an error in that arithmetic would let a pod past the rule.
        yield _CREATE
        if rule.key != "gpus":
            yield _RESIZE


def _regex(globs: list[str]) -> str:
    def translate(special: re.Match[str]) -> str:
        return {"*": ".*", "?": "."}.get(special[0], "\\" + special[0])

    choices = "|".join(re.sub(r"[*?\\.+()|\[\]{}^$]", translate, glob) for glob in globs)
    return f"(?s)^(?:{choices})$"
