"""The admission service's namespace, Deployment, Service and disruption budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from migwarden import names
from migwarden.errors import UserError, printable
from migwarden.policy import quantity
from migwarden.render.objects import Object, make

POD_LABELS = {"app.kubernetes.io/name": names.SERVICE}
_USER = 65532
# The memory limit holds a 10,000-namespace cluster and two policies, as during a deploy.
_RESOURCES = {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}}
# Long enough for every node to stop sending new connections to a pod that is going.
_PRE_STOP_SECONDS = 5


@dataclass(frozen=True)
class ServiceOptions:
    """How the service runs. The Pulumi component's arguments describe each field."""

    image: str
    replicas: int = 2
    resources: Mapping[str, Mapping[str, str]] | None = None
    node_selector: Mapping[str, str] | None = None
    tolerations: Sequence[Mapping[str, Any]] | None = None
    affinity: Mapping[str, Any] | None = None
    image_pull_secrets: Sequence[str] | None = None
    monitoring: bool = False
    monitoring_labels: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        if not self.image or any(char.isspace() for char in self.image):
            raise UserError(
                "`image` must name the service's image, such as registry.example/migwarden:0.1.0. "
                "`migwarden image` builds one."
            )
        if self.replicas < 1:
            raise UserError(f"`replicas` must be 1 or more, not {self.replicas}: with none, every GPU pod is refused.")
        self.canonical_resources()

    def canonical_resources(self) -> Object:
        resources: Object = {}
        for section, amounts in (self.resources or _RESOURCES).items():
            if section not in ("requests", "limits") or not isinstance(amounts, Mapping):
                raise UserError(printable(f'`resources` takes the maps requests and limits, not "{section}".'))
            try:
                resources[section] = {name: quantity.canonical(str(amount)) for name, amount in amounts.items()}
            except ValueError as error:
                raise UserError(printable(f"`resources`, under {section}: {error}")) from None
        return resources


def namespace() -> Object:
    own = make("v1", "Namespace", names.NAMESPACE)
    own["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = "restricted"
    return own


def workload(options: ServiceOptions, policy: dict[str, str]) -> list[Object]:
    """`policy` is the annotations that name the policy's ConfigMap."""
    deployment = {
        "replicas": options.replicas,
        "revisionHistoryLimit": 2,
        "selector": {"matchLabels": dict(POD_LABELS)},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "100%"}},
        "template": {
            "metadata": {"labels": dict(POD_LABELS), "annotations": dict(policy)},
            "spec": _pod(options, policy[names.CONFIG_MAP_ANNOTATION]),
        },
    }
    ports = [
        {"name": "webhook", "port": names.WEBHOOK_PORT, "targetPort": names.WEBHOOK_PORT, "protocol": "TCP"},
        {"name": "metrics", "port": names.HEALTH_PORT, "targetPort": names.HEALTH_PORT, "protocol": "TCP"},
    ]
    budget = {"maxUnavailable": 1, "selector": {"matchLabels": dict(POD_LABELS)}}
    return [
        make("apps/v1", "Deployment", names.SERVICE, names.NAMESPACE, spec=deployment),
        make("v1", "Service", names.SERVICE, names.NAMESPACE, spec={"selector": dict(POD_LABELS), "ports": ports}),
        make("policy/v1", "PodDisruptionBudget", names.SERVICE, names.NAMESPACE, spec=budget),
    ]


def _pod(options: ServiceOptions, config_map: str) -> Object:
    placement = {
        "nodeSelector": dict(options.node_selector or {}),
        "tolerations": [dict(toleration) for toleration in options.tolerations or ()],
        "affinity": dict(options.affinity or {}),
        "imagePullSecrets": [{"name": name} for name in options.image_pull_secrets or ()],
    }
    return {
        "serviceAccountName": names.SERVICE,
        "priorityClassName": names.SERVICE,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "topologySpreadConstraints": [
            {
                "maxSkew": 1,
                "topologyKey": "kubernetes.io/hostname",
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": {"matchLabels": dict(POD_LABELS)},
                "matchLabelKeys": ["pod-template-hash"],
            }
        ],
        "containers": [_container(options, config_map)],
        # OpenSSL loads a key from a file only. In memory, it never reaches a disk.
        "volumes": [{"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "8Mi"}}],
        **{key: value for key, value in placement.items() if value},
    }


def _container(options: ServiceOptions, config_map: str) -> Object:
    return {
        "name": names.SERVICE,
        "image": options.image,
        "args": ["serve", "--policy-config-map", config_map],
        "ports": [
            {"name": "webhook", "containerPort": names.WEBHOOK_PORT, "protocol": "TCP"},
            {"name": "metrics", "containerPort": names.HEALTH_PORT, "protocol": "TCP"},
        ],
        "resources": options.canonical_resources(),
        "readinessProbe": _probe("/readyz", period=1, failures=5),
        "livenessProbe": _probe("/livez", period=10, failures=6),
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", str(_PRE_STOP_SECONDS)]}}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }


def _probe(path: str, *, period: int, failures: int) -> Object:
    return {
        "httpGet": {"path": path, "port": names.HEALTH_PORT},
        "periodSeconds": period,
        "timeoutSeconds": 3,
        "failureThreshold": failures,
    }
