"""What the service may do, and no more."""

from migwarden import names
from migwarden.policy.resolver import Resolver
from migwarden.render.objects import Object, make

_RBAC = "rbac.authorization.k8s.io"
_READ = ["get", "list", "watch"]


def _rule(group: str, resources: list[str], verbs: list[str], only: str | None = None) -> Object:
    return {"apiGroups": [group], "resources": resources, "verbs": verbs} | ({"resourceNames": [only]} if only else {})


def rbac(resolver: Resolver) -> list[Object]:
    limits = ["limitranges", "resourcequotas"]
    configurations = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"]
    policies = ["mutatingadmissionpolicies", "mutatingadmissionpolicybindings"]
    cluster_rules = [
        _rule("", ["namespaces"], [*_READ, "create", "patch"]),
        _rule("", limits, [*_READ, "create"]),
        _rule("", limits, ["patch", "delete"]) | {"resourceNames": list(names.QUOTA_NAMES)},
        _rule("", ["nodes", "pods"], _READ),
        _rule("", ["events"], ["create"]),
        _rule("scheduling.k8s.io", ["priorityclasses"], ["list", "watch", "create", "patch", "delete"]),
        _rule(names.ADMISSION_GROUP, configurations, [*_READ, "patch"], names.SERVICE),
        _rule(names.ADMISSION_GROUP, policies, [*_READ, "create", "patch", "update", "delete"], names.SERVICE),
        _rule(names.DRA_GROUP, ["deviceclasses"], ["list", "watch", "create", "patch", "delete"]),
        _rule(names.DRA_GROUP, ["resourceclaims", "resourceclaimtemplates", "resourceslices"], _READ),
        _rule("authentication.k8s.io", ["tokenreviews"], ["create"]),
        _rule("authorization.k8s.io", ["subjectaccessreviews"], ["create"]),
        _rule(_RBAC, ["clusterroles"], ["list", "watch"], names.SERVICE),
    ]
    cleans_up = any(scope.cleanup_after_seconds and not scope.observe for scope in resolver.all_scopes())
    if cleans_up or resolver.has_borrowing:
        cluster_rules.append(_rule("", ["pods"], ["delete"]))
    if cleans_up or any(scope.gives_gpus for scope in resolver.all_scopes()):
        cluster_rules.append(_rule("batch", ["jobs"], ["get"]))
    own_rules = [
        _rule("", ["secrets"], ["create"]),
        _rule("", ["secrets"], [*_READ, "update"], names.TLS_SECRET),
        _rule("", ["configmaps"], [*_READ, "create", "patch", "delete"]),
        _rule("", ["configmaps"], ["update"], names.LEDGER_CONFIG_MAP),
        _rule("", ["pods"], ["list", "watch", "patch"]),
        # Replicas of 0.1.0 watch it until an upgrade has replaced them.
        _rule("apps", ["deployments"], ["list", "watch"], names.SERVICE),
    ]
    return [
        make("v1", "ServiceAccount", names.SERVICE, names.NAMESPACE),
        *_bound("ClusterRole", None, cluster_rules),
        *_bound("Role", names.NAMESPACE, own_rules),
    ]


def _bound(kind: str, namespace: str | None, rules: list[Object]) -> list[Object]:
    role = {"apiGroup": _RBAC, "kind": kind, "name": names.SERVICE}
    account = {"kind": "ServiceAccount", "name": names.SERVICE, "namespace": names.NAMESPACE}
    return [
        make(f"{_RBAC}/v1", kind, names.SERVICE, namespace, rules=rules),
        make(f"{_RBAC}/v1", f"{kind}Binding", names.SERVICE, namespace, roleRef=role, subjects=[account]),
    ]
