"""The policy as it holds for one namespace. The renderer and the evaluator both start from this value."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from migwarden import names
from migwarden.policy import gpus, values
from migwarden.policy.inheritance import FieldPath, Settings, inherit, under
from migwarden.policy.model import NodePool, Policy, RuleException
from migwarden.policy.workloads import TypePolicy, WorkloadRule, by_type


@dataclass(frozen=True, slots=True)
class PriorityClass:
    name: str
    value: int
    preempts: bool = True

    @property
    def preemption_policy(self) -> str:
        return "PreemptLowerPriority" if self.preempts else "Never"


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
    contact: str | None
    # As the API server would store it: by section, then resource.
    limit_range: dict[str, dict[str, str]]
    quota: dict[str, str]
    # By full resource name. None means that grants are not closed.
    gpus: dict[str, int] | None
    device_classes: dict[str, int]
    device_guard: bool
    tier_class: PriorityClass | None
    gpu_class: PriorityClass | None
    allow_priority_classes: tuple[str, ...]
    ndots: int | None
    strip_cpu_limits: bool
    cleanup_after_seconds: int | None
    node_pools: tuple[str, ...] | None
    workloads: dict[str, TypePolicy]

    def scope_of(self, *field: str) -> str:
        """Such as `tiers.research`. A value that nobody set counts as the cluster's."""
        return ".".join(self.settings[field].scope) if field in self.settings else "cluster"

    @property
    def rules(self) -> list[WorkloadRule]:
        """Each workload rule once."""
        return list({rule.path: rule for kind in self.workloads.values() for rule in kind.rules}.values())

    def ceiling(self, *, gpu: bool) -> PriorityClass | None:
        """The class that a pod which names none is given."""
        floor = self.tier_class.value if self.tier_class else 0
        return self.gpu_class if gpu and self.gpu_class and self.gpu_class.value > floor else self.tier_class


@dataclass(frozen=True, slots=True)
class Layer:
    """What one scope adds to the wider ones."""

    name: FieldPath
    settings: Settings
    locks: dict[FieldPath, Settings]
    workloads: dict[str, TypePolicy]
    wider: "Layer | None"


class Resolver:
    """Answers what a policy means for any namespace."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.excluded = frozenset((*names.ALWAYS_EXCLUDED, *policy.cluster.exclude))
        self.pools: dict[str, NodePool] = policy.node_pools
        self.exceptions: dict[str, list[RuleException]] = {}
        for exception in policy.exceptions:
            self.exceptions.setdefault(exception.namespace, []).append(exception)
        self._layers: dict[tuple[str | None, str | None], Layer] = {}
        self._projects: dict[str, Effective] = {}
        self._tiers: dict[str | None, Effective] = {}

    @cached_property
    def digest(self) -> str:
        return self.policy.digest()

    def namespace(self, name: str, labels: Mapping[str, str]) -> Effective | None:
        """None for a namespace that is left alone."""
        if name in self.excluded:
            return None
        if name in self.policy.projects:
            return self.project(name)
        return self.tier(self._known_tier(labels.get(self.policy.cluster.tier_label)))

    def project(self, name: str) -> Effective:
        if name not in self._projects:
            project = self.policy.projects[name]
            self._projects[name] = self._effective(
                self.project_layer(name), name, self._known_tier(project.tier), project.department
            )
        return self._projects[name]

    def tier(self, name: str | None) -> Effective:
        """For a namespace that is no project, in this tier or in none."""
        if name not in self._tiers:
            self._tiers[name] = self._effective(self.layer(name, None), None, name, None)
        return self._tiers[name]

    def label_scopes(self) -> Iterator[Effective]:
        """What a namespace that is no project can get."""
        yield from map(self.tier, sorted(self.policy.tiers))
        if self.policy.cluster.default_tier not in self.policy.tiers:
            yield self.tier(None)

    def all_scopes(self) -> Iterator[Effective]:
        yield from self.label_scopes()
        yield from map(self.project, sorted(self.policy.projects))

    @cached_property
    def classes(self) -> dict[str, PriorityClass]:
        """Every PriorityClass that the policy brings, the service's included."""
        found = [self._tier_class(name) for name in self.policy.tiers]
        declared = (self.policy.cluster.gpu_class, *(tier.gpu_class for tier in self.policy.tiers.values()))
        found += [PriorityClass(gpu.name, gpu.priority) for gpu in declared if gpu]
        found.append(PriorityClass(names.SERVICE, names.SERVICE_PRIORITY))
        return {each.name: each for each in sorted(found, key=lambda each: each.name)}

    def project_layer(self, name: str) -> Layer:
        project = self.policy.projects[name]
        return _narrow(self.layer(self._known_tier(project.tier), project.department), project, ("projects", name))

    def layer(self, tier: str | None, department: str | None) -> Layer:
        if (tier, department) not in self._layers:
            if department in self.policy.departments:
                layer = _narrow(
                    self.layer(tier, None), self.policy.departments[department], ("departments", department)
                )
            elif tier is not None:
                cluster = self.layer(None, None)
                shared = {field: setting for field, setting in cluster.settings.items() if field[0] != "limitRange"}
                wider = Layer(cluster.name, shared, cluster.locks, cluster.workloads, None)
                layer = _narrow(wider, self.policy.tiers[tier], ("tiers", tier))
            else:
                layer = _narrow(None, self.policy.cluster, ("cluster",))
            self._layers[tier, department] = layer
        return self._layers[tier, department]

    def _known_tier(self, name: str | None) -> str | None:
        return next((each for each in (name, self.policy.cluster.default_tier) if each in self.policy.tiers), None)

    def _tier_class(self, name: str) -> PriorityClass:
        tier = self.policy.tiers[name]
        return PriorityClass(names.tier_class(name), tier.priority, tier.preempts)

    def _effective(self, layer: Layer, project: str | None, tier: str | None, department: str | None) -> Effective:
        top = {field[0]: setting.value for field, setting in layer.settings.items() if len(field) == 1}
        grants = full_names(top["gpus"]) if "gpus" in top else None
        closed_classes = dict.fromkeys(gpus.NVIDIA_DEVICE_CLASSES if grants is not None else (), 0)
        gpu_class, cleanup = top.get("gpuClass"), top.get("cleanupFailedPods")
        return Effective(
            project=project,
            tier=tier,
            department=department,
            settings=layer.settings,
            locks=layer.locks,
            observe=top.get("mode") == "observe",
            contact=top.get("contact"),
            limit_range=_limit_range(under(layer.settings, "limitRange")),
            quota={key: setting.value for (key,), setting in under(layer.settings, "quota").items()},
            gpus=grants,
            device_classes=closed_classes | top.get("deviceClasses", {}),
            device_guard=top.get("deviceGuard", True),
            tier_class=self._tier_class(tier) if tier is not None else None,
            gpu_class=PriorityClass(gpu_class["name"], gpu_class["priority"]) if gpu_class else None,
            allow_priority_classes=tuple(top.get("allowPriorityClasses", ())),
            ndots=top.get("ndots"),
            strip_cpu_limits=top.get("stripCpuLimits", False),
            cleanup_after_seconds=values.seconds(cleanup["after"]) if cleanup else None,
            node_pools=tuple(top["nodePools"]) if "nodePools" in top else None,
            workloads=layer.workloads,
        )


def full_names(grants: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted((gpus.resource_name(key), count) for key, count in grants.items()))


def _narrow(wider: Layer | None, scope: Any, name: FieldPath) -> Layer:
    written = scope.model_dump(by_alias=True, exclude_unset=True)
    settings = inherit(wider.settings if wider else {}, written, name)
    if wider and "workloads" not in written:
        return Layer(name, settings, wider.locks, wider.workloads, wider)
    locks = dict(wider.locks) if wider else {}
    for field, setting in under(settings, "workloads").items():
        if field[1] == "rules" and field[3:] == ("locked",) and setting == (True, name):
            locks["workloads", *field[:3]] = settings
    return Layer(name, settings, locks, by_type(settings, locks), wider)


def _limit_range(settings: Settings) -> dict[str, dict[str, str]]:
    sections: dict[str, dict[str, str]] = {}
    for (section, resource), setting in settings.items():
        sections.setdefault(section, {})[resource] = setting.value
    # The API server fills these in. Written out, they leave nothing for a plan or the controller to see as drift.
    if requests := sections.get("min", {}) | sections.get("default", {}) | sections.get("defaultRequest", {}):
        sections["defaultRequest"] = requests
    return sections
