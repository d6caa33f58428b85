"""What keeps each member of a family from running, and what to do about it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from migwarden import names
from migwarden.admission import server_refusals as codes
from migwarden.admission.facts import Facts
from migwarden.admission.review import Review
from migwarden.admission.rules import time_limits
from migwarden.cluster.questions import Answer, resolver_of
from migwarden.errors import UserError, printable
from migwarden.kube.objects import Event
from migwarden.kube.statuses import DescribedPod, Workload
from migwarden.kube.violation import Violation
from migwarden.policy import values
from migwarden.policy.model import Policy
from migwarden.policy.resolver import Resolver
from migwarden.reports import denials
from migwarden.reports.why import waiting
from migwarden.reports.why.family import Contents, Key
from migwarden.reports.why.reasons import TITLES, Reason

_PAST_DEADLINE = "DeadlineExceeded"
_STARTING = ("", "ContainerCreating", "PodInitializing")
# The Events of the Cluster Autoscaler and of Karpenter.
_SCALING_UP = ("TriggeredScaleUp", "Nominated")
_RETRY = "Its controller keeps trying, at longer and longer intervals."
_WAYS_OUT = {
    codes.QUOTA: "Ask for less, or end other pods. `kubectl describe quota` shows what is used.",
    codes.LIMIT_RANGE: "Bring its requests and limits within the bounds that `kubectl describe limitrange` shows.",
    codes.POD_SECURITY: "Change the pod's securityContext as the message says.",
    codes.SERVICE_ACCOUNT: "Create the ServiceAccount, or name another in serviceAccountName.",
    codes.PRIORITY_CLASS: "Remove priorityClassName, or name a class that exists.",
    codes.SERVICE_DOWN: "Nothing is wrong with the pod. Tell the cluster's administrators.",
}
_OTHERWISE = "Change the pod as the message says."


@dataclass(frozen=True)
class Cause:
    code: str
    message: str
    way_out: str
    # Such as pod/train-0.
    objects: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Diagnosis:
    namespace: str
    object: str
    # Whether all that should run does, or has completed. The causes may still tell of earlier pods.
    running: bool
    causes: list[Cause]


def diagnose(contents: Contents, namespace: str, kind: str, name: str, answer: Answer | None) -> Diagnosis:
    """Without the service's `answer`, it cannot tell why a pod waits for GPUs. Raises UserError."""
    if (top := contents.named(kind, name)) is None:
        message = f'The namespace "{namespace}" has no {kind}/{name}, and no pod or Event of one.'
        if contents.unseen:
            message += f" You may not read {', '.join(sorted(contents.unseen))}, which may belong to it."
        raise UserError(printable(message))
    judge, family = _Judge(contents, namespace, answer), list(contents.below(top))
    found = [(reason, key) for key in family for reason in judge.reasons(key, is_top=key == top)]
    if not found:
        found.append((judge.without_pods(top), top))
    elif not any(reason.is_in_the_way for reason, _ in found):
        found += ((reason, key) for key in family if (reason := judge.lack_of_pods(key)))
    alike, order = defaultdict(list), list(TITLES)
    for reason, key in sorted(found, key=lambda pair: (order.index(pair[0].code), pair[1])):
        alike[reason].append(str(key))
    is_running = any(reason.is_fine for reason in alike) and not any(reason.is_in_the_way for reason in alike)
    causes = [Cause(own.code, own.message, own.way_out, objects) for own, objects in alike.items()]
    return Diagnosis(namespace, str(top), is_running, causes)


class _Judge:
    def __init__(self, contents: Contents, namespace: str, answer: Answer | None) -> None:
        self._contents, self._answer = contents, answer
        self._resolver = resolver_of([answer]) if answer else Resolver(Policy(version=1))
        labels = answer.labels if answer else {}
        self._facts = Facts(namespace, labels, contents.quotas, contents.limit_ranges, {}, None, datetime.now(UTC))
        self._effective = self._resolver.namespace(namespace, labels)
        self._events: dict[Key, list[Event]] = defaultdict(list)
        self._refusals: dict[Key, list[Event]] = defaultdict(list)
        # A StatefulSet's new pod has the name of the one that was evicted.
        self._evicted = {Key.of(own.involved_object) for own in contents.events if own.reason == names.BORROWER_EVICTED}
        for event in contents.events:
            about = denials.creator_of(event) if denials.is_refusal(event) else event.involved_object
            stored = contents.stored(Key.of(about))
            if stored is None or about.uid in ("", stored.metadata.uid):
                (self._refusals if denials.is_refusal(event) else self._events)[Key.of(about)].append(event)

    def reasons(self, key: Key, *, is_top: bool) -> Iterator[Reason]:
        if key.kind == "Pod":
            pod = self._contents.pods.get(key)
            own = self._of_pod(key, pod) if pod else self._of_pod_that_is_gone(key)
            found = dict.fromkeys((*[waiting.evicted(self._answer)] * (key in self._evicted), *own))
            is_lost = is_top and not found
            yield from (
                [Reason("unknown", "It no longer exists.", f"See `kubectl events --for {key}`.")] if is_lost else found
            )
        else:
            workload = self._contents.workloads.get(key)
            yield from self._of_workload(key, workload) if workload else ()
            yield from self._refused(key) if self._is_still_refused(key, workload) else ()

    def without_pods(self, key: Key) -> Reason:
        workload = self._contents.workloads.get(key)
        if workload and workload.spec.schedule:
            return Reason("held", f'It has no Job now. Its schedule is "{workload.spec.schedule}".', "Wait for that.")
        if workload and workload.spec.replicas == 0:
            return Reason("held", "It has 0 replicas.", "Scale it up.")
        message = "It has no pod, and no Event says why. Kubernetes keeps Events for about an hour."
        return Reason("unknown", message, f"See `kubectl describe {key}`.")

    def lack_of_pods(self, key: Key) -> Reason | None:
        workload = self._contents.workloads.get(key)
        wanted, active = (workload and workload.pods_wanted(key.kind)) or 0, self._active_pods(key)
        if active >= wanted:
            return None
        message = f"It has {active} of its {wanted} pods. Its controller may be waiting to try again."
        return Reason("unknown", message, f"If this lasts, see `kubectl describe {key}`.")

    def _active_pods(self, key: Key) -> int:
        pods = map(self._contents.pods.get, self._contents.children.get(key, ()))
        return sum(pod.is_active for pod in pods if pod)

    def _of_workload(self, key: Key, workload: Workload) -> Iterator[Reason]:
        failed = workload.status.condition("Failed")
        if failed and failed.reason == _PAST_DEADLINE:
            yield Reason(
                "time-limit", "The Job ran past its own activeDeadlineSeconds.", "Raise that, and create it again."
            )
        elif failed:
            yield Reason(
                "failed", f"{failed.reason}: {failed.message}", "Deal with its pods' causes, and create it again."
            )
        elif workload.status.condition("Complete"):
            yield Reason("completed")
        elif workload.spec.suspend:
            way_out = (
                "If it is in a queue, such as Kueue's, it starts in its turn. Otherwise set spec.suspend to false."
            )
            yield Reason("held", "It is suspended.", way_out)

    def _is_still_refused(self, key: Key, workload: Workload | None) -> bool:
        """Events linger after the cause has gone."""
        if not (refusals := self._refusals.get(key)):
            return False
        if workload and (wanted := workload.pods_wanted(key.kind)) is not None:
            return wanted > self._active_pods(key)
        refused = denials.latest_of(refusals, self._facts.now).last_seen or self._facts.now
        children = map(self._contents.stored, self._contents.children.get(key, ()))
        return all((child.metadata.creation_timestamp or refused) <= refused for child in children if child)

    def _refused(self, key: Key) -> Iterator[Reason]:
        latest = denials.latest_of(self._refusals[key], self._facts.now)
        retries = key.kind not in ("Pod", "ResourceClaim") or key in self._contents.pods
        for violation in denials.violations_in(latest, self._resolver, self._facts):
            yield _refusal(violation, _RETRY if retries else "Then create it again.")

    def _of_pod_that_is_gone(self, key: Key) -> Iterator[Reason]:
        events, now = self._events[key], self._facts.now
        reasons = {event.reason for event in events}
        if "Preempted" in reasons and key not in self._evicted:
            yield waiting.PREEMPTED
        if _PAST_DEADLINE in reasons:
            yield self._past_deadline(None)
        # A pod of this name may have been admitted since.
        if key in self._refusals and denials.is_refusal(denials.latest_of([*self._refusals[key], *events], now)):
            yield from self._refused(key)

    def _of_pod(self, key: Key, pod: DescribedPod) -> Iterator[Reason]:
        status, disrupted = pod.status, pod.status.condition("DisruptionTarget")
        is_preempted = disrupted is not None and disrupted.reason == "PreemptionByScheduler"
        if is_preempted and pod.spec.priority_class_name == names.BORROWED_CLASS:
            yield waiting.evicted(self._answer)
        elif is_preempted:
            yield waiting.PREEMPTED
        elif any(own.reason == names.BORROWER_EVICTED for own in self._events[key]):
            return  # Its containers were killed for that, and did not fail.
        elif status.reason == _PAST_DEADLINE:
            yield self._past_deadline(pod)
        elif status.phase == "Succeeded":
            yield Reason("completed")
        elif status.phase == "Failed":
            yield _failure(pod)
        elif pod.metadata.deletion_timestamp:
            yield Reason("deleted", is_past=True)
        elif pod.spec.node_name:
            yield _on_its_node(pod)
        elif claims := [reason for own in self._missing_claims(key, pod) for reason in self._refused(own)]:
            yield from claims
        elif any(own.reason in _SCALING_UP for own in self._events[key]):
            yield Reason("starting", "An autoscaler is adding a node for it.", "Wait a few minutes.")
        else:
            yield waiting.for_a_node(pod, self._answer, self._effective)

    def _missing_claims(self, key: Key, pod: DescribedPod) -> Iterator[Key]:
        """The keys under which their refusals are recorded."""
        made = {claim.name for claim in pod.status.resource_claim_statuses}
        if key in self._refusals and any(
            own.resource_claim_template_name and own.name not in made for own in pod.spec.resource_claims
        ):
            yield key
        # The service knows what a pod waits for only if its claims exist.
        if not (self._answer and pod.metadata.uid in self._answer.waits):
            named = (Key(names.DRA_GROUP, "ResourceClaim", own.resource_claim_name) for own in pod.spec.resource_claims)
            yield from (claim for claim in named if claim in self._refusals)

    def _past_deadline(self, pod: DescribedPod | None) -> Reason:
        limit = pod.spec.active_deadline_seconds if pod else None
        message = (
            f"It was stopped after its activeDeadlineSeconds{f', {values.spell_duration(limit)}' if limit else ''}."
        )
        review = Review(pod, self._effective, self._resolver, self._facts) if pod and self._effective else None
        maxima = (
            [values.seconds(most.value) for _, most in time_limits.maxima(review)] if review and review.gpus else []
        )
        if maxima and min(maxima) <= (limit or 0):
            ask = waiting.whom_to_ask(self._effective)
            way_out = f"The policy allows no more. Save checkpoints and resume in a new pod, or {ask} for an exception."
        else:
            most = f" of up to {min(maxima)} ({values.spell_duration(min(maxima))})" if maxima else ""
            way_out = f"Give the new pod a higher activeDeadlineSeconds{most}, or save checkpoints and resume."
        return Reason("time-limit", message, way_out, is_past=True)


def _refusal(violation: Violation, then: str) -> Reason:
    if codes.is_kubernetes(violation.code):
        return Reason("refused-by-kubernetes", str(violation), f"{_WAYS_OUT.get(violation.code, _OTHERWISE)} {then}")
    way_out = "Do as the message says. `migwarden why` without a name shows what there is room for now."
    return Reason("refused-by-policy", str(violation), f"{way_out} {then}")


def _failure(pod: DescribedPod) -> Reason:
    status = pod.status
    ended = [
        f'The container "{own.name}" ended with {state.reason or "an error"} (exit code {state.exit_code}).'
        for own in (*status.init_container_statuses, *status.container_statuses)
        if (state := own.state.terminated) and state.exit_code
    ]
    message = f"{status.reason}: {status.message}" if status.reason else " ".join(ended)
    return Reason("failed", message, "See `kubectl logs`. After OOMKilled, raise the memory limit.", is_past=True)


def _on_its_node(pod: DescribedPod) -> Reason:
    for own in (*pod.status.init_container_statuses, *pod.status.container_statuses):
        if (state := own.state.waiting) and state.reason not in _STARTING:
            last = own.last_state.terminated
            detail = f"it last ended with {last.reason} (exit code {last.exit_code})." if last else state.message
            way_out = "See `kubectl logs --previous`." if last else "Check its image, and what it mounts or refers to."
            return Reason("failed", f'The container "{own.name}" is in {state.reason}: {detail}', way_out)
    if pod.status.phase == "Running":
        return Reason("running")
    return Reason("starting", "It has a node.", "If this lasts, see the Events in `kubectl describe pod`.")
