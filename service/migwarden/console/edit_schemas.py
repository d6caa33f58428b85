"""What the API takes and gives to edit the policy. The descriptions here are those of the OpenAPI document."""

import json
from typing import Any, Literal

from pydantic import ConfigDict, Field, JsonValue, SkipValidation, field_validator

from migwarden.console.merge import Choice, Merged, Move
from migwarden.console.schemas import MAX_EDITS, Body, ClusterState, FindingGroup, PolicyProblem
from migwarden.policy import model
from migwarden.yamlio.edits import Edit


class InAFile(model.Model):
    file: str | None = None
    """Where the policy includes files, the one that holds this. Set it to move this to another."""


class Project(InAFile, model.Project):
    """One namespace."""


class Loan(InAFile, model.Loan):
    """Raises one project's grant for a time, and lowers another's."""


class Policy(model.Policy):
    """A migwarden policy, with the projects and loans of the files that it includes."""

    projects: dict[str, Project] = {}  # type: ignore[assignment]
    loans: list[Loan] = []  # type: ignore[assignment]


class PolicyPart(Body):
    name: str
    """From the policy's folder."""
    department: str | None
    """The one that includes it. null for the policy's own file."""


class PolicyDocument(Body):
    file: str
    location: str
    """The file's absolute path."""
    files: list[PolicyPart]
    """The policy's own file, and then those that it includes."""
    etag: str
    policy: SkipValidation[Policy]
    """Only the keys that the files set, with quantities spelled as Kubernetes would."""
    problems: list[PolicyProblem]


class Change(Body):
    edits: list[Edit] = Field(max_length=MAX_EDITS)
    """Applied in order, then validated and saved as one."""


class Saved(Body):
    etag: str
    files: list[str]
    """Those that were written."""
    diff: str
    problems: list[PolicyProblem]
    """The new policy's warnings, and what still names a project that was removed."""


class Preview(Body):
    valid: bool
    files: list[str] = []
    """Those that saving would write."""
    diff: str
    problems: list[PolicyProblem]
    leftovers: list[PolicyProblem] = []
    """What still names a project that these edits remove."""
    cluster: ClusterState | None = None
    impact: list[FindingGroup] | None = None
    """What a deploy of the changed policy would find, gravest first. null without a cluster, or if it is not valid."""
    replaces: Literal["deployed", "nothing", "unknown"] = "unknown"
    """The policy that the cluster runs. Only if it is `deployed` does `impact` leave out what is wrong already."""
    lost_limits: list[str] = []
    """Where that policy is `unknown`, the limits that these edits take out of the file."""


class Parents(Body):
    model_config = ConfigDict(extra="ignore")

    section: Literal["cluster", "tiers", "departments", "projects"]
    tier: str | None = None
    department: str | None = None


class ParentsAfterEdits(Parents, Change):
    model_config = ConfigDict(extra="forbid")


class Inherited(Body):
    path: list[str]
    value: Any
    scope: str
    source: list[str]
    """Where the value stands in the policy."""


class Draft(Body):
    base: dict[str, JsonValue] = Field(examples=[{"projects": {"vision": {"gpus": {"1g.12gb": 7}}}}])
    """The policy that you read. The scopes that you did not change may be left out, here and in `mine`."""
    mine: dict[str, JsonValue] = Field(examples=[{"projects": {"vision": {"gpus": {"1g.12gb": 6}}}}])
    """The same, with your changes."""
    moves: list[Move] = Field([], max_length=MAX_EDITS)
    """Each is kept or withheld whole."""
    choices: dict[str, Choice] = {}
    """Whose values to take, by a conflict's `id`."""

    @field_validator("base", "mine")
    @classmethod
    def _is_text(cls, policy: dict[str, JsonValue]) -> dict[str, JsonValue]:
        """The answer repeats parts of it."""
        try:
            json.dumps(policy, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise ValueError("it holds half of a Unicode surrogate pair, which is not text") from None
        return policy


class Sides(Body):
    """A side that does not set the value is left out."""

    path: list[str]
    base: Any = None
    mine: Any = None
    theirs: Any = None


class Conflict(Body):
    id: str
    """It changes with any of the values."""
    move: bool
    values: list[Sides]


class MergedDraft(Body):
    etag: str
    edits: list[Edit]
    """To the file with this `etag`. They leave out your side of each conflict."""
    conflicts: list[Conflict]

    @classmethod
    def of(cls, merged: Merged, etag: str) -> "MergedDraft":
        conflicts = [
            Conflict(
                id=conflict.id,
                move=conflict.is_move,
                values=[Sides(path=[*difference.path], **difference.sides) for difference in conflict.differences],
            )
            for conflict in merged.conflicts
        ]
        return cls(etag=etag, edits=merged.edits, conflicts=conflicts)
