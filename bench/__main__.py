"""Run the benchmarks. Exit status: 0 every target is met, 1 one is missed, 2 something could not be measured."""

import argparse
import sys
from collections.abc import Callable, Iterable
from functools import partial

from bench import claims, commands, console, deploys, peer, plan, repair, scale, sharing, teams
from bench.results import Row, run_parts
from bench.sizes import Sizes, add_options

PARTS: dict[str, Callable[[Sizes], Iterable[Row]]] = {
    "peer": peer.measure,
    "namespaces": scale.namespaces,
    "projects": scale.projects,
    "sharing": sharing.measure,
    "pods": sharing.many_pods,
    "claims": claims.measure,
    "plan": plan.measure,
    "commands": commands.measure,
    "startup": lambda _: commands.startup(),
    "files": teams.files,
    "diff": teams.diffs,
    "why": teams.why,
    "report": teams.report,
    "repair": repair.measure,
    "small-deploys": deploys.small,
    "deploys": deploys.medium,
    "large-deploys": deploys.large,
    "console": lambda sizes: console.measure(sizes.large // 10),
}


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all of them by default")
    add_options(parser, Sizes)
    options = vars(parser.parse_args())
    chosen = options.pop("parts") or list(PARTS)
    if unknown := [name for name in chosen if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    return run_parts({name: partial(PARTS[name], Sizes(**options)) for name in chosen})


if __name__ == "__main__":
    sys.exit(main())
