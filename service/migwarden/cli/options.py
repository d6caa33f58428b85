"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from migwarden.errors import UserError

DEFAULT_POLICIES = (Path("policy.yaml"), Path("infra/policy.yaml"))


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"


PolicyOption = Annotated[
    Path | None,
    typer.Option("--policy", metavar="FILE", help="The policy.", show_default="policy.yaml, then infra/policy.yaml"),
]
KubeconfigOption = Annotated[Path | None, typer.Option("--kubeconfig", metavar="FILE", help="As for kubectl.")]
ContextOption = Annotated[str | None, typer.Option("--context", metavar="NAME", help="As for kubectl.")]
NamespaceOption = Annotated[str | None, typer.Option("--namespace", "-n", metavar="NAME", help="As for kubectl.")]
OutputOption = Annotated[Output, typer.Option("--output", "-o", help="The output's format.")]


def policy_path(given: Path | None) -> Path:
    if given is not None:
        return given
    for candidate in DEFAULT_POLICIES:
        if candidate.exists():
            return candidate
    raise UserError("There is no policy.yaml or infra/policy.yaml here. Pass --policy FILE, or run `migwarden init`.")
