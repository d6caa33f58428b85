"""A policy's file, and the folder from which it includes others."""

import os
import stat
from collections.abc import Iterator
from functools import cache
from glob import glob as find
from pathlib import Path

from migwarden.policy.sources import File
from migwarden.problems import FileError, PolicyError, Problem
from migwarden.yamlio.reading import MAX_BYTES

OUTSIDE = "it is a link that leaves the policy's folder"
NO_FILE = "it is not a file; to include the files in a folder, add /*.yaml"


def policy_file(path: Path | str) -> File:
    try:
        return File(str(path), content_of(Path(path)), os.path.realpath(path))
    except OSError as error:
        raise PolicyError([Problem(f"cannot read the policy: {error.strerror}", file=str(path))]) from None


def content_of(path: Path, limit: int = MAX_BYTES) -> bytes:
    """A byte more than the limit at most."""
    with path.open("rb") as file:
        # read(n) allocates n bytes at once, so ask for the file's size. A pipe reports a size of 0.
        return file.read(min(os.fstat(file.fileno()).st_size or limit, limit) + 1)


def followed(policy: Path) -> Path:
    """What a link to a policy includes is found beside the policy itself."""
    return policy.resolve() if policy.is_symlink() else policy


class Disk:
    def __init__(self, policy: Path | str) -> None:
        self.folder = followed(Path(policy)).parent
        # Hundreds of files share a few folders.
        self._resolved = cache(Path.resolve)

    def matching(self, glob: str) -> Iterator[File]:
        # As in a shell, a wildcard skips hidden files, such as an editor's. Path.glob would not.
        for found in sorted(find(glob.replace("[", "[[]"), root_dir=self.folder)):  # noqa: PTH207
            path = self.folder / found
            try:
                yield self._file(path)
            except OSError as error:
                raise FileError(Problem(f"cannot read it: {error.strerror}", file=str(path))) from None

    def _file(self, path: Path) -> File:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            real, mode = Path(os.path.realpath(path)), path.stat().st_mode
        else:
            real = self._resolved(path.parent) / path.name
        inside = self._resolved(self.folder).parts
        if real.parts[: len(inside)] != inside:
            raise FileError(Problem(OUTSIDE, file=str(path)))
        if not stat.S_ISREG(mode):
            raise FileError(Problem(NO_FILE, file=str(path)))
        return File(str(path), content_of(path), str(real))
