"""Govern a shared GPU cluster from one policy file."""

__version__ = "0.3.0"
