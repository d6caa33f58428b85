"""The values that a scope gets from its parents."""

import contextlib
from collections.abc import Sequence
from typing import Any

from migwarden.console.edit_schemas import Inherited, Parents
from migwarden.policy.checks import shape
from migwarden.policy.resolver import Resolver
from migwarden.problems import PolicyError
from migwarden.yamlio.edits import Edit, applied


def inherited(policy: dict[str, Any], edits: Sequence[Edit], parents: Parents) -> list[Inherited]:
    """The edits need not be valid yet. A value that is wrong counts as left out."""
    if parents.section == "cluster":
        return []
    for edit in edits:
        with contextlib.suppress(PolicyError):
            policy = applied(policy, [edit])
    # Nothing inherits from a project or a loan, and there may be thousands.
    wider, problems = shape.build(policy | {"projects": {}, "loans": []})
    if wider is None:
        raise PolicyError(problems)
    resolver = Resolver(wider)
    if parents.section == "projects":
        known = (name for name in (parents.tier, wider.cluster.default_tier) if name in wider.tiers)
        settings = resolver.layer(next(known, None), parents.department).settings
    else:
        # The cluster's limitRange serves only namespaces without a tier.
        settings = {path: own for path, own in resolver.layer(None, None).settings.items() if path[0] != "limitRange"}
    return [
        Inherited(path=[*path], value=value, scope=".".join(scope), source=[*scope, *path])
        for path, (value, scope) in settings.items()
    ]
