"""Whether the cards can keep a policy's promises, and how to cut them."""
