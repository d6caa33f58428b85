"""The person whose `perUser` a GPU pod counts against, recorded in an annotation that only migwarden writes.

A built-in workload has it in its pod template, from where Kubernetes' controllers copy it. Reads that annotation,
JupyterHub's label, and the request's user.
"""

from collections.abc import Iterator
from typing import Any

from migwarden import names
from migwarden.admission import cel, people
from migwarden.admission.rule import Context, Edit, Effective, Resolver, Review, Rule, Update, Violation
from migwarden.gpus.holdings import Holdings
from migwarden.kube.pod import Pod
from migwarden.kube.templated import Templated

_KEY = names.PERSON_ANNOTATION
_MISMATCH = "person-mismatch"


def _named(pod: Pod | None) -> str:
    return pod.metadata.annotations.get(_KEY, "") if pod else ""


def _applies(review: Review) -> bool:
    # A claim's template may have gone by the time of an update.
    return bool(review.gpus or (review.update and review.claims)) and review.effective.per_user is not None


def _due(review: Review) -> str:
    user = review.facts.user
    if people.is_person(user):
        return user
    return (people.is_controller(user) and _named(review.pod)) or review.pod.metadata.labels.get(people.HUB_LABEL, "")


def mutate(review: Review, edit: Edit) -> None:
    if review.update:
        # A manifest that is written back whole lacks it.
        if not _named(review.pod):
            edit.set_metadata("annotations", _KEY, _named(review.update.old))
    elif _applies(review) and (due := _due(review)) != _named(review.pod):
        if due:
            edit.set_metadata("annotations", _KEY, due)
        else:
            edit.take_annotation(_KEY)
        edit.note(f"person={due}" if due else "person removed", review.effective.scope_of("perUser"))


def check(review: Review) -> Iterator[Violation]:
    if _applies(review):
        yield from _mismatch(review, _named(review.pod), _due(review))


def check_update(review: Review, update: Update) -> Iterator[Violation]:
    if _applies(review):
        yield from _mismatch(review, _named(review.pod), _named(update.old))


def _mismatch(context: Context, named: str, due: str) -> Iterator[Violation]:
    if named != due:
        wanted = f'"{due}"' if due else "absent"
        message = f"the annotation {_KEY} must be {wanted}. migwarden sets it, and it cannot be changed."
        yield context.violation(_MISMATCH, message, context.set_in("perUser"))


def _may_get_gpus(context: Context, template: Pod | None) -> bool:
    if template is None:
        return False
    asks = Holdings(template, context.resolver.kind_of).total or template.spec.resource_claims
    return context.effective.gives_gpus or bool(asks)


def _due_in_template(context: Context, new: Pod, before: Templated | None) -> str:
    """Whoever first gave it a GPU. So restarting a ServiceAccount's workload does not make it one's own."""
    user, old = context.facts.user, before.template if before else None
    if context.effective.per_user is None or people.is_controller(user):
        return _named(new)
    is_first = people.is_person(user) and _may_get_gpus(context, new) and not _may_get_gpus(context, old)
    return _named(old) or (user if is_first else "")


def mutate_workload(context: Context, workload: Templated, old: Templated | None) -> Iterator[dict[str, Any]]:
    if (new := workload.template) and (due := _due_in_template(context, new, old)) != _named(new):
        others = {key: value for key, value in new.metadata.annotations.items() if key != _KEY}
        value = others | {_KEY: due} if due else others
        yield {"op": "add", "path": f"{workload.pointer}/metadata/annotations", "value": value}


def check_workload(context: Context, workload: Templated, old: Templated | None) -> Iterator[Violation]:
    if new := workload.template:
        yield from _mismatch(context, _named(new), _due_in_template(context, new, old))


def _named_in(pod: str) -> str:
    return f"{pod}.?metadata.?annotations[?'{_KEY}'].orValue('')"


def _template_of(workload: str) -> str:
    return f"{workload}.spec.?jobTemplate.orValue({workload}).?spec.?template.orValue({{}})"


def _workload_term(gives_gpus: bool, resolver: Resolver) -> cel.WorkloadTerm:
    """True for a workload whose annotation is not the one that is due."""

    def may_get_gpus(template: str) -> str:
        listed = " + ".join(f"{template}.?spec.?{field}.orValue([])" for field in ("containers", "initContainers"))
        amounts = "[c.?resources.?limits.orValue({}), c.?resources.?requests.orValue({})]"
        is_gpu = cel.matches("k", cel.gpu_regex(resolver))
        asks = f"({listed}).exists(c, {amounts}.exists(a, a.exists(k, {is_gpu} && a[k] != '0')))"
        return "true" if gives_gpus else f"({template}.?spec.?resourceClaims.hasValue() || {asks})"

    is_first = f"!{people.IS_ACCOUNT} && {may_get_gpus('t')} && ({cel.CREATE} || !{may_get_gpus('o')})"
    due = f"({_named_in('o')} != '' ? {_named_in('o')} : {is_first} ? {people.USER} : '')"
    old = f"{cel.CREATE} ? dyn({{}}) : {_template_of('oldObject')}"
    bound = f"[{_template_of('object')}].exists(t, [{old}].exists(o, {_named_in('t')} != {due}))"
    return cel.WorkloadTerm(f"!{people.IS_CONTROLLER} && {bound}")


_IS_CHANGED = f"!({cel.CREATE}) && {_named_in('object')} != {_named_in('oldObject')}"


def could_deny(effective: Effective, resolver: Resolver) -> Iterator[str]:
    if effective.per_user is not None:
        yield from (
            cel.NEW_GPU_POD,
            f"{_IS_CHANGED} && (hasGpu || hasClaims)",
            _workload_term(effective.gives_gpus, resolver),
        )


RULE = Rule(
    mutate=mutate,
    mutates_when_observed=True,
    overwrites=_named,
    mutate_workload=mutate_workload,
    codes=(_MISMATCH,),
    check=check,
    check_update=check_update,
    check_workload=check_workload,
    could_deny=could_deny,
    further_updates=(_IS_CHANGED,),
)
