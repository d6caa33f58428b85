"""From a review's bytes to its answer. An allowed pod costs no read from the API server."""

import time

from migwarden.admission import evaluate, gpu_quota, templates
from migwarden.admission.facts import Facts, unused
from migwarden.admission.pod import Pod
from migwarden.admission.predict import predict
from migwarden.admission.review import Review, Violation
from migwarden.cluster.caches import Caches
from migwarden.cluster.lookups import Lookups
from migwarden.cluster.watch import until
from migwarden.webhook import protocol
from migwarden.webhook.denials import Denials
from migwarden.webhook.policies import Policies
from migwarden.webhook.protocol import Request, Response, allow, deny

# How long a review waits for a new namespace or quota to show up.
_PATIENCE_SECONDS = 2.0
_QUOTA_CODES = {gpu_quota.NO_QUOTA, gpu_quota.NOT_READY, gpu_quota.OVER_GRANT}
_BEHIND = Violation("try-again", "the admission service cannot see this namespace's current state; try again.")


class Handlers:
    """Each handler raises ValueError for a review that is malformed."""

    def __init__(self, caches: Caches, lookups: Lookups, policies: Policies, denials: Denials) -> None:
        self._caches, self._lookups, self._policies, self._denials = caches, lookups, policies, denials

    async def mutate(self, body: bytes) -> Response:
        request = protocol.pod_request(body)
        # On an update the API server would refuse the patch, and the pod could never lose its finalizers.
        facts = await self._facts(request.namespace) if request.operation == "CREATE" else None
        review = self._review(request.object, facts) if facts else None
        if review is None:
            return allow(request.uid)
        if review.effective.observe:
            return self._observed(request, *evaluate.observe(review))
        edit = evaluate.mutate(review)
        return allow(request.uid, edit.warnings, edit.patch)

    async def validate(self, body: bytes, *, for_projects: bool = False) -> Response:
        request = protocol.pod_request(body)
        facts = await self._facts(request.namespace)
        if facts is None:
            self._denials.record(request, request.object, [_BEHIND], enforced=True)
            return deny(request.uid, [_BEHIND])
        review = self._review(request.object, facts)
        if review is None or review.effective.observe:
            return allow(request.uid)
        if request.operation == "CREATE":
            violations = evaluate.violations(review)
            if review.gpus and self._is_in_doubt(violations):
                violations = await self._settle(review, violations)
        else:
            violations = _update_violations(request, review)
        if not violations:
            return allow(request.uid)
        # A project with a tier label matches its tier's entry too. Both deny, and the project's own keeps the record.
        if for_projects or review.effective.project is None or not self._policies.is_registered:
            self._denials.record(request, review.pod, violations, enforced=True)
        return deny(request.uid, violations)

    async def validate_project(self, body: bytes) -> Response:
        return await self.validate(body, for_projects=True)

    async def warn(self, body: bytes) -> Response:
        """Workloads whose pods would be denied, and updates to pods in observe mode. It refuses nothing."""
        request = protocol.any_request(body)
        resolver, facts = self._policies.in_force, await self._facts(request.namespace)
        if facts is None or request.namespace in resolver.excluded:
            return allow(request.uid)
        if request.kind.kind == "Pod":
            update = protocol.pod_request(body)
            review = self._review(update.object, facts)
            observed = review and review.effective.observe
            return self._observed(update, [], _update_violations(update, review) if review and observed else [])
        # What the namespace uses now may be this very workload's pods, which the new ones replace.
        facts.quotas = [unused(quota) for quota in facts.quotas]
        prediction = predict(templates.pod_of(request.object | {"kind": request.kind.kind}), resolver, facts)
        # A quota that is on its way is there by the time the controller tries again.
        lasting = [each for each in prediction.violations if each.code != gpu_quota.NOT_READY]
        warnings = [f"its pods will be refused: {each}" for each in lasting]
        warnings += [f"migwarden would deny its pods: {each}" for each in prediction.observed]
        return allow(request.uid, warnings)

    async def _facts(self, name: str) -> Facts | None:
        namespace = self._caches.namespaces.get(name) or await self._lookups.namespace(name)
        if namespace is None:
            await until(lambda: self._caches.namespaces.get(name), _PATIENCE_SECONDS)
            namespace = self._caches.namespaces.get(name)
        return self._caches.facts(namespace) if namespace else None

    def _review(self, pod: Pod, facts: Facts) -> Review | None:
        resolver = self._policies.in_force
        effective = resolver.namespace(facts.namespace, facts.labels)
        return Review(pod, effective, resolver, facts) if effective else None

    def _observed(self, request: Request[Pod], changes: list[str], violations: list[Violation]) -> Response:
        if violations:
            self._denials.record(request, request.object, violations, enforced=False)
        return allow(request.uid, evaluate.observe_warnings(changes, violations))

    def _is_in_doubt(self, violations: list[Violation]) -> bool:
        """Whether newer quotas than the cache has could turn the verdict."""
        return all(each.code in _QUOTA_CODES for each in violations) if violations else not self._caches.quotas.live

    async def _settle(self, review: Review, violations: list[Violation]) -> list[Violation]:
        """Read the quotas live, then wait briefly for one that Kubernetes has not taken up yet."""
        watch, namespace = self._caches.quotas, review.facts.namespace
        deadline = time.monotonic() + _PATIENCE_SECONDS
        if (quotas := await self._lookups.quotas(namespace)) is not None:
            review.facts.quotas = quotas
            violations = evaluate.violations(review)
        elif not watch.live and not violations:
            violations = [_BEHIND]

        def is_settled() -> bool:
            if watch.live:
                review.facts.quotas = list(watch.items.get(namespace, {}).values())
                fresh = evaluate.violations(review)
                # The cache may not yet have the quota that the live read showed.
                if quotas is None or all(each.code != gpu_quota.NO_QUOTA for each in fresh):
                    violations[:] = fresh
            return not _is_transient(violations)

        if _is_transient(violations):
            await until(is_settled, deadline - time.monotonic())
        return violations


def _is_transient(violations: list[Violation]) -> bool:
    return bool(violations) and all(each.code in (gpu_quota.NOT_READY, _BEHIND.code) for each in violations)


def _update_violations(request: Request[Pod], review: Review) -> list[Violation]:
    if request.old_object is None:
        return []
    return evaluate.update_violations(review, request.old_object, resize=request.sub_resource == "resize")
