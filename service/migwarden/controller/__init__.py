"""What the service writes: each namespace's pair, missing project namespaces, and the cleanup of failed pods."""
