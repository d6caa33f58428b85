"""Checks on `slices`, `any` and `borrow`."""

from collections.abc import Iterator, Mapping

from migwarden import names
from migwarden.gpus import amounts
from migwarden.gpus.amounts import SLICES
from migwarden.policy.resolver import Resolver
from migwarden.problems import KeyPath, Problem


def problems(resolver: Resolver) -> Iterator[Problem]:
    for path, scope in resolver.written_scopes():
        for key, written in (("gpus", scope.gpus), ("borrow", scope.borrow)):
            if written and "any" in written.values():
                yield from _any((*path, key), written)
        written = scope.gpus or {}
        if written.get(SLICES.resource) and not any(amounts.parse_key(key).slices for key in written):
            message = "slices bounds the profiles that stand beside it, and there is none; add one, as in 1g.12gb: any"
            yield Problem(message, (*path, "gpus", SLICES.resource), "warning")
    if resolver.has_borrowing:
        yield from _borrowing(resolver)


def _any(path: KeyPath, written: Mapping[str, int | str]) -> Iterator[Problem]:
    for key in (key for key, count in written.items() if count == "any"):
        if not amounts.parse_key(key).slices:
            yield Problem("only a MIG profile can be `any`; write a number", (*path, key))
        elif SLICES.resource not in written:
            message = "`any` needs `slices` beside it, which bounds the profiles together, as in slices: 14"
            yield Problem(message, (*path, key), absent=(*path, SLICES.resource))


def _borrowing(resolver: Resolver) -> Iterator[Problem]:
    for name, tier in resolver.policy.tiers.items():
        if tier.priority <= names.BORROWED_PRIORITY:
            message = f"with `borrow`, a tier has to be above the {names.BORROWED_PRIORITY} of {names.BORROWED_CLASS}"
            yield Problem(message, ("tiers", name, "priority"))
    for scope in resolver.all_scopes():
        if scope.borrow and scope.borrow.get(SLICES) and not any(kind.slices for kind in scope.borrow):
            setting = scope.settings["borrow",]
            # A wider scope's is meant for those below it that have a grant.
            if setting.scope[0] == "projects":
                message = "neither this nor the grant names a profile, so no slice can be borrowed; add one"
                yield Problem(message, setting.place(("borrow", SLICES.resource)), "warning")
