"""From a pod to a verdict and a patch, one rule a file. Nothing here reads a clock, a file or a cluster."""
