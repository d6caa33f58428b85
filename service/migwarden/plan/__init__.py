"""Whether the cards can keep a policy's promises, and how to cut them."""

# After this long, the best plan so far will do.
DEFAULT_SECONDS = 30
