"""What counts as a GPU, and what its resources and quota keys are called."""

import re

WHOLE_GPU = "nvidia.com/gpu"
SHARED_GPU = "nvidia.com/gpu.shared"
MIG_PREFIX = "nvidia.com/mig-"
NVIDIA_DEVICE_CLASSES = ("gpu.nvidia.com", "mig.nvidia.com")
DEVICE_CLASS_SUFFIX = ".deviceclass.resource.k8s.io/devices"
VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"
NO_DEVICES = ("void", "none", "")

_PROFILE = re.compile(r"\d{1,2}g\.\d{1,4}gb(?:[.+-][a-z0-9]+)*", re.ASCII)
_SIZE = re.compile(r"(\d+)g\.(\d+)gb(?:\.me\.all|\.me|\.gfx|-me)?(?:\.shared)?")
# Memory sizes in GB by compute slices, from NVIDIA's MIG user guide of August 2026.
_KNOWN_SIZES = {
    1: {5, 6, 10, 12, 18, 20, 23, 24, 34, 35, 36, 45, 67, 70},
    2: {10, 12, 20, 24, 35, 36, 45, 48, 67, 70},
    3: {20, 40, 47, 48, 71, 72, 90, 135, 139},
    4: {20, 24, 40, 47, 48, 71, 72, 90, 96, 135, 139},
    7: {40, 80, 94, 96, 141, 144, 180, 269, 278},
}
_LONGEST_NAME = len("nvidia.com/") + 63


def is_mig(resource: str) -> bool:
    return resource.startswith(MIG_PREFIX)


def is_gpu(resource: str) -> bool:
    return resource.startswith(MIG_PREFIX) or resource in (WHOLE_GPU, SHARED_GPU)


def resource_name(key: str) -> str:
    """The resource that a grant's key means: a profile, `gpu`, or a full name. Raises ValueError."""
    short = key.removeprefix("nvidia.com/")
    if short in ("gpu", "gpu.shared"):
        return f"nvidia.com/{short}"
    profile = short.removeprefix("mig-")
    name = MIG_PREFIX + profile.replace("+", ".")
    if not _PROFILE.fullmatch(profile) or len(name) > _LONGEST_NAME:
        raise ValueError(f'"{key[:80]}" is not a GPU; write a profile such as 1g.12gb, gpu, or nvidia.com/mig-1g.12gb')
    return name


def short_name(resource: str) -> str:
    """The key that people write in a policy for this resource."""
    return resource.removeprefix(MIG_PREFIX).removeprefix("nvidia.com/")


def is_known(resource: str) -> bool:
    if not is_mig(resource):
        return True
    size = _SIZE.fullmatch(short_name(resource))
    return size is not None and int(size[2]) in _KNOWN_SIZES.get(int(size[1]), ())


def quota_key(resource: str) -> str:
    """The only spelling under which Kubernetes counts an extended resource."""
    return f"requests.{resource}"


def device_class_key(device_class: str) -> str:
    return device_class + DEVICE_CLASS_SUFFIX
