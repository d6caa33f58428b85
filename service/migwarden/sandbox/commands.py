"""Running other programs, and waiting for things to happen."""

import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from migwarden.errors import UserError, printable

T = TypeVar("T")
Completed = subprocess.CompletedProcess[str]


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def last_lines(text: str, count: int = 40) -> str:
    return "\n".join(printable(line.expandtabs()) for line in text.strip().splitlines()[-count:])


def run(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: str = "",
    check: bool = True,
    show: bool = False,
) -> Completed:
    """Run a program to its end. Its output is captured or, with `show`, goes to our standard error."""
    words = [str(word) for word in command]
    program = Path(words[0]).name
    output = 2 if show else subprocess.PIPE
    try:
        done = subprocess.run(
            words, env=env, cwd=cwd, input=stdin, stdout=output, stderr=output, encoding="utf-8", errors="replace"
        )
    except FileNotFoundError as error:
        raise UserError(f"Cannot run {program}: {error.filename} was not found.") from None
    if check and done.returncode:
        detail = "" if show else "\n" + last_lines(done.stdout + done.stderr)
        raise UserError(f"`{' '.join([program, *words[1:2]])}` failed with status {done.returncode}.{detail}")
    return done


class WaitTimeout(UserError):
    """Something did not happen in time."""


def wait_until(probe: Callable[[], T | None], what: str = "a condition", timeout: float = 60) -> T:
    """Call `probe` until it gives something true, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise WaitTimeout(f"Waited {timeout:g} s in vain for {what}.")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return result
