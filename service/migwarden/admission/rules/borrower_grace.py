"""A borrower has to leave soon, so its grace period is capped.

Reads spec.priorityClassName and terminationGracePeriodSeconds.
"""

from collections.abc import Iterator

from migwarden import names
from migwarden.admission import cel
from migwarden.admission.rule import Edit, Effective, Resolver, Review, Rule, Violation

_LONGEST = names.BORROWER_GRACE_SECONDS
_TOO_LONG = "borrower-grace-period"


def _would_linger(review: Review) -> bool:
    spec = review.pod.spec
    return (
        spec.termination_grace_period_seconds > _LONGEST
        and spec.priority_class_name == names.BORROWED_CLASS
        and bool(review.gpus)
        and review.effective.borrow is not None
    )


def mutate(review: Review, edit: Edit) -> None:
    if _would_linger(review):
        review.pod.spec.termination_grace_period_seconds = _LONGEST
        edit.add("/spec/terminationGracePeriodSeconds", _LONGEST)
        edit.note(f"terminationGracePeriodSeconds={_LONGEST}", review.effective.scope_of("borrow"))
        edit.warnings.append(f"This pod borrows its GPU, so it gets only {_LONGEST} s to stop when it is evicted.")


def check(review: Review) -> Iterator[Violation]:
    if _would_linger(review):
        message = f"a pod that borrows may have a terminationGracePeriodSeconds of at most {_LONGEST}."
        yield review.violation(_TOO_LONG, message, review.set_in("borrow"))


def could_deny(effective: Effective, resolver: Resolver) -> tuple[str, ...]:
    return () if effective.borrow is None else (cel.NEW_BORROWER,)


RULE = Rule(
    mutate=mutate,
    overwrites=lambda pod: pod.spec.termination_grace_period_seconds,
    codes=(_TOO_LONG,),
    check=check,
    could_deny=could_deny,
)
