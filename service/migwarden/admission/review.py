"""One pod under one namespace's policy: what every rule is given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from migwarden.admission import caps, pod_claims, workload_types
from migwarden.admission.facts import Facts
from migwarden.admission.tally import Tally
from migwarden.gpus import amounts, claims, holders
from migwarden.gpus.holders import Holder
from migwarden.gpus.holdings import Holdings
from migwarden.gpus.kinds import Amounts, Kind
from migwarden.kube import totals
from migwarden.kube.pod import Container, Pod
from migwarden.kube.violation import Violation
from migwarden.policy.effective import Effective
from migwarden.policy.inheritance import Setting
from migwarden.policy.resolver import Resolver
from migwarden.policy.workloads import WorkloadRule


class Context:
    """A namespace and its policy."""

    __slots__ = ("effective", "facts", "resolver")

    def __init__(self, effective: Effective, resolver: Resolver, facts: Facts) -> None:
        self.effective = effective
        self.resolver = resolver
        self.facts = facts

    @property
    def place(self) -> str:
        """The namespace, as a message names it."""
        return f'{"namespace" if self.effective.project is None else "project"} "{self.facts.namespace}"'

    def violation(self, code: str, message: str, set_in: str | None = None, *subjects: str) -> Violation:
        """Ends the message with where the rule was set, and whom to ask."""
        contact = self.effective.contact
        if set_in:
            message += f" That is set in {set_in}" + (f"; ask {contact}." if contact else ".")
        elif contact:
            message += f" Ask {contact}."
        return Violation(code, message, subjects=subjects)

    @property
    def device_classes(self) -> claims.Classes:
        facts, listed = self.facts, self.effective.device_classes
        return claims.Classes(facts.device_classes, facts.has_all_of_dra, listed, self.resolver.kind_of)

    def set_in(self, key: str) -> str:
        return f"{self.effective.scope_of(key)}.{key}"


@dataclass(frozen=True, slots=True)
class Update:
    old: Pod
    # "resize", "ephemeralcontainers", or empty for the pod itself.
    subresource: str = ""


class Review(Context):
    __slots__ = ("claims", "gpus", "holdings", "pod", "totals", "update")

    def __init__(
        self, pod: Pod, effective: Effective, resolver: Resolver, facts: Facts, update: Update | None = None
    ) -> None:
        self.pod, self.effective, self.resolver, self.facts = pod, effective, resolver, facts
        # None for a new pod.
        self.update = update
        # What `total` has worked out. An Edit clears it.
        self.totals: dict[str, int | None] = {}
        self.count_gpus()

    def count_gpus(self) -> None:
        """For a rule to call once it has added or removed a GPU."""
        self.holdings = Holdings(self.pod, self.resolver.kind_of)
        self.gpus = self.holdings.total
        self.claims: Sequence[pod_claims.Asked] = ()
        if pod_claims.has_any(self.pod):
            self.claims = list(pod_claims.of(self.pod, self.facts, self.device_classes))
            self.gpus = amounts.plus(self.holder.gpus, *(asked.demand.gpus for asked in self.claims))

    def total(self, key: str) -> int | None:
        if key not in self.totals:
            self.totals[key] = pod_total(self.pod, key)
        return self.totals[key]

    @property
    def workload_type(self) -> str:
        return workload_types.type_of(self.pod, has_gpu=bool(self.gpus))

    @property
    def holder(self) -> Holder:
        return holders.of_pod(self.pod, self.facts.namespace, self.holdings.total)

    @property
    def brings(self) -> Amounts:
        """What counts because of this pod: its own GPUs, and those of the claims that will be made for it."""
        return amounts.plus(self.holder.gpus, *(asked.demand.counted for asked in self.claims if asked.named is None))

    def beyond_quotas(self, tally: Tally) -> Iterator[tuple[caps.Cap, Kind, int]]:
        """Each bound that the namespace's ResourceQuota does not state, and what the pod takes of it."""
        if gpus := self.brings if self.gpus else None:
            like, now = replace(self.holder, counts=holders.counts_of(gpus)), self.facts.now
            for cap, key in caps.beyond_quotas(like, self.effective, tally, now, has_claims=bool(self.claims)):
                yield cap, key, amounts.measure(gpus, key)

    def asks_for(self, *kinds: Kind) -> str:
        """Who asks for how many of them, to start a message with."""
        held = (own for own in self.pod.all_containers if any(kind in self.holdings.of(own) for kind in kinds))
        containers = [f'"{container.name}"' for container in held]
        askers = [f"container{'s' * (len(containers) > 1)} {', '.join(containers)}"] if containers else []
        of_claims = [asked.source for asked in self.claims if any(kind in asked.demand.gpus for kind in kinds)]
        who = f"{' and '.join(askers + of_claims)} ask{'s' * (len(containers) + len(of_claims) == 1)}"
        return f"{who} for {' and '.join(f'{self.gpus[kind]} x {kind}' for kind in kinds)}"

    def workload_rules(self) -> Iterator[tuple[WorkloadRule, dict[str, Setting]]]:
        """Those of the pod's type, each with the bounds that no exception lifts."""
        for rule in self.effective.workloads[self.workload_type].rules if self.effective.workloads else ():
            if bounds := rule.locked_bounds if self.is_lifted(rule.key) else rule.bounds:
                yield rule, bounds

    def fresh_containers(self, old: Pod) -> list[Container]:
        """Those that an update adds, or gives another image."""
        before, now = ((*pod.all_containers, *pod.spec.ephemeral_containers) for pod in (old, self.pod))
        known = {(container.name, container.image) for container in before}
        return [container for container in now if (container.name, container.image) not in known]

    def is_lifted(self, rule: str) -> bool:
        """Whether an exception lifts this rule for this pod today."""
        for exception in self.resolver.exceptions.get(self.facts.namespace, ()):
            in_time = exception.rule == rule and self.facts.now.date() <= exception.until
            if in_time and exception.match_labels.items() <= self.pod.metadata.labels.items():
                return True
        return False


def pod_total(pod: Pod, key: str) -> int | None:
    """The pod's `cpu`, `memory` or `memoryLimit`. None for a limit that is missing, and so unbounded."""
    return totals.limit(pod, "memory") if key == "memoryLimit" else totals.request(pod, key)
