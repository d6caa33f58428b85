"""What a live cluster holds that bears on the pods of some namespaces, as far as the user may read it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from typing import Any

import msgspec

from migwarden import names
from migwarden.admission.facts import Facts
from migwarden.admission.tally import Tally
from migwarden.cluster.api import Api, ClusterError, path
from migwarden.cluster.snapshot import UNFINISHED, Snapshot
from migwarden.kube.dra import Claim, ClaimTemplate
from migwarden.kube.pod import Pod
from migwarden.kube.quotas import LimitRange, Quota
from migwarden.policy.resolver import Resolver

Object = dict[str, Any]

_OF_THE_CLUSTER = {
    "PriorityClass": "priorityclasses",
    "RuntimeClass": "runtimeclasses",
    "DeviceClass": "deviceclasses",
    "Node": "nodes",
}
_OF_A_NAMESPACE = {"ResourceQuota": "resourcequotas", "LimitRange": "limitranges"}
_CLAIMS = {"ResourceClaim": "resourceclaims", "ResourceClaimTemplate": "resourceclaimtemplates"}
_MOST_AT_ONCE = 8


@dataclass
class Surroundings:
    # The minor version.
    kubernetes: int
    # The digest of the policy in force: empty if there is none, and None if the user may not know.
    policy: str | None = None
    # By kind, and by the namespace that they are or are in. What RBAC forbids has no entry.
    objects: dict[tuple[str, str], list[Object]] = field(default_factory=dict)

    # The GPUs in use, where a cap needs that. None until they are counted.
    tally: Tally | None = None

    async def count_gpus(self, api: Api, resolver: Resolver) -> None:
        """In the namespaces whose ResourceQuota does not tell all, and in their departments."""
        needed: set[str] = set()
        for name in [name for kind, name in self.objects if kind == "Namespace"]:
            effective = resolver.namespace(name, self.facts(name).labels)
            if effective and (effective.shares or any(self.objects.get((kind, name)) for kind in _CLAIMS)):
                projects = resolver.policy.projects.items() if effective.department_limit else ()
                needed |= {name, *(other for other, own in projects if own.department == effective.department)}
        seen = Snapshot()
        for name in sorted(needed):
            try:
                seen.pods[name] = (await api.list(path("pods", namespace=name), Pod, UNFINISHED))[0]
                seen.claims[name] = (await api.list(path("resourceclaims", namespace=name), Claim))[0]
            except ClusterError as error:
                if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                    raise
        self.tally = seen.tally(resolver)

    @property
    def beside_the_policy(self) -> list[Object]:
        """All but the quotas and LimitRanges that a deploy would replace."""
        return [
            each
            for (kind, _), found in self.objects.items()
            for each in found
            if not (kind in _OF_A_NAMESPACE and each["metadata"]["name"] in names.QUOTA_NAMES)
        ]

    def lacks(self, namespace: str) -> bool:
        return self.objects.get(("Namespace", namespace)) == []

    def facts(self, namespace: str) -> Facts:
        own, quotas, ranges = (self.objects.get((kind, namespace), []) for kind in ("Namespace", *_OF_A_NAMESPACE))
        labels = own[0]["metadata"].get("labels", {}) if own else {}
        typed = msgspec.convert(quotas, list[Quota]), msgspec.convert(ranges, list[LimitRange])
        templates = msgspec.convert(self.objects.get(("ResourceClaimTemplate", namespace), []), list[ClaimTemplate])
        facts = Facts(namespace, labels, *typed, {}, None, datetime.now(UTC))
        facts.claim_templates = {template.metadata.name: template for template in templates}
        return facts


async def read(api: Api, namespaces: Iterable[str]) -> Surroundings:
    """Raises ClusterError, except for what RBAC forbids."""
    # The first request goes alone, so that an unreachable cluster fails once.
    found = Surroundings(await api.minor_version())
    reading = asyncio.Semaphore(_MOST_AT_ONCE)

    async def one(plural: str, name: str) -> list[Object]:
        return [each] if (each := await api.get(path(plural, name), Object)) else []

    async def every(plural: str, namespace: str = "") -> list[Object]:
        return (await api.list(path(plural, namespace=namespace), Object, metadata_only=plural == "nodes"))[0]

    async def if_allowed(ask: Callable[[], Awaitable[list[Object]]]) -> list[Object] | None:
        try:
            async with reading:
                return await ask()
        except ClusterError as error:
            # An older Kubernetes serves no DeviceClasses.
            if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                raise
            return None

    if (webhooks := await if_allowed(partial(one, "validatingwebhookconfigurations", names.SERVICE))) is not None:
        annotations = webhooks[0]["metadata"].get("annotations", {}) if webhooks else {}
        found.policy = annotations.get(names.POLICY_ANNOTATION, "")
    asked = {(kind, ""): partial(every, plural) for kind, plural in _OF_THE_CLUSTER.items()}
    for namespace in namespaces:
        asked["Namespace", namespace] = partial(one, "namespaces", namespace)
        asked |= {
            (kind, namespace): partial(every, plural, namespace) for kind, plural in (_OF_A_NAMESPACE | _CLAIMS).items()
        }
    for key, objects in zip(asked, await asyncio.gather(*map(if_allowed, asked.values())), strict=True):
        if objects is not None:
            found.objects[key] = [each | {"kind": key[0]} for each in objects]
    return found
