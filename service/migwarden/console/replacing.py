"""Replace several files, all or none."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from migwarden.errors import UserError


class UnwritableError(UserError):
    """The file system refused a new file."""


class Replacement(NamedTuple):
    # As messages call it.
    name: str
    target: Path
    old: bytes
    new: bytes


def replace_all(replacements: Sequence[Replacement], folder: Path, check: Callable[[], None]) -> None:
    """`check` may raise to prevent it. Editors take no locks, so it is called again as late as possible."""
    # A file that has gone is a change, and no fault of the disk.
    check()
    with contextlib.ExitStack() as stack:
        new = [stack.enter_context(_staged(each, each.new)) for each in replacements]
        # Written now, since a disk that is full later could not take them.
        old = [stack.enter_context(_staged(each, each.old)) for each in replacements[:-1]]
        stack.enter_context(locked(folder))
        check()
        for done, (replacement, staged) in enumerate(zip(replacements, new, strict=True)):
            try:
                staged.replace(replacement.target)
            except OSError as error:
                raise _refusal(replacement, error, _not_put_back(replacements[:done], old)) from None


def _not_put_back(replaced: Sequence[Replacement], old: Sequence[Path]) -> list[str]:
    failed = []
    for replacement, staged in zip(replaced, old, strict=False):
        try:
            staged.replace(replacement.target)
        except OSError:
            failed.append(replacement.name)
    return failed


def _refusal(replacement: Replacement, error: OSError, saved: Sequence[str] = ()) -> UnwritableError:
    outcome = f"Already saved, and could not be put back: {', '.join(saved)}." if saved else "Nothing was saved."
    return UnwritableError(f"Cannot write {replacement.name}: {error.strerror}. {outcome}")


@contextlib.contextmanager
def _staged(replacement: Replacement, content: bytes) -> Iterator[Path]:
    """A hidden file beside the target, with its owner and permissions."""
    target = replacement.target
    with contextlib.ExitStack() as stack:
        try:
            status = target.stat()
            # Renaming would get past a file's own protection.
            if not (status.st_mode & 0o222 and os.access(target, os.W_OK)):
                raise UnwritableError(f"{replacement.name} is read-only. Nothing was saved.")
            descriptor, name = tempfile.mkstemp(prefix=f".{target.name}.", dir=target.parent)
            stack.callback(Path(name).unlink, missing_ok=True)
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            for owner, group in ((-1, status.st_gid), (status.st_uid, -1)) if hasattr(os, "chown") else ():
                with contextlib.suppress(PermissionError):
                    os.chown(name, owner, group)
            shutil.copymode(target, name)
        except OSError as error:
            raise _refusal(replacement, error) from None
        yield Path(name)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Against another console, where the system can. A lock on a file would go with the file that is replaced."""
    with contextlib.ExitStack() as held:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
