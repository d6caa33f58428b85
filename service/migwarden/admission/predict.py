"""What would become of a pod that has not been sent yet: Kubernetes' admission steps, with ours among them."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec
from jsonpointer import JsonPointer

from migwarden import names
from migwarden.admission import authorship, verdict
from migwarden.admission.claim_review import ClaimReview
from migwarden.admission.facts import Facts
from migwarden.admission.review import Review
from migwarden.admission.rules import device_claims, gpu_grants, mig_quotas, node_pools
from migwarden.admission.rules.workload_rules import GpuBound
from migwarden.admission.tally import Tally
from migwarden.gpus.holders import Holder
from migwarden.kube import defaulting, refusals
from migwarden.kube.defaulting import Document
from migwarden.kube.dra import Claim, ClaimSpec
from migwarden.kube.meta import Metadata
from migwarden.kube.pod import Pod, as_pod
from migwarden.kube.violation import Violation
from migwarden.kube.workloads.templates import Template
from migwarden.policy import loans
from migwarden.policy.resolver import Resolver

_ABOUT_GPUS = (*gpu_grants.RULE.codes, *mig_quotas.RULE.codes, *device_claims.RULE.codes)


@dataclass
class Prediction:
    # With what admission gives it: resources, priority, and our changes.
    pod: Document
    # The same, as the rules read it.
    typed: Pod
    violations: list[Violation] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    # In observe mode, what enforcing would refuse. These are among the warnings too.
    observed: list[Violation] = field(default_factory=list)
    # Why some of a DaemonSet's pods would be refused. These too.
    on_some_nodes: list[Violation] = field(default_factory=list)
    # What refuses the pod unless its operator changes it.
    in_doubt: list[Violation] = field(default_factory=list)


def _copy(data: Any) -> Any:
    """Many times quicker than deepcopy."""
    return msgspec.to_builtins(data)


@lru_cache(maxsize=1024)
def _steps(path: str) -> tuple[str, ...]:
    return tuple(JsonPointer(path).parts)


def _apply(patch: list[dict[str, Any]], pod: Document) -> None:
    """Only the operations that an Edit writes. A general JSON Patch library would add a quarter to `check`'s time."""
    for operation in patch:
        *steps, key = _steps(operation["path"])
        parent: Any = pod
        for step in steps:
            parent = parent[int(step) if isinstance(parent, list) else step]
        if operation["op"] == "remove":
            del parent[int(key) if isinstance(parent, list) else key]
        elif isinstance(parent, list):
            parent.append(operation["value"])
        else:
            parent[key] = operation["value"]


def predict(
    written_pod: Document, resolver: Resolver, facts: Facts, kubernetes: int = names.NEWEST_KUBERNETES
) -> Prediction:
    """`written_pod` has the API's types: no nulls, and quantities as text. Raises ValueError otherwise.

    `kubernetes` is the cluster's minor version.
    """
    pod: Document = {"metadata": {}} | _copy(written_pod)
    template = as_pod(pod)
    defaulting.respell_amounts(pod)
    defaulting.on_decoding(pod, kubernetes)
    written = authorship.everything_in(as_pod(pod))
    defaulting.limit_range_defaults(pod, facts.limit_ranges)
    result = Prediction(pod, template, defaulting.priority(pod, facts.classes))

    effective = resolver.namespace(facts.namespace, facts.labels)
    if effective:
        review = Review(as_pod(pod), effective, resolver, facts)
        mutation = verdict.mutation(review, written)
        result.changes, result.warnings = list(mutation.changes), list(mutation.warnings)
        result.observed = list(mutation.observed)
        _apply(_copy(mutation.patch), pod)
        if not effective.observe and any(owner.kind == "DaemonSet" for owner in template.metadata.owner_references):
            result.on_some_nodes = list(node_pools.daemon_set_violations(review, template))
            result.warnings += map(str, result.on_some_nodes)

    defaulting.before_validation(pod, kubernetes)
    defaulting.drop_empty_amounts(pod)
    final = result.typed = as_pod(pod)
    if effective:
        result.violations += verdict.denials(Review(final, effective, resolver, facts))
    result.violations += [*refusals.as_invalid(final), *verdict.kubernetes_refusals(final, facts, effective)]
    return result


def predict_template(
    template: Template, pod: Document, resolver: Resolver, facts: Facts, kubernetes: int = names.NEWEST_KUBERNETES
) -> Prediction:
    """For a workload's pod. Of a sketch, only what its GPUs decide is certain, and the rest goes to `in_doubt`."""
    result = predict(pod, resolver, facts, kubernetes)
    if not template.is_sketch:
        return result

    def is_certain(violation: Violation) -> bool:
        if isinstance(violation, refusals.QuotaRefusal):
            return resolver.kind_of(violation.resource) is not None
        if violation.code == device_claims.NOT_COUNTABLE:
            # A sketch has no selectors.
            effective = resolver.namespace(facts.namespace, facts.labels)
            return effective is not None and effective.gpus is not None and not any(effective.gpu_quotas.values())
        return isinstance(violation, GpuBound) or violation.code in _ABOUT_GPUS

    # A container without an image is one that the operator defines, so nothing else about it is known.
    if all(container.image for container in result.typed.spec.containers):
        result.in_doubt = [violation for violation in result.violations if not is_certain(violation)]
    result.violations = list(filter(is_certain, result.violations))
    result.observed = list(filter(is_certain, result.observed))
    result.changes, result.warnings = [], verdict.would_deny("its pods", result.observed)
    return result


def predict_claim(spec: ClaimSpec, resolver: Resolver, facts: Facts, *, is_template: bool) -> list[Violation]:
    """Why a claim could never be granted, whatever the mode. A template's may be a borrower's, or wait for a loan."""
    effective = resolver.namespace(facts.namespace, facts.labels)
    if effective is None:
        return []

    def violations(moment: datetime, borrows: bool) -> list[Violation]:
        review = ClaimReview(Claim(Metadata(), spec), effective, resolver, replace(facts, tally=Tally(), now=moment))
        review.owner = Holder(facts.namespace, "", (), borrows=borrows) if is_template else None
        verdict.claim_mutation(review)
        return verdict.claim_violations(review)

    later = loans.changes_after(effective.loans, facts.now)
    chances = [(facts.now, True), *((moment, False) for moment in later)] if is_template else []
    return violations(facts.now, False) if all(violations(*chance) for chance in chances) else []
