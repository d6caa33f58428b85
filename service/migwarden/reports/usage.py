"""GPUs granted, used, borrowed and present, by profile, project, person and department.

A `resource` may also be `slices`, where the policy speaks of those.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from migwarden.admission import caps
from migwarden.admission.tally import Tally
from migwarden.cluster.questions import Answer
from migwarden.cluster.snapshot import Snapshot
from migwarden.gpus import amounts, holdings, kinds
from migwarden.gpus.amounts import SLICES
from migwarden.gpus.kinds import Kind
from migwarden.kube import quantity, quotas
from migwarden.policy import budgets
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver

_READS = ("namespaces", "nodes", "pods", "resourceclaims", "resourcequotas", "resourceslices")


@dataclass(frozen=True)
class ProfileUsage:
    resource: str
    # Without the grants of `any`, which count under `slices`.
    granted: int
    # With pods that wait for a node, and without borrowers. Here and below, None could not be seen.
    used: int | None
    # The part of `used` that has no node yet.
    pending: int | None
    present: int | None
    borrowed: int | None


@dataclass(frozen=True)
class OtherQuota:
    """A ResourceQuota that is not migwarden's."""

    name: str
    hard: int
    # It counts only the pods that meet all of these.
    scopes: list[str]


@dataclass(frozen=True)
class NamespaceUsage:
    namespace: str
    project: bool
    department: str | None
    resource: str
    # With the loans that run now. None where no scope sets `gpus`.
    granted: int | None
    used: int | None
    pending: int | None
    # Those that allow less than `granted`, or all where that is None. The lowest comes first.
    tighter_quotas: list[OtherQuota]
    # Whether the count is `any`. Then `granted` is as many as its slices hold.
    any: bool
    # What loans add to the grant now, or take from it.
    loaned: int
    # None where no scope sets `borrow`.
    may_borrow: int | None
    borrowed: int | None


@dataclass(frozen=True)
class PersonUsage:
    namespace: str
    person: str
    resource: str
    # The namespace's `perUser`.
    limit: int
    # Borrowed GPUs too.
    used: int


@dataclass(frozen=True)
class DepartmentUsage:
    department: str
    resource: str
    # None where the department has no gpuBudget, or only its `slices` bound this profile.
    budget: int | None
    granted: int
    used: int | None
    # Its gpuLimit, if that has this resource.
    limit: int | None


@dataclass(frozen=True)
class Usage:
    profiles: list[ProfileUsage]
    namespaces: list[NamespaceUsage]
    departments: list[DepartmentUsage]
    people: list[PersonUsage]
    unseen: list[str]


def usage(snapshot: Snapshot, resolver: Resolver) -> Usage:
    governed, tally = snapshot.governed(resolver), snapshot.tally(resolver)
    rows = [
        row
        for name in sorted({*governed, *snapshot.pods, *snapshot.claims})
        for row in _of_namespace(snapshot, resolver, name, governed.get(name), tally)
    ]
    # One namespace says nothing of its department's totals.
    departments = [] if snapshot.only else list(_departments(snapshot, resolver, tally))
    people = [row for name, effective in governed.items() for row in _people(name, effective, tally)]
    unseen = [plural for plural in snapshot.unseen if plural in _READS]
    return Usage(_profiles(snapshot, resolver, rows, governed), rows, departments, people, unseen)


def with_nodes_of(answer: Answer, counted: Usage) -> Usage:
    """What is present in the namespace's node pools, as the service tells it to a user who may not read nodes."""
    present = {Kind(offer.resource): offer.supply.present for offer in answer.offers}
    profiles = [replace(own, present=amounts.measure(present, Kind(own.resource))) for own in counted.profiles]
    unseen = [plural for plural in counted.unseen if plural not in ("nodes", "resourceslices")]
    return replace(counted, profiles=profiles, unseen=unseen)


def _profiles(
    snapshot: Snapshot, resolver: Resolver, rows: list[NamespaceUsage], governed: dict[str, Effective]
) -> list[ProfileUsage]:
    granted, used, pending, borrowed = (Counter[Kind]() for _ in range(4))
    for row in (row for row in rows if row.resource != SLICES.resource):
        kind = Kind(row.resource)
        granted[kind] += 0 if row.any else row.granted or 0
        used[kind] += row.used or 0
        pending[kind] += row.pending or 0
        borrowed[kind] += row.borrowed or 0
    present = holdings.of_nodes(snapshot.nodes.values(), resolver.kind_of)
    totals = {kind: granted[kind] for kind in sorted({*granted, *present})}
    if any(row.resource == SLICES.resource for row in rows):
        totals[SLICES] = sum(amounts.total_slices(own.grant_at(snapshot.taken) or {}) for own in governed.values())

    def seen(plural: str, counts: Counter[Kind], key: Kind) -> int | None:
        return amounts.measure(counts, key) if snapshot.sees(plural) else None

    columns = (("pods", used), ("pods", pending), ("nodes", present), ("pods", borrowed))
    return [
        ProfileUsage(key.resource, total, *(seen(*column, key) for column in columns)) for key, total in totals.items()
    ]


def _of_namespace(
    snapshot: Snapshot, resolver: Resolver, name: str, effective: Effective | None, tally: Tally
) -> Iterator[NamespaceUsage]:
    used, pending, borrowed = (Counter[Kind]() for _ in range(3))
    for holder in tally.holders(name):
        is_borrowing = effective is not None and caps.is_borrowing(holder, effective)
        (borrowed if is_borrowing else used).update(holder.gpus)
        pending.update(holder.gpus if tally.is_pending(holder) and not is_borrowing else {})
    grant = effective.grant_at(snapshot.taken) if effective else None
    own, borrow = (effective.gpus or {}, effective.borrow) if effective else ({}, None)
    classes = effective.device_classes if effective else {}
    others = _other_quotas(snapshot, resolver, name)
    most, most_borrowed = _with_slices(grant or {}), _with_slices(borrow or {})
    named = (*+Counter(own), *+Counter(grant)) if grant is not None else others
    for key in sorted({*used, *borrowed, *named, *+Counter(borrow)}):
        if key == SLICES and key not in most:
            most[key] = amounts.total_slices(grant or {})
        granted = None if grant is None else most.get(key, classes.get(key.device_class or "", 0))
        counts = [amounts.measure(held, key) if snapshot.sees("pods") else None for held in (used, pending, borrowed)]
        yield NamespaceUsage(
            namespace=name,
            project=name in resolver.policy.projects,
            department=effective.department if effective else None,
            resource=key.resource,
            granted=granted,
            used=counts[0],
            pending=counts[1],
            tighter_quotas=[other for other in others.get(key, ()) if granted is None or other.hard < granted],
            any=own.get(key) == amounts.ANY,
            loaned=(grant or {}).get(key, 0) - own.get(key, 0),
            may_borrow=None if borrow is None else most_borrowed.get(key, amounts.measure(most_borrowed, key)),
            borrowed=counts[2],
        )


def _with_slices(amount: kinds.Amounts) -> kinds.Amounts:
    return amount | amounts.most(amount)


def _people(namespace: str, effective: Effective, tally: Tally) -> Iterator[PersonUsage]:
    for person in sorted({holder.person for holder in tally.holders(namespace)} - {""}) if effective.per_user else ():
        for key, limit in (effective.per_user or {}).items():
            if used := amounts.measure(tally.of_person(namespace, person), key):
                yield PersonUsage(namespace, person, key.resource, limit, used)


def _other_quotas(snapshot: Snapshot, resolver: Resolver, namespace: str) -> dict[kinds.Kind, list[OtherQuota]]:
    found = defaultdict(list)
    for quota in snapshot.other_quotas(namespace):
        for key, hard in quota.spec.hard.items():
            if (kind := resolver.kind_of(quotas.resource_of(key))) and key == kind.quota_key:
                found[kind].append(OtherQuota(quota.metadata.name, quantity.whole(hard), quota.spec.scopes_in_words))
    return {kind: sorted(own, key=lambda other: other.hard) for kind, own in found.items()}


def _departments(snapshot: Snapshot, resolver: Resolver, tally: Tally) -> Iterator[DepartmentUsage]:
    granted: dict[str | None, Counter[Kind]] = defaultdict(Counter)
    has_slices = set()
    for project in map(resolver.project, resolver.policy.projects):
        grant = project.grant_at(snapshot.taken) or {}
        budget = budgets.budget_of(resolver, project.department) if project.department else None
        # A budget that names a profile is charged with all that `any` could come to.
        promised = amounts.promised(grant) | {k: n for k, n in amounts.most(grant).items() if str(k) in (budget or ())}
        granted[project.department].update(+Counter(promised | {SLICES: amounts.total_slices(grant)}))
        has_slices |= {project.department} if SLICES in grant else set()
    for name, department in sorted(resolver.policy.departments.items()):
        budget, limit = budgets.budget_of(resolver, name), amounts.parse(department.gpu_limit or {})
        # Devices that are claimed by class are not counted here.
        budgeted = {Kind(key): n for key, n in (budget or {}).items() if resolver.kind_of(key) or Kind(key) == SLICES}
        used = tally.in_department(name)
        own = (key for key in granted[name] if key != SLICES or name in has_slices)
        for key in sorted({*own, *used, *budgeted, *limit}):
            is_open = budget is None or key == SLICES or (key.slices and SLICES in budgeted)
            in_use = amounts.measure(used, key) if snapshot.sees("pods") else None
            allowed = budgeted.get(key, None if is_open else 0)
            yield DepartmentUsage(name, key.resource, allowed, granted[name][key], in_use, limit.get(key))
