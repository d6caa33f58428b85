"""Throwaway clusters with fake MIG nodes, for trying a policy and for tests.

This file imports nothing: pytest loads `fixtures` in every run, with or without the `sandbox` extra.
"""
