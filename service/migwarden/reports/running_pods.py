"""What a policy makes of the pods that are already there."""

from collections.abc import Iterator

import msgspec

from migwarden import names
from migwarden.admission import authorship, evaluate, kubernetes_refusals
from migwarden.admission.facts import Facts
from migwarden.admission.pod import Metadata, Pod
from migwarden.admission.review import Review
from migwarden.policy.effective import Effective, PriorityClass, Resolver
from migwarden.reports.findings import Finding
from migwarden.reports.snapshot import LivePod, Snapshot

_DECODER = msgspec.json.Decoder(Pod)


def _has_our_class(live: LivePod) -> bool:
    changes = live.metadata.annotations.get(names.CHANGES_ANNOTATION, "")
    return f"priorityClassName={live.spec.priority_class_name} (" in changes


def _as_if_new(live: LivePod) -> Pod:
    """A copy, without the class that we gave it: its successor would get the one that is due then."""
    metadata = live.metadata
    own = Metadata(metadata.name, "", metadata.labels, metadata.annotations, metadata.owner_references)
    pod = _DECODER.decode(msgspec.json.encode(Pod(own, live.spec)))
    if _has_our_class(live):
        pod.spec.priority_class_name, pod.spec.priority = "", 0
    return pod


def judged(
    live: LivePod, effective: Effective, resolver: Resolver, facts: Facts, *, quotas_seen: bool
) -> Iterator[Finding]:
    """Send the pod through admission again, with the policy's own pair among `facts`."""
    pod, about = _as_if_new(live), ("Pod", facts.namespace, live.metadata.name)
    changes = evaluate.mutate(Review(pod, effective, resolver, facts), authorship.everything_in(pod)).changes
    if pod.spec.priority_class_name == live.spec.priority_class_name:
        changes = [each for each in changes if not each.startswith("priorityClassName=")]
    violations = [
        *evaluate.violations(Review(pod, effective, resolver, facts)),
        *kubernetes_refusals.by_limits_and_quotas(pod, facts),
    ]
    for violation in violations:
        if quotas_seen or violation.code != "mig-no-quota":
            yield Finding("pod-breaks-policy", str(violation), *about)
    # In observe mode every pod is unmodified, as intended.
    if changes and not effective.observe:
        yield Finding("pod-unmodified", f"A new pod would get: {'; '.join(changes)}.", *about)
    due = resolver.classes.get(pod.spec.priority_class_name)
    if due and due.value > live.spec.priority and live.spec.node_name and not effective.observe:
        message = (
            f"It runs at priority {live.spec.priority}, and new pods like it get {due.name} ({due.value}). "
            "On a full cluster it is evicted before them; restart it to give it its class."
        )
        if any(each.preempts and each.value > live.spec.priority for each in _tenant_classes(resolver)):
            yield Finding("preemption-risk", message, *about)


def _tenant_classes(resolver: Resolver) -> Iterator[PriorityClass]:
    return (each for each in resolver.classes.values() if each.name != names.SERVICE)


def left_behind(snapshot: Snapshot, resolver: Resolver, governed: dict[str, Effective]) -> Iterator[Finding]:
    """Before the first class is given: pods that will get no class, while their neighbours get one that preempts."""
    given = {each for scope in governed.values() if not scope.observe for each in (scope.tier_class, scope.gpu_class)}
    preempting = [each for each in given if each and each.preempts]
    begun = any(_has_our_class(pod) for pods in snapshot.pods.values() for pod in pods)
    if not preempting or snapshot.runs(resolver) is not False or begun:
        return
    top = max(preempting, key=lambda each: (each.value, each.name))
    for namespace, pods in snapshot.pods.items():
        effective = governed.get(namespace)
        if effective and effective.tier and not effective.observe:
            continue
        why = "is excluded" if effective is None else "is in observe mode" if effective.observe else "has no tier"
        for pod in pods:
            if pod.spec.node_name and not pod.spec.priority_class_name and pod.spec.priority < top.value:
                message = (
                    f"It stays at priority {pod.spec.priority}, as its namespace {why}. "
                    f"On a full cluster, pods of classes such as {top.name} ({top.value}) evict it."
                )
                yield Finding("preemption-risk", message, "Pod", namespace, pod.metadata.name)
