"""Pulumi components that deploy a migwarden policy."""

from pulumi_migwarden.governance import Governance, GovernanceArgs

__all__ = ["Governance", "GovernanceArgs"]
