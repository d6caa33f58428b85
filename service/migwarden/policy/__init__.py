"""The policy: its model, how it is read, and what it means for each namespace."""
