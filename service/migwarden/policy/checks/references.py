"""Checks on the policy as it is written: its names, and what they refer to."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date

from migwarden import globs, names
from migwarden.gpus import kinds
from migwarden.gpus.amounts import SLICES
from migwarden.kube import naming
from migwarden.policy.checks import options
from migwarden.policy.model import Department, Policy, Scope
from migwarden.policy.resolver import Resolver
from migwarden.problems import KeyPath, Known, Problem


def problems(resolver: Resolver, today: date) -> Iterator[Problem]:
    policy = resolver.policy
    listed_classes = {name for _, scope in resolver.written_scopes() for name in scope.device_classes or ()}
    yield from _names("tiers", policy.tiers, naming.scope_name)
    yield from _names("departments", policy.departments, naming.scope_name)
    yield from _names("nodePools", policy.node_pools, naming.scope_name)
    yield from _names("projects", policy.projects, naming.namespace_name)
    yield from _parents(policy)
    yield from _gpu_classes(resolver)
    yield from _tolerations(policy)
    yield from _excluded(resolver)
    yield from _pools(resolver)
    for path, scope in resolver.written_scopes():
        for where, grants in _grant_maps(path, scope):
            # Only a budget can have a key that is no resource.
            resources = [key for key in grants if not _is_class(key, listed_classes)]
            yield from _grants(where, resources, resolver)
    for index, loan in enumerate(policy.loans):
        yield from _grants(("loans", index, "gpus"), list(loan.gpus), resolver)
    yield from _grants(("prices",), list(policy.prices), resolver)
    yield from _namespace_labels(resolver)
    yield from options.problems(list(resolver.written_scopes()), resolver)
    for index, exception in enumerate(policy.exceptions):
        if exception.until < today:
            yield Problem(f"it ended on {exception.until}; remove it", ("exceptions", index, "until"), "warning")


def _names(section: str, written: Iterable[str], check: Callable[[str], str]) -> Iterator[Problem]:
    for name in written:
        try:
            check(name)
        except ValueError as error:
            yield Problem(str(error), (section, name))


def _parents(policy: Policy) -> Iterator[Problem]:
    references: list[tuple[KeyPath, str, str | None]] = [
        (("cluster", "defaultTier"), "tier", policy.cluster.default_tier)
    ]
    for name, project in policy.projects.items():
        references.append((("projects", name, "tier"), "tier", project.tier))
        references.append((("projects", name, "department"), "department", project.department))
    for name, department in policy.departments.items():
        references += (
            (("departments", name, "tiers", at), "tier", tier) for at, tier in enumerate(department.tiers or ())
        )
    known = {"tier": Known("tier", policy.tiers), "department": Known("department", policy.departments)}
    for path, what, parent in references:
        if parent is not None and parent not in getattr(policy, f"{what}s"):
            yield Problem(known[what].complaint(parent), path, absent=(f"{what}s", parent))


def _excluded(resolver: Resolver) -> Iterator[Problem]:
    policy = resolver.policy
    listed = {glob: index for index, glob in enumerate(policy.cluster.exclude)}
    for name in filter(resolver.is_excluded, policy.projects):
        if name in names.ALWAYS_EXCLUDED:
            yield Problem(f'"{name}" is always excluded, so it cannot be a project', ("projects", name))
        else:
            matching = (glob for glob in resolver.excluded_globs if globs.matcher((glob,)).match(name))
            place = ("cluster", "exclude", listed[name if name in listed else next(matching)])
            yield Problem(f'"{name}" is excluded, so it cannot be a project', ("projects", name), other=place)
    for index, exception in enumerate(policy.exceptions):
        if resolver.is_excluded(exception.namespace):
            yield Problem(
                "that namespace is excluded, so no rule holds there", ("exceptions", index, "namespace"), "warning"
            )


def _namespace_labels(resolver: Resolver) -> Iterator[Problem]:
    reserved = {
        names.NAME_LABEL: "Kubernetes sets this label itself",
        resolver.policy.cluster.tier_label: "this label names a tier; a project gets its tier from `tier`",
    }
    for path, scope in resolver.written_scopes():
        for key in sorted(reserved.keys() & (scope.namespace_labels or {})):
            yield Problem(reserved[key], (*path, "namespaceLabels", key))


def _gpu_classes(resolver: Resolver) -> Iterator[Problem]:
    taken = {names.SERVICE, *map(names.tier_class, resolver.policy.tiers)}
    taken |= {names.BORROWED_CLASS} if resolver.has_borrowing else set()
    first: dict[str, tuple[KeyPath, int]] = {}
    for scope_path, scope in resolver.written_scopes():
        if gpu_class := getattr(scope, "gpu_class", None):
            path = (*scope_path, "gpuClass")
            if gpu_class.name in taken or gpu_class.name.startswith("system-"):
                yield Problem(
                    f'the name "{gpu_class.name}" belongs to a tier, the service or Kubernetes', (*path, "name")
                )
            other, priority = first.setdefault(gpu_class.name, (path, gpu_class.priority))
            if priority != gpu_class.priority:
                yield Problem(f'the class "{gpu_class.name}" already has priority {priority}', path, other=other)


def _tolerations(policy: Policy) -> Iterator[Problem]:
    for name, pool in policy.node_pools.items():
        for index, toleration in enumerate(pool.tolerations):
            path = ("nodePools", name, "tolerations", index)
            if toleration.operator == "Exists" and toleration.value:
                yield Problem("a toleration with operator Exists takes no value", path)
            if toleration.operator != "Exists" and not toleration.key:
                yield Problem("a toleration without a key needs operator Exists", path, absent=(*path, "key"))
            if toleration.toleration_seconds is not None and toleration.effect != "NoExecute":
                yield Problem("tolerationSeconds needs the effect NoExecute", path, absent=(*path, "effect"))


def _pools(resolver: Resolver) -> Iterator[Problem]:
    policy = resolver.policy
    known = Known("node pool", policy.node_pools)
    for path, scope in resolver.written_scopes():
        first: dict[str, int] = {}
        for index, pool in enumerate(scope.node_pools or ()):
            place: KeyPath = (*path, "nodePools", index)
            if pool not in policy.node_pools:
                yield Problem(known.complaint(pool), place, absent=("nodePools", pool))
            elif first.setdefault(pool, index) < index:
                yield Problem(f'the pool "{pool}" is listed twice', place)


def _grant_maps(path: KeyPath, scope: Scope) -> Iterator[tuple[KeyPath, Iterable[str]]]:
    maps = {"gpus": scope.gpus, "perUser": scope.per_user, "borrow": scope.borrow}
    if isinstance(scope, Department):
        maps |= {"gpuBudget": scope.gpu_budget, "gpuLimit": scope.gpu_limit}
    yield from (((*path, key), written) for key, written in maps.items() if written)
    for kind, workload in scope.workloads or ():
        if workload and workload.defaults and workload.defaults.gpus:
            yield (*path, "workloads", kind, "defaults", "gpus"), workload.defaults.gpus


def _is_class(key: str, listed_classes: set[str]) -> bool:
    return "/" not in kinds.budget_name(key) and (key in listed_classes or kinds.is_gpu_class(key))


def _grants(path: KeyPath, keys: list[str], resolver: Resolver) -> Iterator[Problem]:
    spelled: dict[str, str] = {}
    for key in (key for key in keys if key != SLICES.resource):
        resource = kinds.budget_name(key)
        if not (kind := resolver.kind_of(resource)):
            yield Problem(kinds.not_a_gpu(key), (*path, key))
        elif spelled.setdefault(resource, key) != key:
            yield Problem(f"{resource} is named twice", (*path, key), other=(*path, spelled[resource]))
        elif not kind.is_known:
            yield Problem(
                f"no GPU that we know has this profile; check that your nodes offer {resource}", (*path, key), "warning"
            )
