"""Where a policy's quotas and grants do not match what namespaces use and nodes have."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache

from migwarden.audit.findings import Finding
from migwarden.audit.sharing import FULL, OBSERVED
from migwarden.cluster.snapshot import Snapshot
from migwarden.gpus import amounts, holdings
from migwarden.gpus.amounts import SLICES
from migwarden.gpus.kinds import Amounts, Kind
from migwarden.kube import dra, quantity, refusals, totals
from migwarden.kube.meta import Metadata
from migwarden.kube.pod import Pod, Spec
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver


def over_quota(snapshot: Snapshot, governed: dict[str, Effective]) -> Iterator[Finding]:
    uncounted: Counter[str] = Counter()
    for namespace, effective in governed.items():
        for key, hard in effective.hard(snapshot.labels(namespace)).items():
            used = _used(snapshot, namespace, key)
            if used is None:
                uncounted[key] += namespace in snapshot.namespaces and not effective.observe
            elif used > quantity.parse(hard):
                binary = "memory" in key or "storage" in key
                amount, excess = (quantity.spell(part, binary=binary) for part in (used, used - quantity.parse(hard)))
                message = f"It uses {amount} of {key}, above its {hard}. {OBSERVED if effective.observe else FULL}"
                yield Finding("over-quota", message, "Namespace", "", namespace, (key,), excess, effective.observe)
    for key, count in sorted((+uncounted).items()):
        message = f"No live quota counts {key} in {count} of the namespaces, so its use is unknown."
        yield Finding("unseen", message, subjects=(key,))


def _used(snapshot: Snapshot, namespace: str, key: str) -> int | None:
    """From the pods where they tell, else from any quota that already counts the key in the whole namespace."""
    if snapshot.sees("pods") and refusals.charge(Pod(Metadata(), Spec([])), key) is not None:
        return sum(refusals.charge(pod, key) or 0 for pod in snapshot.pods.get(namespace, ()))
    for quota in snapshot.quotas.get(namespace, ()):
        if key in quota.status.used and not quota.spec.has_scopes:
            return totals.amount(quota.status.used, key)
    if key.endswith(dra.QUOTA_SUFFIX) and snapshot.sees("resourceclaims"):
        name = key.removesuffix(dra.QUOTA_SUFFIX)
        return sum(claim.spec.by_class[name] for claim in snapshot.claims.get(namespace, ())) * quantity.ONE
    return None


def above_capacity(snapshot: Snapshot, resolver: Resolver, governed: dict[str, Effective]) -> Iterator[Finding]:
    @cache
    def within(pools: tuple[str, ...] | None) -> Counter[Kind]:
        return holdings.of_nodes(resolver.nodes_in(pools, snapshot.nodes.values()), resolver.kind_of)

    # By department, since its gpuLimit bounds what its projects' grants can come to.
    granted: dict[str | None, Counter[Kind]] = defaultdict(Counter)
    limits: dict[str | None, Amounts] = {}
    holders: Counter[Kind] = Counter()
    has_slices = False
    for namespace, effective in governed.items():
        grant = effective.grant_at(snapshot.taken) or {}
        promised = +Counter(amounts.promised(grant) | {SLICES: amounts.total_slices(grant)})
        granted[effective.department].update(promised)
        limits[effective.department] = effective.department_limit or {}
        holders.update(promised.keys())
        has_slices = has_slices or SLICES in grant
        usable = {kind: count for kind, count in within(effective.node_pools).items() if grant.get(kind)}
        for key, count in promised.items():
            if key in grant and count > (has := amounts.measure(usable, key)):
                nodes = f"its pools ({', '.join(effective.node_pools)})" if effective.node_pools else "the nodes"
                where = " in its profiles" if key == SLICES else ""
                message = f"It is granted {amounts.spell(count, key)}, and {nodes} have {has}{where}."
                yield Finding(
                    "grant-above-capacity", message, "Namespace", "", namespace, (str(key),), str(count - has)
                )
    for key in sorted(key for key, count in holders.items() if count > 1 and (key != SLICES or has_slices)):
        count = sum(min(own[key], limits[name].get(key, own[key])) for name, own in granted.items())
        if count > (has := amounts.measure(within(None), key)):
            in_all = f"{amounts.spell(count, key)} in all"
            message = f"{holders[key]} namespaces are granted {in_all}, and the nodes have {has}."
            yield Finding("grant-above-capacity", message, subjects=(str(key),), excess=str(count - has))


def in_excluded(snapshot: Snapshot, resolver: Resolver) -> Iterator[Finding]:
    tally = snapshot.tally(resolver)
    for namespace in filter(resolver.is_excluded, sorted({*snapshot.pods, *snapshot.claims})):
        used = amounts.plus({}, *(holder.gpus for holder in tally.holders(namespace)))
        if used:
            held = ", ".join(f"{count} x {kind}" for kind, count in sorted(used.items()))
            message = f"It is excluded, so no grant counts the {held} that its pods hold."
            yield Finding("gpu-in-excluded", message, "Namespace", "", namespace)


def single_strategy(snapshot: Snapshot) -> Iterator[Finding]:
    for name, node in snapshot.nodes.items():
        labels = node.metadata.labels
        # The GPU Operator labels every GPU node with its strategy, also those whose cards have no MIG.
        if labels.get("nvidia.com/mig.strategy") == "single" and labels.get("nvidia.com/mig.capable") != "false":
            message = (
                "It offers MIG slices as nvidia.com/gpu, so no grant of a profile applies to them. "
                "Profiles need the GPU Operator's mig.strategy=mixed."
            )
            yield Finding("single-strategy", message, "Node", "", name)


def ignored_keys(snapshot: Snapshot, resolver: Resolver, governed: dict[str, Effective]) -> Iterator[Finding]:
    for namespace in governed:
        for quota in snapshot.quotas.get(namespace, ()):
            for key in quota.spec.hard:
                kind = resolver.kind_of(key.removeprefix("limits."))
                if kind and kind.quota_key not in quota.spec.hard:
                    message = f"Kubernetes never enforces {key}; rename it to {kind.quota_key}."
                    yield Finding("quota-key-ignored", message, "ResourceQuota", namespace, quota.metadata.name, (key,))
