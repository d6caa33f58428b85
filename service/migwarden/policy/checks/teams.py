"""Nothing in an included file may reach beyond its department."""

from collections.abc import Iterator
from functools import cache

from migwarden import globs
from migwarden.policy import system_namespaces
from migwarden.policy.resolver import Resolver
from migwarden.policy.sources import Sources
from migwarden.problems import KeyPath, Problem


def problems(sources: Sources, resolver: Resolver, *, with_loans: bool) -> Iterator[Problem]:
    policy = resolver.policy
    for name, department in policy.departments.items():
        if department.include:
            message = "only a policy that is read from a file can include others; in Pulumi, give it as `policy_file`"
            yield Problem(message, ("departments", name, "include"))
        elif name in sources.globs:
            yield from _terms(name, resolver)
    claims = _Claims(resolver) if sources.origins else None
    for path, origin in sources.origins.items():
        match path:
            case _ if origin.department not in policy.departments:
                pass
            case ("projects", str(name)) if claims and name in policy.projects:
                yield from claims.problems(name, origin.department)
                yield from _tier(name, origin.department, resolver)
                yield from _pools(name, origin.department, resolver)
            case ("loans", int(index)) if with_loans:
                yield from _loan(index, origin.department, resolver)


def _terms(name: str, resolver: Resolver) -> Iterator[Problem]:
    department, place = resolver.policy.departments[name], ("departments", name)
    for key, is_missing, what in (
        ("gpuBudget", department.gpu_budget is None, "which bounds what its files grant"),
        ("namespaces", department.namespaces is None, f"the names that its files may use, such as [{name}-*]"),
        ("tiers", department.tiers is None and resolver.policy.tiers, "the tiers that its files may use"),
    ):
        if is_missing:
            yield Problem(
                f"a department with `include` needs `{key}`, {what}", (*place, "include"), absent=(*place, key)
            )


class _Claims:
    """Which department's files may have a namespace. A name that is listed in full beats any glob."""

    def __init__(self, resolver: Resolver) -> None:
        self._listed = {
            name: own.namespaces for name, own in resolver.policy.departments.items() if own.namespaces is not None
        }
        self._by_name: dict[str, list[str]] = {}
        # By the text before the first wildcard, so that a name is compared with few of them.
        self._by_prefix: dict[str, list[tuple[str, str]]] = {}
        for department, entries in self._listed.items():
            for entry in entries:
                if globs.is_glob(entry):
                    self._by_prefix.setdefault(globs.prefix(entry), []).append((department, entry))
                else:
                    self._by_name.setdefault(entry, []).append(department)
        self._lengths = {len(prefix) for prefix in self._by_prefix}
        self._matcher = cache(lambda glob: globs.matcher((glob,)).match)

    def problems(self, name: str, department: str) -> Iterator[Problem]:
        if department not in self._listed:
            return
        place, own = ("projects", name), ("departments", department, "namespaces")
        candidates = (each for length in self._lengths for each in self._by_prefix.get(name[:length], ()))
        claimants = self._by_name.get(name) or [whose for whose, glob in candidates if self._matcher(glob)(name)]
        if others := [whose for whose in claimants if whose != department]:
            message = f'the department "{others[0]}" lists this namespace; only one that alone names it in full gets it'
            yield Problem(message, place, other=("departments", others[0], "namespaces"))
        elif not claimants:
            allowed = ", ".join(self._listed[department][:20]) or "none"
            yield Problem(f"this name is not among the department's namespaces: {allowed}", place, other=own)
        elif system_namespaces.is_system(name) and name not in self._by_name:
            yield Problem("this is a system namespace, so the department has to name it in full", place, other=own)


def _tier(name: str, department: str, resolver: Resolver) -> Iterator[Problem]:
    """Without a tier, it would get the default one, or no ceiling on its pods' priority at all."""
    allowed, written = resolver.policy.departments[department].tiers, resolver.policy.projects[name].tier
    tiers = resolver.policy.tiers
    if allowed is not None and tiers and written in (None, *tiers) and resolver.project(name).tier not in allowed:
        message = f"this project needs one of the department's tiers: {', '.join(allowed) or 'it lists none'}"
        yield Problem(message, ("projects", name, "tier"), other=("departments", department, "tiers"), absent=("tier",))


def _pools(name: str, department: str, resolver: Resolver) -> Iterator[Problem]:
    project = resolver.policy.projects[name]
    if "node_pools" not in project.model_fields_set:
        return
    place: KeyPath = ("projects", name, "nodePools")
    inherited = resolver.layer(resolver.project(name).tier, department).settings.get(("nodePools",))
    # Even where any node will do, a pool would bring tolerations for nodes that are kept for others.
    if inherited is None and project.node_pools:
        yield Problem("the department has no nodePools to choose from", place, other=("departments", department))
    elif inherited and not (project.node_pools and set(project.node_pools) <= set(inherited.value)):
        message = f"choose among the department's node pools: {', '.join(inherited.value)}"
        yield Problem(message, place, other=inherited.place(("nodePools",)))


def _loan(index: int, department: str, resolver: Resolver) -> Iterator[Problem]:
    loan, projects = resolver.policy.loans[index], resolver.policy.projects
    for side, name in (("to", loan.to), ("from", loan.lender)):
        if name in projects and projects[name].department != department:
            message = f'"{name}" is not in the department "{department}"; such a loan belongs in the policy\'s own file'
            yield Problem(message, ("loans", index, side), other=("projects", name))
