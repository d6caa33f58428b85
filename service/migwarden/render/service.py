"""The admission service's namespace, Deployment, Service and disruption budget."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from pydantic import BaseModel, TypeAdapter, ValidationError

from migwarden import __version__, names
from migwarden.errors import UserError, printable
from migwarden.kube import quantity
from migwarden.policy import values
from migwarden.problems import dotted, unknown
from migwarden.render.objects import Object, make
from migwarden.render.placement import Affinity, Toleration

POD_LABELS = {"app.kubernetes.io/name": names.SERVICE}
# The memory limit holds a 10,000-namespace cluster and its old and new policy, as during a deploy.
_RESOURCES = {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}}
# Long enough for every node to stop sending new connections to a pod that is going.
_PRE_STOP_SECONDS = 5
_PORTS = range(1024, 65536)

_Labels = Mapping[values.LabelKey, values.LabelValue]
_Amounts = Mapping[Literal["cpu", "memory", "ephemeral-storage"], values.Quantity]


@dataclass(frozen=True)
class ServiceOptions:
    """How the service runs. The Pulumi component's arguments describe each field."""

    image: str
    managed_by: Literal["stack", "service"] = "stack"
    replicas: int = 2
    resources: Mapping[Literal["requests", "limits"], _Amounts] | None = None
    node_selector: _Labels | None = None
    tolerations: Sequence[Toleration] | None = None
    affinity: Affinity | None = None
    image_pull_secrets: Sequence[values.ObjectName] | None = None
    monitoring: bool = False
    monitoring_labels: _Labels | None = None
    host_network: bool = False
    webhook_port: int = names.WEBHOOK_PORT
    health_port: int = names.HEALTH_PORT

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """From a user's plain data, in which None means the default. Raises UserError with everything that is wrong."""
        known = [field.name for field in fields(cls)]
        if strangers := [unknown("argument", str(key), known) for key in given if key not in known]:
            raise UserError("\n".join(map(printable, strangers)))
        try:
            present = {key: value for key, value in given.items() if value is not None}
            return TypeAdapter(cls).validate_python({"image": ""} | present)
        except ValidationError as failure:
            lines = []
            for error in failure.errors():
                place = dotted(tuple(step for step in error["loc"] if step != "[key]"))
                reason = "unknown key" if error["type"] == "extra_forbidden" else error["msg"]
                lines.append(printable(f"`{place}`: {reason.removeprefix('Value error, ')}"))
            raise UserError("\n".join(lines)) from None

    def __post_init__(self) -> None:
        check_image(self.image)
        if self.replicas < 1:
            raise UserError(f"`replicas` must be 1 or more, not {self.replicas}: with none, every GPU pod is refused.")
        if self.monitoring_labels and not self.monitoring:
            raise UserError("`monitoring_labels` label what `monitoring` deploys, and that is off.")
        for name, port in (("webhook_port", self.webhook_port), ("health_port", self.health_port)):
            if port not in _PORTS:
                raise UserError(
                    f"`{name}` must be from {_PORTS[0]} to {_PORTS[-1]}, not {port}: the service is not root."
                )
        if self.webhook_port == self.health_port:
            raise UserError(f"`webhook_port` and `health_port` must differ, and both are {self.health_port}.")
        resources = self.all_resources()
        for name, limit in resources["limits"].items():
            request = resources["requests"].get(name, limit)
            if quantity.parse(request) > quantity.parse(limit):
                raise UserError(f"`resources`: the {name} request, {request}, is above the limit, {limit}. Set both.")

    @property
    def release(self) -> str:
        return f"{__version__} {self.image}"

    def as_json(self) -> str:
        """What `parse` takes."""
        written = TypeAdapter(type(self)).dump_python(self, mode="json", by_alias=True, exclude_none=True)
        written["resources"] = self.all_resources()
        return json.dumps({key: value for key, value in written.items() if value}, sort_keys=True)

    def all_resources(self) -> Object:
        given: Mapping[Any, Any] = self.resources or {}
        return {section: defaults | dict(given.get(section, {})) for section, defaults in _RESOURCES.items()}


def check_image(image: object) -> str:
    if not isinstance(image, str) or not image or " " in image or not image.isprintable():
        raise UserError(
            "`image` must name the service's image, such as registry.example/migwarden:0.3.0. "
            "`migwarden image` builds one."
        )
    return image


def namespace(options: ServiceOptions) -> Object:
    own = make("v1", "Namespace", names.NAMESPACE)
    # No stricter level allows the host's network.
    level = "privileged" if options.host_network else "restricted"
    own["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = level
    return own


def workload(options: ServiceOptions) -> list[Object]:
    """Nothing here depends on the policy, so a new one restarts no replica."""
    # On the host's network a node holds one replica, so where nodes are few, an old one has to make room.
    unavailable = int(options.host_network and options.replicas > 1)
    deployment = {
        "replicas": options.replicas,
        "revisionHistoryLimit": 2,
        "selector": {"matchLabels": dict(POD_LABELS)},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": unavailable, "maxSurge": "100%"}},
        "template": {
            "metadata": {"labels": dict(POD_LABELS), "annotations": {names.RELEASE_ANNOTATION: options.release}},
            "spec": _pod(options),
        },
    }
    ports = [
        # By name, so that old and new replicas both get reviews while the port changes.
        {"name": "webhook", "port": names.WEBHOOK_PORT, "targetPort": "webhook", "protocol": "TCP"},
        {"name": "metrics", "port": names.HEALTH_PORT, "targetPort": options.health_port, "protocol": "TCP"},
    ]
    budget = {"maxUnavailable": 1, "selector": {"matchLabels": dict(POD_LABELS)}}
    return [
        make("apps/v1", "Deployment", names.SERVICE, names.NAMESPACE, spec=deployment),
        make("v1", "Service", names.SERVICE, names.NAMESPACE, spec={"selector": dict(POD_LABELS), "ports": ports}),
        make("policy/v1", "PodDisruptionBudget", names.SERVICE, names.NAMESPACE, spec=budget),
    ]


def _pod(options: ServiceOptions) -> Object:
    placement = {
        "hostNetwork": options.host_network,
        "nodeSelector": dict(options.node_selector or {}),
        "tolerations": [_as_written(toleration) for toleration in options.tolerations or ()],
        "affinity": options.affinity and _as_written(options.affinity),
        "imagePullSecrets": [{"name": name} for name in dict.fromkeys(options.image_pull_secrets or ())],
    }
    return {
        "serviceAccountName": names.SERVICE,
        "priorityClassName": names.SERVICE,
        "enableServiceLinks": False,
        # These two, and other defaults here, are written out because Terraform's provider always sends them.
        "automountServiceAccountToken": True,
        "shareProcessNamespace": False,
        # No runAsUser: OpenShift picks one, and elsewhere the image's holds.
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "topologySpreadConstraints": [
            {
                "maxSkew": 1,
                "topologyKey": "kubernetes.io/hostname",
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": {"matchLabels": dict(POD_LABELS)},
                "matchLabelKeys": ["pod-template-hash"],
            }
        ],
        "containers": [_container(options)],
        # OpenSSL loads a key from a file only. In memory, it never reaches a disk.
        "volumes": [{"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "8Mi"}}],
        **{key: value for key, value in placement.items() if value},
    }


def _as_written(part: BaseModel) -> Object:
    return part.model_dump(by_alias=True, exclude_none=True)


def _container(options: ServiceOptions) -> Object:
    own_name = {"apiVersion": "v1", "fieldPath": "metadata.name"}
    return {
        "name": names.SERVICE,
        "image": options.image,
        "args": ["serve", "--policy-config-map", names.POLICY_CONFIG_MAP],
        "env": [
            {"name": "MIGWARDEN_WEBHOOK_PORT", "value": str(options.webhook_port)},
            {"name": "MIGWARDEN_HEALTH_PORT", "value": str(options.health_port)},
            {"name": names.POD_NAME_VARIABLE, "valueFrom": {"fieldRef": own_name}},
        ],
        "ports": [
            {"name": name, "containerPort": port, "protocol": "TCP"}
            | ({"hostPort": port} if options.host_network else {})
            for name, port in (("webhook", options.webhook_port), ("metrics", options.health_port))
        ],
        "resources": options.all_resources(),
        "readinessProbe": _probe("/readyz", options.health_port, period=1, failures=5),
        "livenessProbe": _probe("/livez", options.health_port, period=10, failures=6),
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", str(_PRE_STOP_SECONDS)]}}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "privileged": False,
            "runAsNonRoot": True,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp", "mountPropagation": "None"}],
    }


def _probe(path: str, port: int, *, period: int, failures: int) -> Object:
    timing = {"periodSeconds": period, "timeoutSeconds": 3, "failureThreshold": failures}
    return {"httpGet": {"path": path, "port": port}, **timing}
