"""Run the rules. The service, `check` and `audit` all get their answers here."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from migwarden import names
from migwarden.admission import container_changes, reapply
from migwarden.admission.authorship import Written
from migwarden.admission.claim_review import ClaimReview
from migwarden.admission.facts import Facts
from migwarden.admission.patch import Edit
from migwarden.admission.review import Context, Review, Update
from migwarden.admission.rule import Rule
from migwarden.admission.rules import API_SERVER_CHANGES, LOCKABLE, RULES, gpu_grants
from migwarden.errors import printable
from migwarden.kube import refusals
from migwarden.kube.pod import Pod
from migwarden.kube.templated import Templated
from migwarden.kube.violation import Violation
from migwarden.policy.effective import Effective

_UNDER_LOCKS = tuple(rule for rule in RULES if rule.gives_defaults or rule.mutates_when_observed)
_WHEN_OBSERVED = tuple(rule for rule in RULES if rule.mutates_when_observed)


class Mutation(msgspec.Struct, gc=False):
    patch: Sequence[dict[str, Any]] = ()
    changes: Iterable[str] = ()
    warnings: Sequence[str] = ()
    # In observe mode, what enforcing would refuse. These are among the warnings too.
    observed: Sequence[Violation] = ()


def mutation(review: Review, written: Written | None = None) -> Mutation:
    """What the mutating webhook answers, in the namespace's mode. It changes the review's pod too."""
    if review.update:
        return _of_update(review, review.update)
    if not review.effective.observe:
        edit = mutate(review, written)
        return Mutation(edit.patch, edit.changes, edit.warnings)
    edit = _while_observed(review, written)
    enforced = denials(review)
    review.facts = review.facts.once_enforced(review.effective)
    changes = mutate(review, written).changes
    refused = (*violations(review), *kubernetes_refusals(review.pod, review.facts, review.effective))
    observed = [violation for violation in refused if violation not in enforced]
    warnings = [*edit.warnings, *would_deny("this pod", observed)]
    if not review.facts.is_counted:
        warnings.append("migwarden could not count this namespace's GPUs, so this pod may be over the grant")
    if changes:
        warnings.append(printable(f"migwarden would change this pod: {'; '.join(changes)}"))
    return Mutation(edit.patch, edit.changes, warnings, observed)


def denials(review: Review) -> list[Violation]:
    """What the validating webhook answers. In observe mode, only locked rules deny."""
    if not review.effective.observe:
        return violations(review)
    if not review.effective.locked_workloads:
        return []
    locked = Review(review.pod, review.effective.under_locks, review.resolver, review.facts, review.update)
    return violations(locked, LOCKABLE)


def mutate(review: Review, written: Written | None = None) -> Edit:
    """Change a new pod, whatever the mode."""
    edit = Edit(review, written)
    container_changes.undo(API_SERVER_CHANGES, edit)
    return _edited(edit, RULES)


def _while_observed(review: Review, written: Written | None) -> Edit:
    """A pod gets defaults only if a locked rule would deny it without them."""
    if not denials(review):
        return _edited(Edit(review, written), _WHEN_OBSERVED)
    effective, review.effective = review.effective, review.effective.under_locks
    edit = _edited(Edit(review, written), _UNDER_LOCKS)
    review.effective = effective
    return edit


def _edited(edit: Edit, rules: Iterable[Rule]) -> Edit:
    for rule in rules:
        if rule.mutate:
            rule.mutate(edit.review, edit)
    edit.finish()
    return edit


def violations(review: Review, rules: Iterable[Rule] = RULES) -> list[Violation]:
    """What a pod or its update breaks, whatever the mode."""
    if update := review.update:
        return [violation for rule in rules if rule.check_update for violation in rule.check_update(review, update)]
    return [violation for rule in rules if rule.check for violation in rule.check(review)]


def over_caps(review: Review | ClaimReview) -> list[Violation]:
    """All that depends on which other pods and claims there are."""
    return list(gpu_grants.check(review) if isinstance(review, Review) else gpu_grants.check_claim(review))


def workload_patch(context: Context, workload: Templated, old: Templated | None) -> list[dict[str, Any]]:
    return [step for rule in RULES if rule.mutate_workload for step in rule.mutate_workload(context, workload, old)]


def workload_violations(context: Context, workload: Templated, old: Templated | None) -> list[Violation]:
    return [found for rule in RULES if rule.check_workload for found in rule.check_workload(context, workload, old)]


def claim_mutation(review: ClaimReview) -> Mutation:
    """What the mutating webhook answers. It changes the review's claim too."""
    patch = [step for rule in RULES if rule.mutate_claim for step in rule.mutate_claim(review)]
    for step in patch:
        review.claim.metadata.annotations = step["value"]
    observed = claim_violations(review) if review.effective.observe and not review.old else []
    return Mutation(patch, (), would_deny("this claim", observed), observed)


def claim_violations(review: ClaimReview) -> list[Violation]:
    """What a claim or its update breaks, whatever the mode."""
    checks = (rule.check_claim_update if review.old else rule.check_claim for rule in RULES)
    return [violation for check in checks if check for violation in check(review)]


def kubernetes_refusals(pod: Pod, facts: Facts, effective: Effective | None) -> list[Violation]:
    """By LimitRanges and quotas, except for the GPU keys of our own quota: the grant speaks for those."""
    granted = {kind.resource for kind in (effective.gpu_quotas if effective else ())}
    by_quotas = refusals.by_quotas(pod, facts.quotas)
    return [
        *refusals.by_limit_ranges(pod, facts.limit_ranges),
        *(refusal for refusal in by_quotas if not (refusal.quota in names.QUOTA_NAMES and refusal.resource in granted)),
    ]


def would_deny(what: str, observed: Iterable[Violation]) -> list[str]:
    return [f"migwarden would deny {what}: {violation}" for violation in observed]


def _of_update(review: Review, update: Update) -> Mutation:
    """The API server would refuse any other patch here, and the pod could never lose its finalizers."""
    observed = []
    if review.effective.observe:
        enforced = denials(review)
        observed = [violation for violation in violations(review) if violation not in enforced]
    elif update.subresource == "ephemeralcontainers":
        return Mutation(_ephemeral_patch(review, update.old))
    patch = [] if update.subresource else reapply.patch(review, update.old)
    return Mutation(patch, (), would_deny("this pod", observed), observed)


def _ephemeral_patch(review: Review, old: Pod) -> list[dict[str, Any]]:
    edit, before = Edit(review), {container.name for container in old.spec.ephemeral_containers}
    edit.containers = [
        (f"/spec/ephemeralContainers/{index}", container)
        for index, container in enumerate(review.pod.spec.ephemeral_containers)
        if container.name not in before
    ]
    for rule in RULES:
        if rule.mutate and rule.mutates_ephemeral:
            rule.mutate(review, edit)
    return edit.patch
