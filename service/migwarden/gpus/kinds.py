"""What counts as a GPU, and what its resources and quota keys are called."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import msgspec

from migwarden import globs
from migwarden.gpus.cards import CARDS
from migwarden.kube import dra

MIG_PREFIX = "nvidia.com/mig-"

DRA_DRIVER = "gpu.nvidia.com"
WHOLE_GPU_CLASS = "gpu.nvidia.com"
MIG_CLASS = "mig.nvidia.com"

# These patterns mean the same to Python and to CEL.
# With vfio.gpu.nvidia.com, and classes for one profile such as mig-1g-12gb.gpu.nvidia.com.
_GPU_CLASSES = r"(?:mig|(?:.*\.)?gpu)\.nvidia\.com"
CLASSES_WITHOUT_GPUS = r"compute-domain-.*\.nvidia\.com"
# KubeVirt names a card by its model, in capitals. Network devices under nvidia.com/ are in lower case.
_RESOURCES = (
    r"nvidia\.com/(?:[pv]?gpu|gpu\.shared|mig-.*|[A-Z].*)"
    r"|volcano\.sh/(?:vgpu-number|gpu-number|gpu-memory)"
    rf"|deviceclass\.resource\.kubernetes\.io/{_GPU_CLASSES}"
)

_SHORT_NAMES = ("gpu", "gpu.shared", "pgpu")
_QUALIFIED = re.compile(r"(?=.{,200}$)[a-z0-9]+(?:(?:-+|\.)[a-z0-9]+)*/[^\W_](?:[-\w.]{0,61}[^\W_])?", re.ASCII)
_PROFILE = re.compile(r"\d{1,2}g\.\d{1,4}gb(?:[.+-][a-z0-9]+)*", re.ASCII)
_SLICES = re.compile(rf"{re.escape(MIG_PREFIX)}(\d{{1,2}})g\.", re.ASCII)
_VARIANTS = (".me.all", ".me", ".gfx", "-me")
_SIZE = re.compile(rf"(\d+g\.\d+gb)(?:{'|'.join(map(re.escape, _VARIANTS))})?(?:\.shared)?")
_KNOWN_SIZES = {re.split("[+-]", profile.name)[0] for card in CARDS.values() for profile in card.profiles}
_LONGEST_NAME = len("nvidia.com/") + 63


class Kind(msgspec.Struct, frozen=True, order=True, cache_hash=True, gc=False):
    """A MIG profile, a whole GPU or another sort of GPU, by the resource that a container asks for."""

    resource: str

    def __str__(self) -> str:
        return self.resource

    @property
    def is_mig(self) -> bool:
        return self.resource.startswith(MIG_PREFIX)

    @property
    def slices(self) -> int:
        """The compute slices of one instance. Whole GPUs have none."""
        return _slices_of(self.resource)

    @property
    def device_class(self) -> str | None:
        """Where the resource stands for a DeviceClass."""
        before, _, name = self.resource.partition(dra.RESOURCE_PREFIX)
        return None if before else name

    @property
    def short_name(self) -> str:
        """The key that people write in a policy."""
        short = self.resource.removeprefix("nvidia.com/")
        return short if short in _SHORT_NAMES else self.resource.removeprefix(MIG_PREFIX)

    @property
    def quota_key(self) -> str:
        """The only spelling under which Kubernetes counts an extended resource."""
        return f"requests.{self.resource}"

    @property
    def is_known(self) -> bool:
        """False for a profile that no card has."""
        size = _SIZE.fullmatch(self.short_name)
        return not self.is_mig or (size is not None and size[1] in _KNOWN_SIZES)


@lru_cache(maxsize=1024)
def _slices_of(resource: str) -> int:
    size = _SLICES.match(resource)
    return int(size[1]) if size else 0


WHOLE_GPU = Kind("nvidia.com/gpu")

Amounts = dict[Kind, int]
# From a resource's name. None if that is no GPU.
KindOf = Callable[[str], Kind | None]


def resource_regex(more: Sequence[str]) -> str:
    """For CEL. `more` is the policy's gpuResources."""
    return "|".join(filter(None, (_RESOURCES, globs.regex(more))))


def recognizer(more: Sequence[str]) -> KindOf:
    """`more` is the policy's gpuResources."""
    built_in, own = re.compile(_RESOURCES), globs.matcher(tuple(more))
    return lru_cache(maxsize=1024)(lambda name: Kind(name) if built_in.fullmatch(name) or own.match(name) else None)


built_in_kind = recognizer(())


def known_resources() -> list[str]:
    """What NVIDIA's device plugin calls whole GPUs, and the profiles of the cards that we know."""
    sizes = [MIG_PREFIX + size for size in sorted(_KNOWN_SIZES)]
    profiles = [size + variant + shared for size in sizes for variant in ("", *_VARIANTS) for shared in ("", ".shared")]
    return [*(f"nvidia.com/{name}" for name in _SHORT_NAMES), *profiles]


def looks_like_gpu(name: str) -> bool:
    """Whether somebody who wrote this for a resource meant one of NVIDIA's GPUs."""
    short = name.lower().removeprefix("nvidia.com/").removeprefix("mig-")
    return short in (*_SHORT_NAMES, "gpus") or _PROFILE.fullmatch(short) is not None


def is_gpu_class(name: str) -> bool:
    """As far as its name tells. In a cluster, a class's selectors tell of the others."""
    return re.fullmatch(_GPU_CLASSES, name) is not None


@lru_cache(maxsize=1024)
def parse(key: str) -> Kind:
    """What a grant's key means: a profile, `gpu`, or a resource's full name. Raises ValueError."""
    short = key.removeprefix("nvidia.com/")
    if short in _SHORT_NAMES:
        return Kind(f"nvidia.com/{short}")
    profile = short.removeprefix("mig-")
    name = MIG_PREFIX + profile.replace("+", ".")
    if _PROFILE.fullmatch(profile) and len(name) <= _LONGEST_NAME:
        return Kind(name)
    if key.startswith(dra.RESOURCE_PREFIX):
        raise ValueError("DRA devices are granted under `deviceClasses`, by the name of their class")
    if not _could_be_listed(key):
        raise ValueError(not_a_gpu(key))
    return Kind(key)


def parse_amounts(written: Mapping[str, int]) -> Amounts:
    return dict(sorted((parse(key), count) for key, count in written.items()))


def _could_be_listed(key: str) -> bool:
    return bool(_QUALIFIED.fullmatch(key)) and not key.startswith(MIG_PREFIX)


def not_a_gpu(key: str) -> str:
    return f'"{key[:80]}" is not a GPU; write a profile such as 1g.12gb, gpu, or nvidia.com/mig-1g.12gb' + (
        ", or list this name in cluster.gpuResources" if _could_be_listed(key) else ""
    )


def budget_name(key: str) -> str:
    """The resource that a budget's key means, or else the key, which is then a device class."""
    try:
        return parse(key).resource
    except ValueError:
        return key
