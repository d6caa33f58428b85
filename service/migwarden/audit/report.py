"""Hold a live cluster against a policy: the one that it runs, or one that it might."""

from collections.abc import Iterator
from dataclasses import replace

from migwarden.admission.facts import Facts, policy_classes
from migwarden.audit import capacity, drift, other_limits, preemption, running_pods, sharing, tier_labels, waiting_pods
from migwarden.audit.findings import TITLES, Finding, new_or_worse
from migwarden.cluster.snapshot import Snapshot
from migwarden.policy import lost_limits
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver

_UNCHECKED = {
    "namespaces": "only projects were checked",
    "pods": "no pod was checked; if you may read one namespace, pass it with -n",
    "resourcequotas": "their drift, tighter quotas, and MIG profiles outside grants, were not checked",
    "limitranges": "their drift was not checked",
    "nodes": "capacity, the MIG strategy and where pods run were not checked",
    "priorityclasses": "their drift was not checked",
    "validatingwebhookconfigurations": "it is unknown which policy the cluster runs",
    "mutatingwebhookconfigurations": "it is unknown whether pods get their defaults",
    "resourceclaims": "no DRA claim was counted",
    "resourceclaimtemplates": "pods that use one were not judged as GPU pods",
    "resourceslices": "the GPUs of DRA nodes are unknown",
    "deviceclasses": "their drift, and claims for classes of your own, were not checked",
    "deployments": "it is unknown whether the service is up",
}
_RANKS = {code: rank for rank, code in enumerate(TITLES)}


def audit(snapshot: Snapshot, resolver: Resolver) -> list[Finding]:
    """The gravest kinds come first."""
    governed = snapshot.governed(resolver)
    findings = [
        *(
            Finding("unseen", f"You may not read {plural}, so {_UNCHECKED[plural]}.", subjects=(plural,))
            for plural in snapshot.unseen
        ),
        *drift.of_deploy(snapshot, resolver),
        *drift.of_objects(snapshot, resolver, governed),
        *tier_labels.without_a_tier(snapshot, resolver, governed),
        *other_limits.tighter_quotas(snapshot, governed),
        *other_limits.tighter_limit_ranges(snapshot, governed),
        *_of_pods(snapshot, resolver, governed),
        *preemption.at_risk(snapshot, resolver, governed),
        *capacity.over_quota(snapshot, governed),
        *sharing.over_caps(snapshot, resolver, governed),
        *(capacity.above_capacity(snapshot, resolver, governed) if snapshot.sees("nodes") else ()),
        *(waiting_pods.for_what_no_node_offers(snapshot, resolver) if snapshot.sees("nodes") else ()),
        *capacity.in_excluded(snapshot, resolver),
        *capacity.single_strategy(snapshot),
        *capacity.ignored_keys(snapshot, resolver, governed),
    ]
    return _in_order(findings)


def impact(snapshot: Snapshot, before: Resolver | None, after: Resolver) -> list[Finding]:
    """What a change of policy would break: new or worse findings, lost limits, and what could not be seen.

    `before` is None for a first deploy.
    """
    later = [finding for finding in audit(snapshot, after) if finding.code not in ("policy-differs", "not-deployed")]
    if before is None:
        return later
    earlier = (finding for finding in audit(snapshot, before) if finding.code != "unseen")
    return _in_order([*new_or_worse(later, earlier), *_lost_limits(snapshot, before, after)])


def _in_order(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: (_RANKS[finding.code], finding.namespace, finding.kind, finding.name))


def _lost_limits(snapshot: Snapshot, before: Resolver, after: Resolver) -> Iterator[Finding]:
    for namespace in snapshot.governed(before):
        if loss := lost_limits.of_namespace(before, after, namespace, snapshot.labels(namespace)):
            yield Finding("limits-removed", loss.told_of("It"), "Namespace", "", namespace, tuple(loss.limits))


def _of_pods(snapshot: Snapshot, resolver: Resolver, governed: dict[str, Effective]) -> Iterator[Finding]:
    classes = snapshot.classes | policy_classes(resolver)
    nodes = snapshot.nodes if snapshot.sees("nodes") else None
    for namespace, effective in governed.items():
        if pods := [pod for pod in snapshot.pods.get(namespace, ()) if not pod.metadata.deletion_timestamp]:
            quotas, limit_ranges = snapshot.quotas.get(namespace, ()), snapshot.limit_ranges.get(namespace, ())
            live = Facts(namespace, snapshot.labels(namespace), quotas, limit_ranges, classes, nodes, snapshot.taken)
            facts = replace(live, **snapshot.dra_facts(namespace, resolver)).once_enforced(effective)
            for pod in pods:
                yield from running_pods.judged(
                    pod, effective, resolver, facts, quotas_seen=snapshot.sees("resourcequotas")
                )
