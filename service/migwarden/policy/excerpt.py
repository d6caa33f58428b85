"""The part of a policy that holds for one namespace. It names no other namespace."""

from collections.abc import Iterable, Mapping
from typing import Any

from migwarden.policy.effective import Effective
from migwarden.policy.model import Model, Policy
from migwarden.policy.resolver import Resolver

Data = dict[str, Any]

# No namespace or department can have this name.
OTHER = "(another project)"


def excerpt(resolver: Resolver, namespace: str, labels: Mapping[str, str], effective: Effective) -> Data:
    """As plain data. For this namespace it means what the whole does."""
    policy = resolver.policy
    # Pods may name other tiers' classes, so the rule on priority needs those.
    tiers = {name: _written(tier, include={"priority", "preempts", "gpu_class"}) for name, tier in policy.tiers.items()}
    # A system namespace has no tier, and yet the grants of the one that its labels name.
    if own := (resolver.by_labels(labels) if effective.system else effective).tier:
        tiers[own] = _written(policy.tiers[own])
    departments: Data = {OTHER: {"borrow": {}}} if resolver.has_borrowing else {}
    if name := effective.department:
        departments[name] = _written(policy.departments[name], exclude={"tiers", "namespaces"})
    exceptions = resolver.exceptions.get(namespace, ())
    # A pod that is held to no pools may ask for any.
    is_held = all(exception.rule != "nodePools" for exception in exceptions)
    pools = (is_held and effective.node_pools) or policy.node_pools
    loans = [_written(side.written) for side in effective.loans]
    return {
        "version": policy.version,
        "cluster": _written(policy.cluster, exclude={"exclude"}),
        "tiers": tiers,
        "departments": departments,
        "projects": {namespace: _written(policy.projects[namespace])} if effective.project else {},
        "nodePools": {name: _written(policy.node_pools[name]) for name in pools},
        "exceptions": list(map(_written, exceptions)),
        "loans": [
            loan | {side: OTHER for side in ("to", "from") if loan.get(side) not in (None, namespace)} for loan in loans
        ],
    }


def joined(excerpts: Iterable[Data]) -> Policy:
    """Of one policy, for different namespaces. Raises ValueError."""
    whole: Data = {}
    for part in excerpts:
        for key, section in part.items():
            if isinstance(section, list):
                whole[key] = whole.get(key, []) + section
            elif key in ("version", "cluster"):
                whole[key] = section
            else:
                known = whole.setdefault(key, {})
                known |= {name: known.get(name, {}) | entry for name, entry in section.items()}
    return Policy.model_validate(whole)


def _written(part: Model, **chosen: Any) -> Data:
    return part.model_dump(mode="json", by_alias=True, exclude_unset=True, **chosen)
