"""A namespace's effective policy, each value with the scope that it came from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any, Literal

from migwarden import names
from migwarden.gpus import amounts
from migwarden.kube import naming
from migwarden.policy.effective import DEFAULT, Effective
from migwarden.policy.loans import LoanSide
from migwarden.policy.model import Scope
from migwarden.policy.resolver import Resolver

_FIRST = ("mode", "contact", "priorityClass", "gpuClass", "gpus", "gpuLimit", "perUser", "borrow")
_ORDER = [*_FIRST, "quota", *(field.alias for field in Scope.model_fields.values())]


@dataclass(frozen=True)
class Value:
    key: str
    value: Any
    # Such as "tiers.research", or "default" for a value that no scope sets.
    scope: str
    locked: bool = False


@dataclass(frozen=True)
class Lifted:
    rule: str
    match_labels: dict[str, str]
    until: date
    reason: str
    expired: bool


@dataclass(frozen=True)
class Loaned:
    received: bool
    # The project on the other side. None for the department's budget.
    other: str | None
    # These three as written.
    gpus: dict[str, int]
    start: str | None
    until: str
    reason: str
    state: Literal["coming", "running", "ended"]


@dataclass(frozen=True)
class Explanation:
    namespace: str
    excluded: bool
    project: bool = False
    tier: str | None = None
    department: str | None = None
    values: list[Value] = field(default_factory=list)
    exceptions: list[Lifted] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    loans: list[Loaned] = field(default_factory=list)


def explain(resolver: Resolver, namespace: str, labels: Mapping[str, str] | None = None) -> Explanation:
    """`labels` are the namespace's own, which give one that is no project its tier."""
    naming.check_namespace(namespace)
    labels = labels or {}
    effective = resolver.namespace(namespace, labels)
    if effective is None:
        return Explanation(namespace, excluded=True, notes=["It is excluded, so the policy does not apply to it."])
    now = datetime.now(UTC)
    return Explanation(
        namespace,
        excluded=False,
        project=effective.project is not None,
        tier=effective.tier,
        department=effective.department,
        values=sorted(
            _values(resolver, effective, labels), key=lambda value: (_ORDER.index(value.key.split(".")[0]), value.key)
        ),
        exceptions=[
            Lifted(written.rule, dict(written.match_labels), written.until, written.reason, written.until < now.date())
            for written in resolver.exceptions.get(namespace, ())
        ],
        notes=[*_notes(resolver, effective, labels), *_on_sharing(effective, now)],
        loans=[_loaned(loan, now) for loan in effective.loans],
    )


def _loaned(loan: LoanSide, now: datetime) -> Loaned:
    written = loan.written
    state: Literal["coming", "running", "ended"] = (
        "running" if loan.runs_at(now) else "coming" if now < loan.start else "ended"
    )
    other = written.lender if loan.is_received else written.to
    return Loaned(loan.is_received, other, written.gpus, written.start, written.until, written.reason, state)


def _on_sharing(effective: Effective, now: datetime) -> Iterator[str]:
    if (grant := effective.grant_at(now)) != effective.gpus:
        yield f"With the loans that run now, it is granted {amounts.in_words(grant or {}) or 'no GPU'}."
    if borrowable := amounts.in_words(effective.borrow or {}):
        yield (
            f"Pods with priorityClassName: {names.BORROWED_CLASS} may hold {borrowable} beside the grant. "
            "They are evicted when a pod with a grant needs their GPU."
        )


def _values(resolver: Resolver, effective: Effective, labels: Mapping[str, str]) -> Iterator[Value]:
    limits, hard = effective.limits(labels), effective.hard(labels)
    for path, setting in effective.settings.items():
        opted_out = (path[0] == "limitRange" and not limits) or (path[0] == "quota" and path[1] not in hard)
        is_for_projects = path[0] == "namespaceLabels" and effective.project is None
        if not (opted_out or is_for_projects) and (path[0], path[2:3], path[4:]) != (
            "workloads",
            ("rules",),
            ("locked",),
        ):
            yield Value(".".join(path), setting.value, ".".join(setting.scope), path[:4] in effective.locks)
    if effective.department and effective.department_limit is not None:
        written = resolver.policy.departments[effective.department].gpu_limit
        yield Value("gpuLimit", written, f"departments.{effective.department}")
    if tier := effective.given_class(gpu=False):
        described = {"name": tier.name, "priority": tier.value, "preempts": tier.preempts}
        yield Value("priorityClass", described, f"tiers.{effective.tier}")
    for key, default in (("mode", "enforce"), ("deviceGuard", True)):
        if (key,) not in effective.settings:
            yield Value(key, default, DEFAULT)


def _notes(resolver: Resolver, effective: Effective, labels: Mapping[str, str]) -> Iterator[str]:
    key = resolver.policy.cluster.tier_label
    if effective.system:
        yield "It is a system namespace: it has no tier, limits or workload rules unless it is named as a project."
    elif effective.project is None:
        if key in labels and labels[key] != effective.tier:
            yield f'Its label {key} names "{labels[key]}", which is not a tier of the policy.'
        for label, what in ((names.CUSTOM_LIMIT_RANGE_LABEL, "LimitRange"), (names.CUSTOM_QUOTA_LABEL, "quota")):
            if labels.get(label) == "true":
                yield f"Its label {label} opts out of the {what}; GPU grants still hold."
    for rule in effective.under_locks.rules:
        scope = ".".join(next(iter(rule.bounds.values())).scope)
        yield f"Although it only observes, the locked rule {'.'.join(rule.path)} (from {scope}) is still enforced."
    if effective.spares_observed and effective.ceiling(gpu=True):
        yield "While the cluster's mode is observe, its pods get classes that never preempt."
    elif (gpu := effective.ceiling(gpu=True)) and gpu not in (effective.tier_class, effective.gpu_class):
        yield f"Its tier does not preempt, so its GPU pods get the class {gpu.name}."
    if effective.gpus is None:
        yield "gpus is not set, so whole GPUs need no grant, and a MIG profile needs a ResourceQuota that counts it."
