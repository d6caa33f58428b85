"""What `check` says about one pod template, claim or GPU request."""

from dataclasses import dataclass, field
from typing import Any, Literal

from migwarden.kube.violation import Violation


@dataclass
class Verdict:
    kind: str
    name: str
    namespace: str
    violations: list[Violation] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # As it would be stored. None where there is no whole pod template.
    pod: dict[str, Any] | None = None
    changes: list[str] = field(default_factory=list)
    # Why the cluster may still answer otherwise: each is something that was not judged.
    unknown: list[str] = field(default_factory=list)
    # Those among them that a dry run of `submitted` settles.
    cluster_knows: list[str] = field(default_factory=list)
    # What the files leave open, and how to supply it.
    notes: list[str] = field(default_factory=list)
    file: str = ""
    line: int = 0
    # Of the pod's spec or the request, within its object.
    path: str = ""
    # As its controller would send it to the API server, before any admission. None where `pod` is.
    submitted: dict[str, Any] | None = None
    # How many such pods run at once. 1 for a DaemonSet, whose nodes decide that.
    replicas: int = 1

    @property
    def title(self) -> str:
        return f"{self.kind or 'Document'} {'/'.join(filter(None, (self.namespace, self.name)))}".rstrip()

    @property
    def allowed(self) -> bool:
        return not self.violations

    @property
    def outcome(self) -> Literal["denied", "unknown", "allowed"]:
        return "denied" if self.violations else "unknown" if self.unknown else "allowed"
