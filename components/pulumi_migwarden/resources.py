"""Register rendered objects with Pulumi's Kubernetes provider."""

import json
from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes

from migwarden import names
from migwarden.render.classes import PRIORITIES_PREFIX
from migwarden.render.objects import Object, Stage, annotate

_CLASSES: dict[str, Any] = {
    "Namespace": kubernetes.core.v1.Namespace,
    "ConfigMap": kubernetes.core.v1.ConfigMap,
    "ServiceAccount": kubernetes.core.v1.ServiceAccount,
    "Service": kubernetes.core.v1.Service,
    "LimitRange": kubernetes.core.v1.LimitRange,
    "ResourceQuota": kubernetes.core.v1.ResourceQuota,
    "Deployment": kubernetes.apps.v1.Deployment,
    "PodDisruptionBudget": kubernetes.policy.v1.PodDisruptionBudget,
    "PriorityClass": kubernetes.scheduling.v1.PriorityClass,
    "ClusterRole": kubernetes.rbac.v1.ClusterRole,
    "ClusterRoleBinding": kubernetes.rbac.v1.ClusterRoleBinding,
    "Role": kubernetes.rbac.v1.Role,
    "RoleBinding": kubernetes.rbac.v1.RoleBinding,
    "MutatingWebhookConfiguration": kubernetes.admissionregistration.v1.MutatingWebhookConfiguration,
    "ValidatingWebhookConfiguration": kubernetes.admissionregistration.v1.ValidatingWebhookConfiguration,
}
_ARGUMENTS = {
    "apiVersion": "api_version",
    "binaryData": "binary_data",
    "preemptionPolicy": "preemption_policy",
    "roleRef": "role_ref",
}
# A refused deploy shows this name and little else, so the name says what to do.
CLAIM_ANNOTATION = "migwarden.io/one-governance-per-cluster--rename-it-with-an-alias"


def register(
    name: str,
    former_names: list[str],
    stages: dict[Stage, list[Object]],
    image: pulumi.Input[str],
    parent: pulumi.Resource,
) -> dict[Stage, list[pulumi.CustomResource]]:
    """Each stage waits for the one before."""
    children: dict[Stage, list[pulumi.CustomResource]] = {stage: [] for stage in stages}
    earlier: list[pulumi.Resource] = []
    priorities: pulumi.CustomResource | None = None
    for stage, objects in stages.items():
        for rendered in objects:
            options = pulumi.ResourceOptions(parent=parent, depends_on=earlier)
            if rendered["kind"] == "Namespace":
                _claim(rendered, parent)
            elif rendered["kind"] == "PriorityClass":
                assert priorities is not None
                rendered, options = _replaceable(rendered, options, priorities)
            elif rendered["kind"] == "Deployment":
                rendered["spec"]["template"]["spec"]["containers"][0]["image"] = image
            elif rendered["kind"] == "Service":
                # The Deployment is awaited already, and the provider would add a flat 10 s.
                annotate(rendered, {"pulumi.com/skipAwait": "true"})
            elif "webhooks" in rendered:
                _wait_for_ca_bundles(rendered)
            children[stage].append(_resource(name, former_names, rendered, options))
            if rendered["kind"] == "ConfigMap" and rendered["metadata"]["name"].startswith(PRIORITIES_PREFIX):
                priorities = children[stage][-1]
        earlier = [*children[stage]] or earlier
    return children


def _resource(
    name: str, former_names: list[str], rendered: Object, options: pulumi.ResourceOptions
) -> pulumi.CustomResource:
    suffix = rendered["metadata"]["namespace" if rendered["kind"] in ("LimitRange", "ResourceQuota") else "name"]
    # Pulumi derives these itself, but not after a refused rename has left the new name in the state.
    options.aliases = [pulumi.Alias(name=f"{former}-{suffix}") for former in former_names]
    arguments = {_ARGUMENTS.get(key, key): value for key, value in rendered.items()}
    make = _CLASSES.get(rendered["kind"], kubernetes.apiextensions.CustomResource)
    resource: pulumi.CustomResource = make(f"{name}-{suffix}", opts=options, **arguments)
    return resource


def _claim(namespace: Object, owner: pulumi.Resource) -> None:
    """Make a second component, or this one renamed without an alias, fail on its first object.

    A provider that adopts what exists would otherwise take over each object under its new name, and then delete it
    under the old one. Each Pulumi resource is a field manager of its own, so an unforced apply conflicts here.
    """
    annotations = namespace["metadata"]["annotations"]
    del annotations[names.PATCH_FORCE_ANNOTATION]
    # Bare of its dependency, which would make this child wait for all the others.
    annotations[CLAIM_ANNOTATION] = pulumi.Output.all(owner.urn.future())[0]


def _replaceable(
    rendered: Object, options: pulumi.ResourceOptions, priorities: pulumi.CustomResource
) -> tuple[Object, pulumi.ResourceOptions]:
    """A class's value is immutable, so a new value needs a new object under the same name.

    A preview would try that as a server-side dry run against the old object, and fail. It skips the dry run
    where an input is unknown, and the id of `priorities` is unknown exactly when some value changes.
    """
    description = priorities.id.apply(lambda _: rendered["description"])
    replace = pulumi.ResourceOptions(replace_on_changes=["value", "preemptionPolicy"], delete_before_replace=True)
    return rendered | {"description": description}, options.merge(replace)


def _wait_for_ca_bundles(registration: Object) -> None:
    # The service fills all entries in one patch, but an old entry has its bundle while a new one still waits.
    paths = [f"jsonpath={{.webhooks[{index}].clientConfig.caBundle}}" for index in range(len(registration["webhooks"]))]
    annotate(registration, {"pulumi.com/waitFor": json.dumps(paths)})
