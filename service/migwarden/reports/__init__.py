"""Answers about a policy, manifests and a live cluster, as plain data for the command line and the console."""
