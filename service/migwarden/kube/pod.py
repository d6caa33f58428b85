"""The fields of a pod that the rules read. Decoding skips all others, and patches leave them as they are."""

from typing import Any, Literal

import msgspec
from msgspec import Raw

from migwarden.kube.meta import Metadata, Part

Section = Literal["requests", "limits"]


class ResourceFieldRef(Part):
    resource: str = ""
    container_name: str = ""


class Reference(Part):
    name: str = ""


class ValueSource(Part):
    resource_field_ref: ResourceFieldRef | None = None
    config_map_key_ref: Reference | None = None


class Variable(Part):
    name: str = ""
    value: str = ""
    value_from: ValueSource | None = None


class Resources(Part):
    requests: dict[str, str] = {}
    limits: dict[str, str] = {}


class SecurityContext(Part):
    privileged: bool = False


class Mount(Part):
    mount_path: str = ""


class Container(Part):
    name: str = ""
    image: str = ""
    env: list[Variable] = []
    resources: Resources | None = None
    restart_policy: str = ""
    security_context: SecurityContext | None = None
    volume_mounts: list[Mount] = []

    @property
    def is_privileged(self) -> bool:
        return self.security_context is not None and self.security_context.privileged

    @property
    def requests(self) -> dict[str, str]:
        return self.resources.requests if self.resources else {}

    @property
    def limits(self) -> dict[str, str]:
        return self.resources.limits if self.resources else {}


class DnsOption(Part):
    name: str = ""


class DnsConfig(Part):
    options: list[DnsOption] = []


class PodClaim(Part):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class Spec(Part):
    containers: list[Container]
    init_containers: list[Container] = []
    ephemeral_containers: list[Container] = []
    resources: Resources | None = None
    resource_claims: list[PodClaim] = []
    overhead: dict[str, str] = {}
    priority_class_name: str = ""
    priority: int = 0
    preemption_policy: str = "PreemptLowerPriority"
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int = 30
    dns_policy: str = ""
    dns_config: DnsConfig | None = None
    scheduler_name: str = ""
    scheduling_group: dict[str, Any] | None = None
    node_name: str = ""
    node_selector: dict[str, str] = {}
    # Whole, because node pools write it back.
    affinity: dict[str, Any] = {}
    tolerations: list[dict[str, Any]] = []
    # Large and seldom needed, so decoded on demand.
    volumes: Raw = Raw(b"[]")


class Pod(Part):
    metadata: Metadata
    spec: Spec

    @property
    def all_containers(self) -> list[Container]:
        """Init containers and sidecars too. Ephemeral containers have no resources, and are left out."""
        return self.spec.containers + self.spec.init_containers


_DECODER = msgspec.json.Decoder(Pod)


def as_pod(document: dict[str, Any]) -> Pod:
    """Raises msgspec.ValidationError, which names the field."""
    return _DECODER.decode(msgspec.json.encode(document))
