"""Everything that the service watches."""

import sys
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, TypeVar, cast

import msgspec

from migwarden import names
from migwarden.admission.facts import Facts
from migwarden.cluster.api import Api
from migwarden.cluster.watch import SILENCE_SECONDS, Watch
from migwarden.gpus import devices
from migwarden.kube.deploys import ConfigMap, DescribedClass, ReplicaPod, WholeWebhooks
from migwarden.kube.dra import ClaimTemplate, DeviceClass, ResourceSlice
from migwarden.kube.meta import Labelled, Namespace
from migwarden.kube.objects import Secret, Specified
from migwarden.kube.quotas import LimitRange, Quota
from migwarden.kube.scheduling import TaintedNode

T = TypeVar("T")
Limits = TypeVar("Limits", Quota, LimitRange)

# Past this age a replica is not ready: one silent connection and one fresh list should have fitted in.
STALE_SECONDS = SILENCE_SECONDS + 20
# It changes with every GPU pod, and has a watch of its own.
_BUT_THE_LEDGER = f"metadata.name!={names.LEDGER_CONFIG_MAP}"


class _Slices(Watch[devices.Published]):
    def __init__(self, api: Api) -> None:
        super().__init__(api, "resourceslices", ResourceSlice, fields=devices.OF_THE_DRIVER, optional=True)  # type: ignore[arg-type]

    def _kept(self, item: ResourceSlice) -> devices.Published:
        return devices.published(item)


@lru_cache(maxsize=4096)
def _decoded(kind: Any, encoded: bytes) -> Any:
    return msgspec.json.decode(encoded, type=kind)


def _shared(part: T) -> T:
    """One copy for all that are equal. Nothing changes an object in a cache."""
    kind: Any = type(part)
    return cast(T, _decoded(kind, msgspec.json.encode(part)))


class _OfNamespaces(Watch[Limits]):
    """Thousands of namespaces have the same limits, and use nothing."""

    def _kept(self, item: Limits) -> Limits:
        metadata = item.metadata
        metadata.name, metadata.namespace = sys.intern(metadata.name), sys.intern(metadata.namespace)
        metadata.labels, metadata.annotations = _shared(metadata.labels), _shared(metadata.annotations)
        metadata.owner_references = tuple(map(_shared, metadata.owner_references))
        item.spec = _shared(item.spec)
        if isinstance(item, Quota):
            item.status = _shared(item.status)
        return item


class _Nodes(Watch[TaintedNode]):
    def __init__(self, api: Api) -> None:
        super().__init__(api, "nodes", TaintedNode)

    def _kept(self, item: TaintedNode) -> TaintedNode:
        # Only an extended resource can be a GPU.
        item.status.allocatable = {name: count for name, count in item.status.allocatable.items() if "/" in name}
        return item


class Caches:
    def __init__(self, api: Api) -> None:
        self.namespaces = Watch(api, "namespaces", Namespace)
        self.quotas = _OfNamespaces(api, "resourcequotas", Quota)
        self.limit_ranges = _OfNamespaces(api, "limitranges", LimitRange)
        self.classes = Watch(api, "priorityclasses", DescribedClass)
        self.nodes = _Nodes(api)
        self.cluster_role = Watch(api, "clusterroles", Labelled, only=names.SERVICE)
        self.config_maps = Watch(api, "configmaps", ConfigMap, namespace=names.NAMESPACE, fields=_BUT_THE_LEDGER)
        self.pods = Watch(api, "pods", ReplicaPod, namespace=names.NAMESPACE)
        self.secret = Watch(api, "secrets", Secret, namespace=names.NAMESPACE, only=names.TLS_SECRET)
        self.mutating = Watch(api, "mutatingwebhookconfigurations", WholeWebhooks, only=names.SERVICE)
        self.validating = Watch(api, "validatingwebhookconfigurations", WholeWebhooks, only=names.SERVICE)
        self.device_classes = Watch(api, "deviceclasses", DeviceClass, optional=True)
        self.claim_templates = Watch(api, "resourceclaimtemplates", ClaimTemplate, optional=True)
        self.slices = _Slices(api)
        self.admission_policy, self.admission_binding = (
            Watch(api, plural, Specified, only=names.SERVICE, optional=True)
            for plural in ("mutatingadmissionpolicies", "mutatingadmissionpolicybindings")
        )
        self.all: list[Watch[Any]] = list(vars(self).values())

    @property
    def live(self) -> bool:
        return all(watch.live for watch in self.all)

    @property
    def behind(self) -> list[str]:
        """The kinds that were never listed, or have not been heard of for too long."""
        return [watch.plural for watch in self.all if not watch.synced or watch.age > STALE_SECONDS]

    def config_map(self, name: str) -> ConfigMap | None:
        return self.config_maps.get(name, names.NAMESPACE)

    @property
    def has_configurations(self) -> bool:
        """False before the first deploy has made them, after the emergency stop, and during an uninstall."""
        return all(
            watch.one and not watch.one.metadata.deletion_timestamp for watch in (self.mutating, self.validating)
        )

    @property
    def registered(self) -> dict[str, str]:
        """The annotations that name the policy in force."""
        configuration = self.validating.one
        return configuration.metadata.annotations if configuration else {}

    def facts(self, namespace: Labelled, user: str) -> Facts:
        name = namespace.metadata.name
        quotas, limit_ranges = self.quotas.items.get(name), self.limit_ranges.items.get(name)
        return Facts(
            name,
            namespace.metadata.labels,
            list(quotas.values()) if quotas else (),
            list(limit_ranges.values()) if limit_ranges else (),
            self.classes.items.get("", {}),
            self.nodes.items.get("", {}),
            datetime.now(UTC),
            self.device_classes.items.get("", {}),
            self.device_classes.served,
            counts_claims=self.device_classes.served,
            user=user,
        )
