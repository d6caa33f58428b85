"""A workload's pods, added up against the grant and the other quotas, as if nothing else ran in the namespace."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from migwarden import names
from migwarden.admission import caps as gpu_caps
from migwarden.admission import verdict
from migwarden.admission.facts import Facts
from migwarden.admission.review import Context, Review
from migwarden.admission.rules.gpu_grants import CODES
from migwarden.gpus import amounts
from migwarden.gpus.kinds import Kind
from migwarden.kube import dra, quantity, refusals, scheduling, totals
from migwarden.kube.pod import Pod
from migwarden.kube.quotas import Quota, resource_of
from migwarden.kube.violation import Violation
from migwarden.kube.workloads.templates import Quorum, Template
from migwarden.policy.effective import Effective
from migwarden.policy.resolver import Resolver
from migwarden.problems import KeyPath

# Each template with its pod, as admission would leave it.
Pods = Mapping[Template, Pod]
# With the template that takes the most. Text is a warning.
Finding = tuple[Template, "TooManyPods | str"]


class TooManyPods(Violation):
    """The work needs more pods at once than can ever fit, though each would fit alone."""


class _Cap(Struct, frozen=True):
    """One key of one quota, or of a cap in the policy. Amounts are in thousandths."""

    # The quota's name, or where the policy sets the cap.
    quota: str
    key: str
    hard: int
    # What one pod of each template takes. Those that take none are left out.
    charges: dict[Template, int]
    used: int = 0
    policy_key: gpu_caps.CapKey | None = None

    def __str__(self) -> str:
        if self.policy_key:
            return f"{self.quota}.{Kind(self.key).short_name}"
        return f'{self.key} of the quota "{self.quota}"'

    def taken(self, counts: Mapping[Template, int]) -> int:
        return sum(charge * counts[template] for template, charge in self.charges.items())

    def largest(self, counts: Mapping[Template, int]) -> Template:
        return max(self.charges, key=lambda template: self.charges[template] * counts[template])

    def cheapest_first(self, templates: Mapping[Template, object]) -> list[Template]:
        return sorted(templates, key=lambda template: self.charges.get(template, 0))

    def fitting(self, counts: Mapping[Template, int]) -> int:
        """The most of these pods that fit."""
        left, pods = self.hard, 0
        for template in self.cheapest_first(counts):
            charge = self.charges.get(template, 0)
            fit = min(counts[template], left // charge) if charge else counts[template]
            left, pods = left - fit * charge, pods + fit
        return pods

    def spell(self, amount: int) -> str:
        return quantity.spell_resource(resource_of(self.key), amount)


def added_up(pods: Pods, resolver: Resolver, facts: Facts) -> Iterator[Finding]:
    """For pods that would each be admitted alone. At most one finding for each stage of the work."""
    stages: dict[KeyPath, dict[Template, Pod]] = defaultdict(dict)
    for template, pod in pods.items():
        stages[template.stage][template] = pod
    effective = resolver.namespace(facts.namespace, facts.labels)
    context = Context(effective, resolver, facts) if effective else None
    for stage in filter(_has_more_than_one, stages.values()):
        finding = _of_stage(stage, _caps_in_force(stage, resolver, facts), facts, context)
        if effective and effective.observe and not finding:
            caps = _of_policy(stage, effective, resolver, facts)
            caps += _of_quotas(stage, facts.once_enforced(effective).quotas, resolver)
            if finding := _of_stage(stage, caps, facts, context):
                template, said = finding
                (said,) = (
                    [f"once enforced, {said}"] if isinstance(said, str) else verdict.would_deny("its pods", [said])
                )
                finding = template, said
        if finding:
            yield finding


def _has_more_than_one(pods: Pods) -> bool:
    """A claim's devices come on top of what the pod's own verdict has counted."""
    return len(pods) > 1 or any((each.count or 0) > 1 or each.rollout or each.most or each.claimed for each in pods)


def stalls_now(
    template: Template, pod: Pod, old_pod: Pod, old_pods: int, resolver: Resolver, facts: Facts
) -> str | None:
    """For a Deployment's rollout that starts now. What `facts` count as used includes its `old_pods`."""
    if not (template.rollout and template.count):
        return None
    count, before = template.count, replace(template)
    for cap in _caps_in_force({template: pod, before: old_pod}, resolver, facts):
        new, old = cap.charges.get(template, 0), cap.charges.get(before, 0)
        room = cap.hard - max(cap.used - old_pods * old, 0)

        def most(peak: int, new: int = new, old: int = old) -> int:
            """It is greatest when the first new pod starts, or the last."""
            return max(pods * new + min(max(peak - pods, 0), old_pods) * old for pods in (1, count))

        if new and count * new <= cap.hard and (taken := most(template.rollout.peak)) > room:
            if most(count) <= room:
                cure = template.rollout.cure
            elif count * new <= room:
                cure = "Set spec.strategy to {type: Recreate}."
            else:
                cure = "Stop some of the namespace's other pods."
            beside = " beside the namespace's other pods" if room < cap.hard else ""
            return (
                f"this rollout will stall: old and new pods together need {cap.spell(taken)} of {cap}, "
                f"which allows {cap.spell(max(room, 0))}{beside}. {cure}"
            )
    return None


def _caps_in_force(pods: Pods, resolver: Resolver, facts: Facts) -> list[_Cap]:
    effective = resolver.namespace(facts.namespace, facts.labels)
    own = _of_policy(pods, effective, resolver, facts) if effective and not effective.observe else []
    return own + _of_quotas(pods, facts.quotas, resolver)


def _of_policy(pods: Pods, effective: Effective, resolver: Resolver, facts: Facts) -> list[_Cap]:
    caps: dict[tuple[str, Kind], _Cap] = {}
    for template, pod in pods.items():
        for cap, key, taken in Review(pod, effective, resolver, facts).beyond_quotas(facts.tally):
            hard, used = (count * quantity.ONE for count in (cap.limit.get(key, 0), amounts.measure(cap.used, key)))
            blank = _Cap(gpu_caps.set_in(cap.key, effective), key.resource, hard, {}, used, cap.key)
            caps.setdefault((cap.key, key), blank).charges[template] = taken * quantity.ONE
    return list(caps.values())


def _of_quotas(pods: Pods, quotas: Sequence[Quota], resolver: Resolver) -> list[_Cap]:
    """Those of GPUs come first, since they are what people look for."""
    caps = []
    for quota in quotas:
        covered = {template: pod for template, pod in pods.items() if quota.covers(pod)}
        for key, hard in quota.status.hard.items():
            is_gpu = key.endswith(dra.QUOTA_SUFFIX) or resolver.kind_of(resource_of(key)) is not None
            charges = {
                template: charge
                for template, pod in covered.items()
                if (is_gpu or not template.is_sketch) and (charge := _charge(template, pod, key))
            }
            if charges:
                used = totals.amount(quota.status.used, key)
                caps.append((not is_gpu, _Cap(quota.metadata.name, key, max(quantity.parse(hard), 0), charges, used)))
    return [cap for _, cap in sorted(caps, key=lambda entry: entry[0])]


def _charge(template: Template, pod: Pod, key: str) -> int | None:
    if (device_class := key.removesuffix(dra.QUOTA_SUFFIX)) == key:
        return refusals.charge(pod, key)
    claimed = template.claimed.get(device_class, 0) * quantity.ONE
    return claimed + totals.request(pod, dra.RESOURCE_PREFIX + device_class)


def _of_stage(pods: Pods, caps: list[_Cap], facts: Facts, context: Context | None) -> Finding | None:
    if not caps:
        return None
    counts = {template: template.count or 0 for template in pods}
    return (
        _cannot_run(counts, caps, context)
        or _overflow(counts, caps)
        or _stall(counts, caps)
        or _stall_on_nodes(pods, caps, facts)
        or _cannot_scale(counts, caps)
    )


def _cannot_run(counts: Mapping[Template, int], caps: list[_Cap], context: Context | None) -> Finding | None:
    for cap in caps if any(template.needed or template.quorum for template in counts) else ():
        needed = _least(counts, cap)
        if (taken := cap.taken(needed)) > cap.hard:
            pods = sum(needed.values())
            message = f"it needs {pods} pods at once, which ask for {cap.spell(taken)} of {cap.key}, but"
            kind = context and context.resolver.kind_of(resource_of(cap.key))
            is_grant = context and cap.quota in names.QUOTA_NAMES and kind in context.effective.gpu_quotas
            if context and (key := cap.policy_key or ("gpus" if is_grant else None)):
                bound = f"{context.place} is granted" if key == "gpus" else f"{key} allows"
                message += f" {bound} {cap.spell(cap.hard)}, so it can never run."
                message = context.violation(CODES[key], message, gpu_caps.set_in(key, context.effective)).message
                return cap.largest(needed), TooManyPods(CODES[key], message)
            message += f' the quota "{cap.quota}" allows {cap.spell(cap.hard)}, so it can never run.'
            return cap.largest(needed), TooManyPods("kubernetes-quota", message)
    return None


def _least(counts: Mapping[Template, int], cap: _Cap) -> dict[Template, int]:
    """The pods that are needed, with each quorum made up of those that take the least of this cap."""
    needed = {template: template.needed for template in counts}
    present: Counter[Quorum | None] = Counter()
    for template in counts:
        present[template.quorum] += template.needed
    for template in cap.cheapest_first(counts):
        if template.quorum:
            more = max(0, min(template.quorum.size - present[template.quorum], counts[template] - template.needed))
            needed[template] += more
            present[template.quorum] += more
    return needed


def _tightest(counts: Mapping[Template, int], caps: list[_Cap]) -> _Cap | None:
    """Among those that these pods exceed."""
    exceeded = (cap for cap in caps if cap.taken(counts) > cap.hard)
    return min(exceeded, key=lambda cap: cap.fitting(counts), default=None)


def _overflow(counts: Mapping[Template, int], caps: list[_Cap]) -> Finding | None:
    if (cap := _tightest(counts, caps)) is None:
        return None
    if not cap.fitting(counts):
        return cap.largest(counts), f"the devices that one pod claims do not fit {cap}, so it would never start."
    message = f"only {cap.fitting(counts)} of its {sum(counts.values())} pods fit {cap}."
    return cap.largest(counts), message + (" Its rollouts will stall, too." if _stall(counts, [cap]) else "")


def _stall(counts: Mapping[Template, int], caps: list[_Cap]) -> Finding | None:
    # A cure names the field of its strategy, so the templates that share one roll out together.
    peaks: dict[str, dict[Template, int]] = defaultdict(dict)
    for template in counts:
        if template.rollout and template.count:
            peaks[template.rollout.cure][template] = template.rollout.peak
    for cap in caps if peaks else ():
        steady = cap.taken(counts)
        for cure, peak in peaks.items():
            taken = steady + sum(cap.charges.get(each, 0) * (pods - counts[each]) for each, pods in peak.items())
            if taken > cap.hard and peak.keys() & cap.charges.keys():
                message = (
                    f"its next rollout will stall: old and new pods together need {cap.spell(taken)} of {cap}, "
                    f"which allows {cap.spell(cap.hard)}. {cure}"
                )
                return max(peak, key=lambda each: cap.charges.get(each, 0)), message
    return None


def _stall_on_nodes(pods: Pods, caps: list[_Cap], facts: Facts) -> Finding | None:
    """A DaemonSet that surges. Taints are not known here, so its nodes are an upper bound."""
    for template, pod in pods.items():
        rooms = [(cap.hard // cap.charges[template], cap) for cap in caps if template in cap.charges]
        if template.count is None and template.rollout and rooms:
            room, cap = min(rooms, key=lambda entry: entry[0])
            if facts.nodes is None or sum(scheduling.selects(pod, node) for node in facts.nodes.values()) >= room:
                return template, (
                    f"its rollouts will stall once it runs on {room} node{'s' * (room != 1)}: its pods then fill "
                    f"{cap}, and no old pod stops before a new one is ready. {template.rollout.cure}"
                )
    return None


def _cannot_scale(counts: Mapping[Template, int], caps: list[_Cap]) -> Finding | None:
    most = {template: max(template.most, count) for template, count in counts.items()}
    if most == counts or (cap := _tightest(most, caps)) is None:
        return None
    return cap.largest(most), f"it may scale to {sum(most.values())} pods, of which only {cap.fitting(most)} fit {cap}."
