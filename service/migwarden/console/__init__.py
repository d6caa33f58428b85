"""The web console and its API. The policy file stays the only source of truth."""
