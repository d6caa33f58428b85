"""One reading of a live cluster, with a record of what the user was not allowed to see."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, TypeVar

from migwarden import names
from migwarden.admission import tally
from migwarden.admission.tally import Tally
from migwarden.cluster import installation
from migwarden.cluster.api import Api, ClusterError, path
from migwarden.cluster.installation import Installation
from migwarden.kube.meta import Labelled
from migwarden.kube.objects import Deployment, LivePriorityClass, Node, WebhookConfiguration
from migwarden.kube.pod import Pod
from migwarden.kube.quotas import LimitRange, Quota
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
    # These three by namespace.
    pods: dict[str, list[Pod]] = field(default_factory=dict)
    quotas: dict[str, list[Quota]] = field(default_factory=dict)
    limit_ranges: dict[str, list[LimitRange]] = field(default_factory=dict)
    classes: dict[str, LivePriorityClass] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)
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
        return tally.of_pods((pod for pods in self.pods.values() for pod in pods), resolver)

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
        read("nodes", Node),
        read("priorityclasses", LivePriorityClass),
    )
    snapshot.pods, snapshot.quotas, snapshot.limit_ranges = _grouped(pods), _grouped(quotas), _grouped(limit_ranges)
    snapshot.nodes = {node.metadata.name: node for node in nodes}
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


def _grouped(objects: Iterable[Any]) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for found in objects:
        groups.setdefault(found.metadata.namespace, []).append(found)
    return groups
