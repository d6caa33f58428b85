"""Rules 4 and 5: a pod gets its tier's class or the GPU class, and may not name a better one.

Reads spec.priorityClassName, priority and preemptionPolicy, which the API server has filled in by now.
"""

from collections.abc import Iterator

from migwarden.admission.edit import Edit
from migwarden.admission.review import Review, Violation


def _named_class(review: Review) -> str:
    """Empty if the pod names none. Under a global default no pod arrives without a name, so that one is none."""
    name = review.pod.spec.priority_class_name
    live = review.facts.classes.get(name)
    return "" if live and live.global_default else name


def mutate(review: Review, edit: Edit) -> None:
    effective, spec = review.effective, review.pod.spec
    tier = effective.tier_class
    if _named_class(review) not in ("", tier.name if tier else ""):
        return
    for due in (effective.ceiling(gpu=bool(review.gpus)), tier):
        # A class is missing for a moment while it is replaced, and a pod that named it would be refused.
        live = review.facts.classes.get(due.name) if due else None
        if due is None or live is None or (tier is None and live.value <= spec.priority):
            continue
        if due.name != spec.priority_class_name:
            # All three at once: if the API server had to fill two in again, it would call us a second time.
            spec.priority_class_name, spec.priority, spec.preemption_policy = (
                due.name,
                live.value,
                live.preemption_policy,
            )
            edit.add("/spec/priorityClassName", due.name)
            edit.add("/spec/priority", live.value)
            edit.add("/spec/preemptionPolicy", live.preemption_policy)
            scope = f"tiers.{effective.tier}" if due is tier else effective.scope_of("gpuClass")
            edit.note(f"priorityClassName={due.name}", scope)
        return


def violations(review: Review) -> Iterator[Violation]:
    effective, spec = review.effective, review.pod.spec
    tier, due = effective.tier_class, effective.ceiling(gpu=bool(review.gpus))
    name = _named_class(review)
    if name in ("", tier and tier.name, due and due.name, *effective.allow_priority_classes):
        return
    if review.is_lifted("priority"):
        return
    ceiling = due.value if due else 0
    way_out = "Remove priorityClassName, or have the class added to allowPriorityClasses."
    if tier is None:
        own = review.resolver.classes.get(name)
        if own and own.value > ceiling:
            message = f'the pod names the class "{name}" ({own.value}), but {review.place} has no tier. {way_out}'
            yield review.violation("priority-above-tier", message)
    elif spec.priority > ceiling:
        message = f'the pod names the class "{name}" ({spec.priority}), above the {ceiling} that it is due. {way_out}'
        set_in = f"tiers.{effective.tier}.priority" if due is tier else review.set_in("gpuClass")
        yield review.violation("priority-above-tier", message, set_in)
    elif not tier.preempts and spec.preemption_policy != "Never":
        message = f'the pod names the class "{name}", which evicts other pods, and this tier may not. {way_out}'
        yield review.violation("priority-preempts", message, f"tiers.{effective.tier}.preempts")
