"""The reports, put together for the console's pages."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from migwarden import names
from migwarden.audit.report import audit
from migwarden.cluster.snapshot import Snapshot
from migwarden.console.drafts import Drafted
from migwarden.console.live import Reading
from migwarden.console.schemas import FindingGroup, NamespaceReport, NamespaceRow, Overview, QuotaUse, Rung
from migwarden.gpus import amounts, holdings
from migwarden.kube import dra
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver
from migwarden.reports.denials import Denial
from migwarden.reports.explain import Explanation, Loaned, explain
from migwarden.reports.usage import Usage, usage


def overview(policy: Drafted, reading: Reading, denials: list[Denial] | None) -> Overview:
    resolver, saved = policy.resolver, policy.saved.resolver
    governed = reading.snapshot.governed(resolver)
    for seen in reading.own:
        governed |= seen.governed(resolver)
    labels = {name: seen.labels(name) for seen in (reading.snapshot, *reading.own) for name in seen.namespaces}
    rows = [
        NamespaceRow(
            name=name,
            project=effective.project is not None,
            tier=effective.tier,
            department=effective.department,
            observe=effective.observe,
            closed=effective.gpus is not None,
            timed=_is_timed(effective),
            unsaved=resolver is not saved and effective != saved.namespace(name, labels.get(name, {})),
        )
        for name, effective in governed.items()
    ]
    return Overview(
        basis=policy.basis,
        cluster=reading.state,
        usage=_usage(resolver, reading),
        loans=_loans(resolver),
        present_in_departments=_in_pools(resolver, reading.snapshot) if reading.snapshot.sees("nodes") else None,
        classes=sorted(_rungs(resolver, Counter(row.tier for row in rows)), key=lambda rung: -rung.priority),
        namespaces=sorted(rows, key=lambda row: not row.project),
        audit=FindingGroup.each_of(reading.findings(lambda seen: audit(seen, saved))) if reading.answered else None,
        denials=denials,
    )


def _is_timed(effective: Effective) -> bool:
    return any(
        "runtime" in kind.defaults or any(rule.key == "runtime" for rule in kind.rules)
        for kind in effective.workloads.values()
    )


def _loans(resolver: Resolver) -> dict[str, list[Loaned]]:
    receivers = dict.fromkeys(loan.to for loan in resolver.policy.loans)
    return {name: [loan for loan in explain(resolver, name).loans if loan.received] for name in receivers}


def _usage(resolver: Resolver, reading: Reading) -> Usage:
    """What a few namespaces use says nothing of the totals, which stay unknown."""
    whole, read = usage(reading.snapshot, resolver), {seen.only for seen in reading.own}
    parts = [usage(seen, resolver) for seen in reading.own]
    own = [row for part in parts for row in part.namespaces]
    return replace(
        whole,
        namespaces=own + [row for row in whole.namespaces if row.namespace not in read],
        people=[row for part in (*parts, whole) for row in part.people],
    )


def _in_pools(resolver: Resolver, seen: Snapshot) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {}
    for name in resolver.policy.departments:
        pools = resolver.layer(None, name).settings.get(("nodePools",))
        inside = resolver.nodes_in(pools.value if pools else None, seen.nodes.values())
        present = holdings.of_nodes(inside, resolver.kind_of)
        found[name] = {key.resource: amounts.measure(present, key) for key in (*present, amounts.SLICES)}
    return found


def _rungs(resolver: Resolver, members: Counter[str | None]) -> Iterator[Rung]:
    policy = resolver.policy
    for name, tier in policy.tiers.items():
        if given := resolver.tier(name).tier_class:
            yield Rung(
                name=given.name,
                tier=name,
                priority=given.value,
                preempts=given.preempts,
                description=tier.description,
                namespaces=members[name],
            )
    declared = (policy.cluster.gpu_class, *(tier.gpu_class for tier in policy.tiers.values()))
    for name, priority in {gpu_class.name: gpu_class.priority for gpu_class in declared if gpu_class}.items():
        yield Rung(name=name, tier=None, priority=priority, preempts=True, description=None, namespaces=0)
    if resolver.has_borrowing:
        own = resolver.classes[names.BORROWED_CLASS]
        yield Rung(
            name=own.name,
            tier=None,
            borrows=True,
            priority=own.value,
            preempts=own.preempts,
            description=None,
            namespaces=0,
        )


def explained(name: str, resolver: Resolver, seen: Snapshot) -> Explanation:
    explanation = explain(resolver, name, seen.labels(name))
    if not (explanation.project or explanation.excluded or seen.sees("namespaces")):
        explanation.notes.append("Its labels were not read, so this is what holds if it has no tier label.")
    return explanation


def namespace(name: str, policy: Drafted, reading: Reading, denials: list[Denial] | None) -> NamespaceReport:
    resolver, saved, seen = policy.resolver, policy.saved.resolver, reading.snapshot
    own = (
        finding
        for finding in (audit(seen, saved) if reading.answered else ())
        if finding.namespace == name or finding.kind == "Namespace" or finding.code == "unseen"
    )
    effective, used = explained(name, resolver, seen), usage(seen, resolver)
    after, before = ({value.key: value for value in each.values} for each in (effective, explained(name, saved, seen)))
    return NamespaceReport(
        basis=policy.basis,
        cluster=reading.state,
        exists=name in seen.namespaces if seen.sees("namespaces") else None,
        effective=effective,
        unsaved=[key for key in after | before if after.get(key) != before.get(key)],
        usage=used.namespaces,
        people=used.people,
        quotas=[
            QuotaUse(quota=quota.metadata.name, key=key, used=quota.status.used.get(key, "0"), hard=hard)
            for quota in seen.quotas.get(name, ())
            for key, hard in quota.status.hard.items()
            if not (quota.metadata.name in names.QUOTA_NAMES and _counts_gpus(key, resolver))
        ],
        denials=denials,
        audit=FindingGroup.each_of(own) if reading.answered else None,
    )


def _counts_gpus(quota_key: str, resolver: Resolver) -> bool:
    return bool(resolver.kind_of(quota_key.removeprefix("requests."))) or quota_key.endswith(dra.QUOTA_SUFFIX)
