"""Change a policy file in the lines that an edit concerns, and in no others."""
