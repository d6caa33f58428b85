"""The API server's reason for refusing an object, as violations that name the setting behind it.

It gives its reason only as text, both to a dry run and to the controller that puts it into an Event. A violation's
subject is the other object that the server missed or ran into, if any: a class or a quota, say.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from migwarden import names
from migwarden.admission.facts import Facts
from migwarden.admission.review import Context
from migwarden.kube import dra, quantity
from migwarden.kube.quotas import Limits
from migwarden.kube.violation import Violation
from migwarden.policy.resolver import Resolver

INVALID = "kubernetes-invalid"
LIMIT_RANGE = "kubernetes-limit-range"
QUOTA = "kubernetes-quota"
PRIORITY_CLASS = "kubernetes-priority-class"
RUNTIME_CLASS = "kubernetes-runtime-class"
SERVICE_ACCOUNT = "kubernetes-service-account"
NAMESPACE = "kubernetes-namespace"
POD_SECURITY = "kubernetes-pod-security"
ADMISSION_POLICY = "kubernetes-admission-policy"
FORBIDDEN = "kubernetes-rbac"
OTHER_WEBHOOK = "other-webhook"
SERVICE_DOWN = "service-down"
UNRECOGNISED = "kubernetes-refused"


def is_kubernetes(code: str) -> bool:
    """Whether a refusal with this code came from the API server, and not from a rule of ours."""
    return code.startswith("kubernetes-") or code in (OTHER_WEBHOOK, SERVICE_DOWN)


# An Event's message can be longer, if it was written by hand.
_LONGEST = 8192
_OUR_LINE = re.compile(r"^([a-z]+(?:-[a-z]+)*): (.*)$", re.MULTILINE)
_AMOUNT = r"[\d.]*\d[A-Za-z]*\d*"
_LIMIT = (
    rf"(?:(?P<bound>min|max)imum (?P<bounded>\S+) usage|(?<![^\s\[])(?P<ratio>[\w./-]+) max limit to request ratio)"
    rf" per (?P<type>\w+) is (?P<amount>{_AMOUNT})(?:, but [^,\]]*|\.\s+No \w+ is specified)"
)
_ABOVE_LIMIT = re.compile(rf"must be less than or equal to (\S+) limit of ({_AMOUNT})")
_POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"


class _Settings:
    """Where the values of a namespace's live objects come from, as a sentence to end a message with."""

    def __init__(self, resolver: Resolver, facts: Facts) -> None:
        self.resolver, self.facts = resolver, facts
        self.effective = resolver.namespace(facts.namespace, facts.labels)

    def of_limit(self, section: str, resource: str, amount: str, kind: str = "Container") -> str:
        """Empty if no LimitRange has this value."""
        holders = [
            limit_range.metadata.name
            for limit_range in self.facts.limit_ranges
            for item in limit_range.spec.limits or ()
            if item.type == kind and _same(_section(item, section).get(resource), amount)
        ]
        others = [name for name in holders if name not in names.QUOTA_NAMES]
        written = self.effective.limit_range.get(section, {}) if self.effective and kind == "Container" else {}
        if len(others) < len(holders) or (not others and _same(written.get(resource), amount)):
            return self._in_policy(("limitRange", section, resource), written.get(resource), amount)
        return _by_hand(f"{section}.{resource}", "LimitRange", others[0]) if others else ""

    def of_quota(self, quota: str, key: str, amount: str | None = None) -> str:
        if quota not in names.QUOTA_NAMES:
            return _by_hand(key, "ResourceQuota", quota)
        written = self.effective.hard(self.facts.labels).get(key) if self.effective else None
        field: tuple[str, ...] = ("quota", key)
        if key.endswith(dra.QUOTA_SUFFIX):
            field = ("deviceClasses",) if self.effective and self.effective.device_classes else ("gpus",)
        elif self.resolver.kind_of(key.removeprefix("requests.")):
            field = ("gpus",)
        return self._in_policy(field, written, amount)

    def _in_policy(self, field: tuple[str, ...], written: str | None, deployed: str | None) -> str:
        if not self.effective or written is None:
            return f"That was set in {'.'.join(field)} of a policy other than this one."
        place = f"{self.effective.scope_of(*field)}.{'.'.join(field)}"
        if deployed and not _same(written, deployed):
            place += f", where this policy now has {written}"
        return Context(self.effective, self.resolver, self.facts).violation("", "", place).message.strip()


def _section(item: Limits, section: str) -> dict[str, str]:
    return {"min": item.min, "max": item.max, "default": item.default}.get(section, item.max_limit_request_ratio)


def _same(one: str | None, other: str) -> bool:
    try:
        return one is not None and quantity.parse(one) == quantity.parse(other)
    except ValueError:
        return False


def _by_hand(key: str, kind: str, name: str) -> str:
    return f'That is set in {key} of the {kind} "{name}", which is not part of the policy.'


def _sentences(said: str, *more: str) -> str:
    return " ".join(filter(None, (f"{said.rstrip('. ')}.", *dict.fromkeys(more))))


def of_our_webhook(text: str, resolver: Resolver, facts: Facts) -> list[Violation]:
    """From its denial, which has a line for each violation."""
    ours = [Violation(code, message) for code, message in _OUR_LINE.findall(text)] or [Violation(UNRECOGNISED, text)]
    # The service answers for a quota that is about to refuse a GPU pod.
    return explained(ours[0].message, resolver, facts) if ours[0].code == QUOTA else ours


def _denied_by_webhook(found: re.Match[str], said: str, settings: _Settings) -> Iterable[Violation]:
    if found["webhook"].endswith(".migwarden.io"):
        return of_our_webhook(said.removeprefix(found[0]).lstrip(": "), settings.resolver, settings.facts)
    return [Violation(OTHER_WEBHOOK, _sentences(said, "That webhook is not migwarden's."))]


def _webhook_down(found: re.Match[str], said: str, _: _Settings) -> Iterator[Violation]:
    if found["webhook"].endswith(".migwarden.io"):
        why = "migwarden's service did not answer, and Kubernetes rejects any pod that it might have denied."
        where = f'See the Deployment "{names.SERVICE}" in the namespace "{names.NAMESPACE}".'
        yield Violation(SERVICE_DOWN, f"{why} {where} Kubernetes said: {said}")
    else:
        why = "That webhook is not migwarden's, and has failurePolicy: Fail."
        yield Violation(OTHER_WEBHOOK, _sentences(said, why))


def _outside_limits(_: re.Match[str], said: str, settings: _Settings) -> Iterator[Violation]:
    # Containers that break the same limit in the same way get the same sentence.
    for found in {found[0]: found for found in re.finditer(_LIMIT, said)}.values():
        section, resource = found["bound"] or "maxLimitRequestRatio", found["bounded"] or found["ratio"]
        where = settings.of_limit(section, resource, found["amount"], found["type"])
        unseen = (
            f"That was set in {section}.{resource} of a LimitRange that has changed since, or that you may not read."
        )
        yield Violation(LIMIT_RANGE, _sentences(" ".join(found[0].split()), where or unseen))


def _over_quota(found: re.Match[str], said: str, settings: _Settings) -> Iterator[Violation]:
    limited = (pair.partition("=") for pair in found["limited"].split(","))
    where = (settings.of_quota(found["quota"], key, amount) for key, _, amount in limited)
    yield Violation(QUOTA, _sentences(said, *where), subjects=(found["quota"],))


def _uncountable(found: re.Match[str], said: str, settings: _Settings) -> Iterator[Violation]:
    where = (settings.of_quota(found["quota"], key) for key in re.findall(r"(?<!\S)(\S+) for: ", said))
    yield Violation(
        QUOTA, _sentences(said, "A pod must state whatever a quota counts.", *where), subjects=(found["quota"],)
    )


def _no_class(found: re.Match[str], said: str, settings: _Settings) -> Iterator[Violation]:
    name = found["name"]
    where = "The pod names it in spec.priorityClassName."
    if name in settings.resolver.classes:
        where = "This policy defines that class, so a deploy creates it."
    yield Violation(PRIORITY_CLASS, _sentences(said, where), subjects=(name,))


def _invalid(found: re.Match[str], said: str, settings: _Settings) -> Iterator[Violation]:
    defaults = (settings.of_limit("default", *above) for above in _ABOVE_LIMIT.findall(said))
    where = [f"A container that sets no limit gets that one by default. {each}" for each in defaults if each]
    yield Violation(INVALID, _sentences(said.removeprefix(found[0]), *where), subjects=("LimitRange",) if where else ())


_Reader = Callable[[re.Match[str], str, _Settings], Iterable[Violation]]


def _plainly(code: str, where: str = "") -> _Reader:
    return lambda found, said, _: [Violation(code, _sentences(said, where), subjects=found.groups())]


_READERS: dict[str, _Reader] = {
    r'admission webhook "(?P<webhook>[^"]*)" denied the request': _denied_by_webhook,
    r'failed calling webhook "(?P<webhook>[^"]*)"': _webhook_down,
    _LIMIT: _outside_limits,
    r"exceeded quota: (?P<quota>\S+), requested: \S+, used: \S+, limited: (?P<limited>\S+)": _over_quota,
    r"failed quota: (?P<quota>[^\s:]+): must specify ": _uncountable,
    r"status unknown for quota: (?P<name>[^\s,]+)": _plainly(QUOTA, "Kubernetes has not counted that quota yet."),
    r"insufficient quota to (?:match|consume)": _plainly(
        QUOTA, "That is set in limitedResources of the API server's admission configuration."
    ),
    r"no PriorityClass with name (?P<name>\S+) was found": _no_class,
    r"the (?:integer value of priority|string value of PreemptionPolicy) ": _plainly(PRIORITY_CLASS),
    r'violates PodSecurity "': _plainly(POD_SECURITY, f"That is set in the namespace's label {_POD_SECURITY_LABEL}."),
    r'error looking up service account [^/]+/(?P<name>[^\s:]+): serviceaccount "[^"]*" not found': _plainly(
        SERVICE_ACCOUNT, "The pod names it in spec.serviceAccountName."
    ),
    r'pod rejected: RuntimeClass "(?P<name>[^"]*)" not found': _plainly(
        RUNTIME_CLASS, "The pod names it in spec.runtimeClassName."
    ),
    r"pod rejected: Pod(?:'s)? Overhead |conflict: runtimeClass\.scheduling\.": _plainly(
        RUNTIME_CLASS, "That is set in the RuntimeClass that the pod names in spec.runtimeClassName."
    ),
    r"ValidatingAdmissionPolicy '": _plainly(ADMISSION_POLICY, "That policy is not migwarden's."),
    r'namespaces "(?P<name>[^"]*)" not found': _plainly(NAMESPACE),
    r"unable to create new content in namespace ": _plainly(NAMESPACE),
    r'User "[^"]*" cannot \w+ resource |user "[^"]*" \(groups=': _plainly(FORBIDDEN),
    r'(?<!\S)[\w.]+ "[^"]*" is invalid: ': _invalid,
    r'(?<!\S)\w+ in version "[^"]*" cannot be handled as a \w+: ': _invalid,
}
_PATTERNS = [(re.compile(pattern), reader) for pattern, reader in _READERS.items()]


def explained(text: str, resolver: Resolver, facts: Facts) -> list[Violation]:
    """Never empty: text that is not recognised is passed on as it is. `facts` are the namespace's live ones."""
    text = text[:_LONGEST]
    matches = ((found, reader) for pattern, reader in _PATTERNS if (found := pattern.search(text)))
    # The earliest counts, since a webhook's own words may quote any of the others.
    if earliest := min(matches, key=lambda match: match[0].start(), default=None):
        found, reader = earliest
        return list(reader(found, text[found.start() :], _Settings(resolver, facts)))
    return [Violation(UNRECOGNISED, text)]
