"""`migwarden validate` and `migwarden schema`."""

import json
from typing import Annotated

import typer

from migwarden.cli import options
from migwarden.cli.options import CheckOutput
from migwarden.errors import printable


def validate(policy: options.Policy = None, output: Annotated[CheckOutput, options.OUTPUT] = CheckOutput.TABLE) -> None:
    """Report the policy's errors and warnings, with line numbers."""
    from migwarden.cli import annotations
    from migwarden.problems import PolicyError, dotted

    path = options.policy_path(policy)
    if output is CheckOutput.TABLE:
        loaded = options.load(path)
        for warning in loaded.warnings:
            typer.echo(str(warning))
        counts = f"tiers: {len(loaded.policy.tiers)}, projects: {len(loaded.policy.projects)}"
        counts += f", included files: {len(loaded.sources.included)}" if loaded.sources.included else ""
        typer.echo(printable(f"{path} is valid ({counts})."))
        return
    try:
        problems = options.load(path).warnings
    except PolicyError as error:
        problems = error.problems
    if output is CheckOutput.GITHUB:
        annotations.of_problems(problems)
    else:
        rows = []
        for problem in problems:
            place = {"file": problem.file, "line": problem.line, "path": dotted(problem.path)}
            rows.append({"severity": problem.severity, **place, "message": problem.message})
        typer.echo(json.dumps(rows, indent=2))
    raise typer.Exit(2 if any(problem.severity == "error" for problem in problems) else 0)


def schema(
    included: Annotated[
        bool, typer.Option("--included", help="Print that of a file that a department includes.")
    ] = False,
) -> None:
    """Print the policy's JSON Schema, for editors."""
    from migwarden.policy import model

    described = {"$schema": "https://json-schema.org/draft/2020-12/schema", **model.Policy.model_json_schema()}
    if included:
        project = described["$defs"]["Project"]
        project["properties"] = {key: project["properties"][key] for key in model.TEAM_PROJECT_KEYS}
        described["properties"] = {key: described["properties"][key] for key in ("version", *model.TEAM_FILE_KEYS)}
        described |= {"required": [], "description": "A file that a department of a migwarden policy includes."}
    typer.echo(json.dumps(described, indent=2))
