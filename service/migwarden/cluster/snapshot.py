"""One reading of a live cluster, with a record of what the user was not allowed to see."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, TypeVar

from migwarden import names
from migwarden.admission import tally
from migwarden.admission.tally import Tally
from migwarden.cluster import installation
from migwarden.cluster.api import Api, ClusterError, Query, path
from migwarden.cluster.installation import Installation
from migwarden.gpus import devices
from migwarden.gpus.claims import Classes, Stored
from migwarden.gpus.kinds import Kind
from migwarden.kube.dra import Claim, ClaimTemplate, DeviceClass, ResourceSlice
from migwarden.kube.meta import Labelled
from migwarden.kube.objects import Deployment, LivePriorityClass, WebhookConfiguration
from migwarden.kube.pod import Pod
from migwarden.kube.quotas import LimitRange, Quota
from migwarden.kube.scheduling import FullNode
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver

T = TypeVar("T")

# How often `take` calls `on_read`.
READS = 9

# As for a quota, a pod that has finished holds nothing.
UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}


@dataclass
class Snapshot:
    # The one namespace that was read, or None for all.
    only: str | None = None
    namespaces: dict[str, Labelled] = field(default_factory=dict)
    # These five by namespace.
    pods: dict[str, list[Pod]] = field(default_factory=dict)
    quotas: dict[str, list[Quota]] = field(default_factory=dict)
    limit_ranges: dict[str, list[LimitRange]] = field(default_factory=dict)
    claims: dict[str, list[Claim]] = field(default_factory=dict)
    claim_templates: dict[str, list[ClaimTemplate]] = field(default_factory=dict)
    device_classes: dict[str, DeviceClass] = field(default_factory=dict)
    classes: dict[str, LivePriorityClass] = field(default_factory=dict)
    # A DRA node's allocatable has the GPUs of its ResourceSlices.
    nodes: dict[str, FullNode] = field(default_factory=dict)
    dra_nodes: set[str] = field(default_factory=set)
    # The digest of the policy that the validating webhook configuration names. None if there is none.
    policy: str | None = None
    policy_config_map: str | None = None
    mutates: bool = False
    ready_replicas: int = 0
    # Read only with all namespaces, and where a policy is deployed.
    installation: Installation | None = None
    # The plurals that RBAC forbade. Their fields above are empty, which does not mean that the cluster has none.
    unseen: list[str] = field(default_factory=list)
    taken: datetime = field(default_factory=lambda: datetime.now(UTC))

    def sees(self, plural: str) -> bool:
        return plural not in self.unseen

    def runs(self, resolver: Resolver) -> bool | None:
        """Whether the cluster runs this very policy. None if the user may not know."""
        return self.policy == resolver.digest if self.sees("validatingwebhookconfigurations") else None

    def labels(self, namespace: str) -> dict[str, str]:
        return self.namespaces[namespace].metadata.labels if namespace in self.namespaces else {}

    def tally(self, resolver: Resolver) -> Tally:
        stored = ((claim, self.classes_in(name, resolver)) for name, own in self.claims.items() for claim in own)
        return tally.of_objects((pod for pods in self.pods.values() for pod in pods), stored, resolver)

    def classes_in(self, namespace: str, resolver: Resolver) -> Classes:
        effective = resolver.namespace(namespace, self.labels(namespace))
        return Classes(self.device_classes, False, effective.device_classes if effective else (), resolver.kind_of)

    def dra_facts(self, namespace: str, resolver: Resolver) -> dict[str, Any]:
        """Fields of `Facts`."""
        classes = self.classes_in(namespace, resolver)
        return {
            "device_classes": self.device_classes,
            "claims": {own.metadata.name: Stored.of(own, classes) for own in self.claims.get(namespace, ())},
            "claim_templates": {own.metadata.name: own for own in self.claim_templates.get(namespace, ())},
        }

    def other_quotas(self, namespace: str) -> list[Quota]:
        """Those that are not migwarden's."""
        return [quota for quota in self.quotas.get(namespace, ()) if quota.metadata.name not in names.QUOTA_NAMES]

    def governed(self, resolver: Resolver) -> dict[str, Effective]:
        """Every project, and every other namespace that the policy covers and whose labels were seen."""
        projects = (name for name in resolver.policy.projects if self.only in (None, name))
        scopes = ((name, resolver.namespace(name, self.labels(name))) for name in sorted({*self.namespaces, *projects}))
        return {name: effective for name, effective in scopes if effective}


async def take(
    api: Api, namespace: str | None = None, on_read: Callable[[str], None] = lambda plural: None
) -> Snapshot:
    """`on_read` is told each plural once it is read. Raises ClusterError, except for what RBAC forbids."""
    snapshot, inside = Snapshot(namespace), namespace or ""

    async def read(plural: str, kind: type[T], name: str = "", where: str = "") -> list[T]:
        try:
            if name:
                found = await api.get(path(plural, name, where), kind)
                return [] if found is None else [found]
            return (await api.list(path(plural, namespace=where), kind, UNFINISHED if kind is Pod else None))[0]
        except ClusterError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            snapshot.unseen.append(plural)
            return []
        finally:
            on_read(plural)

    # The first request goes alone, so that an unreachable cluster fails once.
    snapshot.namespaces = {found.metadata.name: found for found in await read("namespaces", Labelled, inside)}
    pods, quotas, limit_ranges, nodes, classes = await asyncio.gather(
        read("pods", Pod, where=inside),
        read("resourcequotas", Quota, where=inside),
        read("limitranges", LimitRange, where=inside),
        read("nodes", FullNode),
        read("priorityclasses", LivePriorityClass),
    )
    snapshot.pods, snapshot.quotas, snapshot.limit_ranges = _grouped(pods), _grouped(quotas), _grouped(limit_ranges)
    snapshot.nodes = {node.metadata.name: node for node in nodes}
    await _add_dra(api, snapshot)
    snapshot.classes = {live.metadata.name: live for live in classes}
    for configuration in await read("validatingwebhookconfigurations", WebhookConfiguration, names.SERVICE):
        snapshot.policy = configuration.metadata.annotations.get(names.POLICY_ANNOTATION, "")
        snapshot.policy_config_map = configuration.metadata.annotations.get(names.CONFIG_MAP_ANNOTATION)
    snapshot.mutates = bool(await read("mutatingwebhookconfigurations", WebhookConfiguration, names.SERVICE))
    for deployment in await read("deployments", Deployment, names.SERVICE, names.NAMESPACE):
        snapshot.ready_replicas = deployment.status.ready_replicas
    if snapshot.policy and not namespace:
        snapshot.installation = await installation.read(api)
    snapshot.unseen.sort()
    return snapshot


async def _add_dra(api: Api, snapshot: Snapshot) -> None:
    """Most clusters use no DRA. So a read that RBAC forbids counts as unseen only where a pod shows that it is used."""
    is_used = any(pod.spec.resource_claims for pods in snapshot.pods.values() for pod in pods)

    async def read(plural: str, kind: type[T], namespace: str = "", query: Query | None = None) -> list[T]:
        try:
            return (await api.list(path(plural, namespace=namespace), kind, query))[0]
        except ClusterError as error:
            if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                raise
            snapshot.unseen += [plural] if is_used and error.status == HTTPStatus.FORBIDDEN else []
            return []

    stored, templates, classes, slices = await asyncio.gather(
        read("resourceclaims", Claim, snapshot.only or ""),
        read("resourceclaimtemplates", ClaimTemplate, snapshot.only or ""),
        read("deviceclasses", DeviceClass),
        read("resourceslices", ResourceSlice, query={"fieldSelector": devices.OF_THE_DRIVER}),
    )
    snapshot.claims, snapshot.claim_templates = _grouped(stored), _grouped(templates)
    snapshot.device_classes = {live.metadata.name: live for live in classes}
    offered: dict[str, Counter[Kind]] = defaultdict(Counter)
    for published in devices.newest(map(devices.published, slices)):
        offered[published.node].update(published.kinds.values())
    snapshot.dra_nodes = offered.keys() & snapshot.nodes.keys()
    for name in snapshot.dra_nodes:
        allocatable = snapshot.nodes[name].status.allocatable
        # Where the device plugin offers them too, they are the same cards.
        allocatable |= {
            str(kind): str(n) for kind, n in offered[name].items() if allocatable.get(str(kind), "0") == "0"
        }


def _grouped(objects: Iterable[Any]) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for found in objects:
        groups.setdefault(found.metadata.namespace, []).append(found)
    return groups
