"""What the service writes: quotas, LimitRanges, namespaces and classes. It also deletes failed pods and borrowers."""
