"""`migwarden plan`."""

from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from migwarden.cli import options
from migwarden.plan import DEFAULT_SECONDS

if TYPE_CHECKING:
    from migwarden.plan.mig_parted import Manager


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"
    MIG_PARTED = "mig-parted"


class For(StrEnum):
    GRANTS = "grants"
    PODS = "pods"


def plan(
    policy: options.Policy = None,
    purpose: Annotated[
        For, typer.Option("--for", help="Serve every grant at once, or the pods that run and wait now.")
    ] = For.GRANTS,
    drain: Annotated[bool, typer.Option("--drain", help="Also change nodes on which GPU pods run.")] = False,
    live: Annotated[bool, typer.Option("--live", help="Read the cluster's nodes, even if pools have `cards`.")] = False,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, max=86400, help="After this, settle for the best plan so far.")
    ] = DEFAULT_SECONDS,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    output: Annotated[Output, options.OUTPUT] = Output.TABLE,
) -> None:
    """Say whether the cards can keep the policy's promises, and how to cut them.

    It uses the `cards` of the policy's node pools if there are any, and otherwise the cluster's nodes. Every option
    about a cluster or its pods also means the cluster. It changes nothing. The exit status is 1 if something is short.
    """
    from migwarden.cli import plan_drawing, terminal
    from migwarden.plan import mig_parted, planner, presented

    resolver = options.load(policy).resolver
    is_offline = resolver.has_cards and not (live or kubeconfig or context or drain or purpose is For.PODS)
    if is_offline:
        result = planner.offline(resolver, datetime.now(UTC), time_limit)
    else:
        from migwarden.cli.live import snapshot
        from migwarden.reports import card_plan

        seen = snapshot(kubeconfig, context, None)
        with terminal.progress("Planning"):
            result = card_plan.of_cluster(seen, resolver, purpose is For.PODS, drain=drain, seconds=time_limit)
    report = presented.report(result)
    if output is Output.JSON:
        terminal.as_json(report)
    elif output is Output.MIG_PARTED:
        parted = mig_parted.of(result, mig_parted.Manager() if is_offline else _manager(kubeconfig, context))
        print(mig_parted.as_manifest(result, parted), end="")
        for words in (*parted.warnings, *plan_drawing.caveats(report)):
            terminal.note(words)
    else:
        plan_drawing.show(report, presented.drawn(result))
        if is_offline:
            terminal.say("This is for the policy's `cards`, all whole today. --live reads the cluster's nodes.", "dim")
    raise typer.Exit(0 if report.fits else 1)


def _manager(kubeconfig: Path | None, context: str | None) -> "Manager":
    import asyncio

    from migwarden.cluster import mig_manager
    from migwarden.cluster.api import connect

    async def read() -> "Manager":
        async with connect(kubeconfig, context) as api:
            return await mig_manager.read(api)

    return asyncio.run(read())
