"""What a change of policy changes in effect. Namespaces that change alike are named together."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from migwarden.gpus import amounts
from migwarden.gpus.kinds import Kind
from migwarden.policy import budgets, values
from migwarden.policy.effective import Effective
from migwarden.policy.loans import LoanSide
from migwarden.policy.model import RuleException
from migwarden.policy.resolver import Resolver

_Path = tuple[str, ...]
_View = dict[_Path, Any]

WHOLE_CLUSTER = "the cluster"
# What holds where no scope says anything.
_DEFAULTS: _View = {("mode",): "enforce", ("deviceGuard",): True}
# These mean nothing when they are false or empty.
_OFF_WHEN_EMPTY = ("stripCpuLimits", "locked", "required", "fixed", "allowPriorityClasses", "deviceClasses", "dra")


@dataclass(frozen=True)
class Setting:
    key: str
    # None where it is not set.
    old: Any
    new: Any


@dataclass(frozen=True)
class Change:
    # Projects, of either policy.
    namespaces: list[str]
    # In words: the namespaces that have some tier label, or the whole cluster.
    others: list[str]
    settings: list[Setting]


class _Subject(NamedTuple):
    is_project: bool
    name: str


def changes(before: Resolver, after: Resolver) -> list[Change]:
    """Those that touch the most namespaces come first."""
    now = datetime.now(UTC)
    touched: dict[str, tuple[Setting, dict[_Subject, None]]] = {}
    for subject, old, new in _views(before, after, now):
        for setting in _differences(old, new) if old != new else ():
            _, subjects = touched.setdefault(json.dumps([setting.key, setting.old, setting.new]), (setting, {}))
            subjects[subject] = None
    alike: dict[tuple[_Subject, ...], list[Setting]] = defaultdict(list)
    for setting, subjects in touched.values():
        alike[tuple(subjects)].append(setting)
    return [
        Change(
            [subject.name for subject in subjects if subject.is_project],
            [subject.name for subject in subjects if not subject.is_project],
            settings,
        )
        for subjects, settings in sorted(alike.items(), key=lambda entry: (entry[0][0].is_project, -len(entry[0])))
    ]


def _differences(old: _View, new: _View) -> Iterator[Setting]:
    for path in sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path)):
        yield from _settings(".".join(path), _plain(path, old.get(path)), _plain(path, new.get(path)))


def _views(before: Resolver, after: Resolver, now: datetime) -> Iterator[tuple[_Subject, _View, _View]]:
    sides = (before, after)
    yield _Subject(False, WHOLE_CLUSTER), _of_cluster(before), _of_cluster(after)
    labels = sorted({(side.policy.cluster.tier_label, tier) for side in sides for tier in side.policy.tiers})
    for label in (*labels, None):
        old, new = (_of_namespace(side, side.by_labels(dict([label]) if label else {}), "", now) for side in sides)
        words = f"with the label {label[0]}={label[1]}" if label else "without a tier label"
        yield _Subject(False, f"namespaces {words} that are not projects"), old, new
    for name in sorted({name for side in sides for name in (*side.policy.projects, *side.exceptions)}):
        is_project = any(name in side.policy.projects for side in sides)
        # Of a namespace that is no project on one side, only the cluster knows the labels.
        old, new = (
            _of_namespace(side, side.namespace(name, {}), name, now) if is_project else _exceptions(side, name, now)
            for side in sides
        )
        yield _Subject(True, name), old, new


def _of_cluster(resolver: Resolver) -> _View:
    policy = resolver.policy
    view: _View = {
        ("exclude",): policy.cluster.exclude,
        ("gpuResources",): policy.cluster.gpu_resources,
        ("dra",): policy.cluster.dra,
    }
    view["prices",] = {amounts.parse_key(key): price for key, price in policy.prices.items()}
    for name, own in resolver.classes.items():
        view["priorityClasses", name] = {"priority": own.value, "preempts": own.preempts}
    for name, department in policy.departments.items():
        view["departments", name, "gpuBudget"] = budgets.budget_of(resolver, name)
        view["departments", name, "tiers"] = department.tiers
        view["departments", name, "namespaces"] = department.namespaces
    for name, pool in policy.node_pools.items():
        view["nodePools", name, "cards"] = pool.cards and pool.cards.model_dump(by_alias=True)
    return view


def _of_namespace(resolver: Resolver, effective: Effective | None, name: str, now: datetime) -> _View:
    if effective is None:
        return {("excluded",): True}
    is_project = effective.project is not None
    view = _DEFAULTS | {
        path: setting.value
        for path, setting in effective.settings.items()
        if is_project or path[0] != "namespaceLabels"
    }
    given = (effective.given_class(gpu=gpu) for gpu in (False, True))
    view[("priorityClass",)], view[("gpuClass",)] = (
        own and f"{own.name} ({own.value}{'' if own.preempts else ', never preempts'})" for own in given
    )
    view |= {
        ("project",): is_project,
        ("tier",): effective.tier,
        ("department",): effective.department,
        ("gpus",): effective.gpus,
        ("perUser",): effective.per_user or None,
        ("borrow",): effective.borrow,
        ("gpuLimit",): effective.department_limit or None,
        ("loans",): Counter(_loan(side) for side in effective.loans if side.end > now),
    }
    if view["gpuClass",] == view["priorityClass",]:
        del view["gpuClass",]
    for pool in effective.node_pools or ():
        view["nodePools", pool, "selector"] = resolver.pools[pool].selector
        view["nodePools", pool, "tolerations"] = [toleration.in_pod for toleration in resolver.pools[pool].tolerations]
    # In observe mode and under an exception, a rule falls back to how it stood where it was locked.
    lifted = {own.rule for own in resolver.exceptions.get(name, ())}
    for rule in effective.under_locks.rules if effective.observe else effective.rules if lifted else ():
        if effective.observe or rule.key in lifted:
            view |= {(*rule.path, "whereLocked", bound): own.value for bound, own in rule.locked_bounds.items()}
    return view | _exceptions(resolver, name, now)


def _loan(side: LoanSide) -> str:
    loan = side.written
    other = f"from {loan.lender or 'the budget'}" if side.is_received else f"to {loan.to}"
    since = f" from {values.spell_moment(side.start)}" if loan.start else ""
    return f"{amounts.in_words(amounts.parse(loan.gpus))} {other},{since} until {values.spell_moment(side.end)}"


def _exceptions(resolver: Resolver, namespace: str, now: datetime) -> _View:
    def in_words(own: RuleException) -> str:
        labels = ",".join(f"{key}={value}" for key, value in sorted(own.match_labels.items()))
        return f"{own.rule} is lifted{f' for pods with {labels}' if labels else ''} through {own.until}"

    running = (own for own in resolver.exceptions.get(namespace, ()) if own.until >= now.date())
    return {("exceptions",): Counter(set(map(in_words, running)))}


def _plain(path: _Path, value: Any) -> Any:
    """As data, in one spelling for each meaning."""
    if value is None or isinstance(value, Counter):
        return value
    if not value and path[-1] in _OFF_WHEN_EMPTY:
        return None
    if path[0] == "workloads" and "runtime" in path[3:4] and isinstance(value, str):
        return values.spell_duration(values.seconds(value))
    if path == ("cleanupFailedPods",):
        return {"after": values.spell_duration(values.seconds(value["after"]))}
    if path[0] == "workloads" and path[2:] == ("defaults", "gpus"):
        value = amounts.parse(value)
    if isinstance(value, dict) and (path[-1] == "gpuBudget" or any(isinstance(key, Kind) for key in value)):
        return {Kind(str(key)).short_name: "any" if n == amounts.ANY else n for key, n in sorted(value.items())}
    # Only the order of pools matters.
    return sorted(value, key=str) if isinstance(value, list) and path != ("nodePools",) else value


def _settings(key: str, old: Any, new: Any) -> Iterator[Setting]:
    if isinstance(old, Counter) or isinstance(new, Counter):
        gone, come = Counter(old) - Counter(new), Counter(new) - Counter(old)
        yield from (Setting(key, words, None) for words in sorted(gone.elements()))
        yield from (Setting(key, None, words) for words in sorted(come.elements()))
    elif isinstance(old, dict) and isinstance(new, dict):
        for inner in sorted(old.keys() | new.keys()):
            yield from _settings(f"{key}.{inner}", old.get(inner), new.get(inner))
    elif old != new:
        yield Setting(key, old, new)
