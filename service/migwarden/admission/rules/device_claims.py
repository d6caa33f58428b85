"""DRA claims: where a cap holds, each request for GPUs needs a known kind and count, or its class in `deviceClasses`.

Reads a ResourceClaim's requests and their classes. Of a pod, it reads the claims and templates that it names, and the
classes that its containers ask for by name.
"""

from collections.abc import Iterator

from migwarden.admission import cel
from migwarden.admission.rule import ClaimReview, Context, Effective, Resolver, Review, Rule, Violation
from migwarden.gpus import amounts, device_classes, kinds
from migwarden.gpus.claims import Demand
from migwarden.kube.dra import ClaimSpec

NOT_GRANTED = "device-class-not-granted"
NOT_COUNTABLE = "claim-not-countable"
NOT_FOUND = "claim-not-found"


def check_claim(review: ClaimReview) -> Iterator[Violation]:
    if not review.is_its_pods:
        yield from _of_requests(review, "the claim", review.claim.spec, review.demand)


def check(review: Review) -> Iterator[Violation]:
    for asked in review.claims:
        named = asked.named
        if asked.spec is None:
            if review.facts.has_all_of_dra and _has_rules_for_gpu_pods(review.effective):
                message = f"{asked.source} does not exist, so it is unknown whether this is a GPU pod. Create it first."
                yield review.violation(NOT_FOUND, message)
        elif named is None:
            yield from _of_requests(review, asked.source, asked.spec, asked.demand)
        elif review.effective.caps_gpus and (not named.is_claim or named.borrows > review.holder.borrows):
            # The device would stay with this pod once the other has gone, or has been evicted.
            message = f"{asked.source} was made for another pod, and counts with that one. Name a claim of your own."
            yield review.violation(NOT_COUNTABLE, message)


def _has_rules_for_gpu_pods(effective: Effective) -> bool:
    return bool(effective.node_pools or effective.workloads or effective.per_user)


def _of_requests(context: Context, source: str, spec: ClaimSpec, demand: Demand) -> Iterator[Violation]:
    effective = context.effective
    if not effective.caps_gpus:
        return
    set_in = context.set_in("gpus") if effective.gpus is not None else None
    for request, why in demand.uncountable:
        subject = f'the request "{request}" of {source}' if request else source
        yield context.violation(NOT_COUNTABLE, f"{subject} {why}. {_instead(context)}", set_in)
    if not context.facts.counts_claims and any(kind.device_class is None for kind in demand.counted):
        message = f"{source} asks for GPUs, and counting claims needs the API resource.k8s.io/v1 of Kubernetes 1.34."
        yield context.violation(NOT_COUNTABLE, f"{message} Have its class added to deviceClasses.", set_in)
    for name, count in spec.by_class.items() if effective.device_classes and effective.gpus is not None else ():
        if name in effective.device_classes and context.device_classes.has_gpus(name):
            yield from _of_listed_class(context, f'{source} asks for {count} of the class "{name}"', name, count)


def _of_listed_class(context: Context, asks: str, name: str, count: int) -> Iterator[Violation]:
    effective = context.effective
    if (allowed := effective.device_classes[name]) < count:
        message = f'{asks}, and {context.place} may have {allowed}. Have "{name}: {count}" written under deviceClasses.'
        yield context.violation(NOT_GRANTED, message, context.set_in("deviceClasses"))
    elif effective.budgeted is not None and name not in effective.budgeted:
        message = (
            f'{asks}, which has GPUs, and its department has no budget for it. Have "{name}: {allowed}" added there.'
        )
        yield context.violation(NOT_GRANTED, message, f"departments.{effective.department}.gpuBudget")


def _instead(context: Context) -> str:
    grant = context.effective.grant_at(context.facts.now)
    usable = [kind for kind, count in (context.effective.gpu_quotas if grant is not None else {}).items() if count]
    profile = next(filter(None, map(device_classes.profile_of, usable)), None)
    if profile is None and grant is not None and kinds.WHOLE_GPU not in usable:
        return f"No grant could count it, and {context.place} has none for claims. It needs one, or deviceClasses."
    lines = f"deviceClassName: {kinds.WHOLE_GPU_CLASS}, count: 1"
    if profile:
        selector = f'{{cel: {{expression: "{device_classes.pin(profile)}"}}}}'
        lines = f"deviceClassName: {kinds.MIG_CLASS}, count: 1, selectors: [{selector}]"
    may_use = f" It is granted {amounts.in_words(grant)}." if grant and any(grant.values()) else ""
    return f"No grant can count that. Write a request such as exactly: {{{lines}}}.{may_use}"


def could_deny(effective: Effective, resolver: Resolver) -> Iterator[str]:
    if effective.caps_gpus or _has_rules_for_gpu_pods(effective):
        yield cel.NEW_POD_WITH_CLAIMS
    if effective.caps_gpus:
        yield cel.NEW_GPU_CLAIM


RULE = Rule(codes=(NOT_GRANTED, NOT_COUNTABLE, NOT_FOUND), check=check, check_claim=check_claim, could_deny=could_deny)
