"""Workload defaults and rules as they hold in one namespace, and what their locks forbid."""

import fnmatch
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from migwarden.kube import quantity
from migwarden.policy.inheritance import FieldPath, Setting, Settings, under
from migwarden.policy.model import RULE_KEYS, WORKLOAD_TYPES
from migwarden.policy.values import profile_pattern, seconds


@dataclass(frozen=True, slots=True)
class WorkloadRule:
    """One rule, such as `training.rules.gpus`, after inheritance."""

    type: str
    key: str
    bounds: dict[str, Setting]
    # What stays when an exception lifts the rule: its bounds where it was locked.
    locked_bounds: dict[str, Setting]

    @property
    def path(self) -> FieldPath:
        return ("workloads", self.type, "rules", self.key)

    @property
    def spares_plain_pods(self) -> bool:
        """Whether no pod without a GPU can break it."""
        return self.key in ("profiles", "runtime") or (self.key == "gpus" and "required" not in self.bounds)


@dataclass(frozen=True, slots=True)
class TypePolicy:
    """What holds for pods of one type: its own defaults over those of `all`, and the rules of both."""

    defaults: dict[str, Setting]
    labels: dict[str, Setting]
    rules: tuple[WorkloadRule, ...]


def bounds_of(settings: Settings, rule: FieldPath) -> dict[str, Setting]:
    """The fields of a rule that can deny a pod."""
    return {
        name: setting
        for (name,), setting in under(settings, *rule).items()
        if name != "locked" and setting.value is not False and (name, setting.value) != ("required", [])
    }


def by_type(settings: Settings, locks: dict[FieldPath, Settings]) -> dict[str, TypePolicy]:
    """Empty where the policy says nothing of workloads. `locks` has the settings as they stood at each lock."""
    if not under(settings, "workloads"):
        return {}
    rules: dict[str, list[WorkloadRule]] = {kind: [] for kind in ("all", *WORKLOAD_TYPES)}
    present = {field[:4] for field in settings}
    for kind, found in rules.items():
        for key in RULE_KEYS:
            path = ("workloads", kind, "rules", key)
            if path in present and (bounds := bounds_of(settings, path)):
                found.append(WorkloadRule(kind, key, bounds, bounds_of(locks.get(path, {}), path)))
    types = {}
    for kind in WORKLOAD_TYPES:
        defaults = defaults_of(settings, kind)
        types[kind] = TypePolicy(
            defaults={field[0]: setting for field, setting in defaults.items() if len(field) == 1},
            labels={field[1]: setting for field, setting in defaults.items() if len(field) == 2},
            rules=(*rules["all"], *rules[kind]),
        )
    return types


def under_locks(types: dict[str, TypePolicy], locks: dict[FieldPath, Settings]) -> dict[str, TypePolicy]:
    """Only the locked rules, each as it stood at its lock. Empty if there are none."""
    bounds = {path: found for path, settings in locks.items() if (found := bounds_of(settings, path))}
    rules = [WorkloadRule(path[1], path[3], found, found) for path, found in bounds.items()]
    locked = {}
    for kind, policy in types.items() if rules else ():
        own = tuple(rule for rule in rules if rule.type in ("all", kind))
        # A time limit stops the pod, so only a lock on it may give one.
        is_timed = any(rule.key == "runtime" for rule in own)
        defaults = {key: default for key, default in policy.defaults.items() if is_timed or key != "runtime"}
        locked[kind] = replace(policy, defaults=defaults, rules=own)
    return locked


def defaults_of(settings: Settings, kind: str) -> Settings:
    return under(settings, "workloads", "all", "defaults") | under(settings, "workloads", kind, "defaults")


def magnitude(key: str, value: Any) -> int:
    """Of a default or a bound, in thousandths, whether it is a quantity, a duration or a map of GPUs."""
    if key == "runtime":
        return seconds(value) * quantity.ONE
    return sum(value.values()) * quantity.ONE if isinstance(value, dict) else quantity.parse(value)


def patterns(key: str, options: list[str]) -> tuple[str, ...]:
    return tuple(map(profile_pattern, options) if key == "profiles" else options)


def loosened(rule: FieldPath, locked: Settings, now: Settings) -> Iterator[str]:
    """The fields of a locked rule that allow more under `now`."""
    _, kind, _, key = rule
    bounds = bounds_of(now, rule)
    for name, old in bounds_of(locked, rule).items():
        if name not in bounds or not _as_tight(key, name, old.value, bounds[name].value):
            yield name
        elif name == "fixed":
            for affected in WORKLOAD_TYPES if kind == "all" else (kind,):
                before, after = (defaults_of(settings, affected).get((key,)) for settings in (locked, now))
                if before and (not after or magnitude(key, before.value) != magnitude(key, after.value)):
                    yield name
                    break


def _as_tight(key: str, name: str, old: Any, new: Any) -> bool:
    match name:
        case "min":
            return quantity.parse(new) >= quantity.parse(old)
        case "max":
            return magnitude(key, new) <= magnitude(key, old)
        case "step":
            return quantity.parse(old) == 0 or quantity.parse(new) % quantity.parse(old) == 0
        case "options":
            return all(any(_covers(wide, glob) for wide in patterns(key, old)) for glob in patterns(key, new))
        case "required" if key == "labels":
            return set(new) >= set(old)
    return True


def _covers(wide: str, glob: str) -> bool:
    """Whether `wide` matches all that `glob` does: a ? may stand for anything in it but a *."""
    return fnmatch.fnmatchcase(glob, wide.replace("[", "[[]").replace("?", "[!*]"))
