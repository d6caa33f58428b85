"""The policy as it holds for one namespace. Rendering and the rules both start from this value."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from migwarden import names
from migwarden.gpus import amounts, device_classes, kinds
from migwarden.kube import dra, quantity
from migwarden.policy.inheritance import FieldPath, Settings, under
from migwarden.policy.loans import LoanSide
from migwarden.policy.workloads import TypePolicy, WorkloadRule

# The scope of a value that no scope sets.
DEFAULT = "default"


@dataclass(frozen=True, slots=True)
class PriorityClass:
    name: str
    value: int
    preempts: bool = True

    @property
    def preemption_policy(self) -> str:
        return "PreemptLowerPriority" if self.preempts else "Never"

    @property
    def non_preempting(self) -> "PriorityClass":
        """A pod's preemption policy has to be its class's, so that needs a second class of the same value."""
        return PriorityClass(names.non_preempting_class(self.name), self.value, False) if self.preempts else self


@dataclass(frozen=True, slots=True)
class Effective:
    project: str | None
    tier: str | None
    department: str | None
    # Every value by its path, with the scope that it came from. The fields below are read from it.
    settings: Settings
    # For each locked rule, the settings as they stood at the lock.
    locks: dict[FieldPath, Settings]

    observe: bool
    # Enforced while the cluster's scope observes. Its pods must not evict those that have no class yet.
    spares_observed: bool
    # A namespace of well-known system software.
    system: bool
    contact: str | None
    # As the API server would store it: by section, then resource.
    limit_range: dict[str, dict[str, str]]
    quota: dict[str, str]
    # These four may have `slices`, and are None where no scope sets them. The first is without loans.
    gpus: kinds.Amounts | None
    per_user: kinds.Amounts | None
    borrow: kinds.Amounts | None
    department_limit: kinds.Amounts | None
    loans: tuple[LoanSide, ...]
    # As written.
    device_classes: dict[str, int]
    # Whether the cluster has a DeviceClass for each granted profile.
    has_profile_classes: bool
    # The keys of its department's gpuBudget. None where there is no budget.
    budgeted: frozenset[str] | None
    device_guard: bool
    tier_class: PriorityClass | None
    gpu_class: PriorityClass | None
    allow_priority_classes: tuple[str, ...]
    cleanup_after_seconds: int | None
    node_pools: tuple[str, ...] | None
    workloads: dict[str, TypePolicy]
    # In observe mode, the rules that a wider scope has locked and enforces.
    locked_workloads: dict[str, TypePolicy]

    def value(self, key: str) -> Any:
        """Of a policy key such as `ndots`, after inheritance. None if no scope sets it."""
        setting = self.settings.get((key,))
        return setting and setting.value

    def scope_of(self, *field: str) -> str:
        """Such as `tiers.research`. A value that nobody set counts as the cluster's."""
        setting = self.settings.get(field)
        return ".".join(setting.scope) if setting else "cluster"

    def limit_scope(self, section: str, resource: str) -> str:
        """Where a LimitRange's default comes from, which may be another section or somebody else's LimitRange."""
        for source in (section, "default", "min"):
            if ("limitRange", source, resource) in self.settings:
                return self.scope_of("limitRange", source, resource)
        return "LimitRange"

    @property
    def namespace_labels(self) -> dict[str, str]:
        """Only a project's namespace gets them."""
        labels = under(self.settings, "namespaceLabels") if self.project else {}
        return {key: setting.value for (key,), setting in labels.items()}

    @property
    def rules(self) -> list[WorkloadRule]:
        """Each workload rule once."""
        return list({rule.path: rule for kind in self.workloads.values() for rule in kind.rules}.values())

    @property
    def gives_gpus(self) -> bool:
        """Whether some workload type has a default GPU."""
        return any("gpus" in kind.defaults for kind in self.workloads.values())

    @property
    def under_locks(self) -> "Effective":
        """What is enforced of workload rules in observe mode."""
        return replace(self, workloads=self.locked_workloads)

    @property
    def caps_gpus(self) -> bool:
        return self.gpus is not None or self.shares

    @property
    def shares(self) -> bool:
        """Whether its GPUs have any bound that a ResourceQuota cannot state."""
        has_slices = amounts.SLICES in (self.gpus or ())
        return bool(has_slices or self.loans or self.per_user or self.department_limit) or self.borrow is not None

    def grant_at(self, moment: datetime) -> kinds.Amounts | None:
        """`gpus`, with the loans that run then."""
        if self.gpus is None or not self.loans:
            return self.gpus
        return amounts.plus(self.gpus, *(loan.change for loan in self.loans if loan.runs_at(moment)))

    @property
    def gpu_quotas(self) -> kinds.Amounts:
        """The most of each kind that its pods could ever hold. The service enforces the rest."""
        if self.gpus is None or not (self.loans or self.borrow):
            return amounts.most(self.gpus or {})
        received = amounts.plus(self.gpus, *(loan.change for loan in self.loans if loan.is_received))
        return amounts.plus(amounts.most(received), amounts.most(self.borrow or {}))

    @property
    def class_quotas(self) -> dict[str, int]:
        """The quota's counts by device class."""
        if self.gpus is None:
            return self.device_classes
        ceilings = self.gpu_quotas
        profiles = {name: count for kind, count in ceilings.items() if (name := device_classes.class_for(kind))}
        # On a DRA node, the scheduler claims a pod's nvidia.com/gpu from this class.
        whole = self.device_classes.get(kinds.WHOLE_GPU_CLASS) or ceilings.get(kinds.WHOLE_GPU, 0)
        granted = {kinds.MIG_CLASS: sum(profiles.values())} | (profiles if self.has_profile_classes else {})
        return granted | self.device_classes | {kinds.WHOLE_GPU_CLASS: whole}

    @property
    def object_name(self) -> str:
        """Of the namespace's LimitRange and ResourceQuota."""
        return names.TIER_QUOTA if self.project is None else names.PROJECT_QUOTA

    def limits(self, labels: Mapping[str, str]) -> dict[str, dict[str, str]]:
        """The LimitRange's sections, for a namespace with these labels."""
        return {} if self._opts_out(labels, names.CUSTOM_LIMIT_RANGE_LABEL) else self.limit_range

    def hard(self, labels: Mapping[str, str]) -> dict[str, str]:
        """The quota's `hard`, for a namespace with these labels. No label opts out of its GPU keys."""
        counts = {kind.quota_key: count for kind, count in self.gpu_quotas.items()}
        counts |= {name + dra.QUOTA_SUFFIX: count for name, count in self.class_quotas.items()}
        general = {} if self._opts_out(labels, names.CUSTOM_QUOTA_LABEL) else self.quota
        return general | {key: quantity.spell(count * quantity.ONE) for key, count in counts.items()}

    def _opts_out(self, labels: Mapping[str, str], label: str) -> bool:
        return self.project is None and labels.get(label) == "true"

    def ceiling(self, *, gpu: bool) -> PriorityClass | None:
        """The highest class that a pod is due."""
        tier = self.tier_class
        if gpu and self.gpu_class and self.gpu_class.value > (tier.value if tier else 0):
            return self.gpu_class if tier is None or tier.preempts else self.gpu_class.non_preempting
        return tier

    def given_class(self, *, gpu: bool) -> PriorityClass | None:
        """The class that a pod which names none is given."""
        due = self.ceiling(gpu=gpu)
        return due.non_preempting if due and self.spares_observed else due
