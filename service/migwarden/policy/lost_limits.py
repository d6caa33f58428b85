"""Which limits a change of policy takes from a namespace, in words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from migwarden.gpus import amounts
from migwarden.gpus.kinds import Amounts
from migwarden.kube import quotas
from migwarden.policy import workloads
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver


class _Limit(NamedTuple):
    words: str
    amount: str = "0"
    # The key of the workload rule that it belongs to, if any.
    rule: str = ""

    @property
    def size(self) -> int:
        return workloads.magnitude(self.rule, self.amount)


@dataclass(frozen=True)
class Loss:
    # Completes "The namespace ...". Empty where only the limits themselves were edited.
    cause: str
    # Each limit in words, by the policy key that sets it.
    limits: dict[str, str]

    def told_of(self, namespace: str) -> str:
        cause = f"{self.cause}, and " if self.cause else ""
        return f"{namespace} {cause}loses {'; '.join(dict.fromkeys(self.limits.values()))}."


def of_namespace(before: Resolver, after: Resolver, name: str, labels: Mapping[str, str]) -> Loss | None:
    return _loss(before.namespace(name, labels), after.namespace(name, labels), after, labels)


def without_a_cluster(before: Resolver, after: Resolver) -> Iterator[str]:
    """All that the two policies tell by themselves, without the namespaces' names and labels."""
    old_key, new_key = before.policy.cluster.tier_label, after.policy.cluster.tier_label
    for name in sorted({*before.policy.projects, *after.policy.projects}):
        if loss := of_namespace(before, after, name, {}):
            by_label = any(side.policy.tiers and name not in side.policy.projects for side in (before, after))
            caveat = " Its tier label, if it has one, may change that." if by_label else ""
            yield loss.told_of(f'The namespace "{name}"') + ("" if after.is_excluded(name) else caveat)
    for tier in (*sorted(before.policy.tiers), None):
        labels = {old_key: tier} if tier else {}
        if loss := _loss(before.by_labels(labels), after.by_labels(labels), after, labels):
            label = f"the label {old_key}={tier}" if tier else f"no {new_key} label"
            yield loss.told_of(f"Apart from projects, each namespace with {label}")
    for glob in after.policy.cluster.exclude:
        if not before.is_excluded(glob) and glob not in before.policy.projects:
            yield f'Each namespace that matches "{glob}" is now excluded, and loses all limits and GPU grants.'


def _loss(old: Effective | None, new: Effective | None, after: Resolver, labels: Mapping[str, str]) -> Loss | None:
    if old is None:
        return None
    cause, had, kept, lost = _cause(old, new, after), _limits(old, labels), _limits(new, labels), {}
    for key, limit in had.items():
        if key not in kept:
            lost[key] = limit.words
        # Somebody who raises a number knows that. Somebody who removes a project may not know what replaces it.
        elif cause and kept[key].size > limit.size:
            lost[key] = f"{limit.words} (it becomes {kept[key].amount})"
    if cause and new and "gpus" in kept and "gpus" in had:
        lost |= _raised_grants(amounts.most(old.gpus or {}), amounts.most(new.gpus or {}))
    return Loss(cause, lost) if lost else None


def _raised_grants(old: Amounts, new: Amounts) -> dict[str, str]:
    return {
        f"gpus.{kind.short_name}": f"the limit of {old.get(kind, 0)} x {kind.short_name} (it becomes {count})"
        for kind, count in new.items()
        if count > old.get(kind, 0)
    }


def _cause(old: Effective, new: Effective | None, after: Resolver) -> str:
    if new is None:
        return "is now excluded"
    if new.observe and not old.observe:
        return "is now in observe mode"
    if old.project and not new.project:
        return "is no longer a project"
    if old.tier != new.tier and old.tier and (old.tier not in after.policy.tiers or not new.project):
        return f'is no longer in the tier "{old.tier}"'
    return ""


def _limits(effective: Effective | None, labels: Mapping[str, str]) -> dict[str, _Limit]:
    """What is enforced."""
    if effective is None:
        return {}
    if effective.observe:
        return dict(_workload_rules(effective.under_locks))
    return dict((*_amounts(effective, labels), *_on_gpus(effective), *_workload_rules(effective)))


def _amounts(effective: Effective, labels: Mapping[str, str]) -> Iterator[tuple[str, _Limit]]:
    for section, noun in (("max", "maximum"), ("default", "default limit")):
        for resource, amount in effective.limits(labels).get(section, {}).items():
            yield f"limitRange.{section}.{resource}", _Limit(f"the {noun} of {amount} {resource} per container", amount)
    for key, amount in effective.hard(labels).items():
        if key in effective.quota:
            yield f"quota.{quotas.full_key(key)}", _Limit(f"the quota of {amount} {key}", amount)
    if effective.tier_class:
        yield "priority", _Limit(f"the priority ceiling of {effective.tier_class.value}")


def _on_gpus(effective: Effective) -> Iterator[tuple[str, _Limit]]:
    if effective.gpus is not None:
        yield "gpus", _Limit(f"the limit on GPUs ({amounts.in_words(effective.gpus) or 'none granted'})")
    for key, whose, cap in (
        ("perUser", "each person's", effective.per_user),
        ("gpuLimit", "its department's", effective.department_limit),
    ):
        for kind, count in (cap or {}).items():
            words = f"{whose} cap of {amounts.in_words({kind: count}) or f'no {kind.short_name}'}"
            yield f"{key}.{kind.short_name}", _Limit(words, str(count))
    for name, count in effective.device_classes.items():
        yield f"deviceClasses.{name}", _Limit(f"the quota of {count} {name} devices", str(count))
    if effective.node_pools:
        yield "nodePools", _Limit(f"the restriction to the node pools {', '.join(effective.node_pools)}")
    if effective.device_guard:
        yield "deviceGuard", _Limit("the device guard")


def _workload_rules(effective: Effective) -> Iterator[tuple[str, _Limit]]:
    """By the pods' type, so that a rule which moves to `all` is not lost."""
    for kind, policy in effective.workloads.items():
        limits = [
            (
                f"workloads.{kind}.rules.{rule.key}.{bound}",
                _Limit(
                    f"the rule {'.'.join(rule.path)}.{bound}", *((setting.value, rule.key) if bound == "max" else ())
                ),
            )
            for rule in policy.rules
            for bound, setting in rule.bounds.items()
        ]
        # Of two maxima the lower holds, so it comes last.
        yield from sorted(limits, key=lambda keyed: -keyed[1].size)
