"""Field by field, the narrowest scope that sets a value wins, and null unsets it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from migwarden.policy.model import QuotaScope
from migwarden.problems import KeyPath

FieldPath = tuple[str, ...]

# The other keys describe a scope itself, as a tier's priority does.
_INHERITED_KEYS = {"gpuClass", *(field.alias for field in QuotaScope.model_fields.values())}
_MERGED_KEYS = {"limitRange", "quota", "workloads", "namespaceLabels"}


class Setting(NamedTuple):
    """A value, and the scope that set it: ("cluster",) or, say, ("tiers", "research")."""

    value: Any
    scope: FieldPath

    def place(self, field: FieldPath) -> KeyPath:
        return (*self.scope, *field)


Settings = dict[FieldPath, Setting]


def own_fields(scope: dict[str, Any]) -> Iterator[tuple[FieldPath, Any]]:
    """Each value that a scope hands down, by its path."""
    for key, value in scope.items():
        if key in _MERGED_KEYS:
            yield from _leaves((key,), value)
        elif key in _INHERITED_KEYS:
            yield (key,), value


def _leaves(path: FieldPath, value: Any) -> Iterator[tuple[FieldPath, Any]]:
    if isinstance(value, dict) and path[-2:] != ("defaults", "gpus"):
        for key, inner in value.items():
            yield from _leaves((*path, key), inner)
    else:
        yield path, value


def inherit(wider: Settings, scope: dict[str, Any], name: FieldPath) -> Settings:
    settings = dict(wider)
    for path, value in own_fields(scope):
        if value is None:
            for unset in [field for field in settings if field[: len(path)] == path]:
                del settings[unset]
        else:
            settings[path] = Setting(value, name)
    return settings


def under(settings: Settings, *prefix: str) -> Settings:
    """The settings below `prefix`, by the rest of their path."""
    depth = len(prefix)
    return {field[depth:]: setting for field, setting in settings.items() if field[:depth] == prefix}
