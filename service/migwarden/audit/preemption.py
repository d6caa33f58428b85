"""Running pods that the policy's classes would evict only because they have not been given their own."""

from collections.abc import Iterator
from datetime import UTC, datetime

from migwarden import names
from migwarden.admission.facts import Facts, policy_classes
from migwarden.admission.patch import Edit
from migwarden.admission.review import Review
from migwarden.admission.rules import priority
from migwarden.audit import running_pods
from migwarden.audit.findings import Finding
from migwarden.cluster.snapshot import Snapshot
from migwarden.kube.objects import LivePriorityClass
from migwarden.kube.pod import Pod
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver


def at_risk(snapshot: Snapshot, resolver: Resolver, governed: dict[str, Effective]) -> Iterator[Finding]:
    """Once every scope enforces, that is. So the list shows what to do before the cluster's mode changes."""
    due = {scope.ceiling(gpu=gpu) for scope in resolver.all_scopes() for gpu in (False, True)}
    preempting = [ceiling for ceiling in due if ceiling and ceiling.preempts]
    top = max(preempting, key=lambda ceiling: (ceiling.value, ceiling.name), default=None)
    if top is None:
        return
    classes = snapshot.classes | policy_classes(resolver)
    begun = any(running_pods.has_our_class(pod, classes) for pods in snapshot.pods.values() for pod in pods)
    observes = resolver.policy.cluster.mode == "observe"
    # After that, a pod without a class is at the bottom because the policy puts it there.
    is_adopting = observes or (snapshot.runs(resolver) is False and not begun)
    for namespace, pods in snapshot.pods.items():
        effective = governed.get(namespace)
        if effective is None and not resolver.is_excluded(namespace):
            continue
        for pod in pods:
            if not pod.spec.node_name or pod.metadata.deletion_timestamp or pod.spec.priority >= top.value:
                continue
            if pod.spec.priority_class_name == names.BORROWED_CLASS:
                continue
            name, value = _given(pod, effective, resolver, classes) if effective else ("", 0)
            if effective and name and value > pod.spec.priority:
                first = "Set mode: enforce for its namespace, then restart" if effective.observe else "Restart"
                advice = f"A new pod would get {name} ({value}). {first} it to give it that class."
            elif not is_adopting and not (effective and effective.observe):
                continue
            elif not (name or pod.spec.priority_class_name):
                advice = _without_a_class(effective, pod)
            elif name in resolver.classes and value == 0:
                advice = f"A new pod would get {name}, which is at 0 too. Put its namespace into a tier above that."
            else:
                continue
            message = (
                f"It runs at priority {pod.spec.priority}. On a full cluster, pods of classes such as "
                f"{top.name} ({top.value}) can evict it. {advice}"
            )
            yield Finding("preemption-risk", message, "Pod", namespace, pod.metadata.name, observed=observes)


def _given(
    live: Pod, effective: Effective, resolver: Resolver, classes: dict[str, LivePriorityClass]
) -> tuple[str, int]:
    """The class that a new pod like this gets where the policy is enforced."""
    pod, facts = (
        running_pods.as_if_new(live, classes),
        Facts(live.metadata.namespace, {}, (), (), classes, None, datetime.now(UTC)),
    )
    review = Review(pod, effective, resolver, facts)
    priority.mutate(review, Edit(review))
    return pod.spec.priority_class_name, pod.spec.priority


def _without_a_class(effective: Effective | None, pod: Pod) -> str:
    if effective is None or effective.system:
        why = "is excluded" if effective is None else "is a system namespace"
        return f"Its namespace {why}, so give it a priorityClassName of its own."
    if pod.spec.scheduling_group:
        return "It keeps the priority of its PodGroup, so give both a priorityClassName."
    return "Its namespace has no tier, so give it one, then restart the pod."
