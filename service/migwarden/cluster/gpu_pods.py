"""The pods of a snapshot that hold GPUs or wait for them, each with the nodes that it could run on."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from migwarden.admission import pod_claims
from migwarden.admission.facts import Facts
from migwarden.cluster.snapshot import Snapshot
from migwarden.gpus.holdings import Holdings
from migwarden.gpus.kinds import Kind
from migwarden.kube.affinity import affinity_of
from migwarden.kube.pod import Pod
from migwarden.plan import layouts
from migwarden.plan.demand import GpuPod, Need
from migwarden.policy.resolver import Resolver


def of(snapshot: Snapshot, resolver: Resolver, *, only_waiting: bool = False) -> Iterator[tuple[Pod, GpuPod]]:
    """A claim that pods share counts with one of them."""
    reaches: dict[Any, frozenset[str]] = {}

    def reach(pod: Pod, has_claims: bool) -> frozenset[str]:
        spec = pod.spec
        key = msgspec.json.encode([has_claims, spec.node_selector, affinity_of(pod).node_affinity, spec.tolerations])
        if key not in reaches:
            able = snapshot.dra_nodes if has_claims else snapshot.nodes
            reaches[key] = frozenset(name for name in able if snapshot.nodes[name].would_take(pod))
        return reaches[key]

    for namespace, pods in sorted(snapshot.pods.items()):
        facts: Facts | None = None
        counted: set[str] = set()
        chosen = (pod for pod in pods if not (only_waiting and pod.spec.node_name))
        for pod in sorted(chosen, key=lambda pod: (not pod.spec.node_name, pod.metadata.name)):
            own = Counter[Kind](
                {kind: n for kind, n in Holdings(pod, resolver.kind_of).total.items() if not kind.device_class}
            )
            has_claims = False
            if pod_claims.has_any(pod):
                facts = facts or Facts(
                    namespace, {}, (), (), {}, None, snapshot.taken, **snapshot.dra_facts(namespace, resolver)
                )
                for asked in pod_claims.of(pod, facts, snapshot.classes_in(namespace, resolver)):
                    # Where its template is gone, a running pod may well hold a GPU.
                    has_claims = has_claims or bool(asked.demand.gpus) or asked.spec is None
                    if asked.named is None or asked.named.name not in counted:
                        own.update(asked.demand.gpus)
                    counted.update([asked.named.name] if asked.named else [])
            if own or has_claims:
                yield pod, GpuPod(namespace, Need(layouts.devices(own), reach(pod, has_claims)), pod.spec.node_name)
