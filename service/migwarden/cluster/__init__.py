"""The only code that talks to Kubernetes or Prometheus: requests, watches and the caches that they fill."""
