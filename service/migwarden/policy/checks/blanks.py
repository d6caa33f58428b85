"""Keys left blank. YAML reads one as null, so commenting out a map's last entry would lift the whole map."""

from collections.abc import Iterator
from typing import Any

from migwarden.policy.inheritance import under
from migwarden.policy.resolver import Layer, Resolver
from migwarden.problems import KeyPath, Problem
from migwarden.yamlio.reading import Mapping

_SCOPES = ("tiers", "departments", "projects")
# For keys of a scope, where null means more than any value does: what to write instead.
_ALWAYS = {
    "gpus": "write {} to grant no GPU, or null to lift the grants",
    "gpuBudget": "write {} for a budget of nothing, or null for no budget",
    "gpuLimit": "give it amounts, or write null for no limit",
    "perUser": "give it amounts, or write null for no cap",
    "nodePools": "list its pools, or write null for any node",
    "tier": "name a tier, or write null for none",
    "defaultTier": "name a tier, or write null for none",
    "department": "name a department, or write null for none",
    "include": "name its files, or write null for none",
}
_VALUE = "give it a value, or write null for no such limit"
_INHERITED = "write {} to keep what wider scopes set, or null to lift that"
_CLASSES = "write {} or null to drop the counts that wider scopes set, or remove it to keep them"
# How deep single values stand below these keys.
_DEPTHS = {"quota": 2, "limitRange": 3, "workloads": 5, "namespaceLabels": 2}


def problems(written: Any, resolver: Resolver) -> Iterator[Problem]:
    for path in _blanks(written, ()):
        if advice := _advice(path, resolver):
            yield Problem(f"this key is blank, which would loosen the policy; {advice}", path)


def _blanks(node: Any, path: KeyPath) -> Iterator[KeyPath]:
    if isinstance(node, Mapping):
        yield from ((*path, key) for key in node.blanks)
    for step, inner in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(inner, dict | list):
            yield from _blanks(inner, (*path, step))


def _advice(path: KeyPath, resolver: Resolver) -> str | None:
    match path:
        case ("exceptions", _, "matchLabels"):
            return "list the labels, or write {} or null for all pods of the namespace"
        case ("loans", _, "from"):
            return "name the lender, or write null to take the GPUs from the department's budget"
        case ("loans", _, "start"):
            return "give it a day, or write null to start at once"
        case ("nodePools", _, "tolerations", _, "key" | "effect"):
            return "give it a value, or write null to tolerate any"
        case ("cluster", *field):
            return _in_scope(tuple(map(str, field)), [])
        case (section, str(name), *field) if section in _SCOPES and name in getattr(resolver.policy, str(section)):
            return _in_scope(tuple(map(str, field)), _wider(resolver, str(section), name))
    return None


def _wider(resolver: Resolver, section: str, name: str) -> list[Layer]:
    """What a scope inherits from. A department's projects may be in any tier."""
    if section == "departments":
        return [resolver.layer(tier, None) for tier in (None, *resolver.policy.tiers)]
    own = resolver.project_layer(name) if section == "projects" else resolver.layer(name, None)
    return [own.wider] if own.wider else []


def _in_scope(field: tuple[str, ...], wider: list[Layer]) -> str | None:
    if len(field) == 1 and field[0] in _ALWAYS:
        return _ALWAYS[field[0]]
    inherited = any(under(layer.settings, *field) for layer in wider)
    if field == ("deviceClasses",):
        return _CLASSES if inherited else None
    if field[2:] == ("defaults", "runtime"):
        return _VALUE
    if not field or field[0] not in _DEPTHS or field[2:3] == ("defaults",):
        return None
    if len(field) == _DEPTHS[field[0]]:
        return "write [] to allow nothing, or null to allow everything" if field[-1] == "options" else _VALUE
    return _INHERITED if inherited else None
