"""What DRA's selectors say of a device for certain, and the DeviceClass of each MIG profile."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from migwarden.gpus import kinds
from migwarden.gpus.kinds import Kind
from migwarden.kube.dra import DeviceClass, DeviceSelector

_TOKEN = re.compile(r"""\s+|//.*|'[^'\\\n]*'|"[^"\\\n]*"|&&|\|\||==|[\w.]+|.""")
_ATTRIBUTES = f"device.attributes['{kinds.DRA_DRIVER}']"
_NAMES = {"device.driver": "driver"} | {
    _ATTRIBUTES + access: name for name in ("type", "profile") for access in (f".{name}", f"['{name}']")
}
_CLASS = re.compile(rf"mig-(\d+g)-(\d+gb)((?:-[a-z0-9]+)*)\.{re.escape(kinds.DRA_DRIVER)}", re.ASCII)
_SIZE = re.compile(r"(\d+g\.\d+gb)(\.?)(.*)", re.ASCII)


def can_select_gpus(device_class: DeviceClass) -> bool:
    """A device has to meet every selector, so one that demands another driver rules GPUs out. Nothing else does."""
    return not demands_another_driver(device_class.spec.selectors)


def demands_another_driver(selectors: Iterable[DeviceSelector]) -> bool:
    return any(name == "driver" and value.lower() != kinds.DRA_DRIVER for name, value in _demands(selectors))


def pinned_kind(selectors: Iterable[DeviceSelector]) -> Kind | None:
    """The only kind of GPU that can meet all of them."""
    demands = _demands(selectors)
    profiles = (of_profile(value) for name, value in demands if name == "profile")
    return next(filter(None, profiles), kinds.WHOLE_GPU if ("type", "gpu") in demands else None)


def of_profile(profile: str) -> Kind | None:
    """From the attribute as NVIDIA's driver spells it."""
    try:
        return kind if (kind := kinds.parse(profile)).slices else None
    except ValueError:
        return None


def profile_of(kind: Kind) -> str | None:
    """The reverse. None for what is no MIG device of its own, such as a share of one."""
    size = _SIZE.fullmatch(kind.short_name) if kind.slices and not kind.resource.endswith(".shared") else None
    return size[1] + "+" * len(size[2]) + size[3] if size else None


def pin(profile: str) -> str:
    return f"{_ATTRIBUTES}.profile == '{profile}'"


@lru_cache(maxsize=256)
def class_for(kind: Kind) -> str | None:
    """As in NVIDIA's example. A card can have both 1g.24gb+me and 1g.24gb-me, so the plus is spelt out."""
    profile = profile_of(kind)
    return profile and f"mig-{profile.replace('+', '-plus-').replace('.', '-')}.{kinds.DRA_DRIVER}"


def kind_by_name(name: str) -> Kind | None:
    if name == kinds.WHOLE_GPU_CLASS:
        return kinds.WHOLE_GPU
    if (parts := _CLASS.fullmatch(name)) is None:
        return None
    variant = parts[3].removeprefix("-plus").replace("-", ".") if parts[3].startswith("-plus-") else parts[3]
    return of_profile(f"{parts[1]}.{parts[2]}{variant}")


def _demands(selectors: Iterable[DeviceSelector]) -> list[tuple[str, str]]:
    return [demand for selector in selectors for demand in _of_expression(selector.cel.expression)]


@lru_cache(maxsize=256)
def _of_expression(expression: str) -> tuple[tuple[str, str], ...]:
    """Each attribute that has to equal a string for the expression to be true."""
    tokens = [token for token in _TOKEN.findall(expression) if not token.isspace() and not token.startswith("//")]
    # Where a string has escapes or three quotes, we could not tell what stands inside it.
    if "'" in tokens or '"' in tokens or "'''" in expression or '"""' in expression:
        return ()
    return tuple(_equalities([f"'{token[1:-1]}'" if token[0] == '"' else token for token in tokens]))


def _equalities(tokens: list[str]) -> Iterator[tuple[str, str]]:
    conjuncts: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token in "([{") - (token in ")]}")
        if depth == 0 and token in ("||", "?"):
            return
        if depth == 0 and token == "&&":
            conjuncts.append([])
        else:
            conjuncts[-1].append(token)
    for conjunct in conjuncts:
        match conjunct:
            case ["(", *inner, ")"] if "(" not in inner:
                yield from _equalities(inner)
            case [*subject, "==", text] if text[0] == "'" and "".join(subject) in _NAMES:
                yield _NAMES["".join(subject)], text[1:-1]
            case [text, "==", *subject] if text[0] == "'" and "".join(subject) in _NAMES:
                yield _NAMES["".join(subject)], text[1:-1]
