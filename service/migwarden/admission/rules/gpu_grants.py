"""GPU grants and the caps beside them: `gpus` with its loans, `gpuLimit`, `perUser` and `borrow`.

Reads every container's GPU requests and limits, spec.priorityClassName, and the annotation that names the person.
A pod is judged together with the claims that will be made for it, and each claim again when it is made.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from migwarden.admission import cap_advice, caps, cel
from migwarden.admission.caps import Cap, CapKey
from migwarden.admission.rule import ClaimReview, Effective, Resolver, Review, Rule, Violation
from migwarden.gpus import amounts, holders
from migwarden.gpus.amounts import SLICES
from migwarden.gpus.holders import Holder
from migwarden.gpus.kinds import Amounts, Kind

CODES: dict[CapKey, str] = {
    "gpus": "gpu-over-grant",
    "gpuLimit": "department-over-limit",
    "perUser": "user-over-limit",
    "borrow": "borrow-over-limit",
}

_Asking = Review | ClaimReview
# A code, sentences, where the cap is set, and its key.
_Reason = tuple[str, str, str, Kind]


def check(review: Review) -> Iterable[Violation]:
    return _violations(review, review.brings) if review.gpus else ()


def check_claim(review: ClaimReview) -> Iterable[Violation]:
    return _violations(review, review.demand.counted) if review.demand.counted and not review.is_its_pods else ()


def _violations(review: _Asking, gpus: Amounts) -> Iterator[Violation]:
    holder = review.holder
    reasons = list(_reasons(review, holder, gpus))
    for number, (code, message, set_in, key) in enumerate(reasons, 1):
        advice = (
            cap_advice.ways_out(review, replace(holder, counts=holders.counts_of(gpus)))
            if number == len(reasons)
            else ""
        )
        yield review.violation(code, f"{message} {advice}".strip(), set_in, key.resource)


def _reasons(review: _Asking, holder: Holder, gpus: Amounts) -> Iterator[_Reason]:
    facts = review.facts
    for cap in caps.caps_of(holder, review.effective, facts.tally, facts.now):
        exceeded = cap.exceeded_by(gpus)
        ungranted = [key for key in exceeded if cap.key == "gpus" and not _is_granted(review.effective, cap, key)]
        for kind in ungranted:
            yield _not_granted(review, cap, kind)
        if ungranted:
            return
        # A profile's own count says more than the slices that it comes to.
        for key in [key for key in exceeded if key != SLICES] or exceeded:
            yield _over(review, holder, gpus, cap, key)
        for kind in facts.tally.wanted_back.intersection(gpus) if cap.key == "borrow" and not exceeded else ():
            why = "borrowers are giving that kind back to a pod that is granted it; try again in a minute"
            yield CODES["borrow"], f"exceeded quota: {review.asks_for(kind)}, but {why}.", "", kind


def _is_granted(effective: Effective, cap: Cap, key: Kind) -> bool:
    """What is lent away still is."""
    return key == SLICES or bool(cap.limit.get(key) or (effective.gpus or {}).get(key))


def _not_granted(review: _Asking, cap: Cap, kind: Kind) -> _Reason:
    granted = ", ".join(f"{key} ({count})" for key, count in amounts.as_written(cap.limit).items() if count)
    instead = f"It may use: {granted}." if granted else "It may use no GPU."
    message = f"{review.asks_for(kind)}, which {review.place} is not granted. {instead}"
    return "mig-not-granted" if kind.is_mig else "gpu-not-granted", message, review.set_in("gpus"), kind


def _over(review: _Asking, holder: Holder, gpus: Amounts, cap: Cap, key: Kind) -> _Reason:
    effective, limit, asked = review.effective, cap.limit.get(key, 0), amounts.measure(gpus, key)
    if key == SLICES:
        profiles = (kind for kind in gpus if kind.slices)
        asks, most = f"{review.asks_for(*profiles)} ({amounts.spell(asked, key)})", amounts.spell(limit, key)
    else:
        asks, most = review.asks_for(key), str(limit)
    noun = "claim" if holder.is_claim else "pod"
    has_loans = cap.key == "gpus" and limit != (effective.gpus or {}).get(key, 0)
    bound, whose = {
        "gpus": (f"{review.place} is granted {most}{' while its loans run' * has_loans}", "its pods"),
        "gpuLimit": (f'the department "{effective.department}" may hold {most} at a time', "its projects"),
        "perUser": (f"one person may hold {most} in {review.place}", f'the pods of "{holder.person}"'),
        "borrow": (f"{review.place} may borrow {most}", "its borrowers"),
    }[cap.key]
    if asked <= limit:
        who = cap_advice.who_holds(review, holder, cap, key)
        state = f"of which {whose} hold {amounts.measure(cap.used, key)}. {who}"
    else:
        state = f"so the {noun} {'does not' if cap.key == 'gpus' and effective.loans else 'can never'} fit."
    # Kubernetes' own words, by which workflow engines know to wait and retry.
    return CODES[cap.key], f"exceeded quota: {asks}, but {bound}, {state}".strip(), caps.set_in(cap.key, effective), key


def could_deny(effective: Effective, resolver: Resolver) -> Iterator[str]:
    if effective.gpus is not None or effective.department_limit or effective.per_user:
        yield cel.NEW_GPU_POD
    elif effective.borrow is not None:
        yield cel.NEW_BORROWER
    if effective.caps_gpus:
        yield cel.NEW_GPU_CLAIM


RULE = Rule(
    codes=("mig-not-granted", "gpu-not-granted", *CODES.values()),
    check=check,
    check_claim=check_claim,
    could_deny=could_deny,
)
