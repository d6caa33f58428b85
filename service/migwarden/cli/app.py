"""Registers the commands, and turns a UserError into a message and exit status 2."""

import atexit
import gc
from typing import Annotated

import typer

from migwarden import __version__
from migwarden.cli import (
    audit,
    check,
    console,
    diff,
    explain,
    image,
    init,
    options,
    plan,
    policy,
    render,
    report,
    sandbox,
    serve,
    usage,
    why,
)
from migwarden.errors import UserError

_LONG_LIVED = ("serve", "console", "sandbox")
_OBJECTS_BETWEEN_COLLECTIONS = 5_000_000

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # Formatting the help with rich would take longer than all other imports together.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)

app.command()(init.init)
app.command()(policy.schema)
app.command()(policy.validate)
app.command()(diff.diff)
app.command()(explain.explain)
app.command()(check.check)
app.command()(why.why)
app.command()(audit.audit)
app.command()(usage.usage)
app.command()(report.report)
app.command()(plan.plan)
app.command()(console.console)
app.command()(render.render)
app.command()(image.image)
app.command()(serve.serve)
app.add_typer(sandbox.app, name="sandbox")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _root(
    invocation: typer.Context,
    policy: options.Policy = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = None,
    output: Annotated[options.Output | None, typer.Option("--output", "-o", help="The output format.")] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Govern a shared GPU cluster from one policy file.

    The exit status is 0 if all is well, 1 if the command has found something, such as a denial or a change, and 2 if
    the input is invalid or the cluster cannot be reached.
    """
    if invocation.invoked_subcommand not in _LONG_LIVED:
        # Nearly every object lives until the command ends, so frequent garbage collection would be wasted time.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        # So would the last one, which takes a fifth of a short command.
        atexit.register(gc.freeze)
    # As in kubectl, these options can also be written before the command.
    shared = {"policy": policy, "kubeconfig": kubeconfig, "context": context, "namespace": namespace, "output": output}
    given = {name: value for name, value in shared.items() if value is not None}
    invocation.default_map = {invocation.invoked_subcommand or "": given | {"up": given, "demo": given}}


def main() -> None:
    try:
        app(prog_name="migwarden")
    except UserError as error:
        typer.echo(str(error), err=True)
        raise SystemExit(2) from None
