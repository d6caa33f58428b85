"""`migwarden explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from migwarden.cli import options
from migwarden.errors import UserError

if TYPE_CHECKING:
    from migwarden.policy.resolver import Resolver
    from migwarden.reports.explain import Explanation


def explain(
    name: Annotated[
        str | None, typer.Argument(metavar="NAMESPACE", autocompletion=options.projects, show_default=False)
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option("--label", "-l", metavar="KEY=VALUE", help="Use this namespace label, not the cluster's."),
    ] = None,
    policy: options.Policy = None,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    output: options.Format = options.Output.TABLE,
) -> None:
    """Show a namespace's settings, and where each one is set.

    A namespace that is not a project gets its tier from its labels. They are read from the cluster, if there is one.
    Without a policy file, this shows what the cluster enforces.
    """
    from migwarden.cli import tables, terminal

    if not options.has_policy(policy):
        explanation = _in_force(name or namespace or "", options.labels(label), kubeconfig, context)
    elif name := name or namespace:
        explanation = _under(options.load(policy).resolver, name, options.labels(label), kubeconfig, context)
    else:
        raise UserError("Name the namespace to explain: migwarden explain NAMESPACE")
    if output is options.Output.JSON:
        terminal.as_json(explanation)
    else:
        tables.of_explanation(explanation)


def _in_force(name: str, labels: dict[str, str], kubeconfig: Path | None, context: str | None) -> "Explanation":
    from migwarden.cli import live
    from migwarden.cluster.questions import resolver_of
    from migwarden.reports import explain as report

    if labels:
        raise UserError(f"--label needs the whole policy. {options.NO_POLICY}")
    [(name, answer)] = live.answers(kubeconfig, context, [name]).items()
    return report.explain(resolver_of([answer]), name, answer.labels)


def _under(
    resolver: "Resolver", name: str, labels: dict[str, str], kubeconfig: Path | None, context: str | None
) -> "Explanation":
    import difflib

    from migwarden.reports import explain as report

    explanation = report.explain(resolver, name, labels)
    if labels or explanation.project or explanation.excluded:
        return explanation
    from migwarden.cli import live

    try:
        return report.explain(resolver, name, live.labels(name, kubeconfig, context))
    except UserError as error:
        if (kubeconfig or context) and not isinstance(error, live.NoLabelsError):
            raise
        near = difflib.get_close_matches(name, resolver.policy.projects, n=1)
        way_out = f"Give it a tier with --label {resolver.policy.cluster.tier_label}=NAME."
        explanation.notes.append(f"{error} It is not a project, so it is shown without labels. {way_out}")
        explanation.notes.extend(f'Did you mean the project "{project}"?' for project in near)
        return explanation
