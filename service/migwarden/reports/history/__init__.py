"""GPU-hours and their cost, from what Prometheus has recorded."""
