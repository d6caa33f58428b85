"""The rules, in the order in which they run."""

from migwarden.admission import (
    cpu_limits,
    device_guard,
    gpu_quota,
    kubernetes_refusals,
    limit_defaults,
    ndots,
    node_pools,
    priority,
    workload_defaults,
    workload_rules,
)
from migwarden.admission.authorship import Authorship, Written
from migwarden.admission.edit import Edit
from migwarden.admission.facts import with_own_pair
from migwarden.admission.pod import Pod
from migwarden.admission.review import Review, Violation
from migwarden.errors import printable


def mutate(review: Review, written: Written | None = None) -> Edit:
    """Change a new pod, in place too. `written` stands in for managedFields where the pod has none yet."""
    edit = Edit(review.pod)
    authorship = Authorship(review, edit, written)
    limit_defaults.fill(review, edit)
    # These may give the pod a GPU, which all the rest must see.
    workload_defaults.mutate(review, edit, authorship)
    limit_defaults.fit(review, edit, authorship)
    device_guard.mutate(review, edit)
    priority.mutate(review, edit)
    ndots.mutate(review, edit)
    node_pools.mutate(review, edit)
    # Last, because it asks which quotas cover the final pod.
    cpu_limits.mutate(review, edit)
    edit.finish()
    return edit


def violations(review: Review) -> list[Violation]:
    """Why a new pod is denied, judged as it stands: mutation may not have happened."""
    return [
        *gpu_quota.violations(review),
        *device_guard.violations(review, review.pod.all_containers),
        *priority.violations(review),
        *node_pools.violations(review),
        *workload_rules.violations(review),
    ]


def update_violations(review: Review, old: Pod, *, resize: bool) -> list[Violation]:
    """Only what the update itself brings is judged, so a pod that outlived its grant can still finish and go."""
    if resize:
        return list(workload_rules.resize_violations(review, old))
    before = {(each.name, each.image) for each in (*old.all_containers, *old.spec.ephemeral_containers)}
    now = (*review.pod.all_containers, *review.pod.spec.ephemeral_containers)
    fresh = [each for each in now if (each.name, each.image) not in before]
    return [*device_guard.violations(review, fresh), *workload_rules.image_violations(review, fresh)]


def observe(review: Review, written: Written | None = None) -> tuple[list[str], list[Violation]]:
    """The changes and refusals that enforcing would bring, with the namespace's pair in place."""
    review.facts = with_own_pair(review.facts, review.effective)
    changes = mutate(review, written).changes
    return changes, [*violations(review), *kubernetes_refusals.by_limits_and_quotas(review.pod, review.facts)]


def observe_warnings(changes: list[str], found: list[Violation]) -> list[str]:
    warnings = [f"migwarden would deny this pod: {violation}" for violation in found]
    return [*warnings, printable(f"migwarden would change this pod: {'; '.join(changes)}")] if changes else warnings
