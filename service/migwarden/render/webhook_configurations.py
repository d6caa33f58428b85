"""The webhook configurations. Mutation fails open; validation fails closed, for the pods that it could deny.

A deploy holds them without webhooks. The service writes those, each with a path and a caBundle.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

from migwarden import names
from migwarden.admission import cel
from migwarden.kube import templated
from migwarden.kube.workloads.kinds import WARNED_OF
from migwarden.policy import system_namespaces
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver
from migwarden.render import conditions
from migwarden.render.conditions import Condition
from migwarden.render.objects import Object, Stage, annotate, make, staged

API = f"{names.ADMISSION_GROUP}/v1"
WORKLOADS_WEBHOOK = "workloads.migwarden.io"
QUESTIONS_WEBHOOK = "questions.migwarden.io"
PROJECTS_WEBHOOK_PREFIX = "projects-"

# Without it, AKS adds to every namespaceSelector.
_AKS_OPT_OUT = {"admissions.enforcer/disabled": "true"}
_POD_UPDATES = ["pods", "pods/resize", "pods/ephemeralcontainers"]
# Nobody reads a warning that goes to a controller, or one about a change of labels.
_WRITTEN_BY_HAND = (
    "!object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false))"
    " && (request.operation == 'CREATE' || object.spec != oldObject.spec)"
)
_IS_DRY_RUN = "request.?dryRun.orValue(false)"
# A hung service delays each pod by the first, and may wait for a new quota within the second.
_OPEN_TIMEOUT_SECONDS = 5
_CLOSED_TIMEOUT_SECONDS = 10
# Past this many groups of projects, they share webhooks, each with conditions of up to about this many characters.
_MOST_GROUPS_APART = 50
_SHARED_CHARACTERS = 20_000

_OTHER_DEVICES = "other-devices"
# With these, that condition fits into what etcd holds beyond a configuration of the largest valid size.
_SPARED_CHARACTERS = 600
_MOST_SPARING = 100

_Group = tuple[Condition, list[str]]


def empty() -> list[Object]:
    """The mutating and the validating configuration."""
    sorts = ("Mutating", "Validating")
    return [annotate(make(API, f"{sort}WebhookConfiguration", names.SERVICE), _AKS_OPT_OUT) for sort in sorts]


def configurations(resolver: Resolver) -> list[Object]:
    """Both with their webhooks, and with every default that the API server would fill in."""
    everywhere = governed(resolver)
    pods = _webhook(resolver, "pods.migwarden.io", everywhere, [rule("", ["pods"], "CREATE")], None)
    if any(scope.observe for scope in resolver.all_scopes()):
        changes, needed = [rule("", _POD_UPDATES, "UPDATE")], conditions.JUDGED_UPDATE
    else:
        changes, needed = [rule("", ["pods", "pods/ephemeralcontainers"], "UPDATE")], conditions.CHANGED_SPEC
    updates = _webhook(resolver, "updates.migwarden.io", everywhere, changes, needed)
    mutate = [pods, updates]
    if any(scope.caps_gpus for scope in resolver.all_scopes()):
        writes = _writes({names.DRA_GROUP: ["resourceclaims"]})
        mutate.append(_webhook(resolver, "claims.migwarden.io", everywhere, writes, conditions.CHANGED_CLAIM))
    if changed := conditions.changed_workloads(resolver):
        mutate.append(_webhook(resolver, "templates.migwarden.io", everywhere, _writes(templated.RESOURCES), changed))
    questions = _webhook(resolver, QUESTIONS_WEBHOOK, everywhere, [rule("", ["configmaps"], "CREATE")], _IS_DRY_RUN)
    mutate.append(questions | {"objectSelector": {"matchLabels": {names.QUESTION_LABEL: "true"}}})
    mutate = [webhook | {"reinvocationPolicy": "IfNeeded"} for webhook in mutate]
    workloads = [*_writes(WARNED_OF), rule(names.DRA_GROUP, ["resourceclaimtemplates"], "CREATE")]
    validate = [_webhook(resolver, WORKLOADS_WEBHOOK, everywhere, workloads, _WRITTEN_BY_HAND), *_validating(resolver)]
    mutating, validating = (staged(configuration, Stage.REGISTRATIONS) for configuration in empty())
    annotate(validating, {names.LEDGER_ANNOTATION: names.LEDGER_CONFIG_MAP})
    return [mutating | {"webhooks": mutate}, validating | {"webhooks": validate}]


def sparing_other_devices(webhooks: list[Object], classes: Iterable[str]) -> list[Object]:
    """Claims for these DeviceClasses, which have no GPUs, need no call. Only the cluster knows which those are."""
    ordered = sorted(classes, key=lambda name: (len(name), name))
    fitting = [
        name for name, size in zip(ordered, accumulate(map(len, ordered)), strict=True) if size <= _SPARED_CHARACTERS
    ]
    if not fitting or len(webhooks) > _MOST_SPARING:
        return webhooks
    condition = {"name": _OTHER_DEVICES, "expression": conditions.unless_only(fitting)}
    return [
        webhook | {"matchConditions": [*webhook["matchConditions"], condition]}
        if webhook["failurePolicy"] == "Fail"
        else webhook
        for webhook in webhooks
    ]


def as_rendered(webhook: Object) -> Object:
    """A live webhook, without what the service adds to those that `configurations` gives."""
    config = {key: value for key, value in webhook["clientConfig"].items() if key != "caBundle"}
    config["service"] = {key: value for key, value in config.get("service", {}).items() if key != "path"}
    kept = [condition for condition in webhook.get("matchConditions", ()) if condition["name"] != _OTHER_DEVICES]
    return webhook | {"clientConfig": config} | ({"matchConditions": kept} if "matchConditions" in webhook else {})


def governed(resolver: Resolver) -> list[Object]:
    return [_expression(names.NAME_LABEL, "NotIn", resolver.excluded_names)]


def match_conditions(resolver: Resolver, needed: str | None) -> list[Object]:
    """A namespaceSelector has no globs, so those of `exclude` stand here."""
    expressions = {
        "governed": resolver.excluded_globs and f"!{cel.namespace_matches(resolver.excluded_globs)}",
        "needed": needed,
    }
    return [{"name": name, "expression": expression} for name, expression in expressions.items() if expression]


def _validating(resolver: Resolver) -> Iterator[Object]:
    """One webhook for each tier label, and one for each group of projects that share a condition."""
    policy = resolver.policy
    groups: dict[Condition, list[str]] = {}
    for name in sorted(policy.projects):
        groups.setdefault(conditions.condition(resolver.project(name), resolver), []).append(name)

    default_tier = policy.cluster.default_tier
    for scope in resolver.label_scopes():
        if not (terms := conditions.condition(scope, resolver)):
            continue
        unlabelled = scope.tier == default_tier
        # A project's namespace has no tier label, or its own tier's. Listing projects under every other
        # label too would overflow etcd, so only those in observe mode, where next to nothing may be refused, are.
        spared = [
            name
            for own, projects in groups.items()
            if not terms <= own
            for name in projects
            if unlabelled or resolver.project(name).observe or resolver.project(name).tier == scope.tier
        ]
        selector = [_expression(names.NAME_LABEL, "NotIn", [*resolver.excluded_names, *spared])]
        if not unlabelled:
            selector.append(_expression(policy.cluster.tier_label, "In", [scope.tier or ""]))
        elif others := policy.tiers.keys() - {default_tier}:
            selector.append(_expression(policy.cluster.tier_label, "NotIn", others))
        name = "default" if unlabelled else f"{scope.tier}.tier"
        yield _failing_closed(resolver, name, selector, _sparing_system_software(scope, terms, resolver))

    for number, shared in enumerate(_sharing([(terms, projects) for terms, projects in groups.items() if terms])):
        selector = [_expression(names.NAME_LABEL, "In", [name for _, projects in shared for name in projects])]
        common = frozenset.intersection(*(terms for terms, _ in shared))
        own = [(cel.is_among("request.namespace", projects), terms - common) for terms, projects in shared]
        yield _failing_closed(resolver, f"{PROJECTS_WEBHOOK_PREFIX}{number}", selector, [("", common), *own])


def _sparing_system_software(scope: Effective, terms: Condition, resolver: Resolver) -> list[tuple[str, Condition]]:
    nvidia, system = (
        conditions.condition(resolver.system(scope.tier, nvidia=is_nvidia), resolver) for is_nvidia in (True, False)
    )
    return [
        ("", nvidia),
        (f"!({cel.is_among('request.namespace', system_namespaces.NVIDIA)})", system - nvidia),
        (f"!{cel.namespace_matches(system_namespaces.SYSTEM)}", terms - system),
    ]


def _sharing(groups: list[_Group]) -> Iterator[list[_Group]]:
    """The groups of each webhook. With one apiece, a few hundred would overflow etcd."""
    shared: list[_Group] = []
    room = 0
    for terms, projects in groups:
        size = sum(map(len, (*terms, *projects)))
        if shared and size > room:
            yield shared
            shared = []
        if not shared:
            room = _SHARED_CHARACTERS if len(groups) > _MOST_GROUPS_APART else 0
        shared.append((terms, projects))
        room -= size
    if shared:
        yield shared


def _failing_closed(
    resolver: Resolver, name: str, selector: list[Object], parts: list[tuple[str, Condition]]
) -> Object:
    rules = [rule("", ["pods"], "CREATE"), rule("", _POD_UPDATES, "UPDATE"), _claims()]
    rules += _writes(templated.RESOURCES) if conditions.workload_terms(terms for _, terms in parts) else []
    webhook = _webhook(resolver, f"{name}.migwarden.io", selector, rules, conditions.expression(parts, resolver))
    return webhook | {"failurePolicy": "Fail", "timeoutSeconds": _CLOSED_TIMEOUT_SECONDS}


def _webhook(resolver: Resolver, name: str, selector: list[Object], rules: list[Object], needed: str | None) -> Object:
    webhook = {
        "name": name,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "NoneOnDryRun",
        "failurePolicy": "Ignore",
        "timeoutSeconds": _OPEN_TIMEOUT_SECONDS,
        "clientConfig": {"service": {"name": names.SERVICE, "namespace": names.NAMESPACE, "port": names.WEBHOOK_PORT}},
        "namespaceSelector": {"matchExpressions": selector},
        "objectSelector": {},
        "matchPolicy": "Equivalent",
        "rules": rules,
    }
    return webhook | ({"matchConditions": found} if (found := match_conditions(resolver, needed)) else {})


def _writes(resources: Mapping[str, list[str]]) -> list[Object]:
    return [rule(group, own, "CREATE", "UPDATE") for group, own in resources.items()]


def _claims() -> Object:
    return rule(names.DRA_GROUP, ["resourceclaims", "resourceclaims/status"], "CREATE", "UPDATE")


def rule(group: str, resources: list[str], *operations: str) -> Object:
    return {
        "apiGroups": [group],
        "apiVersions": ["*" if "." in group else "v1"],
        "resources": list(resources),
        "operations": list(operations),
        "scope": "Namespaced",
    }


def _expression(key: str, operator: str, values: Iterable[str]) -> Object:
    return {"key": key, "operator": operator, "values": sorted(values)}
