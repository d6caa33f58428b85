"""The webhook registrations. Mutation fails open; validation fails closed, for the pods that it could deny."""

from collections.abc import Iterable, Iterator

from migwarden import names
from migwarden.policy.effective import Resolver
from migwarden.render import conditions
from migwarden.render.conditions import Condition
from migwarden.render.objects import Object, annotate, make

_API = "admissionregistration.k8s.io/v1"
_NAME_LABEL = "kubernetes.io/metadata.name"
_POD_UPDATES = ["pods", "pods/resize", "pods/ephemeralcontainers"]
_WORKLOADS = {
    "apps": ["deployments", "statefulsets", "daemonsets", "replicasets"],
    "batch": ["jobs", "cronjobs"],
    "": ["replicationcontrollers"],
}
# Nobody reads a warning that goes to a controller, or one about a change of labels.
_WRITTEN_BY_HAND = (
    "!object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false))"
    " && (request.operation == 'CREATE' || object.spec != oldObject.spec)"
)
# A hung service delays each pod by the first, and may wait for a new quota within the second.
_OPEN_TIMEOUT_SECONDS = 5
_CLOSED_TIMEOUT_SECONDS = 10


def registrations(resolver: Resolver, policy: dict[str, str]) -> list[Object]:
    """`policy` is the annotations that name the policy's ConfigMap."""
    governed = [_expression(_NAME_LABEL, "NotIn", resolver.excluded)]
    mutate = _entry("pods", names.MUTATE_PATH, governed, [_rule("", ["pods"], "CREATE")], None)
    mutate["reinvocationPolicy"] = "IfNeeded"
    workloads = [_rule(group, resources, "CREATE", "UPDATE") for group, resources in _WORKLOADS.items()]
    validate = [_entry("workloads", names.WARN_PATH, governed, workloads, _WRITTEN_BY_HAND)]
    if any(scope.observe for scope in resolver.all_scopes()):
        updates = [_rule("", _POD_UPDATES, "UPDATE")]
        validate.append(_entry("observe", names.WARN_PATH, governed, updates, conditions.JUDGED_UPDATE))
    validate += _fail_closed(resolver)
    return [
        annotate(make(_API, "MutatingWebhookConfiguration", names.SERVICE, webhooks=[mutate]), policy),
        annotate(make(_API, "ValidatingWebhookConfiguration", names.SERVICE, webhooks=validate), policy),
    ]


def _fail_closed(resolver: Resolver) -> Iterator[Object]:
    """One entry for each tier label, and one for each group of projects that share a condition."""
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
        # label too would overflow etcd, so only those in observe mode, where nothing may be refused, are.
        spared = [
            name
            for own, projects in groups.items()
            if not terms <= own
            for name in projects
            if unlabelled or not own or resolver.project(name).tier == scope.tier
        ]
        selector = [_expression(_NAME_LABEL, "NotIn", [*resolver.excluded, *spared])]
        if not unlabelled:
            selector.append(_expression(policy.cluster.tier_label, "In", [scope.tier or ""]))
        elif others := policy.tiers.keys() - {default_tier}:
            selector.append(_expression(policy.cluster.tier_label, "NotIn", others))
        yield _closed("default" if unlabelled else f"{scope.tier}.tier", names.VALIDATE_PATH, selector, terms)

    enforced = ((terms, projects) for terms, projects in groups.items() if terms)
    # Numbered, not named by content, so that a changed entry keeps the caBundle that the service gave it.
    for number, (terms, projects) in enumerate(enforced):
        selector = [_expression(_NAME_LABEL, "In", projects)]
        yield _closed(f"projects-{number}", names.VALIDATE_PROJECT_PATH, selector, terms)
    if any(groups) or not all(scope.observe for scope in resolver.label_scopes()):
        # It matches nothing, but has its caBundle by the time that a deploy needs one more group.
        nowhere = [{"key": _NAME_LABEL, "operator": "DoesNotExist"}]
        yield _closed(f"projects-{sum(map(bool, groups))}", names.VALIDATE_PROJECT_PATH, nowhere, frozenset({"false"}))


def _closed(name: str, path: str, selector: list[Object], terms: Condition) -> Object:
    rules = [_rule("", ["pods"], "CREATE"), _rule("", _POD_UPDATES, "UPDATE")]
    entry = _entry(name, path, selector, rules, conditions.expression(terms))
    return entry | {"failurePolicy": "Fail", "timeoutSeconds": _CLOSED_TIMEOUT_SECONDS}


def _entry(name: str, path: str, selector: list[Object], rules: list[Object], expression: str | None) -> Object:
    service = {"name": names.SERVICE, "namespace": names.NAMESPACE, "port": names.WEBHOOK_PORT, "path": path}
    entry = {
        "name": f"{name}.migwarden.io",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "NoneOnDryRun",
        "failurePolicy": "Ignore",
        "timeoutSeconds": _OPEN_TIMEOUT_SECONDS,
        "clientConfig": {"service": service},
        "namespaceSelector": {"matchExpressions": selector},
        "rules": rules,
    }
    return entry | ({"matchConditions": [{"name": "needed", "expression": expression}]} if expression else {})


def _rule(group: str, resources: list[str], *operations: str) -> Object:
    return {
        "apiGroups": [group],
        "apiVersions": ["v1"],
        "resources": list(resources),
        "operations": list(operations),
        "scope": "Namespaced",
    }


def _expression(key: str, operator: str, values: Iterable[str]) -> Object:
    return {"key": key, "operator": operator, "values": sorted(values)}
