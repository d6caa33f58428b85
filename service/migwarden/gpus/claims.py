"""The GPUs that a DRA claim asks for, and the record on it of what it counts as."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Annotated

import msgspec

from migwarden import names
from migwarden.gpus import device_classes, holders, kinds
from migwarden.gpus.holders import Holder
from migwarden.gpus.kinds import Amounts, Kind, KindOf
from migwarden.kube import dra
from migwarden.kube.dra import Choice, Claim, ClaimSpec, DeviceClass

_WITHOUT_GPUS = re.compile(kinds.CLASSES_WITHOUT_GPUS)


@dataclass(frozen=True, slots=True)
class Classes:
    """What is known of DeviceClasses in one namespace."""

    live: Mapping[str, DeviceClass] = field(default_factory=dict)
    # Whether a class that is not among those does not exist.
    are_all: bool = False
    # Under `deviceClasses`. These are counted by class, beside the grant.
    listed: Collection[str] = ()
    kind_of: KindOf = kinds.built_in_kind

    def knows(self, name: str) -> bool:
        return name in self.live or kinds.is_gpu_class(name) or _WITHOUT_GPUS.fullmatch(name) is not None

    def has_gpus(self, name: str) -> bool:
        """Or may have."""
        if kinds.is_gpu_class(name) or _WITHOUT_GPUS.fullmatch(name):
            return kinds.is_gpu_class(name)
        return device_classes.can_select_gpus(self.live[name]) if name in self.live else self.are_all

    def kind(self, choice: Choice) -> Kind | None:
        live = self.live.get(name := choice.device_class_name)
        if pinned := device_classes.pinned_kind((*choice.selectors, *(live.spec.selectors if live else ()))):
            return pinned
        if live is None or name == kinds.WHOLE_GPU_CLASS:
            return device_classes.kind_by_name(name)
        return self.kind_of(live.spec.extended_resource_name)


class Demand(msgspec.Struct, gc=False):
    """A kind here may stand for a whole class."""

    # As well as they are known, for the rules about GPU pods.
    gpus: Counter[Kind] = msgspec.field(default_factory=Counter)
    # By kind where the grant counts them, and otherwise by class.
    counted: Counter[Kind] = msgspec.field(default_factory=Counter)
    # Each request that no grant can count: its name, and why.
    uncountable: list[tuple[str, str]] = []


def by_class(name: str) -> Kind:
    return Kind(dra.RESOURCE_PREFIX + name)


def demand(spec: ClaimSpec, classes: Classes) -> Demand:
    found = Demand()
    for request in spec.devices.requests:
        choices = [
            choice
            for choice in request.choices
            if classes.has_gpus(choice.device_class_name)
            and not device_classes.demands_another_driver(choice.selectors)
        ]
        if not choices:
            continue
        known = [classes.kind(choice) for choice in choices]
        granted = [pair for pair in zip(choices, known, strict=True) if pair[0].device_class_name not in classes.listed]
        whole_class, most = by_class(choices[0].device_class_name), max(choice.most for choice in choices)
        found.gpus[(known[0] if len(set(known)) == 1 else None) or whole_class] += most
        if why := _why_uncountable(granted, classes):
            found.uncountable.append((request.name, why))
        found.counted[(granted[0][1] if granted and not why else None) or whole_class] += most
    return found


def _why_uncountable(choices: list[tuple[Choice, Kind | None]], classes: Classes) -> str | None:
    for choice, kind in choices:
        name = choice.device_class_name
        if choice.admin_access:
            return "has adminAccess, which reaches devices that others hold"
        if choice.allocation_mode != "ExactCount":
            return f"has allocationMode: {choice.allocation_mode[:30]}, so its number of devices is not known"
        if kind is None and name not in classes.live and not kinds.is_gpu_class(name):
            return f'names the class "{name}", which does not exist, and might be made with any GPUs'
        if kind is None:
            return f'names the class "{name}", and no selector pins one profile with == outside any || or ?'
    return "lists different kinds of GPU under firstAvailable" if len({kind for _, kind in choices}) > 1 else None


class Record(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Written at a claim's admission, since its classes can change later."""

    # By resource.
    gpus: dict[str, Annotated[int, msgspec.Meta(gt=0, le=1_000_000)]]
    person: str = ""
    # Whether it was generated for a pod of the class gpu-borrowed.
    borrows: bool = False
    # The pod that holds these very GPUs, where the scheduler made the claim for that pod's extended resources.
    pod: str = ""

    @classmethod
    def of(cls, claim: Claim) -> "Record | None":
        written = claim.metadata.annotations.get(names.COUNTED_ANNOTATION)
        try:
            return msgspec.json.decode(written, type=Record) if written else None
        except msgspec.DecodeError:
            return None

    def holder(self, namespace: str, name: str) -> Holder:
        counts = holders.counts_of({Kind(resource): count for resource, count in self.gpus.items()})
        return Holder(namespace, self.pod or name, counts, self.person, self.borrows, is_claim=not self.pod)


def as_record(gpus: Amounts) -> dict[str, int]:
    return {kind.resource: min(count, 1_000_000) for kind, count in sorted(gpus.items())}


def stored_holder(claim: Claim, classes: Classes) -> Holder:
    """A claim has no record if it was made where no cap held. It may count as nothing."""
    metadata = claim.metadata
    if (record := Record.of(claim)) is None:
        is_a_pods = dra.SCHEDULERS_ANNOTATION in metadata.annotations
        record = Record({} if is_a_pods else as_record(demand(claim.spec, classes).counted))
    return record.holder(metadata.namespace, metadata.name)


class Stored(msgspec.Struct, gc=False):
    """What a pod that names a claim needs to know of it."""

    spec: ClaimSpec
    holder: Holder

    @classmethod
    def of(cls, claim: Claim, classes: Classes) -> "Stored":
        return cls(claim.spec, stored_holder(claim, classes))
