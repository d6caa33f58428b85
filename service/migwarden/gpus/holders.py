"""A pod or a DRA claim, reduced to what the caps on GPUs count of it."""

import sys
from functools import lru_cache

import msgspec

from migwarden import names
from migwarden.gpus.kinds import Amounts, Kind
from migwarden.kube.pod import Pod

Counts = tuple[tuple[str, int], ...]


class Holder(msgspec.Struct, frozen=True, cache_hash=True, omit_defaults=True, gc=False):
    """It has no UID. Only one object of a name exists at a time, so two equal holders need room for one."""

    namespace: str
    name: str
    # By resource.
    counts: Counts
    person: str = ""
    # Whether it has the class gpu-borrowed. Where no `borrow` applies, it still counts against the grant.
    borrows: bool = False
    is_claim: bool = False

    @property
    def gpus(self) -> Amounts:
        return {Kind(resource): count for resource, count in self.counts}


@lru_cache(maxsize=1024)
def _shared(counts: Counts) -> Counts:
    """Thousands of pods ask for the same."""
    return counts


def counts_of(gpus: Amounts) -> Counts:
    return _shared(tuple(sorted((kind.resource, count) for kind, count in gpus.items())))


def of_pod(pod: Pod, namespace: str, gpus: Amounts) -> Holder:
    """Devices that it asks for by class count with the claim that the scheduler makes for them."""
    gpus = {kind: count for kind, count in gpus.items() if kind.device_class is None}
    person = pod.metadata.annotations.get(names.PERSON_ANNOTATION, "")[: names.LONGEST_PERSON]
    borrows = pod.spec.priority_class_name == names.BORROWED_CLASS
    return Holder(sys.intern(namespace), pod.metadata.name, counts_of(gpus), person, borrows)
