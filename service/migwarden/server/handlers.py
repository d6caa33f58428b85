"""From a review's bytes to its answer: decode, gather facts, run the rules once, record what they deny."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from migwarden import names
from migwarden.admission import caps, verdict
from migwarden.admission.claim_review import ClaimReview
from migwarden.admission.facts import Facts
from migwarden.admission.review import Context, Review, Update
from migwarden.admission.workload_warnings import template_warnings, workload_warnings
from migwarden.cluster.policies import Policies
from migwarden.cluster.watch import until
from migwarden.gpus.kinds import Amounts
from migwarden.kube.dra import Claim
from migwarden.kube.pod import Pod
from migwarden.kube.templated import Templated
from migwarden.kube.violation import Violation
from migwarden.ledger.ledger import UNSURE, Ledger
from migwarden.policy.resolver import Resolver
from migwarden.server import protocol, switching
from migwarden.server.denials import Denials
from migwarden.server.gathering import Gatherer
from migwarden.server.protocol import Request, Response, allow, deny

_BEHIND = Violation("try-again", "the admission service cannot see this namespace's current state; try again.")
_CHANGING = Violation("try-again", "the policy changed while this pod was being created; try again.")
# How far this replica may be behind the one that mutated a pod.
_LAG_SECONDS = 1


class Handlers:
    """Each handler raises ValueError for a review that is malformed."""

    def __init__(self, gather: Gatherer, ledger: Ledger, policies: Policies, denials: Denials, kubernetes: int) -> None:
        """`kubernetes` is the cluster's minor version."""
        self._gather, self._policies, self._denials, self._kubernetes = gather, policies, denials, kubernetes
        self._ledger = ledger

    async def mutate(self, body: bytes) -> Response:
        """It gives the warnings of observe mode too, since this is the webhook that can refuse nothing."""
        request = protocol.typed_request(body)
        facts = await self._facts(request)
        review = _review(request, facts, self._policies.in_force) if facts else None
        if isinstance(review, Review):
            if not (review.gpus or review.update) and review.pod.metadata.owner_references:
                await self._gather.add_queue(review)
            if review.gpus and review.effective.observe and not review.update:
                await self._gather.add_observed_tally(review.facts)
            mutation = verdict.mutation(review)
            if not review.update:
                mutation.patch = switching.signed(review, mutation, self._policies)
        elif review and isinstance(request.object, Templated):
            mutation = verdict.Mutation(verdict.workload_patch(review, request.object, request.old_object))
        elif isinstance(review, ClaimReview) and await self._gather.complete_claim(review):
            if review.effective.observe and review.demand.counted and not review.old:
                await self._gather.add_observed_tally(review.facts)
            mutation = verdict.claim_mutation(review)
        else:
            return allow(request.uid)
        if mutation.observed:
            self._denials.record(request, mutation.observed, enforced=False)
        return allow(request.uid, mutation.warnings, mutation.patch)

    async def validate(self, body: bytes, *, for_projects: bool = False) -> Response:
        request = protocol.typed_request(body)
        facts = await self._facts(request)
        if facts is None:
            self._denials.record(request, [_BEHIND], enforced=True)
            return deny(request.uid, [_BEHIND])
        policies = self._policies
        review = _review(request, facts, policies.in_force)
        violations = await self._violations(request, review)
        if violations and (policies.previous or policies.next_digest) and isinstance(review, Review):
            violations = violations if review.update else await self._during_a_change(body, review, violations)
        if not review or not violations:
            return allow(request.uid)
        # A project with a tier label matches its tier's webhook too. Both deny, and the project's keeps the record.
        if for_projects or review.effective.project is None or not policies.is_registered:
            self._denials.record(request, violations, enforced=True)
        return deny(request.uid, violations)

    async def _facts(self, request: Request[Any]) -> Facts | None:
        facts, pod = await self._gather.facts(request.namespace, request.user), request.object
        if facts and isinstance(pod, Pod) and pod.spec.resource_claims:
            await self._gather.add_claims(facts, pod, waits=request.operation == "CREATE")
        return facts

    async def _violations(self, request: Request[Any], review: Context | None) -> list[Violation]:
        if isinstance(review, Review):
            if review.update or review.effective.observe or not review.gpus:
                return verdict.denials(review)
            has_quotas = await self._gather.refresh_quotas(review)
            judge = partial(verdict.denials, review)
            return await self._counted(request, review, review.brings, judge) if has_quotas else judge() or [_BEHIND]
        if review is None or review.effective.observe:
            return []
        if not isinstance(review, ClaimReview):
            return verdict.workload_violations(review, request.object, request.old_object)
        if not await self._gather.complete_claim(review):
            return [_BEHIND]
        brought = {} if review.old or review.is_its_pods else review.demand.counted
        return await self._counted(request, review, brought, partial(verdict.claim_violations, review))

    async def _counted(
        self, request: Request[Any], review: Review | ClaimReview, gpus: Amounts, judge: Callable[[], list[Violation]]
    ) -> list[Violation]:
        """Judge what brings these GPUs, beside those in use, and reserve its own."""
        holder, facts = review.holder, review.facts
        if not caps.is_capped(holder, gpus, review.effective, facts.now):
            return judge()
        await self._gather.add_tally(facts)
        if (violations := judge()) or not facts.is_counted:
            return violations or [UNSURE]
        if request.dry_run or not holder.counts:
            return []
        if refusal := await self._gather.quota_refusal(review):
            return [refusal]
        if not (uid := request.object.metadata.uid):
            raise ValueError("the object has no UID")
        return await self._ledger.reserve(uid, holder, partial(verdict.over_caps, review))

    async def _during_a_change(self, body: bytes, review: Review, violations: list[Violation]) -> list[Violation]:
        """The violations of a new pod under the policy that mutated it."""
        policies, facts, mutated_by = self._policies, replace(review.facts), switching.mutated_by(review)
        if not switching.is_caught(review, policies):
            return violations
        if policies.next_digest and mutated_by in ("", policies.next_digest):
            await until(lambda: policies.in_force is not review.resolver, _LAG_SECONDS)
        if mutated_by in ("", policies.digest) and policies.in_force is not review.resolver:
            resolver: Resolver | None = policies.in_force
        elif mutated_by in ("", policies.previous_digest):
            resolver = policies.previous
        else:
            return [_CHANGING]
        request = protocol.typed_request(body)
        return await self._violations(request, _review(request, facts, resolver)) if resolver else violations

    async def validate_project(self, body: bytes) -> Response:
        return await self.validate(body, for_projects=True)

    async def warn(self, body: bytes) -> Response:
        """Workloads whose pods would be denied or would not fit. It refuses none of them."""
        request = protocol.any_request(body)
        if request.kind.kind in ("Pod", "ResourceClaim"):
            # Whichever path a webhook has been given, no pod gets past for it.
            return await self.validate(body)
        resolver, facts = self._policies.in_force, await self._gather.facts(request.namespace, request.user)
        if facts is None or resolver.is_excluded(request.namespace):
            return allow(request.uid)
        kind = request.kind
        if (kind.group, kind.kind) == (names.DRA_GROUP, "ResourceClaimTemplate"):
            return allow(request.uid, template_warnings(protocol.typed_request(body).object, resolver, facts))
        self._gather.add_all_claims(facts)
        # A warning is not worth waiting for an exact count.
        facts.tally = self._ledger.tally
        warnings = workload_warnings(
            request.object, kind.group, kind.kind, resolver, facts, self._kubernetes, request.old_object
        )
        return allow(request.uid, warnings)


def _review(request: Request[Any], facts: Facts, resolver: Resolver) -> Context | None:
    """Only a Context for a workload. None where the namespace is excluded."""
    if (effective := resolver.namespace(facts.namespace, facts.labels)) is None:
        return None
    old = None if request.operation == "CREATE" else request.old_object
    if isinstance(request.object, Claim):
        return ClaimReview(request.object, effective, resolver, facts, old)
    if not isinstance(request.object, Pod):
        return Context(effective, resolver, facts)
    return Review(request.object, effective, resolver, facts, old and Update(old, request.sub_resource))
