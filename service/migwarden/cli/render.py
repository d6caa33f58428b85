"""`migwarden render`."""

from typing import Annotated

import typer

from migwarden.cli.options import PolicyOption, policy_path


def render(
    image: Annotated[str, typer.Option(help="The service's image.")] = "",
    policy: PolicyOption = None,
    replicas: Annotated[int, typer.Option(help="How many replicas of the service to run.")] = 2,
) -> None:
    """Print everything that `pulumi up` would deploy."""
    from migwarden.render import stack
    from migwarden.render.service import ServiceOptions
    from migwarden.render.yaml_text import as_yaml
    from migwarden.validation import load_policy

    loaded = load_policy(policy_path(policy))
    stages = stack.render(loaded.resolver, ServiceOptions(image, replicas))
    for warning in loaded.warnings:
        typer.echo(str(warning), err=True)
    typer.echo(as_yaml(each for objects in stages.values() for each in objects), nl=False)
