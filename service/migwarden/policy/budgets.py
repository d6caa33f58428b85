"""What a project takes of its department's gpuBudget. A budget's keys are resources, `slices` and device classes."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime

from migwarden.gpus import amounts, kinds
from migwarden.gpus.amounts import SLICES
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver


def budget_of(resolver: Resolver, department: str) -> dict[str, int] | None:
    """By full names."""
    written = resolver.policy.departments[department].gpu_budget
    return None if written is None else {kinds.budget_name(key): count for key, count in written.items()}


def taken(project: Effective, budget: Collection[str], resolver: Resolver, moment: datetime | None) -> Counter[str]:
    """With the loans that run at `moment`, if one is given."""
    grant = (project.grant_at(moment) if moment else project.gpus) or {}
    has_slices = SLICES.resource in budget
    found = Counter({SLICES.resource: amounts.total_slices(grant)} if has_slices else {})
    for kind, count in amounts.most(grant).items():
        if resolver.kind_of(kind.resource) and (kind.resource in budget or not (has_slices and kind.slices)):
            found[kind.resource] = count
    # Only the cluster knows whether a class of another name has GPUs. The service denies claims for one that does.
    found.update({key: n for key, n in project.device_classes.items() if kinds.is_gpu_class(key) or key in budget})
    return found
