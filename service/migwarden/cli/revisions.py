"""A policy as it was at a git revision. The working tree is not touched."""

import posixpath
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from migwarden import globs
from migwarden.errors import UserError, printable
from migwarden.policy.sources import File
from migwarden.policy_files import OUTSIDE, followed
from migwarden.problems import FileError, Problem
from migwarden.validation import Loaded, read_policy
from migwarden.yamlio.reading import MAX_BYTES


def load_at(revision: str, path: Path) -> Loaded:
    path = followed(path)
    commit = _git(path.parent, revision, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
    names = _git(path.parent, revision, "ls-tree", "-r", "-z", "--name-only", commit).split("\0")
    if path.name not in names:
        raise UserError(printable(f"The revision {revision} has no {path}."))
    command, pipe = ["git", "cat-file", "--batch", "--follow-symlinks"], subprocess.PIPE
    with subprocess.Popen(command, cwd=path.parent, stdin=pipe, stdout=pipe) as git:
        assert git.stdin and git.stdout
        tree = _Tree(revision, path.parent, commit, names, git.stdin, git.stdout)
        return read_policy(tree.file(path.name), tree)


def _git(folder: Path, revision: str, *arguments: str) -> str:
    try:
        done = subprocess.run(
            ["git", "-C", folder, *arguments], capture_output=True, text=True, errors="surrogateescape"
        )
    except FileNotFoundError:
        raise UserError("--base needs git, and there is none on PATH.") from None
    if done.returncode:
        advice = "In CI, fetch the branch that you compare with first."
        raise UserError(printable(f"Cannot read the revision {revision} in {folder} ({done.stderr.strip()}). {advice}"))
    return done.stdout


class _Tree:
    def __init__(
        self, revision: str, folder: Path, commit: str, names: list[str], asking: IO[bytes], answers: IO[bytes]
    ) -> None:
        self._revision, self._folder, self._commit, self._asking, self._answers = (
            revision,
            folder,
            commit,
            asking,
            answers,
        )
        self._names = sorted(name for name in names if name and name.isprintable())

    def matching(self, glob: str) -> Iterator[File]:
        glob = posixpath.normpath(glob)
        prefix, wanted = globs.prefix(glob), glob.split("/")
        for name in (name for name in self._names if name.startswith(prefix)):
            parts = name.split("/")
            if len(parts) == len(wanted) and all(map(_matches, wanted, parts)):
                yield self.file(name)

    def file(self, name: str) -> File:
        shown = f"{self._revision}:{self._folder / name}"
        self._asking.write(f"{self._commit}:./{name}\n".encode())
        self._asking.flush()
        # "ID blob SIZE" for a file. What else it may say ends in a size too, unless the object is missing.
        *about, size = self._answers.readline().split()
        if size.isdigit() and int(size) > MAX_BYTES:
            raise UserError(printable(f"{shown} is larger than the limit of {MAX_BYTES // 2**20} MiB."))
        content = self._answers.read(int(size) + 1)[:-1] if size.isdigit() else b""
        if about[-1] != b"blob":
            raise FileError(Problem(OUTSIDE if about == [b"symlink"] else "it is not a file", file=shown))
        return File(shown, content, name)


def _matches(glob: str, name: str) -> bool:
    """As on disk, a wildcard skips hidden names."""
    return globs.matcher((glob,)).match(name) is not None and (glob.startswith(".") or not name.startswith("."))
