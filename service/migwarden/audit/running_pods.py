"""What a policy makes of the pods that are already there."""

from collections.abc import Iterator, Mapping

import msgspec
from msgspec.structs import replace

from migwarden import names
from migwarden.admission import authorship, verdict
from migwarden.admission.facts import Facts
from migwarden.admission.patch import added_to
from migwarden.admission.review import Review
from migwarden.admission.rules import mig_quotas, priority
from migwarden.audit.findings import Finding
from migwarden.kube.meta import Metadata
from migwarden.kube.objects import LivePriorityClass
from migwarden.kube.pod import Pod
from migwarden.kube.violation import Violation
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver

_DECODER = msgspec.json.Decoder(Pod)
_CLASS_PATHS = ("/spec/priority", "/spec/preemptionPolicy")


def has_our_class(live: Pod, classes: Mapping[str, LivePriorityClass]) -> bool:
    name = live.spec.priority_class_name
    if added_to(live).get(priority.FIELD) == name:
        return True
    # If we changed the pod, a class that neither its author nor Kubernetes gave it is ours too.
    is_default = not name or (name in classes and classes[name].global_default)
    return names.CHANGES_ANNOTATION in live.metadata.annotations and not (is_default or authorship.named_class(live))


def as_if_new(live: Pod, classes: Mapping[str, LivePriorityClass]) -> Pod:
    """A copy, without the class that we gave it: its successor would get the one that is due then."""
    metadata = replace(live.metadata, managed_fields=Metadata().managed_fields)
    pod = _DECODER.decode(msgspec.json.encode(Pod(metadata, live.spec)))
    pod.metadata.annotations.pop(names.API_SERVER_CHANGES_ANNOTATION, None)
    if has_our_class(live, classes):
        pod.spec.priority_class_name, pod.spec.priority = "", 0
    return pod


def judged(
    live: Pod, effective: Effective, resolver: Resolver, facts: Facts, *, quotas_seen: bool
) -> Iterator[Finding]:
    """Send the pod through admission again, with the policy's LimitRange and quota among `facts`."""
    pod, about = as_if_new(live, facts.classes), ("Pod", facts.namespace, live.metadata.name)
    review = Review(pod, effective, resolver, facts)
    edit = verdict.mutate(review, authorship.everything_in(pod))
    broken: dict[tuple[str, ...], list[Violation]] = {}
    for violation in (*verdict.violations(review), *verdict.kubernetes_refusals(pod, facts, effective)):
        if quotas_seen or violation.code != mig_quotas.NO_QUOTA:
            subjects = tuple(f"{violation.code}/{subject}" for subject in violation.subjects) or (violation.code,)
            broken.setdefault(subjects, []).append(violation)
    locked = verdict.denials(review) if broken and effective.observe else ()
    for subjects, violations in broken.items():
        observed = effective.observe and not any(violation in locked for violation in violations)
        yield Finding("pod-breaks-policy", " ".join(map(str, violations)), *about, subjects, observed=observed)
    # A class that differs only in never preempting matters to no pod that has its node.
    due = pod.spec.priority_class_name
    has_class = live.spec.priority_class_name in (due, names.non_preempting_class(due))
    changes = [change for change, field in edit.changes.items() if not (has_class and field == priority.FIELD)]
    # In observe mode every pod is unmodified, as intended.
    if changes and not effective.observe:
        paths = dict.fromkeys(operation["path"] for operation in edit.patch)
        same = ("/metadata/annotations", *(_CLASS_PATHS if has_class else ()))
        subjects = tuple(path for path in paths if not path.startswith(same))
        yield Finding("pod-unmodified", f"A new pod would get: {'; '.join(changes)}.", *about, subjects)
