"""Time limits: a GPU pod's activeDeadlineSeconds, from the `runtime` of its workload type.

Reads labels, owners and spec.activeDeadlineSeconds. Kubernetes lets no update raise or remove that.
"""

from collections.abc import Iterator

from migwarden.admission import cel
from migwarden.admission.rule import Edit, Effective, Resolver, Review, Rule, Violation
from migwarden.policy.inheritance import Setting
from migwarden.policy.values import seconds, spell_duration
from migwarden.policy.workloads import WorkloadRule

_KEY = "runtime"


def maxima(review: Review) -> list[tuple[WorkloadRule, Setting]]:
    return [(rule, bounds["max"]) for rule, bounds in review.workload_rules() if rule.key == _KEY]


def mutate(review: Review, edit: Edit) -> None:
    types, spec = review.effective.workloads, review.pod.spec
    if not (types and review.gpus):
        return
    default = None if review.is_lifted(_KEY) else types[review.workload_type].defaults.get(_KEY)
    limits = [*filter(None, [default]), *(most for _, most in maxima(review))]
    if limits and spec.active_deadline_seconds is None:
        shortest = min(limits, key=lambda limit: seconds(limit.value))
        spec.active_deadline_seconds = seconds(shortest.value)
        edit.add("/spec/activeDeadlineSeconds", spec.active_deadline_seconds)
        edit.note(f"activeDeadlineSeconds={spec.active_deadline_seconds}", ".".join(shortest.scope))
    if limits and (deadline := spec.active_deadline_seconds or 0) > 0:
        edit.warnings.append(
            f"This pod will be stopped {spell_duration(deadline)} after it starts. That cannot be extended later."
        )


def check(review: Review) -> Iterator[Violation]:
    deadline = review.pod.spec.active_deadline_seconds
    for rule, most in maxima(review) if review.gpus else ():
        if deadline is None or deadline > seconds(most.value):
            found = "is not set" if deadline is None else f"is {deadline} ({spell_duration(deadline)})"
            pods = "every GPU pod" if rule.type == "all" else f"a GPU pod of type {rule.type}"
            demand = f"at most {seconds(most.value)} ({most.value})"
            message = f"the pod's activeDeadlineSeconds {found}, and for {pods} it must be {demand}."
            yield review.violation("workload-max", message, ".".join((*most.scope, *rule.path)), _KEY)


def could_deny(effective: Effective, resolver: Resolver) -> Iterator[str]:
    return (cel.of_type(rule.type, cel.NEW_GPU_POD) for rule in effective.rules if rule.key == _KEY)


RULE = Rule(
    mutate=mutate, codes=("workload-max",), check=check, could_deny=could_deny, lockable=True, gives_defaults=True
)
