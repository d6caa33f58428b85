"""CEL that picks out the requests which a scope's rules could deny. Only those wait for the service.

Kubernetes refuses a request whose condition costs more than a million steps. So a pod past the sizes below matches
without a closer look, and within them the terms together stay under that.
"""

from collections.abc import Iterable, Sequence

from migwarden import names
from migwarden.admission import cel, workload_types
from migwarden.admission.rules import LOCKABLE, RULES, claim_records
from migwarden.policy.effective import Effective
from migwarden.policy.model import WORKLOAD_TYPES
from migwarden.policy.resolver import Resolver

# Terms, of which a request must meet one. They may use the variables that `expression` binds.
Condition = frozenset[str]

_MOST_CONTAINERS = 32
_MOST_IN_A_CONTAINER = {"env": 500, "volumeMounts": 64}
_MOST_RESOURCES = 16
_MOST_IN_METADATA = {"annotations": 256, "ownerReferences": 64, "managedFields": 64}
_LONGEST_IMAGE = 1000


def _differs(*fields: str) -> str:
    return " || ".join(f"object.{field} != oldObject.{field}" for field in fields)


_IS_POD = "request.kind.kind == 'Pod'"
_CONTAINERS = ("initContainers", "ephemeralContainers")
_UNCHANGED = f"{cel.containers('oldObject', *_CONTAINERS)}.exists(o, o.name == c.name && o.image == c.image)"

# Updates that may be a manifest applied again, or that add an ephemeral container.
CHANGED_SPEC = _differs(
    *(f"spec.?{field}" for field in ("containers", *_CONTAINERS, "resources", "priorityClassName")),
    *(f"spec.?{field}" for field in ("affinity", "tolerations", "dnsConfig", "terminationGracePeriodSeconds")),
    f"metadata.?annotations[?'{names.PERSON_ANNOTATION}']",
)
# What observe mode warns about.
JUDGED_UPDATE = " || ".join(
    [
        CHANGED_SPEC,
        cel.GETS_DEADLINE,
        f"{cel.OLD_LABELS}.exists(l, !(l in {cel.LABELS}))",
        *(term for rule in RULES for term in rule.further_updates),
    ]
)
CHANGED_CLAIM = f"{cel.NEW_GPU_CLAIM} || {claim_records.IS_CHANGED}"
_SOME_GPU_PODS = {
    cel.NEW_BORROWER,
    cel.NEW_POD_WITH_CLAIMS,
    *(cel.of_type(name, cel.NEW_GPU_POD) for name in WORKLOAD_TYPES),
}


def condition(effective: Effective, resolver: Resolver) -> Condition:
    rules, enforced = (LOCKABLE, effective.under_locks) if effective.observe else (RULES, effective)
    terms = frozenset(term for rule in rules if rule.could_deny for term in rule.could_deny(enforced, resolver))
    return terms - _SOME_GPU_PODS if cel.NEW_GPU_POD in terms else terms


def expression(parts: Sequence[tuple[str, Condition]], resolver: Resolver) -> str:
    """Each part is terms, and a test of the namespace for which they count. An empty test is for all."""
    about_claims = {term for _, terms in parts for term in terms if isinstance(term, cel.ClaimTerm)}
    about_workloads = workload_terms(terms for _, terms in parts)
    of_pods = _any_of((test, terms - about_claims - about_workloads) for test, terms in parts)
    variables = {
        "podType": workload_types.CEL,
        "hasGpu": f"cs.exists(c, {cel.holds_gpu('c', resolver)})",
        "hasClaims": cel.HAS_CLAIMS,
        "fresh": f"{cel.CREATE} ? cs : cs.filter(c, !{_UNCHANGED})",
    }
    # Kubernetes' CEL has no other way to work a value out once.
    for name, value in variables.items():
        of_pods = f"[{value}].exists({name},\n{of_pods})" if name in of_pods else of_pods
    of_pods = f"[{cel.containers('object', *_CONTAINERS)}].exists(cs, {_is_large(resolver)} ||\n{of_pods})"
    judged = f"{cel.CREATE} || {_differs('spec', 'metadata.?labels', 'metadata.?annotations')}"
    of_claims = _any_of((test, terms & about_claims) for test, terms in parts)
    if about_workloads:
        of_workloads = _any_of((test, terms & about_workloads) for test, terms in parts)
        of_claims = f"(request.kind.kind == 'ResourceClaim' ? {of_claims} :\n{of_workloads})"
    return f"!({_IS_POD}) ? {of_claims} :\n({judged}) && {of_pods}"


def unless_only(classes: list[str]) -> str:
    """False only for a new claim that has no other classes than these."""
    has_others = cel.claims_a_class(f"!({cel.is_among('e.deviceClassName', classes)})")
    return f"request.kind.kind != 'ResourceClaim' || !({cel.CREATE}) || {claim_records.IS_CHANGED} || {has_others}"


def workload_terms(conditions: Iterable[Condition]) -> set[str]:
    return {term for terms in conditions for term in terms if isinstance(term, cel.WorkloadTerm)}


def changed_workloads(resolver: Resolver) -> str | None:
    """For the workloads that a rule may change in some scope. None if there are none."""
    rules = [rule.could_deny for rule in RULES if rule.mutate_workload and rule.could_deny]
    terms = workload_terms(frozenset(terms(scope, resolver)) for scope in resolver.all_scopes() for terms in rules)
    return _any_of([("", frozenset(terms))]) if terms else None


def _any_of(parts: Iterable[tuple[str, Condition]]) -> str:
    written = []
    for test, terms in parts:
        needed = terms - {cel.NEW_MIG_POD} if cel.NEW_GPU_POD in terms else terms
        if joined := " ||\n".join(f"({term})" for term in sorted(needed, key=lambda term: (len(term), term))):
            written.append(f"{test} && ({joined})" if test else joined)
    return " ||\n".join(written) or "false"


def _is_large(resolver: Resolver) -> str:
    longest_name = cel.text_within_budget(cel.gpu_regex(resolver)) // _MOST_RESOURCES
    in_container = [
        *(f"has(c.{field}) && size(c.{field}) > {most}" for field, most in _MOST_IN_A_CONTAINER.items()),
        f"size(c.image) > {_LONGEST_IMAGE}",
        f"size({cel.requests('c')}) > {_MOST_RESOURCES}",
        f"{cel.requests('c')}.exists(k, (size(k) + 10) * size(cs) > {longest_name})",
    ]
    in_metadata = (
        f"has(object.metadata.{field}) && size(object.metadata.{field}) > {most}"
        for field, most in _MOST_IN_METADATA.items()
    )
    return " || ".join([f"size(cs) > {_MOST_CONTAINERS}", *in_metadata, f"cs.exists(c, {' || '.join(in_container)})"])
