"""Serve `Governance` to Pulumi programs in other languages."""

import sys

import pulumi
from pulumi.provider import ConstructResult, main
from pulumi.provider.experimental.component import ComponentProvider
from pulumi.provider.server import ComponentInitError

from migwarden import __version__
from pulumi_migwarden.governance import Governance


class _Provider(ComponentProvider):
    """Reports bad input as such, where Pulumi's own host would add a traceback."""

    def construct(
        self, name: str, resource_type: str, inputs: pulumi.Inputs, options: pulumi.ResourceOptions | None = None
    ) -> ConstructResult:
        if isinstance(inputs.get("policy"), dict):
            reason = "pass it as YAML or JSON text: Pulumi drops a map's nulls on the way here, and null unsets a rule"
            raise pulumi.InputPropertyError("policy", reason)
        try:
            return super().construct(name, resource_type, inputs, options)
        except ComponentInitError as error:
            if isinstance(error.inner, pulumi.RunError):
                raise pulumi.InputPropertiesError(str(error.inner), []) from None
            raise


def serve() -> None:
    main(_Provider([Governance], "migwarden", version=__version__), sys.argv[1:])
