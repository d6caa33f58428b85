"""`migwarden diff`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from migwarden.cli import options
from migwarden.errors import UserError

if TYPE_CHECKING:
    from migwarden.audit.findings import Finding
    from migwarden.policy.resolver import Resolver

# The findings about running pods, and those that say what could not be looked at.
_OF_PODS = ("unseen", "pod-breaks-policy", "over-quota", "preemption-risk", "pod-unmodified", "gpu-in-excluded")


class Output(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    JSON = "json"


def diff(
    files: Annotated[list[Path] | None, typer.Argument(metavar="[OLD] [NEW]", show_default=False)] = None,
    base: Annotated[
        str | None, typer.Option(metavar="GIT-REV", help="Take OLD from this git revision of the policy's files.")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Add the running pods that the change would hit.")] = False,
    policy: options.Policy = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    output: Annotated[Output, options.OUTPUT] = Output.TABLE,
) -> None:
    """Show what a change of policy changes for each namespace.

    NEW is your policy unless you name another. The exit status is 1 if anything changes.
    """
    from migwarden.cli import diff_text, revisions, terminal
    from migwarden.reports.diff import changes

    given = list(files or ())
    if len(given) not in ((0, 1) if base is not None else (1, 2)):
        raise UserError("Name what to compare: `migwarden diff OLD NEW`, or `migwarden diff --base GIT-REV`.")
    old = None if base is not None else given.pop(0)
    new = options.policy_path(given[0] if given else policy)
    after = options.load(new).resolver
    before = (options.load(old) if base is None else revisions.load_at(base, new)).resolver
    found = changes(before, after)
    findings = _hit(before, after, kubeconfig, context) if live else None
    if output is Output.JSON:
        terminal.as_json({"changes": found, "findings": findings})
    else:
        (diff_text.as_markdown if output is Output.MARKDOWN else diff_text.as_text)(found, findings)
    raise typer.Exit(int(bool(found)))


def _hit(before: "Resolver", after: "Resolver", kubeconfig: Path | None, context: str | None) -> list["Finding"]:
    from migwarden.audit import report
    from migwarden.cli import live

    findings = report.impact(live.snapshot(kubeconfig, context, None), before, after)
    return [finding for finding in findings if finding.code in _OF_PODS]
