"""`migwarden serve`."""

from typing import Annotated

import typer

from migwarden.cli.options import ContextOption, KubeconfigOption, PolicyOption, policy_path


def serve(
    policy: PolicyOption = None,
    policy_config_map: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Read the policy from this ConfigMap, as a deployed replica does."),
    ] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    webhook_host: Annotated[
        str,
        typer.Option(
            envvar="MIGWARDEN_WEBHOOK_HOST", help="The address for reviews, on port 8443.", show_default="all"
        ),
    ] = "",
    health_host: Annotated[
        str,
        typer.Option(
            envvar="MIGWARDEN_HEALTH_HOST", help="The address for probes and metrics, on port 8080.", show_default="all"
        ),
    ] = "",
) -> None:
    """Run the admission service and its controller."""
    import uvloop

    from migwarden.validation import load_policy
    from migwarden.webhook import service

    source = policy_config_map or load_policy(policy_path(policy)).resolver
    uvloop.run(service.serve(service.Settings(source, kubeconfig, context, webhook_host, health_host)))
