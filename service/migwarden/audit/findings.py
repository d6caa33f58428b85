"""What an audit can find, how grave it is, and whether it was found before."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from migwarden.kube import quantity

Severity = Literal["error", "warning", "info"]

# Titles by code, in the order in which they are reported. docs/commands.md describes each.
_BY_SEVERITY: dict[Severity, dict[str, str]] = {
    "error": {
        "unseen": "Not checked",
        "not-deployed": "Not deployed",
        "policy-differs": "The cluster runs another policy",
        "service-down": "The service is down",
        "deploy-unfinished": "The last deploy did not finish",
        "drift": "Drift",
        "limits-removed": "Namespaces that lose limits",
        "unknown-tier": "Labels that name no tier",
        "pod-breaks-policy": "Pods that break the policy",
        "over-quota": "Over a quota or cap",
        "preemption-risk": "Pods at risk of preemption",
    },
    "warning": {
        "tighter-quota": "Quotas below the policy's",
        "tighter-limit-range": "LimitRanges below the policy's",
        "gpu-in-excluded": "Excluded namespaces that hold GPUs",
        "pod-unmodified": "Pods without the policy's changes",
        "profile-not-offered": "Pods that wait for a profile that no node offers",
        "grant-above-capacity": "Grants above what the nodes have",
        "single-strategy": "Nodes on the single MIG strategy",
        "quota-key-ignored": "Quota keys that Kubernetes ignores",
        "tier-label-ignored": "Projects with a label that names no tier",
    },
    "info": {"would-change": "What a deploy would change"},
}
TITLES = {code: title for titles in _BY_SEVERITY.values() for code, title in titles.items()}
SEVERITIES = {code: severity for severity, titles in _BY_SEVERITY.items() for code in titles}


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    # The object that it is about. Each is empty where it does not apply.
    kind: str = ""
    namespace: str = ""
    name: str = ""
    # Which parts of that object, such as quota keys or broken rules.
    subjects: tuple[str, ...] = ()
    # A quantity: by how much a bound is exceeded.
    excess: str | None = None
    # Whether observe mode keeps it from having any effect yet.
    observed: bool = False
    severity: Severity = field(init=False)
    # The same from one audit to the next, whatever the message says.
    id: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "severity", SEVERITIES[self.code])
        object.__setattr__(self, "id", ":".join((self.code, self.kind, self.namespace, self.name, *self.subjects)))


def new_or_worse(findings: Iterable[Finding], earlier: Iterable[Finding]) -> list[Finding]:
    """Those with a subject that no earlier finding has, a larger excess, or an effect that was only observed."""
    known = {part: finding for finding in earlier for part in _parts(finding)}
    return [
        finding
        for finding in findings
        if any(part not in known or _is_worse(finding, known[part]) for part in _parts(finding))
    ]


def _parts(finding: Finding) -> Iterator[tuple[str, ...]]:
    # One difference has either code, depending on which of the two policies the cluster runs.
    code = "drift" if finding.code == "would-change" else finding.code
    for subject in finding.subjects or ("",):
        yield code, finding.kind, finding.namespace, finding.name, subject


def _is_worse(now: Finding, before: Finding) -> bool:
    grew = quantity.parse(now.excess or "0") > quantity.parse(before.excess or "0")
    return grew or (before.observed and not now.observed)
