"""From a policy to what holds for any one namespace."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from migwarden import globs, names
from migwarden.gpus import amounts, device_classes, kinds
from migwarden.kube.objects import Node
from migwarden.policy import loans, system_namespaces, values
from migwarden.policy.effective import DEFAULT, Effective, PriorityClass
from migwarden.policy.inheritance import FieldPath, Setting, Settings, inherit, under
from migwarden.policy.model import NodePool, Policy, RuleException, Scope
from migwarden.policy.workloads import TypePolicy, by_type, under_locks

# All that holds in a system namespace.
_ON_GPUS = ("mode", "contact", "gpus", "perUser", "borrow", "deviceClasses", "deviceGuard", "nodePools")


@dataclass(frozen=True, slots=True)
class Layer:
    """What one scope adds to the wider ones."""

    name: FieldPath
    settings: Settings
    locks: dict[FieldPath, Settings]
    # Of the locks, those that were set in a scope that enforces.
    enforced_locks: dict[FieldPath, Settings]
    # These two are the wider scope's very own where this one adds nothing, which saves memory and checks.
    workloads: dict[str, TypePolicy]
    limit_range: dict[str, dict[str, str]]
    wider: "Layer | None"


class Resolver:
    """Answers what a policy means for any namespace."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        excluded = (*names.ALWAYS_EXCLUDED, *policy.cluster.exclude)
        self.excluded_names = frozenset(name for name in excluded if not globs.is_glob(name))
        self.excluded_globs = tuple(filter(globs.is_glob, excluded))
        self.kind_of = kinds.recognizer(policy.cluster.gpu_resources)
        self.pools: dict[str, NodePool] = policy.node_pools
        self.exceptions: dict[str, list[RuleException]] = {}
        for exception in policy.exceptions:
            self.exceptions.setdefault(exception.namespace, []).append(exception)
        self._loans = loans.by_project(policy.loans)
        self._limits = {
            name: amounts.parse(own.gpu_limit) for name, own in policy.departments.items() if own.gpu_limit is not None
        }
        self._layers: dict[tuple[str | None, str | None], Layer] = {}
        self._projects: dict[str, Effective] = {}
        self._tiers: dict[str | None, Effective] = {}
        self._system: dict[tuple[str | None, bool], Effective] = {}
        self._excluded_glob = globs.matcher(self.excluded_globs).match

    @cached_property
    def digest(self) -> str:
        return self.policy.digest()

    def namespace(self, name: str, labels: Mapping[str, str]) -> Effective | None:
        """None for a namespace that is left alone."""
        if self.is_excluded(name):
            return None
        if name in self.policy.projects:
            return self.project(name)
        of_tier = self.by_labels(labels)
        if system_namespaces.is_system(name):
            return self.system(of_tier.tier, nvidia=name in system_namespaces.NVIDIA)
        return of_tier

    def by_labels(self, labels: Mapping[str, str]) -> Effective:
        """For a namespace whose name means nothing to the policy."""
        return self.tier(self._known_tier(labels.get(self.policy.cluster.tier_label)))

    def is_excluded(self, namespace: str) -> bool:
        return namespace in self.excluded_names or self._excluded_glob(namespace) is not None

    def selectors_of(self, pools: Iterable[str] | None) -> list[dict[str, str]]:
        """Without pools, any node will do."""
        return [self.pools[name].selector for name in pools] if pools else [{}]

    def nodes_in(self, pools: Iterable[str] | None, nodes: Iterable[Node]) -> Iterator[Node]:
        selectors = self.selectors_of(pools)
        return (node for node in nodes if any(map(node.matches, selectors)))

    def system(self, tier: str | None, *, nvidia: bool) -> Effective:
        """For system software. Anybody could pick such a name, so all that guards GPUs holds as in its tier."""
        if (tier, nvidia) not in self._system:
            of_tier = self.layer(tier, None).settings
            settings = {field: setting for field, setting in of_tier.items() if field[0] in _ON_GPUS}
            if nvidia:
                settings["deviceGuard",] = Setting(False, (DEFAULT,))
            layer = Layer((), settings, {}, {}, {}, {}, None)
            self._system[tier, nvidia] = replace(self._effective(layer, None, None, None), system=True)
        return self._system[tier, nvidia]

    def project(self, name: str) -> Effective:
        if name not in self._projects:
            project = self.policy.projects[name]
            layer, tier = self.project_layer(name), self._known_tier(project.tier)
            self._projects[name] = self._effective(layer, name, tier, project.department)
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

    def written_scopes(self) -> Iterator[tuple[FieldPath, Scope]]:
        yield ("cluster",), self.policy.cluster
        for section in ("tiers", "departments", "projects"):
            for name, scope in getattr(self.policy, section).items():
                yield (section, name), scope

    @cached_property
    def dra_profiles(self) -> list[kinds.Kind]:
        """Those that get a DeviceClass."""
        scopes = self.all_scopes() if self.policy.cluster.dra else ()
        granted = {kind for scope in scopes for kind, count in scope.gpu_quotas.items() if count}
        return sorted(filter(device_classes.class_for, granted))

    @property
    def has_cards(self) -> bool:
        return any(pool.cards for pool in self.pools.values())

    @cached_property
    def has_borrowing(self) -> bool:
        return any(scope.borrow is not None for _, scope in self.written_scopes())

    @cached_property
    def classes(self) -> dict[str, PriorityClass]:
        """Every PriorityClass that the policy brings, the service's included."""
        found = [*self.declared_classes, *self.derived_classes, PriorityClass(names.SERVICE, names.SERVICE_PRIORITY)]
        found += [PriorityClass(names.BORROWED_CLASS, names.BORROWED_PRIORITY, False)] if self.has_borrowing else []
        return {each.name: each for each in sorted(found, key=lambda each: each.name)}

    @property
    def declared_classes(self) -> list[PriorityClass]:
        declared = (self.policy.cluster.gpu_class, *(tier.gpu_class for tier in self.policy.tiers.values()))
        gpu_classes = (PriorityClass(gpu.name, gpu.priority) for gpu in declared if gpu)
        return [*map(self._tier_class, self.policy.tiers), *gpu_classes]

    @property
    def derived_classes(self) -> set[PriorityClass]:
        """The classes that never preempt, and that some pod is given in place of a declared one."""
        # Unless the cluster observes, a project's pods get no class that its tier's do not.
        scopes = self.all_scopes() if self.policy.cluster.mode == "observe" else self.label_scopes()
        given = {scope.given_class(gpu=gpu) for scope in scopes for gpu in (False, True)}
        return {due for due in given if due} - set(self.declared_classes)

    def project_layer(self, name: str) -> Layer:
        project = self.policy.projects[name]
        return _narrow(self.layer(self._known_tier(project.tier), project.department), project, ("projects", name))

    def layer(self, tier: str | None, department: str | None) -> Layer:
        if (tier, department) not in self._layers:
            if department in self.policy.departments:
                wider = self.layer(tier, None)
                layer = _narrow(wider, self.policy.departments[department], ("departments", department))
            elif tier is not None:
                cluster = self.layer(None, None)
                shared = {field: setting for field, setting in cluster.settings.items() if field[0] != "limitRange"}
                wider = replace(cluster, settings=shared, limit_range={})
                layer = _narrow(wider, self.policy.tiers[tier], ("tiers", tier))
            else:
                layer = _narrow(None, self.policy.cluster, ("cluster",))
            self._layers[tier, department] = layer
        return self._layers[tier, department]

    def _known_tier(self, name: str | None) -> str | None:
        tiers, default = self.policy.tiers, self.policy.cluster.default_tier
        return name if name in tiers else default if default in tiers else None

    def _tier_class(self, name: str) -> PriorityClass:
        tier = self.policy.tiers[name]
        return PriorityClass(names.tier_class(name), tier.priority, tier.preempts)

    def _effective(self, layer: Layer, project: str | None, tier: str | None, department: str | None) -> Effective:
        top = {field[0]: setting.value for field, setting in layer.settings.items() if len(field) == 1}
        grants = amounts.parse(top["gpus"]) if "gpus" in top else None
        observe = top.get("mode") == "observe"
        budget = self.policy.departments[department].gpu_budget if department in self.policy.departments else None
        gpu_class, cleanup = top.get("gpuClass"), top.get("cleanupFailedPods")
        return Effective(
            project=project,
            tier=tier,
            department=department,
            settings=layer.settings,
            locks=layer.locks,
            observe=observe,
            spares_observed=not observe and self.policy.cluster.mode == "observe",
            system=False,
            contact=top.get("contact"),
            limit_range=layer.limit_range,
            quota={key: setting.value for (key,), setting in under(layer.settings, "quota").items()},
            gpus=grants,
            per_user=amounts.parse(top["perUser"]) if "perUser" in top else None,
            borrow=_borrowable(amounts.parse(top["borrow"]), grants or {}) if "borrow" in top else None,
            department_limit=self._limits.get(department or ""),
            loans=loans.sides(project, grants or {}, self._loans[project]) if project in self._loans else (),
            device_classes=top.get("deviceClasses", {}),
            has_profile_classes=self.policy.cluster.dra,
            budgeted=None if budget is None else frozenset(budget),
            device_guard=top.get("deviceGuard", True),
            tier_class=self._tier_class(tier) if tier is not None else None,
            gpu_class=PriorityClass(gpu_class["name"], gpu_class["priority"]) if gpu_class else None,
            allow_priority_classes=tuple(top.get("allowPriorityClasses", ())),
            cleanup_after_seconds=values.seconds(cleanup["after"]) if cleanup else None,
            node_pools=tuple(top["nodePools"]) if "nodePools" in top else None,
            workloads=layer.workloads,
            locked_workloads=under_locks(layer.workloads, layer.enforced_locks) if observe else {},
        )


def _narrow(wider: Layer | None, scope: Any, name: FieldPath) -> Layer:
    written = scope.model_dump(by_alias=True, exclude_unset=True)
    settings = inherit(wider.settings if wider else {}, written, name)
    limits = wider.limit_range if wider and "limitRange" not in written else _limit_range(under(settings, "limitRange"))
    if wider and "workloads" not in written:
        return Layer(name, settings, wider.locks, wider.enforced_locks, wider.workloads, limits, wider)
    own = {
        ("workloads", *field[:3]): settings
        for field, setting in under(settings, "workloads").items()
        if field[1] == "rules" and field[3:] == ("locked",) and setting == (True, name)
    }
    locks, enforced = (wider.locks | own, wider.enforced_locks) if wider else (own, {})
    if ("mode",) not in settings or settings["mode",].value == "enforce":
        enforced = enforced | own
    return Layer(name, settings, locks, enforced, by_type(settings, locks), limits, wider)


def _borrowable(borrow: kinds.Amounts, grants: kinds.Amounts) -> kinds.Amounts:
    """`slices` without a profile means the profiles of the grant."""
    if amounts.SLICES not in borrow or any(kind.slices for kind in borrow):
        return borrow
    return {kind: amounts.ANY for kind, count in grants.items() if kind.slices and count} | borrow


def _limit_range(settings: Settings) -> dict[str, dict[str, str]]:
    sections: dict[str, dict[str, str]] = {}
    for (section, resource), setting in settings.items():
        sections.setdefault(section, {})[resource] = setting.value
    # The API server fills these in. Written out, they leave nothing for a plan or the controller to see as drift.
    if requests := sections.get("min", {}) | sections.get("default", {}) | sections.get("defaultRequest", {}):
        sections["defaultRequest"] = requests
    return sections
