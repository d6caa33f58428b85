"""Everything that a deploy consists of, in order."""

from collections.abc import Callable

from migwarden import names
from migwarden.gpus import amounts
from migwarden.gpus.kinds import Amounts
from migwarden.policy import values
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver
from migwarden.render import classes, deploys, monitoring, rbac, service, webhook_configurations
from migwarden.render.namespace_objects import namespace_objects
from migwarden.render.objects import Object, Stage, staged
from migwarden.render.service import ServiceOptions


def render(resolver: Resolver, options: ServiceOptions) -> dict[Stage, list[Object]]:
    """No tenant's namespace is among these objects, so no deploy can ever delete one."""
    deploy, policy_classes = deploys.Deploy.of(resolver, options), classes.priority_classes(resolver)
    foundation, workload = service_objects(resolver, options)
    own_class = policy_classes.pop(names.SERVICE)
    held = []
    if options.managed_by == "stack":
        held = [*policy_classes.values(), *classes.device_classes(resolver).values(), *project_objects(resolver)]
    stages = {
        Stage.NAMESPACE: [service.namespace(options)],
        Stage.FOUNDATION: [deploys.policy_config_map(resolver, deploy), own_class, *foundation],
        Stage.SERVICE: workload,
        Stage.PROJECTS: held,
        Stage.REGISTRATIONS: [*webhook_configurations.empty(), deploys.deploy_config_map(deploy)],
    }
    return {stage: [staged(rendered, stage) for rendered in objects] for stage, objects in stages.items()}


def service_objects(resolver: Resolver, options: ServiceOptions) -> tuple[list[Object], list[Object]]:
    """Its RBAC, and its workload."""
    monitors = monitoring.monitoring(options.monitoring_labels or {}) if options.monitoring else []
    return rbac.rbac(resolver), [*service.workload(options), *monitors]


def project_objects(resolver: Resolver) -> list[Object]:
    projects = sorted(resolver.policy.projects)
    return [rendered for name in projects for rendered in namespace_objects(resolver.project(name), name, {})]


def outputs(resolver: Resolver) -> dict[str, object]:
    """What a deploy tells the rest of a Pulumi stack or Terraform configuration."""
    projects = {name: resolver.project(name) for name in sorted(resolver.policy.projects)}

    def by_project(amount_of: Callable[[Effective], Amounts | None]) -> dict[str, dict[str, int]]:
        found = ((name, amount_of(project)) for name, project in projects.items())
        return {name: _counts(amount) for name, amount in found if amount is not None}

    limits = ((name, own.gpu_limit) for name, own in sorted(resolver.policy.departments.items()))
    loans = [
        {"to": loan.to, "from": loan.lender or "", "gpus": _counts(amounts.parse(loan.gpus))}
        | {"start": loan.start or "", "until": loan.until, "reason": loan.reason}
        for loan in resolver.policy.loans
    ]
    return {
        "tier_classes": {tier: names.tier_class(tier) for tier in sorted(resolver.policy.tiers)},
        "priority_classes": {name: declared.value for name, declared in resolver.classes.items()},
        "grants": by_project(lambda project: project.gpus),
        "per_user": by_project(lambda project: project.per_user),
        "borrow": by_project(lambda project: project.borrow),
        "gpu_limits": {name: _counts(amounts.parse(limit)) for name, limit in limits if limit is not None},
        "loans": loans,
        "runtimes": {name: runtimes for name, project in projects.items() if (runtimes := _runtimes(project))},
        "policy_digest": resolver.digest,
    }


def _counts(amount: Amounts) -> dict[str, int]:
    """`any` becomes as many as the slices hold, so that every value is a number."""
    most = amounts.most(amount)
    return {key.resource: most[key] if count == amounts.ANY else count for key, count in amount.items()}


def _runtimes(project: Effective) -> dict[str, int]:
    """By workload type, the activeDeadlineSeconds of a GPU pod that sets none."""
    limits = {
        kind: [
            *filter(None, [own.defaults.get("runtime")]),
            *(rule.bounds["max"] for rule in own.rules if rule.key == "runtime"),
        ]
        for kind, own in project.workloads.items()
    }
    return {kind: min(values.seconds(limit.value) for limit in own) for kind, own in limits.items() if own}
