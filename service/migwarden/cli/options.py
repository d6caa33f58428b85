"""Options that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from migwarden import names
from migwarden.errors import UserError, printable

if TYPE_CHECKING:
    from migwarden.validation import Loaded

DEFAULT_POLICIES = (Path("policy.yaml"), Path("infra/policy.yaml"))
NO_POLICY = "There is no policy.yaml or infra/policy.yaml here. Pass --policy FILE, or run `migwarden init`."


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"


class CheckOutput(StrEnum):
    TABLE = "table"
    JSON = "json"
    GITHUB = "github"


def projects(context: typer.Context, incomplete: str) -> list[str]:
    """Project names for shell completion, which must print no error for an invalid policy."""
    given = context.params.get("policy")
    try:
        names = load(Path(given) if given else None).policy.projects
    except UserError:
        return []
    return [name for name in names if name.startswith(incomplete)]


def _namespace(purpose: str) -> Any:
    return typer.Option("--namespace", "-n", metavar="NAME", help=purpose, autocompletion=projects)


def port(purpose: str, **more: Any) -> Any:
    return typer.Option(metavar="PORT", help=f"The port {purpose}.", **more)


def kubernetes(purpose: str, default: str) -> Any:
    return typer.Option("--kubernetes", metavar="VERSION", help=purpose, show_default=default, callback=_kubernetes)


def _kubernetes(given: str | None) -> str | None:
    """Reduce a version such as v1.34.3-eks-1 to 1.34."""
    if given is None:
        return None
    match = re.fullmatch(r"v?1\.(\d\d)(?:[.+].*)?", given.strip(), re.ASCII)
    if match is None or not names.OLDEST_KUBERNETES <= int(match[1]) <= names.NEWEST_KUBERNETES:
        known = f"1.{names.OLDEST_KUBERNETES} to 1.{names.NEWEST_KUBERNETES}"
        raise UserError(printable(f'--kubernetes takes a version from {known}, not "{given[:60]}".'))
    return f"1.{match[1]}"


Policy = Annotated[
    Path | None,
    typer.Option(
        "--policy", metavar="FILE", help="The policy file.", show_default="policy.yaml, or else infra/policy.yaml"
    ),
]
Kubeconfig = Annotated[Path | None, typer.Option("--kubeconfig", metavar="FILE", help="The kubeconfig to use.")]
Context = Annotated[str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig context to use.")]
Namespace = Annotated[str | None, _namespace("The namespace.")]
OnlyNamespace = Annotated[str | None, _namespace("Read only this namespace instead of all.")]
DefaultNamespace = Annotated[str | None, _namespace("The namespace for objects that have none, instead of `default`.")]
OUTPUT = typer.Option("--output", "-o", help="The output format.")
Format = Annotated[Output, OUTPUT]


def labels(written: list[str] | None) -> dict[str, str]:
    """From the values of --label."""
    for each in written or ():
        if each.find("=") < 1:
            raise UserError(printable(f'--label takes KEY=VALUE, not "{each}".'))
    return dict(each.split("=", 1) for each in written or ())


def has_policy(given: Path | None) -> bool:
    return given is not None or any(path.exists() for path in DEFAULT_POLICIES)


def policy_path(given: Path | None) -> Path:
    if given is not None:
        return given
    for candidate in DEFAULT_POLICIES:
        if candidate.exists():
            return candidate
    raise UserError(NO_POLICY)


def load(given: Path | None, *, warn: bool = False) -> "Loaded":
    from migwarden.validation import load_policy

    loaded = load_policy(policy_path(given))
    for warning in loaded.warnings if warn else ():
        typer.echo(str(warning), err=True)
    return loaded
