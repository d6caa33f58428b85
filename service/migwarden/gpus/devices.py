"""The GPUs that NVIDIA's DRA driver publishes in ResourceSlices."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import msgspec

from migwarden.gpus import device_classes, kinds
from migwarden.gpus.kinds import Kind
from migwarden.kube.dra import Device, ResourceSlice
from migwarden.kube.meta import Identity

OF_THE_DRIVER = f"spec.driver={kinds.DRA_DRIVER}"


class Published(msgspec.Struct, gc=False):
    """One ResourceSlice."""

    metadata: Identity
    node: str
    pool: str
    generation: int
    # By the device's name.
    kinds: Mapping[str, Kind]
    # Whether its devices are cut from their cards on demand.
    overlap: bool


def published(resource_slice: ResourceSlice) -> Published:
    spec = resource_slice.spec
    devices = _shared(tuple((device.name, kind) for device in spec.devices if (kind := _kind(device))))
    overlap = any(device.consumes_counters for device in spec.devices)
    return Published(resource_slice.metadata, spec.node_name, spec.pool.name, spec.pool.generation, devices, overlap)


def newest(slices: Iterable[Published]) -> list[Published]:
    """A pool's older slices linger while its driver replaces them."""
    ordered = sorted(slices, key=lambda own: own.generation)
    generations = {own.pool: own.generation for own in ordered}
    return [own for own in ordered if own.generation == generations[own.pool]]


@lru_cache(maxsize=256)
def _shared(devices: tuple[tuple[str, Kind], ...]) -> dict[str, Kind]:
    """Like nodes name their devices alike."""
    return dict(devices)


def _kind(device: Device) -> Kind | None:
    said = {name.removeprefix(f"{kinds.DRA_DRIVER}/"): value.string for name, value in device.attributes.items()}
    if "profile" in said:
        return device_classes.of_profile(said["profile"])
    # A card for passthrough is published beside that same card as a GPU.
    return kinds.WHOLE_GPU if said.get("type", "gpu") == "gpu" else None
