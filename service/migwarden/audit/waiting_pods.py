"""Pods that passed admission, and wait for devices that no node offers."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

from migwarden.audit.findings import Finding
from migwarden.cluster import gpu_pods
from migwarden.cluster.snapshot import Snapshot
from migwarden.gpus import holdings
from migwarden.gpus.kinds import Kind
from migwarden.policy.resolver import Resolver


def for_what_no_node_offers(snapshot: Snapshot, resolver: Resolver) -> Iterator[Finding]:
    @cache
    def offered(nodes: frozenset[str]) -> Counter[Kind]:
        return holdings.of_nodes((snapshot.nodes[name] for name in nodes), resolver.kind_of)

    waiting = Counter(
        (own.namespace, kind)
        for pod, own in gpu_pods.of(snapshot, resolver, only_waiting=True)
        for kind, _ in own.need.devices
        if kind.is_mig and not pod.metadata.deletion_timestamp and not offered(own.need.nodes)[kind]
    )
    for (namespace, kind), count in sorted(waiting.items()):
        message = (
            f"{'1 pod waits' if count == 1 else f'{count} pods wait'} for {kind}, and no node that is open to "
            f"{'it' if count == 1 else 'them'} offers that. `migwarden plan --for pods` shows how to cut the cards."
        )
        yield Finding("profile-not-offered", message, "Namespace", "", namespace, (str(kind),))
