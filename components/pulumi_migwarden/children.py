"""The child components of `Governance`. Each creates its objects once the resources in `after` are ready."""

from dataclasses import dataclass
from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes

from migwarden import names
from migwarden.render.deploys import Missing
from migwarden.render.objects import Object, annotate
from pulumi_migwarden.resources import After, Component, Resources

_IMMUTABLE = ["value", "preemptionPolicy"]


@dataclass(frozen=True)
class Holding:
    """How the stack holds the objects that the service could manage instead."""

    missing: Missing
    retain_on_delete: bool | None

    def options(self, replace_on_changes: list[str] | None) -> dict[str, Any]:
        replacing = {"replace_on_changes": replace_on_changes, "delete_before_replace": True}
        return {"retain_on_delete": self.retain_on_delete} | (replacing if replace_on_changes else {})


class PriorityTiers(Component):
    """The PriorityClasses of the service, and unless that manages them, of the tiers and of GPU pods."""

    def __init__(self, name: str, own: Object, after: After, opts: pulumi.ResourceOptions) -> None:
        super().__init__("PriorityTiers", name, opts)
        self.of_service = self._create([own], after, replace_on_changes=_IMMUTABLE, delete_before_replace=True)

    def add_others(self, manifests: list[Object], after: After, holding: Holding, *, may_change: bool) -> None:
        for manifest in manifests:
            # A class's value is immutable, so a new value needs a new object under the same name. A preview would try
            # that as a server-side dry run against the old object, and fail. It skips that where an input is unknown.
            if may_change and pulumi.runtime.is_dry_run():
                manifest["description"] = pulumi.UNKNOWN
            replaced = ["*"] if manifest["metadata"]["name"] in holding.missing.classes else _IMMUTABLE
            self._create([manifest], after, **holding.options(replaced))
        self.priority_classes = self._all(kubernetes.scheduling.v1.PriorityClass)
        self.register_outputs({"priority_classes": self.priority_classes})


class AdmissionService(Component):
    """The service's RBAC, then the Deployment and all that goes with it."""

    def __init__(
        self, name: str, rbac: list[Object], workload: list[Object], after: Resources, opts: pulumi.ResourceOptions
    ) -> None:
        super().__init__("AdmissionService", name, opts)
        for manifest in workload:
            if manifest["kind"] == "Service":
                # The Deployment is awaited already, and the provider would add a flat 10 s.
                annotate(manifest, {"pulumi.com/skipAwait": "true"})
        self._create(workload, [*after, *self._create(rbac, after)])
        self.deployment = self._all(kubernetes.apps.v1.Deployment)[names.SERVICE]
        self.service = self._all(kubernetes.core.v1.Service)[names.SERVICE]
        self.register_outputs({"deployment": self.deployment, "service": self.service})


class ProjectQuotas(Component):
    """Every enforced project's LimitRange and ResourceQuota, by namespace, and with `dra` the DeviceClasses.

    It has none of them if the service manages them.
    """

    def __init__(
        self, name: str, manifests: list[Object], after: After, holding: Holding, opts: pulumi.ResourceOptions
    ) -> None:
        super().__init__("ProjectQuotas", name, opts)
        terminating, gone = set(holding.missing.terminating), set(holding.missing.projects)
        for manifest in manifests:
            if manifest["kind"] == "DeviceClass":
                is_gone = manifest["metadata"]["name"] in holding.missing.classes
                self._create([manifest], after, **holding.options(["*"] if is_gone else None))
            elif (namespace := manifest["metadata"]["namespace"]) not in terminating:
                self._create([manifest], after, **holding.options(["*"] if namespace in gone else None))
        self.limit_ranges = self._all(kubernetes.core.v1.LimitRange)
        self.resource_quotas = self._all(kubernetes.core.v1.ResourceQuota)
        self.register_outputs({"limit_ranges": self.limit_ranges, "resource_quotas": self.resource_quotas})
