"""Where the service's own objects differ from what the last deploy made of them."""

import json
from collections.abc import Iterator
from typing import Any

from migwarden import names
from migwarden.audit.findings import Finding
from migwarden.cluster.installation import Installation
from migwarden.errors import UserError
from migwarden.kube import quantity
from migwarden.policy.resolver import Resolver
from migwarden.problems import KeyPath, dotted
from migwarden.render import service, stack, stored_policy, webhook_configurations
from migwarden.render.deploys import Deploy
from migwarden.render.objects import Object
from migwarden.render.service import ServiceOptions

_MOST_FIELDS = 5
_POLICY = ("ConfigMap", names.NAMESPACE, names.POLICY_CONFIG_MAP)


def of_installation(installation: Installation, resolver: Resolver) -> Iterator[Finding]:
    """`resolver` is the policy in force."""
    wanted = webhook_configurations.configurations(resolver)
    if "ConfigMap" in installation.objects:
        stored = installation.config_maps.get(names.POLICY_CONFIG_MAP, {})
        deploy = Deploy.read(stored.get("data", {}))
        options = deploy and _options(deploy)
        if deploy is None or options is None:
            yield Finding("drift", "It is missing or damaged, so the service repairs little. Deploy again.", *_POLICY)
        elif problem := _of_deploy(installation, stored, deploy):
            yield Finding("deploy-unfinished", problem, *_POLICY)
        if deploy and options and deploy.digest == resolver.digest:
            rbac, workload = stack.service_objects(resolver, options)
            wanted += [service.namespace(options), *rbac, *workload]
        if (copy := stored_policy.copy_name(resolver.digest)) not in installation.config_maps:
            yield Finding("drift", "It is missing.", "ConfigMap", names.NAMESPACE, copy)
    unseen = sorted({"ConfigMap", *(target["kind"] for target in wanted)} - installation.objects.keys())
    if unseen:
        message = f"You may not read the service's own {', '.join(unseen)}, so their drift was not checked."
        yield Finding("unseen", message, subjects=("service",))
    for target in wanted:
        if (kind := target["kind"]) in installation.objects:
            by_name = installation.config_maps.get(target["metadata"]["name"])
            yield from _of_object(by_name if kind == "ConfigMap" else installation.objects[kind], target)


def _options(deploy: Deploy) -> ServiceOptions | None:
    try:
        return ServiceOptions.parse(dict(json.loads(deploy.options)))
    except (ValueError, TypeError, UserError):
        return None


def _of_deploy(installation: Installation, stored: Object, deploy: Deploy) -> str:
    outcome = deploy.outcome_in(stored["metadata"].get("annotations", {}))
    if outcome.startswith(names.FAILED):
        return f"The service refused the last deploy. {outcome}"
    labels = (found["metadata"].get("labels", {}) for found in installation.config_maps.values())
    if outcome != names.ENFORCED or deploy.id not in (own.get(names.DEPLOY_LABEL) for own in labels):
        return "The last deploy has not finished, and repairs may pause until one does. Deploy again."
    return ""


def _of_object(live: Object | None, target: Object) -> Iterator[Finding]:
    metadata = target["metadata"]
    about = (target["kind"], metadata.get("namespace", ""), metadata["name"])
    if live and "webhooks" in live:
        live = live | {"webhooks": list(map(webhook_configurations.as_rendered, live["webhooks"]))}
    if live is None or live["metadata"].get("deletionTimestamp"):
        yield Finding("drift", "It is missing. Deploy again.", *about)
    elif fields := [dotted(at) for at in _differences(live, target | {"metadata": {"labels": metadata["labels"]}}, ())]:
        more = f", and {len(fields) - _MOST_FIELDS} more" if len(fields) > _MOST_FIELDS else ""
        message = f"It differs from what was deployed in {', '.join(fields[:_MOST_FIELDS])}{more}. Deploy again."
        yield Finding("drift", message, *about, tuple(fields))


def _differences(live: Any, wanted: Any, at: KeyPath) -> Iterator[KeyPath]:
    """Other keys than ours are mostly Kubernetes' defaults. Only a webhook has all of those written out."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        others = sorted(live.keys() - wanted.keys()) if at[:1] == ("webhooks",) else ()
        for key in (*wanted, *others):
            yield from _differences(live.get(key), wanted.get(key), (*at, key))
    elif isinstance(wanted, list) and isinstance(live, list) and len(live) == len(wanted):
        for index, (present, due) in enumerate(zip(live, wanted, strict=True)):
            yield from _differences(present, due, (*at, index))
    elif live != wanted and (live or wanted):
        is_amount = at[-3:-2] == ("resources",) and live is not None
        if not (is_amount and quantity.parse(live) == quantity.parse(wanted)):
            yield at
