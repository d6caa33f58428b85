"""The commands, and how their errors reach people."""

from typing import Annotated

import typer

from migwarden import __version__
from migwarden.cli import image, policy, render, sandbox, serve
from migwarden.errors import UserError

app = typer.Typer(
    no_args_is_help=True, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)

app.command()(policy.validate)
app.command()(policy.schema)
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
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Govern a shared GPU cluster from one policy file.

    Exit status: 0 fine, 1 something is denied or found, 2 bad input or no cluster.
    """


def main() -> None:
    try:
        app(prog_name="migwarden")
    except UserError as error:
        typer.echo(str(error), err=True)
        raise SystemExit(2) from None
