"""Checks on the policy after inheritance: values that cannot hold together."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

from migwarden import globs
from migwarden.gpus import kinds
from migwarden.kube import naming, quantity, quotas
from migwarden.policy import values, workloads
from migwarden.policy.effective import Effective
from migwarden.policy.inheritance import FieldPath, Setting
from migwarden.policy.model import RULE_KEYS
from migwarden.policy.resolver import Layer, Resolver
from migwarden.problems import KeyPath, Problem

# From the widest scope to the narrowest. A conflict is reported where the narrower half stands.
_WIDTHS = ("cluster", "tiers", "departments", "projects")
_Placed = tuple[FieldPath, Setting]


def problems(resolver: Resolver) -> Iterator[Problem]:
    scopes = [*resolver.all_scopes(), resolver.tier(None)]
    # Most projects share their parents' limits and workload rules.
    checked: set[tuple[int, int]] = set()
    for effective in scopes:
        yield from _quota(effective)
        yield from _beside_grants(effective, resolver)
        yield from _stripping(effective)
        yield from _default_gpus(effective)
        if (shared := (id(effective.limit_range), id(effective.workloads))) not in checked:
            checked.add(shared)
            yield from _limit_range(effective)
            yield from _defaults_within_limit_range(effective)
            yield from _workloads(effective)
    for layer in _layers(resolver):
        yield from _locks(layer)
    yield from _derived_classes(resolver)
    yield from _exceptions(resolver)


def _conflict(message: str, *halves: _Placed) -> Problem:
    narrow, wide = sorted(halves, key=lambda half: -_WIDTHS.index(half[1].scope[0]))
    return Problem(message, narrow[1].place(narrow[0]), other=wide[1].place(wide[0]))


def _limit_range(effective: Effective) -> Iterator[Problem]:
    for resource in effective.limit_range.get("defaultRequest", {}) | effective.limit_range.get("max", {}):
        fields = [("limitRange", section, resource) for section in ("min", "defaultRequest", "default", "max")]
        rising = [(field, effective.settings[field]) for field in fields if field in effective.settings]
        for low, high in combinations(rising, 2):
            if quantity.parse(low[1].value) > quantity.parse(high[1].value):
                yield _conflict(f"{low[0][1]} {low[1].value} is above {high[0][1]} {high[1].value}", low, high)
                break
        *_, default, maximum = fields
        if maximum in effective.settings and default not in effective.settings:
            message = f"a max needs limitRange.default.{resource}, or Kubernetes gives every container the maximum"
            yield Problem(message, effective.settings[maximum].place(maximum), absent=default)


def _quota(effective: Effective) -> Iterator[Problem]:
    for key, amount in effective.quota.items():
        field = ("quota", key)
        place = effective.settings[field].place(field)
        if values.counts_things(key) and quantity.parse(amount) % quantity.ONE:
            yield Problem("this counts things, so it must be a whole number", place)
        resource = quotas.resource_of(key)
        section = "default" if key.startswith("limits.") else "defaultRequest"
        if resource in ("cpu", "memory") and resource not in effective.limit_range.get(section, {}):
            message = f"without limitRange.{section}.{resource}, Kubernetes refuses each pod that does not set it"
            yield Problem(message, place, "warning", absent=("limitRange", section, resource))


def _beside_grants(effective: Effective, resolver: Resolver) -> Iterator[Problem]:
    if effective.gpus is None:
        return
    grants = (("gpus",), effective.settings["gpus",])
    for key, amount in effective.quota.items():
        if kind := resolver.kind_of(quotas.resource_of(key)):
            name, home = (kind.device_class, "deviceClasses") if kind.device_class else (kind.resource, "gpus")
            message = f'{kind} is a GPU, so it needs a grant; move it from `quota` to `{home}`, as "{name}: {amount}"'
            yield _conflict(message, (("quota", key), effective.settings["quota", key]), grants)
    if effective.class_quotas[kinds.WHOLE_GPU_CLASS] < effective.gpu_quotas.get(kinds.WHOLE_GPU, 0):
        message = "on DRA nodes, pods that ask for nvidia.com/gpu count here too, so not all of their grant can run"
        place = effective.settings["deviceClasses",].place(("deviceClasses", kinds.WHOLE_GPU_CLASS))
        yield Problem(message, place, "warning")


def _stripping(effective: Effective) -> Iterator[Problem]:
    if effective.value("stripCpuLimits"):
        stripping = (("stripCpuLimits",), effective.settings["stripCpuLimits",])
        for field in (("limitRange", "default", "cpu"), ("limitRange", "max", "cpu"), ("quota", "limits.cpu")):
            if field in effective.settings:
                message = f"stripCpuLimits cannot go with {'.'.join(field)}, which needs a CPU limit on every container"
                yield _conflict(message, (field, effective.settings[field]), stripping)


def _default_field(effective: Effective, kind: str, key: str) -> _Placed:
    field = ("workloads", kind, "defaults", key)
    if field not in effective.settings:
        field = ("workloads", "all", "defaults", key)
    return field, effective.settings[field]


def _default_gpus(effective: Effective) -> Iterator[Problem]:
    for kind, policy in effective.workloads.items():
        if "gpus" in policy.defaults and effective.gpus is not None:
            field, default = _default_field(effective, kind, "gpus")
            for gpu, count in kinds.parse_amounts(default.value).items():
                if count > effective.gpu_quotas.get(gpu, 0):
                    message = f"this default of {count} x {gpu} is more than is granted, so its pods are refused"
                    grant = effective.settings["gpus",].place(("gpus",))
                    yield Problem(message, default.place(field), "warning", other=grant)


def _defaults_within_limit_range(effective: Effective) -> Iterator[Problem]:
    for kind, policy in effective.workloads.items():
        for key in policy.defaults.keys() - {"gpus", "runtime"}:
            amount = policy.defaults[key].value
            for section, sign, word in (("min", -1, "below"), ("max", 1, "above")):
                field = ("limitRange", section, key.removesuffix("Limit"))
                bound = effective.settings.get(field)
                if bound and sign * (quantity.parse(amount) - quantity.parse(bound.value)) > 0:
                    message = f"the default {amount} is {word} the LimitRange's {section} {bound.value}"
                    yield _conflict(message, _default_field(effective, kind, key), (field, bound))


def _workloads(effective: Effective) -> Iterator[Problem]:
    for rule in effective.rules:
        yield from _rule(rule)
        yield from _beyond_a_lock(effective, rule)
    for kind, policy in effective.workloads.items():
        request, limit = policy.defaults.get("memory"), policy.defaults.get("memoryLimit")
        if request and limit and quantity.parse(request.value) > quantity.parse(limit.value):
            halves = (_default_field(effective, kind, key) for key in ("memory", "memoryLimit"))
            yield _conflict(
                f"the default memory {request.value} is above the default memoryLimit {limit.value}", *halves
            )
        for rule in policy.rules:
            if rule.key in policy.defaults:
                yield from _default_within_rule(_default_field(effective, kind, rule.key), rule)
            elif "fixed" in rule.bounds:
                place = rule.bounds["fixed"].place((*rule.path, "fixed"))
                absent = ("workloads", rule.type, "defaults", rule.key)
                yield Problem(f"fixed needs {'.'.join(absent)}", place, absent=absent)
            if rule.key == "profiles" and "gpus" in policy.defaults:
                allowed = globs.matcher(workloads.patterns(rule.key, rule.bounds["options"].value))
                for gpu in kinds.parse_amounts(policy.defaults["gpus"].value):
                    if not allowed.match(gpu.resource):
                        options = ((*rule.path, "options"), rule.bounds["options"])
                        message = f"the default {gpu} is not among the allowed profiles"
                        yield _conflict(message, _default_field(effective, kind, "gpus"), options)


def _rule(rule: workloads.WorkloadRule) -> Iterator[Problem]:
    placed = {name: ((*rule.path, name), setting) for name, setting in rule.bounds.items()}
    bounded = (name for name in ("min", "max", "step") if name in rule.bounds)
    amounts = {name: workloads.magnitude(rule.key, rule.bounds[name].value) for name in bounded}
    if amounts.get("min", 0) > amounts.get("max", quantity.LARGEST):
        yield _conflict(
            f"min {rule.bounds['min'].value} is above max {rule.bounds['max'].value}", placed["min"], placed["max"]
        )
    for name, amount in amounts.items():
        place = rule.bounds[name].place((*rule.path, name))
        if name == "step" and amount == 0:
            yield Problem("a step must be above 0", place)
        elif rule.key == "gpus" and amount % quantity.ONE:
            yield Problem("GPUs are counted in whole numbers", place)
    if rule.type in ("all", "other") and not rule.spares_plain_pods:
        message = (
            "ordinary pods wait for the service under this rule, which can block a cold start; "
            "exclude the namespaces of your network, DNS and storage"
        )
        yield Problem(message, next(iter(rule.bounds.values())).place(rule.path), "warning")


def _beyond_a_lock(effective: Effective, rule: workloads.WorkloadRule) -> Iterator[Problem]:
    """A type's rule holds beside that of `all`, so it cannot allow more."""
    of_all = ("workloads", "all", "rules", rule.key)
    if rule.type == "all" or of_all not in effective.locks:
        return
    flag, locked = (*of_all, "locked"), workloads.bounds_of(effective.locks[of_all], of_all)
    magnitude = partial(workloads.magnitude, rule.key)
    for name, sign in (("min", -1), ("max", 1)):
        own, bound = rule.bounds.get(name), locked.get(name)
        if own and bound and sign * (magnitude(own.value) - magnitude(bound.value)) > 0:
            message = f"this has no effect, since the locked {name} of {bound.value} under `all` holds too"
            lock = effective.locks[of_all][flag].place(flag)
            yield Problem(message, own.place((*rule.path, name)), "warning", other=lock)


def _default_within_rule(default: _Placed, rule: workloads.WorkloadRule) -> Iterator[Problem]:
    amount = workloads.magnitude(rule.key, default[1].value)
    spelled = default[1].value if rule.key == "runtime" else quantity.spell_resource(rule.key, amount)
    for name in rule.bounds.keys() & {"min", "max", "step"} if amount else ():
        bound = workloads.magnitude(rule.key, rule.bounds[name].value)
        if {"min": amount < bound, "max": amount > bound, "step": bound and amount % bound}[name]:
            message = f"the default {spelled} breaks {name} {rule.bounds[name].value}"
            yield _conflict(message, default, ((*rule.path, name), rule.bounds[name]))


def _layers(resolver: Resolver) -> Iterator[Layer]:
    policy = resolver.policy
    yield from (resolver.layer(tier, None) for tier in policy.tiers)
    parents = dict.fromkeys((None, department) for department in policy.departments)
    yield from (resolver.layer(*parent) for parent in parents)
    for name, project in policy.projects.items():
        yield resolver.layer(resolver.project(name).tier, project.department)
        if "workloads" in project.model_fields_set:
            yield resolver.project_layer(name)


def _locks(layer: Layer) -> Iterator[Problem]:
    wider = layer.wider
    if wider is None or layer.workloads is wider.workloads:
        return
    for rule, locked in wider.locks.items():
        flag = (*rule, "locked")
        lock = locked[flag].place(flag)
        # What a wider scope loosened is reported there.
        fields = set(workloads.loosened(rule, locked, layer.settings)) - set(
            workloads.loosened(rule, locked, wider.settings)
        )
        unlocked = flag not in layer.settings or not layer.settings[flag].value
        if unlocked and not fields and layer.settings.get(flag) != wider.settings.get(flag):
            fields = {"locked"}
        for field in sorted(fields):
            yield Problem("this loosens a locked rule", (*layer.name, *rule, field), other=lock)


def _derived_classes(resolver: Resolver) -> Iterator[Problem]:
    declared = {declared.name for declared in resolver.declared_classes}
    for name in sorted(derived.name for derived in resolver.derived_classes):
        needed = f'pods that must not preempt need a PriorityClass named "{name}"'
        if name in declared:
            yield Problem(f"{needed}; rename the tier or gpuClass that has this name", ("tiers",))
        elif len(name) > naming.LONGEST_OBJECT_NAME:
            yield Problem(f"{needed}, which is too long; shorten the name of the gpuClass", ("cluster", "gpuClass"))


def _exceptions(resolver: Resolver) -> Iterator[Problem]:
    for index, exception in enumerate(resolver.policy.exceptions):
        if exception.rule not in RULE_KEYS:
            continue
        is_project = exception.namespace in resolver.policy.projects
        scopes = [resolver.project(exception.namespace)] if is_project else list(resolver.label_scopes())
        rules = [(scope, rule) for scope in scopes for rule in scope.rules if rule.key == exception.rule]
        place: KeyPath = ("exceptions", index, "rule")
        types = (policy for scope in scopes for policy in scope.workloads.values())
        if exception.rule == "runtime" and not rules and any("runtime" in policy.defaults for policy in types):
            continue
        if not rules:
            yield Problem(f'no {exception.rule} rule holds in "{exception.namespace}"', place, "warning")
        elif all(rule.bounds == rule.locked_bounds for _, rule in rules):
            scope, rule = rules[0]
            flag = (*rule.path, "locked")
            yield Problem("no exception lifts a locked rule", place, other=scope.locks[rule.path][flag].place(flag))
