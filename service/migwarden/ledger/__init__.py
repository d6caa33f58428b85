"""The exact count of GPUs: the pods that a replica has seen, and reservations for those that are on their way."""
