"""Pulumi components that deploy a migwarden policy."""

from pulumi_migwarden.arguments import GovernanceArgs
from pulumi_migwarden.governance import Governance

__all__ = ["Governance", "GovernanceArgs"]
