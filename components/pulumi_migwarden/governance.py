"""The component that deploys a whole policy."""

from typing import Any, NotRequired, TypedDict

import pulumi

from migwarden.errors import UserError
from migwarden.render.service import ServiceOptions
from migwarden.render.stack import render
from migwarden.validation import load_policy
from pulumi_migwarden.resources import register


class GovernanceArgs(TypedDict):
    policy_file: str
    """The policy's path."""
    image: str
    """The service's image."""
    replicas: NotRequired[int]
    """2 unless given."""


class Governance(pulumi.ComponentResource):
    """PriorityClasses, LimitRanges, ResourceQuotas and the admission service, from one policy."""

    def __init__(self, name: str, args: GovernanceArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        options: dict[str, Any] = {"image": "", **args}
        try:
            loaded = load_policy(options.pop("policy_file"))
            stages = render(loaded.resolver, ServiceOptions(**options))
        except UserError as error:
            raise pulumi.RunError(str(error)) from None
        super().__init__("migwarden:index:Governance", name, None, opts)
        for warning in loaded.warnings:
            pulumi.log.warn(str(warning), self)
        register(name, stages, self)
        self.register_outputs({})
