"""The caps that a pod's GPUs count against, and what is used of each."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Literal

import msgspec

from migwarden.admission.tally import Tally
from migwarden.gpus import amounts
from migwarden.gpus.holders import Holder
from migwarden.gpus.kinds import Amounts, Kind
from migwarden.policy.effective import Effective

CapKey = Literal["gpus", "gpuLimit", "perUser", "borrow"]


class Cap(msgspec.Struct, gc=False):
    # Its key in the policy.
    key: CapKey
    limit: Amounts
    used: Mapping[Kind, int]

    def bounds(self, gpus: Amounts) -> Iterator[Kind]:
        """The keys that these GPUs count against. A kind that a grant or `borrow` omits is among them, at 0."""
        for kind in gpus:
            # Devices that are counted by class are beside the grant.
            if kind in self.limit or (self.key in ("gpus", "borrow") and kind.device_class is None):
                yield kind
        if amounts.SLICES in self.limit and any(kind.slices for kind in gpus):
            yield amounts.SLICES

    def room(self, key: Kind) -> int:
        return self.limit.get(key, 0) - amounts.measure(self.used, key)

    def exceeded_by(self, gpus: Amounts) -> list[Kind]:
        return [key for key in self.bounds(gpus) if amounts.measure(gpus, key) > self.room(key)]

    def covers(self, holder: Holder, person: str, effective: Effective) -> bool:
        """For a holder of the same namespace. `person` is whose cap this is, if it is a person's."""
        if self.key == "perUser":
            return holder.person == person
        return is_borrowing(holder, effective) == (self.key == "borrow")


def set_in(key: CapKey, effective: Effective) -> str:
    return f"departments.{effective.department}.{key}" if key == "gpuLimit" else f"{effective.scope_of(key)}.{key}"


def is_borrowing(holder: Holder, effective: Effective) -> bool:
    return holder.borrows and effective.borrow is not None


def against_grant(namespace: str, effective: Effective, tally: Tally) -> Mapping[Kind, int]:
    own, borrowed = (tally.in_namespace(namespace, borrowers=borrowers) for borrowers in (False, True))
    return amounts.plus(dict(own), dict(borrowed)) if borrowed and effective.borrow is None else own


def caps_of(holder: Holder, effective: Effective, tally: Tally, moment: datetime) -> list[Cap]:
    """What the tally has of this very holder is not counted as used."""
    namespace, caps = holder.namespace, []
    if holder.borrows and effective.borrow is not None:
        caps.append(Cap("borrow", effective.borrow, tally.in_namespace(namespace, borrowers=True)))
    else:
        if (grant := effective.grant_at(moment)) is not None:
            caps.append(Cap("gpus", grant, against_grant(namespace, effective, tally)))
        if effective.department_limit:
            caps.append(Cap("gpuLimit", effective.department_limit, tally.in_department(effective.department or "")))
    if effective.per_user and holder.person:
        caps.append(Cap("perUser", effective.per_user, tally.of_person(namespace, holder.person)))
    for cap in caps if holder in tally else ():
        cap.used = amounts.plus(dict(cap.used), {kind: -count for kind, count in holder.gpus.items()})
    return caps


def beyond_quotas(
    holder: Holder, effective: Effective, tally: Tally, moment: datetime, *, has_claims: bool = False
) -> Iterator[tuple[Cap, Kind]]:
    """The bounds on this holder that the namespace's ResourceQuota does not state. That counts claims by class."""
    for cap in caps_of(holder, effective, tally, moment) if effective.shares or has_claims else ():
        for key in cap.bounds(holder.gpus):
            is_stated = cap.key in ("gpus", "borrow") and cap.limit.get(key, 0) == effective.gpu_quotas.get(key)
            if (has_claims or not is_stated) and cap.limit.get(key) != amounts.ANY:
                yield cap, key


def is_capped(holder: Holder, gpus: Amounts, effective: Effective, moment: datetime) -> bool:
    return any(next(cap.bounds(gpus), None) for cap in caps_of(holder, effective, _EMPTY, moment))


def fits(holder: Holder, effective: Effective, tally: Tally, moment: datetime) -> bool:
    gpus = holder.gpus
    if is_borrowing(holder, effective) and not tally.wanted_back.isdisjoint(gpus):
        return False
    return not any(cap.exceeded_by(gpus) for cap in caps_of(holder, effective, tally, moment))


_EMPTY = Tally()
