"""The service's container image."""
