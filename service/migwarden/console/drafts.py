"""From a request's unsaved edits to the policy that answers it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Header

from migwarden.console import changes
from migwarden.console.policy_file import PolicyFile, StaleError
from migwarden.console.versions import Version
from migwarden.policy.resolver import Resolver
from migwarden.problems import PolicyError
from migwarden.yamlio.edits import Edit

IfMatch = Annotated[str | None, Header(alias="If-Match", description="The `ETag` of the file that you read.")]
Basis = Literal["file", "draft", "invalid-draft"]


@dataclass(frozen=True)
class Drafted:
    saved: Version
    # The file's, unless `basis` is "draft".
    resolver: Resolver
    basis: Basis


def matching(version: Version, if_match: str | None) -> Version:
    """Raises StaleError if an ETag is given, and is not this version's."""
    # People copy an ETag without its quotes. `*` is not honoured: it would overwrite anything.
    if if_match and version.etag.strip('"') not in (etag.strip(' "') for etag in if_match.split(",")):
        raise StaleError
    return version


def drafted(file: PolicyFile, edits: Sequence[Edit], if_match: str | None) -> Drafted:
    saved = matching(file.read(), if_match)
    try:
        new = changes.validly_changed(saved, edits).new
    except PolicyError:
        return Drafted(saved, saved.resolver, "invalid-draft")
    return Drafted(saved, new.resolver, "file" if new is saved else "draft")
