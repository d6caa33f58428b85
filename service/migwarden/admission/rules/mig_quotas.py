"""Where `gpus` is not set, a MIG profile needs a ResourceQuota that counts it.

Reads every container's GPU requests and limits, and what quota scopes read.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from migwarden.admission import cel
from migwarden.admission.quota_counts import Standing, standings
from migwarden.admission.rule import Effective, Resolver, Review, Rule, Update, Violation
from migwarden.gpus.kinds import Kind
from migwarden.kube import totals
from migwarden.kube.pod import Pod

NO_QUOTA = "mig-no-quota"
NOT_READY = "quota-not-ready"


def check(review: Review) -> Iterator[Violation]:
    for kind, standing in standings(review).items() if review.gpus else ():
        if standing is Standing.AWAITED:
            message = f"{review.asks_for(kind)}, but the quota that counts it is not in force yet; try again."
            yield review.violation(NOT_READY, message)
        elif standing is Standing.UNCOUNTED:
            message = f"{review.asks_for(kind)}, but no ResourceQuota in {review.place} counts it."
            yield review.violation(NO_QUOTA, f"{message} {_way_out(review, kind)}", None, kind.resource)


def check_update(review: Review, update: Update) -> Iterator[Violation]:
    """A pod that is given activeDeadlineSeconds leaves every NotTerminating quota."""
    pod = review.pod
    if update.old.spec.active_deadline_seconds is not None or review.effective.gpus is not None:
        return
    before = Pod(pod.metadata, replace(pod.spec, active_deadline_seconds=None))
    for kind in review.holdings.total:
        naming = [quota for quota in review.facts.quotas if kind.is_mig and kind.quota_key in quota.spec.hard]
        if any(quota.covers(before) for quota in naming) and not any(quota.covers(pod) for quota in naming):
            message = f"with activeDeadlineSeconds, no ResourceQuota in {review.place} would count the pod's {kind}."
            yield review.violation(NO_QUOTA, f"{message} Delete the pod instead.")


def _way_out(review: Review, kind: Kind) -> str:
    key = kind.quota_key
    for quota in review.facts.quotas:
        if key in quota.spec.hard:
            return f'The quota "{quota.metadata.name}" names it, but its scopes leave this pod out.'
        for wrong in (kind.resource, f"limits.{kind}"):
            if wrong in quota.spec.hard:
                name = quota.metadata.name
                return f'The quota "{name}" has the key {wrong}, which Kubernetes ignores; rename it to {key}.'
    counted = {
        other.resource
        for quota in review.facts.quotas
        for name in quota.status.hard
        if (other := Kind(name.removeprefix("requests."))).is_mig and other.quota_key == name
        if totals.amount(quota.status.hard, name)
    }
    others = f"Its quotas name: {', '.join(sorted(counted))}. " if counted else ""
    return f"{others}It needs a grant under `gpus` in the policy, or a quota with the key {key}."


def could_deny(effective: Effective, resolver: Resolver) -> tuple[str, ...]:
    return cel.NEW_MIG_POD, cel.GETS_DEADLINE


RULE = Rule(codes=(NO_QUOTA, NOT_READY), check=check, check_update=check_update, could_deny=could_deny)
