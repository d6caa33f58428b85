"""A plan for a live cluster."""

from collections import Counter

from migwarden.cluster import gpu_pods
from migwarden.cluster.snapshot import Snapshot
from migwarden.errors import UserError
from migwarden.plan import DEFAULT_SECONDS, demand, fleet, planner
from migwarden.plan.planner import Plan
from migwarden.policy.resolver import Resolver

_NEEDED = ("nodes", "pods", "namespaces", "resourceclaims", "resourceclaimtemplates", "resourceslices")


def of_cluster(
    snapshot: Snapshot, resolver: Resolver, for_pods: bool, *, drain: bool, seconds: float = DEFAULT_SECONDS
) -> Plan:
    # A node whose pods are unseen would pass for idle.
    if unseen := [plural for plural in _NEEDED if not snapshot.sees(plural)]:
        raise UserError(f"A plan needs the cluster's {', '.join(unseen)}, which you may not list.")
    nodes = [own for _, node in sorted(snapshot.nodes.items()) if (own := fleet.of_node(node, resolver))]
    names = frozenset(node.name for node in nodes)
    found = list(gpu_pods.of(snapshot, resolver))
    on_gpu_nodes = {nodes: nodes & names for nodes in {own.need.nodes for _, own in found}}
    pods = [
        demand.GpuPod(own.namespace, own.need._replace(nodes=on_gpu_nodes[own.need.nodes]), own.node)
        for pod, own in found
        if not pod.metadata.deletion_timestamp
    ]
    if for_pods:
        wanted = demand.of_pods(pods)
    else:
        wanted = demand.of_grants(snapshot.governed(resolver), nodes, pods, snapshot.taken)
    return planner.planned(nodes, wanted, Counter(own.node for _, own in found), drain=drain, seconds=seconds)
