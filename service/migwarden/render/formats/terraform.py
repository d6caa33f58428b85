"""The rendered objects as a Terraform module, in JSON, for the provider hashicorp/kubernetes."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic.alias_generators import to_snake

from migwarden import names
from migwarden.errors import UserError
from migwarden.render.objects import Object, Stage

_PROVIDER = {"source": "hashicorp/kubernetes", "version": ">= 3.1, < 4"}
_LIMIT_SECTIONS = ("default", "defaultRequest", "min", "max")
# Kinds whose number grows with the policy. Each is one resource with for_each, which keeps Terraform's graph linear.
_REPEATED = {
    "PriorityClass": "kubernetes_priority_class_v1.policy",
    "DeviceClass": "kubernetes_manifest.device_class",
    "LimitRange": "kubernetes_limit_range_v1.project",
    "ResourceQuota": "kubernetes_resource_quota_v1.project",
}
_OWN_CLASS = "kubernetes_priority_class_v1.service"
_POLICY, _LAST = "kubernetes_manifest.policy", "kubernetes_manifest.deploy"
# In a typed resource, these keep their keys, and each item of those lists is a block with a singular name.
_MAPS = ("labels", "annotations", "matchLabels", "nodeSelector", "requests", "limits", "data", "binaryData")
_LISTS = (
    "containers",
    "ports",
    "volumes",
    "volumeMounts",
    "tolerations",
    "topologySpreadConstraints",
    "nodeSelectorTerms",
)


def as_terraform(stages: Mapping[Stage, list[Object]], outputs: Mapping[str, Any]) -> str:
    """The module has no provider block, so it takes its caller's."""
    taken: set[str] = set()
    staged = {stage: _blocks(objects, taken) for stage, objects in stages.items()}
    policy, last = staged[Stage.FOUNDATION].pop(_POLICY), staged[Stage.REGISTRATIONS].pop(_LAST)
    namespace, foundation, service, held, configurations = (list(staged[stage]) for stage in Stage)
    classes = {address: staged[Stage.PROJECTS].pop(address) for address in {*held} & {_REPEATED["PriorityClass"]}}
    groups = [
        (staged[Stage.NAMESPACE], []),
        # It waits for the replicas' answer, so it is applied alongside them.
        ({_POLICY: _awaiting_answer(policy)} | staged[Stage.FOUNDATION], namespace),
        (staged[Stage.SERVICE], foundation),
        # Terraform deletes a class that it replaces before all else, so the new one must not wait for anything.
        (classes, []),
        (staged[Stage.PROJECTS], [_POLICY]),
        # Not after the quotas, one of which may fail in a namespace that is being deleted.
        (staged[Stage.REGISTRATIONS], [_POLICY, *service]),
        # The one of the deploy before is deleted first, and that pauses the service's repairs.
        ({_LAST: _awaiting_enforcement(last)}, [*held, *configurations]),
    ]
    resources: dict[str, Object] = {}
    for blocks, earlier in groups:
        for address, block in blocks.items():
            resource_type, name = address.split(".")
            resources.setdefault(resource_type, {})[name] = block | ({"depends_on": earlier} if earlier else {})
    results = {name: {"value": _literal(value), "depends_on": [_LAST]} for name, value in outputs.items()}
    results["namespace"] = {"value": "${kubernetes_namespace_v1.service.metadata[0].name}"}
    module: Object = {
        "//": "Written by `migwarden render`. Change the policy and render again.",
        "terraform": {"required_providers": {"kubernetes": _PROVIDER}},
        "resource": resources,
        "moved": [{"from": f'{_REPEATED["PriorityClass"]}["{names.SERVICE}"]', "to": _OWN_CLASS}],
        "output": results,
    }
    if policy["manifest"]["data"]["managed_by"] == "service":
        # So a stack that held them lets go of them, and deletes none.
        module["removed"] = [{"from": address, "lifecycle": {"destroy": False}} for address in _REPEATED.values()]
    return json.dumps(module, indent=2) + "\n"


def _literal(value: Any) -> Any:
    """Terraform reads every string in JSON as a template, keys too."""
    if isinstance(value, str):
        return value.replace("${", "$${").replace("%{", "%%{")
    if isinstance(value, dict):
        return {_literal(key): _literal(each) for key, each in value.items()}
    return [_literal(each) for each in value] if isinstance(value, list) else value


def _blocks(objects: list[Object], taken: set[str]) -> dict[str, Object]:
    """By address. `taken` has the addresses of earlier stages, and is given these."""
    blocks: dict[str, Object] = {}
    for rendered in map(_literal, objects):
        kind, metadata = rendered["kind"], rendered["metadata"]
        is_own = metadata["name"] == names.SERVICE
        is_class = kind == "DeviceClass" or (kind == "PriorityClass" and not is_own)
        if is_class or (kind in _REPEATED and metadata["name"] == names.PROJECT_QUOTA):
            key = metadata.get("namespace", metadata["name"])
            if _REPEATED[kind] not in blocks:
                blocks[_claimed(_REPEATED[kind], rendered, taken)] = _repeated(rendered)
            _claimed(f'{_REPEATED[kind]}["{key}"]', rendered, taken)
            blocks[_REPEATED[kind]]["for_each"][key] = _instance(rendered)
        else:
            address, block = _single(rendered)
            blocks[_claimed(address, rendered, taken)] = block
    return blocks


def _claimed(address: str, rendered: Object, taken: set[str]) -> str:
    if address in taken:
        name = rendered["metadata"]["name"]
        raise UserError(f"The {rendered['kind']} {name} and another object would both be {address} in Terraform.")
    taken.add(address)
    return address


def _single(rendered: Object) -> tuple[str, Object]:
    """Its address and its block."""
    kind, name, namespace = rendered["kind"], rendered["metadata"]["name"], rendered["metadata"].get("namespace", "")
    is_ours = (name, namespace) in ((names.SERVICE, names.NAMESPACE), (names.SERVICE, ""))
    if (kind, name) == ("Namespace", names.NAMESPACE):
        return "kubernetes_namespace_v1.service", _typed(rendered)
    if kind == "PriorityClass":
        return _OWN_CLASS, _typed(rendered)
    if (kind, name, namespace) == ("ConfigMap", names.POLICY_CONFIG_MAP, names.NAMESPACE):
        return _POLICY, _manifest(rendered)
    if names.DEPLOY_LABEL in rendered["metadata"]["labels"]:
        return _LAST, _manifest(rendered)
    if kind == "Deployment" and is_ours:
        return "kubernetes_deployment_v1.service", _deployment(rendered)
    place = "" if is_ours else re.sub(r"[^\w-]", "_", f"_{namespace}_{name}")
    return f"kubernetes_manifest.{to_snake(kind)}{place}", _manifest(rendered)


def _instance(rendered: Object) -> Object:
    """What tells this object from the others of its kind."""
    if rendered["kind"] == "PriorityClass":
        return {to_snake(key): rendered[key] for key in ("value", "preemptionPolicy", "description")}
    if rendered["kind"] == "DeviceClass":
        return {"spec": rendered["spec"]}
    if rendered["kind"] == "ResourceQuota":
        return {"hard": rendered["spec"]["hard"]}
    [limits] = rendered["spec"]["limits"]
    return {to_snake(section): limits.get(section) for section in _LIMIT_SECTIONS}


def _repeated(first: Object) -> Object:
    arguments = {key: f"${{each.value.{key}}}" for key in _instance(first)}
    if first["kind"] == "PriorityClass":
        return {"metadata": first["metadata"] | {"name": "${each.key}"}, **arguments, "for_each": {}}
    if first["kind"] == "DeviceClass":
        block = _manifest(first | {"metadata": first["metadata"] | {"name": "${each.key}"}, **arguments})
        # An older API server drops the last of these.
        computed = ["metadata.annotations", "metadata.labels", "spec.extendedResourceName"]
        return block | {"computed_fields": computed, "for_each": {}}
    spec = arguments if first["kind"] == "ResourceQuota" else {"limit": {"type": "Container", **arguments}}
    # So a dropped project's objects go last, once its tier's are in force. The setting spreads to all that a resource
    # depends on, where it would break the replacement of a class, so these depend on the policy's ConfigMap alone.
    lifecycle = {"create_before_destroy": True}
    metadata = first["metadata"] | {"namespace": "${each.key}"}
    return {"metadata": metadata, "spec": spec, "lifecycle": lifecycle, "for_each": {}}


def _typed(rendered: Object) -> Object:
    return {name: value for name, value in _arguments(rendered).items() if name not in ("api_version", "kind")}


def _arguments(value: Any) -> Any:
    if not isinstance(value, dict):
        return [_arguments(each) for each in value] if isinstance(value, list) else value
    return {
        to_snake(key.removesuffix("s") if key in _LISTS else key): each if key in _MAPS else _arguments(each)
        for key, each in value.items()
    }


def _annotation(key: str) -> str:
    return f'metadata.annotations["{key}"]'


def _awaiting(block: Object, annotation: str, pattern: str) -> Object:
    """It fails with the service's reason if that has refused the deploy."""
    outcome = f'try(self.object.{_annotation(names.OUTCOME_ANNOTATION)}, "")'
    is_taken = {"condition": f'${{!startswith({outcome}, "{names.FAILED}")}}', "error_message": f"${{{outcome}}}"}
    return block | {"wait": {"fields": {_annotation(annotation): pattern}}, "lifecycle": {"postcondition": is_taken}}


def _awaiting_answer(policy: Object) -> Object:
    deploy = policy["manifest"]["data"]["id"]
    # The provider expects the service's annotations to stay as they are, unless one of ours changes.
    policy["manifest"]["metadata"]["annotations"][names.DEPLOY_LABEL] = deploy
    return _awaiting(policy, names.ANSWERED_ANNOTATION, deploy)


def _awaiting_enforcement(last: Object) -> Object:
    last["manifest"]["metadata"]["annotations"][names.PRUNES_ANNOTATION] = "true"
    return _awaiting(last, names.OUTCOME_ANNOTATION, ".+")


def _deployment(rendered: Object) -> Object:
    """Typed, since `kubernetes_manifest` fails on the revision that Kubernetes writes during a rollout."""
    if re.search('"(mis)?matchLabelKeys": \\[', json.dumps(rendered["spec"]["template"]["spec"].get("affinity"))):
        raise UserError("Terraform's provider takes no matchLabelKeys or mismatchLabelKeys in an affinity.")
    restarted = 'spec[0].template[0].metadata[0].annotations["kubectl.kubernetes.io/restartedAt"]'
    return _typed(rendered) | {"lifecycle": {"ignore_changes": [restarted]}}


def _manifest(rendered: Object) -> Object:
    """The typed webhook resources lack matchConditions, and others fill in fields that no other deploy tool would."""
    manager = {"name": f"{names.SERVICE}-terraform", "force_conflicts": True}
    block: Object = {"manifest": rendered, "field_manager": manager}
    if rendered["kind"].endswith("WebhookConfiguration"):
        block["computed_fields"] = ["metadata.annotations", "metadata.labels", "webhooks"]
        block["wait"] = {"fields": {_annotation(names.ANSWERED_ANNOTATION): "true"}}
    return block
