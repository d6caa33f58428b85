"""The policy file, read anew for each request and replaced in one step."""

import contextlib
import hashlib
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from migwarden.errors import UserError
from migwarden.policy.resolver import Resolver
from migwarden.policy_files import policy_file
from migwarden.problems import PolicyError, Problem
from migwarden.validation import parse_policy


class StaleError(UserError):
    def __init__(self) -> None:
        super().__init__("The policy file has changed since you read it, so nothing was saved. Read it again first.")


class UnwritableError(UserError):
    """The file system refused the new file. The old one is as it was."""


class BrokenFileError(UserError):
    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("The policy file has errors. Fix them in an editor; the console follows the file.")
        self.problems = problems


@dataclass
class Version:
    """The file's bytes at one moment, and what they mean."""

    content: bytes
    name: str
    problems: list[Problem]
    valid_resolver: Resolver | None
    # The last edits that were tried on it, and their result if that differs.
    last_edited: dict[str, "Version | None"] = field(default_factory=dict, repr=False, compare=False)
    editing: threading.Lock = field(default_factory=threading.Lock, repr=False, compare=False)

    @classmethod
    def of(cls, content: bytes, name: str) -> "Version":
        try:
            loaded = parse_policy(content, name)
        except PolicyError as error:
            return cls(content, name, error.problems, None)
        return cls(content, name, loaded.warnings, loaded.resolver)

    @cached_property
    def etag(self) -> str:
        """Of the bytes, not the meaning: a comment that was added meanwhile must not be lost either."""
        return f'"{hashlib.sha256(self.content).hexdigest()[:32]}"'

    @property
    def resolver(self) -> Resolver:
        if self.valid_resolver is None:
            raise BrokenFileError(self.problems)
        return self.valid_resolver

    @cached_property
    def data(self) -> dict[str, Any]:
        return self.resolver.policy.as_written()


class PolicyFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._known: Version | None = None

    def read(self) -> Version:
        with self._lock:
            content = self._content()
            if self._known is None or self._known.content != content:
                self._known = Version.of(content, str(self.path))
            return self._known

    def replace(self, old: Version, new: Version) -> None:
        """Raises StaleError unless the file still holds `old`."""
        with self._lock:
            try:
                self._write(self.path.resolve(), old.content, new.content)
            except OSError as error:
                raise UnwritableError(f"Cannot write {self.path}: {error.strerror}. Nothing was saved.") from None
            self._known = new

    def _write(self, target: Path, expected: bytes, content: bytes) -> None:
        status = target.stat()
        # Renaming would get past a file's own protection.
        if not (status.st_mode & 0o222 and os.access(target, os.W_OK)):
            raise UnwritableError(f"{self.path} is read-only. Nothing was saved.")
        descriptor, name = tempfile.mkstemp(prefix=f".{target.name}.", dir=target.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            for owner, group in ((-1, status.st_gid), (status.st_uid, -1)) if hasattr(os, "chown") else ():
                with contextlib.suppress(PermissionError):
                    os.chown(name, owner, group)
            shutil.copymode(target, name)
            # Editors take no locks, so look as late as possible.
            with _locked(target.parent):
                if self._content() != expected:
                    raise StaleError
                Path(name).replace(target)
        finally:
            Path(name).unlink(missing_ok=True)

    def _content(self) -> bytes:
        try:
            return policy_file(self.path).content
        except PolicyError as error:
            raise BrokenFileError(error.problems) from None


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Against another console, where the system can. A lock on the file would go with the file that is replaced."""
    with contextlib.ExitStack() as held:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
