"""`migwarden check`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from migwarden import names
from migwarden.cli import options
from migwarden.cli.options import CheckOutput

if TYPE_CHECKING:
    from migwarden.check.live import Sources
    from migwarden.check.report import Report
    from migwarden.policy.resolver import Resolver
    from migwarden.validation import Loaded

_NEWEST = f"1.{names.NEWEST_KUBERNETES}"
_MOST_NOTES = 10


def check(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Manifest files or folders, or - for standard input.")
    ],
    policy: options.Policy = None,
    namespace: options.DefaultNamespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    output: Annotated[CheckOutput, options.OUTPUT] = CheckOutput.TABLE,
    kubernetes: Annotated[str, options.kubernetes("Your cluster's Kubernetes version.", _NEWEST)] = _NEWEST,
    live: Annotated[bool, typer.Option("--live", help="Ask the cluster for a dry run of each object and pod.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Also exit with 1 for a warning or an unknown.")] = False,
) -> None:
    """Predict whether kubectl would take manifests, and whether their pods would be admitted.

    Without --live, this needs no cluster: any Namespaces, LimitRanges, ResourceQuotas, classes and Nodes in the files
    count as the cluster's, and --kubeconfig and --context only supply the default namespace. With --live, the cluster
    decides, and its version takes the place of --kubernetes. Without a policy file, --live is implied.
    """
    from migwarden.check import report
    from migwarden.cli import manifest_files, terminal

    loaded = _loaded(policy, output) if options.has_policy(policy) else None
    live = live or not loaded
    if (kubeconfig or context) and not (namespace or live):
        namespace = _namespace_of_context(kubeconfig, context)
    sources, unopened = manifest_files.read(files, loaded.sources.identities if loaded else set())
    with terminal.progress("Reading the files") as show:
        resolver = loaded.resolver if loaded else _in_force(sources, namespace, kubeconfig, context)
        if not sources:
            found = report.Report()
        elif live:
            show("Asking the cluster", 0, None)
            found = _asked(sources, resolver, namespace, kubeconfig, context)
        else:
            minor = int(kubernetes.removeprefix("1."))
            found = report.check(sources, resolver, namespace or "default", partial(show, "Checking"), minor)
    found.unreadable[:0] = unopened
    _print(found, output)
    has_failed = any(it.violations or (strict and (it.warnings or it.unknown)) for it in found.verdicts)
    raise typer.Exit(2 if found.unreadable else int(has_failed))


def _loaded(policy: Path | None, output: CheckOutput) -> "Loaded":
    from migwarden.cli import annotations
    from migwarden.problems import PolicyError

    try:
        return options.load(policy)
    except PolicyError as error:
        if output is not CheckOutput.GITHUB:
            raise
        annotations.of_problems(error.problems)
        raise typer.Exit(2) from None


def _in_force(sources: "Sources", namespace: str | None, kubeconfig: Path | None, context: str | None) -> "Resolver":
    from migwarden.check.live import namespaces_in
    from migwarden.cli import live
    from migwarden.cluster.questions import resolver_of

    named = namespaces_in(sources, namespace or "") or [namespace or ""]
    return resolver_of(list(live.answers(kubeconfig, context, named).values()))


def _print(found: "Report", output: CheckOutput) -> None:
    from migwarden.cli import annotations, terminal, verdict_json, verdict_table

    verdicts = found.verdicts
    notes = list(dict.fromkeys([*found.notes, *(note for it in verdicts for note in it.notes)]))[:_MOST_NOTES]
    if output is CheckOutput.GITHUB:
        annotations.of_problems(found.unreadable)
        annotations.of_verdicts(verdicts)
        for note in notes:
            annotations.annotate("notice", note)
        return
    if output is CheckOutput.JSON:
        terminal.as_json(verdict_json.rows(found))
    else:
        verdict_table.show(verdicts, len(found.unreadable))
    for note in notes:
        terminal.note(note)
    for problem in found.unreadable:
        typer.echo(str(problem), err=True)


def _asked(
    sources: "Sources",
    resolver: "Resolver",
    namespace: str | None,
    kubeconfig: Path | None,
    context: str | None,
) -> "Report":
    import asyncio

    from migwarden.check import live
    from migwarden.cluster.api import connect

    async def ask() -> "Report":
        async with connect(kubeconfig, context) as api:
            return await live.check(api, sources, resolver, namespace or api.credentials.namespace)

    return asyncio.run(ask())


def _namespace_of_context(kubeconfig: Path | None, context: str | None) -> str:
    import asyncio

    from migwarden.cluster import credentials

    return asyncio.run(credentials.load(kubeconfig, context)).namespace
