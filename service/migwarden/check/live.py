"""What a live cluster answers to a dry run of some manifests and their pods. It decides, and our rules explain."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from migwarden import names
from migwarden.admission import caps
from migwarden.admission import server_refusals as codes
from migwarden.admission.facts import Facts
from migwarden.admission.pod_counts import TooManyPods
from migwarden.admission.review import Review
from migwarden.admission.rules import gpu_grants
from migwarden.check import manifests, report, surroundings
from migwarden.check.manifests import Manifest, value_at
from migwarden.check.report import Report
from migwarden.check.surroundings import Surroundings
from migwarden.check.verdicts import Verdict
from migwarden.cluster.api import Admitted, Api
from migwarden.cluster.dry_runs import DryRun, DryRuns, NoSuchKind, Refused, Undecided
from migwarden.kube import naming, quantity, refusals
from migwarden.kube.pod import Pod, as_pod
from migwarden.kube.violation import Violation
from migwarden.policy.resolver import Resolver

Sources = Sequence[tuple[str, bytes]]

# The kind of object whose absence each code reports.
_MISSED = {
    codes.NAMESPACE: "Namespace",
    codes.PRIORITY_CLASS: "PriorityClass",
    codes.RUNTIME_CLASS: "RuntimeClass",
    codes.SERVICE_ACCOUNT: "ServiceAccount",
}
# The part of each kind that bears on the pods of its namespace.
_GOVERNING = {"Namespace": ("metadata", "labels"), "LimitRange": ("spec",), "ResourceQuota": ("spec",)}
_NO_ROOM = (codes.QUOTA, *gpu_grants.CODES.values())
_BEYOND_THE_POLICY = (*_MISSED, codes.POD_SECURITY, codes.ADMISSION_POLICY, codes.OTHER_WEBHOOK, codes.UNRECOGNISED)


async def check(api: Api, sources: Sources, resolver: Resolver, namespace: str = "default") -> Report:
    """As `report.check`, but as the cluster answers. Nothing is stored. Raises ClusterError if it does not answer."""
    around = await read_surroundings(api, sources, namespace)
    found = await asyncio.to_thread(predicted, sources, resolver, namespace, around)
    await ask(api, found, resolver, namespace, around)
    return found


async def read_surroundings(api: Api, sources: Sources, namespace: str) -> Surroundings:
    return await surroundings.read(api, await asyncio.to_thread(namespaces_in, sources, namespace))


def namespaces_in(sources: Sources, default: str) -> list[str]:
    """Those that the objects are in. `default` stands for the one of objects that name none."""
    named = {_home(manifest, default) for manifest in manifests.read(sources).manifests}
    return sorted(name for name in named if not name or _is_a_namespace(name))


def predicted(sources: Sources, resolver: Resolver, namespace: str, around: Surroundings) -> Report:
    return report.check(sources, resolver, namespace, kubernetes=around.kubernetes, existing=around.beside_the_policy)


async def ask(
    api: Api, found: Report, resolver: Resolver, namespace: str, around: Surroundings, *, is_draft: bool = False
) -> None:
    """Put the cluster's answers into predicted verdicts. For a draft, its own rules stand in for those in force."""
    dry_runs = DryRuns(api)
    sendable = [(manifest, verdicts) for manifest, verdicts in found.objects if _can_be_sent(manifest, namespace)]

    async def sent(manifest: Manifest, verdicts: list[Verdict]) -> _Sent:
        home = _home(manifest, namespace)
        own = await dry_runs.of(manifest.as_sent(), home)
        has_pods = not (_is(manifest, "Pod") or isinstance(own.answer, Refused))
        return _Sent(manifest, home, verdicts, own, [await of_pod(each) if has_pods else None for each in verdicts])

    async def of_pod(verdict: Verdict) -> DryRun | None:
        if verdict.submitted and _is_a_namespace(verdict.namespace):
            return await dry_runs.of(_named(verdict.submitted), verdict.namespace)
        return None

    await around.count_gpus(api, resolver)
    everything = await asyncio.gather(*(sent(*each) for each in sendable))
    judge = _Judge(resolver, around, everything, is_draft=is_draft and around.policy != resolver.digest)
    for each in everything:
        judge.amend(each)


def _home(manifest: Manifest, namespace: str) -> str:
    own = manifest.name if _is(manifest, "Namespace") else manifest.text("metadata", "namespace")
    return own or namespace


def _is(manifest: Manifest, *kinds: str) -> bool:
    return manifest.is_built_in and manifest.kind in kinds


def _is_a_namespace(name: str) -> bool:
    try:
        return bool(naming.namespace_name(name))
    except ValueError:
        return False


def _can_be_sent(manifest: Manifest, namespace: str) -> bool:
    """kubectl refuses the others by itself, and their verdicts say so already."""
    is_in_an_array = manifest.path[:1] not in ((), ("items",))
    is_typed = bool(manifest.kind and manifest.text("apiVersion"))
    return is_typed and not is_in_an_array and _is_a_namespace(_home(manifest, namespace))


def _named(pod: dict[str, Any]) -> dict[str, Any]:
    """An operator names the containers that its template leaves without a name."""
    containers = [{"name": f"generated-{index}"} | each for index, each in enumerate(pod["spec"]["containers"])]
    return pod | {"spec": pod["spec"] | {"containers": containers}}


@dataclass(frozen=True)
class _Sent:
    manifest: Manifest
    namespace: str
    verdicts: list[Verdict]
    own: DryRun
    # One for each verdict.
    pods: list[DryRun | None]

    @property
    def starts_later(self) -> bool:
        """Kueue's webhook suspends a queued job, so the cluster's own version of it says so."""
        stored = self.own.answer.stored if isinstance(self.own.answer, Admitted) else {}
        return bool(value_at(stored, "spec", "schedule")) or value_at(stored, "spec", "suspend") is True

    @property
    def changes_its_namespace(self) -> bool:
        if not _is(self.manifest, *_GOVERNING):
            return False
        after = self.own.answer.stored if isinstance(self.own.answer, Admitted) else self.manifest.as_sent()
        part = _GOVERNING[self.manifest.kind]
        return bool(value_at(after, *part) != value_at(self.own.before, *part))


@dataclass
class _Heard:
    """What one dry run settles. It is either admitted, refused for certain, or in doubt."""

    admitted: Admitted | None = None
    refusals: list[Violation] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


class _Judge:
    def __init__(self, resolver: Resolver, around: Surroundings, everything: list[_Sent], *, is_draft: bool) -> None:
        self._resolver, self._around, self._is_draft = resolver, around, is_draft
        self._in_files = {
            (sent.manifest.kind, sent.manifest.name, sent.namespace if _is(sent.manifest, "ServiceAccount") else "")
            for sent in everything
        }
        self._changed = {sent.namespace: sent.manifest.kind for sent in everything if sent.changes_its_namespace}
        # What the objects so far would take, by namespace, quota and key.
        self._taken: Counter[tuple[str, str, str]] = Counter()

    def amend(self, sent: _Sent) -> None:
        manifest, own = sent.manifest, self._heard(sent.own, sent)
        if not sent.verdicts and not (own.admitted and not own.admitted.warnings):
            home = sent.namespace if sent.own.is_namespaced else ""
            sent.verdicts.append(Verdict(manifest.kind, manifest.name, home, file=manifest.file, line=manifest.line()))
            sent.pods.append(None)
        for verdict, run in zip(sent.verdicts, sent.pods, strict=True):
            of_pod = self._heard(run, sent, verdict) if run else None
            is_judged_itself = _is(manifest, "Pod", "ResourceClaim") and verdict.path in ("spec", "")
            self._amend(verdict, sent, own, own if is_judged_itself else of_pod)

    def _amend(self, verdict: Verdict, sent: _Sent, own: _Heard, deciding: _Heard | None) -> None:
        """`deciding` is the dry run that our rules had a say in, if there was one."""
        heard = [own] if deciding is None or deciding is own else [own, deciding]
        refused = [violation for each in heard for violation in each.refusals]
        ours = verdict.violations
        is_admitted = all(each.admitted for each in heard)
        if is_admitted or refused:
            verdict.unknown = [doubt for doubt in verdict.unknown if doubt not in verdict.cluster_knows]
            verdict.notes = []
        if is_admitted:
            ours = [violation for violation in ours if violation.code != codes.INVALID]
            if sent.manifest.has_whole_pods and deciding is None and not verdict.path:
                verdict.unknown.append("the cluster takes this object, but its pods could not be tried.")
        verdict.unknown += (doubt for each in heard for doubt in each.doubts)
        is_governed = deciding is not None or bool(verdict.path)
        if is_governed and (otherwise := self._unlike_now(sent.namespace)):
            verdict.unknown.append(f"{otherwise}, so migwarden's own rules judged that part.")
        elif deciding and not deciding.doubts:
            verdict.unknown += self._disagreement(ours, refused)
            ours = [violation for violation in ours if self._adds_to(violation, refused)]
            if deciding.admitted and verdict.pod:
                verdict.pod = _as_stored(deciding.admitted.stored, verdict.pod)
        elif is_governed:
            verdict.unknown += self._disagreement([], [])
        said = {violation.code for violation in refused} - {codes.INVALID}
        verdict.violations = [*refused, *(violation for violation in ours if violation.code not in said)]
        if not verdict.violations:
            _add_warnings(verdict, [each.admitted for each in reversed(heard) if each.admitted])
            verdict.unknown += () if sent.own.exists else self._shortfall(verdict)
        verdict.unknown = list(dict.fromkeys(verdict.unknown))

    def _heard(self, run: DryRun, sent: _Sent, of_pod: Verdict | None = None) -> _Heard:
        what = "its pods" if of_pod else "it"
        match run.answer:
            case Admitted():
                return _Heard(run.answer)
            case Undecided(why):
                return _Heard(doubts=[f"a dry run of {what} settles nothing. {why}"])
            case NoSuchKind():
                kind = f"{sent.manifest.kind[:80]} of {sent.manifest.text('apiVersion')[:80]}"
                if sent.manifest.is_built_in:
                    return _Heard(refusals=[Violation(codes.INVALID, f"the cluster serves no {kind}.")])
                return _Heard(doubts=[f"the cluster serves no {kind}. A custom resource needs its CRD first."])
        heard, namespace = _Heard(), of_pod.namespace if of_pod else sent.namespace
        for violation in codes.explained(run.answer.said, self._resolver, self._around.facts(namespace)):
            if doubt := self._doubt(violation, sent, of_pod):
                heard.doubts.append(doubt)
            else:
                heard.refusals.append(violation)
        return heard

    def _doubt(self, violation: Violation, sent: _Sent, of_pod: Verdict | None) -> str | None:
        """Why this refusal of a dry run need not be what happens when the files are applied."""
        code, subject = violation.code, next(iter(violation.subjects), "")
        if code == codes.FORBIDDEN:
            return f"you may not dry-run {'its pods' if of_pod else 'it'}: {violation.message}"
        if code in _MISSED and subject:
            kind = _MISSED[code]
            if (kind, subject, sent.namespace if code == codes.SERVICE_ACCOUNT else "") in self._in_files:
                return f'the cluster lacks the {kind} "{subject}" that these files create, so it could not try this.'
            deployed = self._resolver.policy.projects if code == codes.NAMESPACE else self._resolver.classes
            if self._is_draft and code in (codes.NAMESPACE, codes.PRIORITY_CLASS) and subject in deployed:
                return f'the cluster lacks the {kind} "{subject}" until a deploy, so it could not try this.'
        if self._would_change(code, subject, sent.namespace):
            return f"the cluster as it is now refuses this: {violation}"
        if of_pod and code == codes.INVALID and not subject and not sent.manifest.has_whole_pods:
            return f"its pods are valid only if its operator adds to them: {violation.message}"
        if of_pod and code in _NO_ROOM and not of_pod.violations:
            if sent.own.exists:
                return (
                    f"it exists already, and its own pods may hold the room that a new one lacks: {violation.message}"
                )
            if sent.starts_later:
                return f"its pods start later, and now there is no room for one: {violation.message}"
        return None

    def _would_change(self, code: str, subject: str, namespace: str) -> bool:
        """Whether the draft, or the files' own Namespace, LimitRanges and quotas, may lift such a refusal."""
        if not self._unlike_now(namespace) or code == codes.SERVICE_DOWN:
            return False
        if code == codes.POD_SECURITY:
            return ("Namespace", namespace, "") in self._in_files
        if code == codes.QUOTA:
            return subject in names.QUOTA_NAMES or ("ResourceQuota", subject, "") in self._in_files
        return bool(subject) if code == codes.INVALID else code not in _BEYOND_THE_POLICY

    def _unlike_now(self, namespace: str) -> str | None:
        if self._is_draft:
            return "the cluster cannot try a policy that is not deployed"
        kind = self._changed.get(namespace)
        return kind and f"a dry run does not see the {kind} that these files add or change"

    def _adds_to(self, ours: Violation, refused: list[Violation]) -> bool:
        """A dry run sends one pod, and the API server stops at the first check that fails."""
        if ours.code == codes.INVALID:
            return any(violation.code == codes.INVALID for violation in refused)
        return self._keeps(ours) or (bool(refused) and self._around.policy == self._resolver.digest)

    def _keeps(self, ours: Violation) -> bool:
        return isinstance(ours, TooManyPods) and self._around.policy in (None, self._resolver.digest)

    def _disagreement(self, ours: list[Violation], refused: list[Violation]) -> Iterator[str]:
        if self._around.policy not in (None, self._resolver.digest):
            runs = "another policy than the file" if self._around.policy else "no policy"
            yield f"the cluster runs {runs}, so its answer may change when you deploy the file."
        if self._around.policy != self._resolver.digest and not refused:
            by_the_file = (each for each in ours if each.code not in (*_MISSED, codes.INVALID))
            yield from (f"the policy file would deny this: {each}" for each in by_the_file if not self._keeps(each))

    def _shortfall(self, verdict: Verdict) -> Iterator[str]:
        """Each dry run finds the quotas as they are, without the pods that came before it."""
        if verdict.pod is None:
            return
        pod, facts = as_pod(verdict.pod), self._around.facts(verdict.namespace)
        effective = self._resolver.namespace(facts.namespace, facts.labels) if self._is_draft else None
        rooms, needs = [], {}
        for quota in (quota for quota in facts.quotas if quota.covers(pod)):
            name = quota.metadata.name
            hard = effective.hard(facts.labels) if effective and name in names.QUOTA_NAMES else quota.status.hard
            for key, limit in hard.items():
                if needed := refusals.charge(pod, key):
                    needs[place := (facts.namespace, name, key)] = needed
                    left = quantity.parse(limit) - quantity.parse(quota.status.used.get(key, "0")) - self._taken[place]
                    rooms.append((max(left, 0) // needed, key, f'the quota "{name}"'))
        for cap, place, needed, left in self._caps(pod, facts):
            needs[place] = needed
            rooms.append((max(left - self._taken[place], 0) // needed, place[2], cap))
        room, key, name = min(rooms, default=(verdict.replicas, "", ""))
        self._taken.update({place: needed * min(room, verdict.replicas) for place, needed in needs.items()})
        if room < verdict.replicas:
            pods = "no room for its pod" if verdict.replicas == 1 else f"room for {room} of its {verdict.replicas} pods"
            yield f"unless other pods end first, {name} has {pods}, by {key}. A dry run tries each alone."

    def _caps(self, pod: Pod, facts: Facts) -> Iterator[tuple[str, tuple[str, str, str], int, int]]:
        """Each bound that no quota states: where it is set, what it is of, the pod's need, and the room."""
        effective = self._resolver.namespace(facts.namespace, facts.labels)
        if effective is None or effective.observe or self._around.tally is None:
            return
        for cap, key, taken in Review(pod, effective, self._resolver, facts).beyond_quotas(self._around.tally):
            set_in = caps.set_in(cap.key, effective)
            place = ("" if cap.key == "gpuLimit" else facts.namespace, set_in, key.resource)
            yield set_in, place, taken, cap.room(key)


def _as_stored(answer: dict[str, Any], predicted_pod: dict[str, Any]) -> dict[str, Any]:
    """Without what a dry run makes up, such as a UID and a random name."""
    given = {key: value for key, value in answer["metadata"].items() if key in ("labels", "annotations")}
    return predicted_pod | {"metadata": predicted_pod["metadata"] | given, "spec": answer["spec"]}


def _add_warnings(verdict: Verdict, answers: list[Admitted]) -> None:
    """A workload and its pod get the same warnings, after different openings."""
    for warning in (warning for answer in answers for warning in answer.warnings):
        gist = warning.partition(": ")[2] or warning
        if not any(gist in known for known in verdict.warnings):
            verdict.warnings.append(warning)
