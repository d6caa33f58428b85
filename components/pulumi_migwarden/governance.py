"""The component that deploys a whole policy."""

from typing import Any

import pulumi

from migwarden import names
from migwarden.errors import UserError
from migwarden.render.objects import Stage
from migwarden.render.outputs import outputs
from migwarden.render.stack import render
from pulumi_migwarden.arguments import GovernanceArgs, read_arguments
from pulumi_migwarden.resources import register


class Governance(pulumi.ComponentResource):
    """PriorityClasses, LimitRanges, ResourceQuotas and the admission service that enforces them, from one policy.

    A cluster has one. Whatever uses an output other than `namespace` waits until the policy is in force.
    """

    namespace: pulumi.Output[str]
    """The service's namespace. It resolves before the service starts, so a pull secret can be made in it."""
    tier_classes: pulumi.Output[dict[str, str]]
    """The name of each tier's PriorityClass, by tier."""
    priority_classes: pulumi.Output[dict[str, int]]
    """The value of every PriorityClass that is deployed, GPU classes included, by name."""
    grants: pulumi.Output[dict[str, dict[str, int]]]
    """Each project's GPU counts by full resource name, inherited ones too. A project without `gpus` is absent."""
    policy_digest: pulumi.Output[str]
    """The hash that names the policy in the service's log and metrics."""

    def __init__(self, name: str, args: GovernanceArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        try:
            loaded, options, image = read_arguments(args)
            stages = render(loaded.resolver, options)
        except UserError as error:
            raise pulumi.RunError(str(error)) from None
        super().__init__("migwarden:index:Governance", name, None, opts)
        for warning in loaded.warnings:
            pulumi.log.warn(str(warning), self)
        children = register(name, _former_names(opts), stages, image, self)

        results = {key: _after(children[Stage.REGISTRATIONS], value) for key, value in outputs(loaded.resolver).items()}
        results["namespace"] = _after(children[Stage.NAMESPACE], names.NAMESPACE)
        for key, result in results.items():
            setattr(self, key, result)
        self.register_outputs(results)


def _former_names(opts: pulumi.ResourceOptions | None) -> list[str]:
    aliases = (opts and opts.aliases) or ()
    return [alias.name for alias in aliases if isinstance(alias, pulumi.Alias) and isinstance(alias.name, str)]


def _after(resources: list[pulumi.CustomResource], value: Any) -> pulumi.Output[Any]:
    # Unlike an id, a URN is known in a preview, and so the value is too.
    return pulumi.Output.all(*(resource.urn for resource in resources)).apply(lambda _: value)
