"""A claim counts as what an annotation says that only migwarden writes, and gets no other GPUs than those.

Reads that annotation, and the devices in status.allocation.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from migwarden import names
from migwarden.admission import cel
from migwarden.admission.rule import ClaimReview, Effective, Resolver, Rule, Violation
from migwarden.gpus import claims, kinds
from migwarden.kube.dra import Claim

_KEY = names.COUNTED_ANNOTATION
_MISMATCH = "claim-count-mismatch"


def _written(claim: Claim) -> str:
    return claim.metadata.annotations.get(_KEY, "")


def _due(review: ClaimReview) -> str:
    if review.old:
        return _written(review.old)
    return msgspec.json.encode(record).decode() if (record := review.record) else ""


def mutate_claim(review: ClaimReview) -> Iterator[dict[str, Any]]:
    """In an update, it only puts back what a manifest lacks."""
    written = _written(review.claim)
    if review.effective.caps_gpus and not (review.old and written) and (due := _due(review)) != written:
        others = {key: value for key, value in review.claim.metadata.annotations.items() if key != _KEY}
        yield {"op": "add", "path": "/metadata/annotations", "value": others | {_KEY: due} if due else others}


def check_claim(review: ClaimReview) -> Iterator[Violation]:
    if review.effective.caps_gpus and _written(review.claim) != _due(review):
        advice = "Leave it as it is." if review.old else "Its DeviceClass may have just changed; try again."
        yield review.violation(_MISMATCH, f"the annotation {_KEY} is not the one that migwarden sets. {advice}")


def check_claim_update(review: ClaimReview) -> Iterator[Violation]:
    """A class is not fixed, so only the devices themselves show that a claim gets what it was counted as."""
    yield from check_claim(review)
    claim, old = review.claim, review.old
    if old is None or old.allocated or not review.effective.caps_gpus:
        return
    record = claims.Record.of(old) or claims.Record(claims.as_record(claims.demand(old.spec, claims.Classes()).counted))
    got: Counter[str] = Counter()
    for result in (result for result in claim.allocated if result.driver == kinds.DRA_DRIVER):
        name = claim.spec.class_of(result)
        if name not in review.effective.device_classes and claims.by_class(name).resource not in record.gpus:
            got[str(review.devices.get((result.pool, result.device), "a device of unknown kind"))] += 1
    for kind, count in got.items():
        if count > (counted := record.gpus.get(kind, 0)):
            message = (
                f"the claim would get {count} x {kind}, and was counted with {counted} of those. "
                "Its DeviceClass has changed, or selects other GPUs than it seems to. Create the claim again."
            )
            yield review.violation(_MISMATCH, message)


def _written_in(claim: str) -> str:
    return f"{claim}.metadata.?annotations[?'{_KEY}'].orValue('')"


IS_CHANGED = cel.ClaimTerm(f"{_written_in('object')} != ({cel.CREATE} ? '' : {_written_in('oldObject')})")
_GETS_GPUS = cel.ClaimTerm(
    f"!({cel.CREATE}) && !oldObject.?status.?allocation.hasValue() && object.?status.?allocation.?devices.?results"
    f".orValue([]).exists(r, r.driver == {cel.literal(kinds.DRA_DRIVER)})"
)


def could_deny(effective: Effective, resolver: Resolver) -> tuple[str, ...]:
    return (cel.NEW_GPU_CLAIM, IS_CHANGED, _GETS_GPUS) if effective.caps_gpus else ()


RULE = Rule(
    mutate_claim=mutate_claim,
    codes=(_MISMATCH,),
    check_claim=check_claim,
    check_claim_update=check_claim_update,
    could_deny=could_deny,
)
