"""What a policy's keys and values mean, however they are spelled: 1024Mi is 1Gi, and mig-1g.12gb is 1g.12gb."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

from migwarden.gpus import kinds
from migwarden.kube import quantity
from migwarden.policy import values

Path = tuple[str, ...]

# In place of a value whose key is left out. None would be the policy's own null.
ABSENT: Any = object()
SCOPE_SECTIONS = ("tiers", "departments", "projects")


def in_scope(path: Path) -> Path:
    """The rest of a path below its cluster, tier, department or project."""
    if path[:1] == ("cluster",):
        return path[1:]
    return path[2:] if path and path[0] in SCOPE_SECTIONS else ()


def holds_counts(path: Path) -> bool:
    """Whether this is a map of devices, which replaces the inherited one whole."""
    match in_scope(path):
        case ("gpus" | "gpuBudget" | "gpuLimit" | "perUser" | "borrow" | "deviceClasses",):
            return True
        case ("workloads", _, "defaults", "gpus"):
            return True
    return False


def key_meaning(parent: Path, key: str) -> str:
    match parent:
        case ("prices",) | ("loans", _, "gpus"):
            return kinds.budget_name(key)
    return kinds.budget_name(key) if holds_counts(parent) else key


def path_meaning(path: Path) -> Path:
    return tuple(key_meaning(path[:depth], key) for depth, key in enumerate(path))


def keys_by_meaning(path: Path, mapping: dict[str, Any]) -> dict[str, str]:
    keys = {key_meaning(path, key): key for key in mapping}
    # A profile that is named twice is an error, and must stay one.
    return keys if len(keys) == len(mapping) else {key: key for key in mapping}


def same(path: Path, one: Any, other: Any) -> bool:
    return one is other or bool(meaning(path, one) == meaning(path, other))


def meaning(path: Path, value: Any) -> Any:
    """A value that is not valid means its text."""
    if value is ABSENT or value is None:
        return value
    if isinstance(value, dict):
        return {name: meaning((*path, key), value[key]) for name, key in keys_by_meaning(path, value).items()}
    if isinstance(value, list):
        return [meaning(path, item) for item in value]
    text = value if isinstance(value, str) else json.dumps(value)
    with contextlib.suppress(ValueError):
        return _reader(path)(text)
    return text


def _reader(path: Path) -> Callable[[str], Any]:
    if holds_counts(path[:-1]):
        return int
    if path[:1] == ("prices",):
        return float
    match in_scope(path):
        case ("priority" | "ndots",) | ("gpuClass", "priority"):
            return int
        # Before the quantities, among which 30m is a fraction.
        case (
            ("cleanupFailedPods", "after")
            | ("workloads", _, "defaults", "runtime")
            | ("workloads", _, "rules", "runtime", "max")
        ):
            return values.seconds
        case (
            ("quota" | "limitRange", *_)
            | ("workloads", _, "defaults", "cpu" | "memory" | "memoryLimit")
            | ("workloads", _, "rules", _, "min" | "max" | "step")
        ):
            return quantity.parse
        case ("workloads", _, "rules", "profiles", "options"):
            return values.profile_pattern
    return str
