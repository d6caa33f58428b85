"""The error that people see."""


class UserError(Exception):
    """Bad input or no cluster. Its message is shown without a traceback, and the command exits with 2."""


def printable(text: str) -> str:
    """Spell out control characters, so that somebody's text cannot steer a terminal or break a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
