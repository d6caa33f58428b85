"""The only code that talks to Kubernetes: requests, watches and the caches that they fill."""
