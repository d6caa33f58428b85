"""What the API takes and gives. The descriptions here are those of the OpenAPI document."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from migwarden.audit.findings import SEVERITIES, TITLES, Finding, Severity
from migwarden.console.drafts import Basis
from migwarden.kube.violation import Violation
from migwarden.policy.values import NamespaceName
from migwarden.problems import Problem
from migwarden.reports.denials import Denial
from migwarden.reports.explain import Explanation, Loaned
from migwarden.reports.usage import NamespaceUsage, PersonUsage, Usage
from migwarden.yamlio.edits import Edit

# Each edit copies its section. A larger change sets a whole section in one edit.
MAX_EDITS = 5000


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class PolicyProblem(Body):
    severity: Literal["error", "warning"]
    message: str
    path: list[str | int]
    other: list[str | int]
    """The other half of a conflict, or empty."""
    file: str | None
    """From the policy's folder. `path` is within the whole policy, whichever file this is."""
    line: int | None
    """In that file as it would be saved."""

    @classmethod
    def each_of(cls, problems: Iterable[Problem]) -> list["PolicyProblem"]:
        return [cls.model_validate(problem, from_attributes=True) for problem in problems]


class Refusal(Body):
    """Why nothing was done."""

    detail: str
    problems: list[PolicyProblem] = []


class ClusterState(Body):
    error: str | None = None
    """Why there is no live data."""
    server: str | None = None
    runs_this_policy: bool | None = None
    """null if that cannot be seen."""
    deployed: bool | None = None
    unseen: list[str] = []
    """The resources that RBAC forbids you to read."""
    only: list[str] = []
    """If you may not read every namespace, those that were read."""


class FindingGroup(Body):
    code: str
    title: str
    severity: Severity
    findings: list[Finding]

    @classmethod
    def each_of(cls, findings: Iterable[Finding]) -> list["FindingGroup"]:
        groups = groupby(findings, lambda finding: finding.code)
        return [
            cls(code=code, title=TITLES[code], severity=SEVERITIES[code], findings=list(own)) for code, own in groups
        ]


class Rung(Body):
    """A PriorityClass."""

    name: str
    tier: str | None
    """null for a GPU class, and for the class of borrowers."""
    borrows: bool = False
    """Whether this is `gpu-borrowed`."""
    priority: int
    preempts: bool
    description: str | None
    namespaces: int


class NamespaceRow(Body):
    name: str
    project: bool
    tier: str | None
    department: str | None
    observe: bool
    closed: bool
    """Whether only granted GPUs are allowed."""
    timed: bool
    """Whether some workload type has a `runtime`."""
    unsaved: bool
    """Whether the edits change its settings."""


class Edits(Body):
    edits: list[Edit] = Field([], max_length=MAX_EDITS)
    """Answer by the policy as it would be after these. Nothing is saved."""


class Overview(Body):
    basis: Basis
    cluster: ClusterState | None
    usage: Usage
    """A row whose `resource` is `slices` sums the MIG profiles beside it, so do not add it to them."""
    loans: dict[str, list[Loaned]]
    """By the project that receives them."""
    present_in_departments: dict[str, dict[str, int]] | None
    """For each department, the GPUs and `slices` of the node pools that it may use. null if nodes cannot be seen."""
    classes: list[Rung]
    namespaces: list[NamespaceRow]
    audit: list[FindingGroup] | None
    """Against the saved file. null without a cluster."""
    denials: list[Denial] | None
    """One for each workload, newest first. null if Events cannot be read."""


class QuotaUse(Body):
    quota: str
    key: str
    used: str
    hard: str


class NamespaceReport(Body):
    basis: Basis
    cluster: ClusterState | None
    exists: bool | None
    effective: Explanation
    unsaved: list[str]
    """The keys of `effective.values` that the edits set, change or remove."""
    usage: list[NamespaceUsage]
    """`granted` includes what is `loaned` now. With `any`, it is the most that the `slices` row allows."""
    people: list[PersonUsage]
    """What each person holds of what `perUser` caps."""
    quotas: list[QuotaUse]
    """What the namespace's live quotas count, but for the grants, which are in `usage`."""
    denials: list[Denial] | None
    """One for each workload, newest first. null if Events cannot be read."""
    audit: list[FindingGroup] | None


class Trial(Edits):
    manifests: str
    """YAML or JSON."""
    namespace: NamespaceName = "default"
    """For objects that name none."""


class Verdict(Body):
    kind: str
    name: str
    namespace: str
    line: int
    path: str
    """Of the pod's spec or the GPU request, within its object."""
    allowed: bool
    """Whether nothing was found to deny it."""
    outcome: Literal["denied", "unknown", "allowed"]
    violations: list[Violation]
    unknown: list[str]
    """Why the cluster may still answer otherwise."""
    warnings: list[str]
    changes: list[str]
    pod: dict[str, Any] | None
    """As it would be stored."""
    diff: str
    """From the pod as Kubernetes alone would store it."""


class Verdicts(Body):
    basis: Basis
    cluster: ClusterState | None
    verdicts: list[Verdict]
    """In the order of the manifests."""
    unreadable: list[str]
    """Why some documents got no verdict."""
    notes: list[str]
