"""Where `gpus` is not set: how a namespace's own quotas stand towards each MIG profile that a pod holds."""

from enum import IntEnum, auto

from migwarden.admission.review import Review
from migwarden.gpus.kinds import Kind


class Standing(IntEnum):
    COUNTED = auto()
    # No quota names it.
    UNCOUNTED = auto()
    # A quota names it, and Kubernetes has not taken that up yet.
    AWAITED = auto()


def standings(review: Review) -> dict[Kind, Standing]:
    if review.effective.gpus is not None:
        return {}
    return {kind: _standing(review, kind.quota_key) for kind in review.holdings.total if kind.is_mig}


def _standing(review: Review, key: str) -> Standing:
    covering = [quota for quota in review.facts.quotas if quota.covers(review.pod)]
    if any(key in quota.status.hard and key in quota.status.used for quota in covering):
        return Standing.COUNTED
    return Standing.AWAITED if any(key in quota.spec.hard for quota in covering) else Standing.UNCOUNTED
