"""GPU grants and the caps beside them: `gpus` with its loans, `gpuLimit`, `perUser` and `borrow`.

Reads every container's GPU requests and limits, spec.priorityClassName, and the annotation that names the person.
"""

from collections.abc import Iterator

from migwarden.admission import cap_advice, caps, cel
from migwarden.admission.caps import Cap, CapKey
from migwarden.admission.rule import Effective, Resolver, Review, Rule, Violation
from migwarden.gpus import amounts
from migwarden.gpus.amounts import SLICES
from migwarden.gpus.holders import Holder
from migwarden.gpus.kinds import Kind

CODES: dict[CapKey, str] = {
    "gpus": "gpu-over-grant",
    "gpuLimit": "department-over-limit",
    "perUser": "user-over-limit",
    "borrow": "borrow-over-limit",
}

# A code, sentences, where the cap is set, and its key.
_Reason = tuple[str, str, str, Kind]


def check(review: Review) -> Iterator[Violation]:
    if not review.gpus:
        return
    holder = review.holder
    reasons = list(_reasons(review, holder))
    for number, (code, message, set_in, key) in enumerate(reasons, 1):
        advice = cap_advice.ways_out(review, holder) if number == len(reasons) else ""
        yield review.violation(code, f"{message} {advice}".strip(), set_in, key.resource)


def _reasons(review: Review, holder: Holder) -> Iterator[_Reason]:
    facts = review.facts
    for cap in caps.caps_of(holder, review.effective, facts.tally, facts.now):
        exceeded = cap.exceeded_by(review.gpus)
        ungranted = [key for key in exceeded if cap.key == "gpus" and not _is_granted(review.effective, cap, key)]
        for kind in ungranted:
            yield _not_granted(review, cap, kind)
        if ungranted:
            return
        # A profile's own count says more than the slices that it comes to.
        for key in [key for key in exceeded if key != SLICES] or exceeded:
            yield _over(review, holder, cap, key)
        for kind in facts.tally.wanted_back.intersection(review.gpus) if cap.key == "borrow" and not exceeded else ():
            why = "borrowers are giving that kind back to a pod that is granted it; try again in a minute"
            yield CODES["borrow"], f"exceeded quota: {review.asks_for(kind)}, but {why}.", "", kind


def _is_granted(effective: Effective, cap: Cap, key: Kind) -> bool:
    """What is lent away still is."""
    return key == SLICES or bool(cap.limit.get(key) or (effective.gpus or {}).get(key))


def _not_granted(review: Review, cap: Cap, kind: Kind) -> _Reason:
    granted = ", ".join(f"{key} ({count})" for key, count in amounts.as_written(cap.limit).items() if count)
    instead = f"It may use: {granted}." if granted else "It may use no GPU."
    message = f"{review.asks_for(kind)}, which {review.place} is not granted. {instead}"
    return "mig-not-granted" if kind.is_mig else "gpu-not-granted", message, review.set_in("gpus"), kind


def _over(review: Review, holder: Holder, cap: Cap, key: Kind) -> _Reason:
    effective, limit, asked = review.effective, cap.limit.get(key, 0), amounts.measure(review.gpus, key)
    if key == SLICES:
        profiles = (kind for kind in review.gpus if kind.slices)
        asks, most = f"{review.asks_for(*profiles)} ({amounts.spell(asked, key)})", amounts.spell(limit, key)
    else:
        asks, most = review.asks_for(key), str(limit)
    has_loans = cap.key == "gpus" and limit != (effective.gpus or {}).get(key, 0)
    bound, whose = {
        "gpus": (f"{review.place} is granted {most}{' while its loans run' * has_loans}", "its pods"),
        "gpuLimit": (f'the department "{effective.department}" may hold {most} at a time', "its projects"),
        "perUser": (f"one person may hold {most} in {review.place}", f'the pods of "{holder.person}"'),
        "borrow": (f"{review.place} may borrow {most}", "its borrowers"),
    }[cap.key]
    if asked <= limit:
        holders = cap_advice.who_holds(review, holder, cap, key)
        state = f"of which {whose} hold {amounts.measure(cap.used, key)}. {holders}"
    else:
        state = "so the pod does not fit." if cap.key == "gpus" and effective.loans else "so the pod can never fit."
    # Kubernetes' own words, by which workflow engines know to wait and retry.
    return CODES[cap.key], f"exceeded quota: {asks}, but {bound}, {state}".strip(), caps.set_in(cap.key, effective), key


def could_deny(effective: Effective, resolver: Resolver) -> Iterator[str]:
    bounded = {*(effective.department_limit or ()), *(effective.per_user or ())}
    if effective.gpus is not None or any(key != SLICES and not key.is_mig for key in bounded):
        yield cel.NEW_GPU_POD
    elif bounded:
        yield cel.NEW_MIG_POD
    if effective.gpus is None and effective.borrow is not None:
        yield cel.NEW_BORROWER


RULE = Rule(codes=("mig-not-granted", "gpu-not-granted", *CODES.values()), check=check, could_deny=could_deny)
