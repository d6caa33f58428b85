"""Options of the `profiles` and `images` rules that nothing can match."""

from collections.abc import Iterator, Sequence
from functools import cache

from migwarden import globs
from migwarden.gpus import amounts, kinds
from migwarden.policy.model import Scope
from migwarden.policy.resolver import Resolver
from migwarden.policy.values import profile_pattern
from migwarden.problems import KeyPath, Problem


def problems(scopes: Sequence[tuple[KeyPath, Scope]], resolver: Resolver) -> Iterator[Problem]:
    granted = {amounts.parse_key(key).resource for _, scope in scopes for key in scope.gpus or ()}
    resources = [*kinds.known_resources(), *resolver.policy.cluster.gpu_resources, *granted]

    @cache
    def matches_a_gpu(glob: str) -> bool:
        pattern = profile_pattern(glob)
        # Names outside MIG, such as KubeVirt's, are too many to list.
        is_named = not pattern.startswith(kinds.MIG_PREFIX) and resolver.kind_of(pattern)
        return bool(is_named) or any(map(globs.matcher((pattern,)).match, resources))

    for path, option in _options(scopes, "profiles"):
        if not globs.is_glob(option):
            if not resolver.kind_of(kinds.parse(option).resource):
                yield Problem(kinds.not_a_gpu(option), path)
        elif not matches_a_gpu(option):
            message = f'"{option[:80]}" matches no GPU that we know; it is compared with names such as 1g.12gb and gpu'
            yield Problem(message, path, "warning")
    for path, option in _options(scopes, "images"):
        if not option.isprintable():
            hidden = next(char for char in option if not char.isprintable())
            message = f"this has the invisible character U+{ord(hidden):04X}, so no image can match it; remove that"
            yield Problem(message, path)
        elif " " in option:
            yield Problem("this has a space, so no image can match it; list each glob by itself", path, "warning")


def _options(scopes: Sequence[tuple[KeyPath, Scope]], key: str) -> Iterator[tuple[KeyPath, str]]:
    for path, scope in scopes:
        for kind, workload in scope.workloads or ():
            rule = workload and workload.rules and getattr(workload.rules, key)
            for index, option in enumerate((rule and rule.options) or ()):
                yield (*path, "workloads", kind, "rules", key, "options", index), option
