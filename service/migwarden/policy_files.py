"""A policy's file, and the folder from which it includes others."""

import os
import stat
from collections.abc import Iterator
from glob import glob as find
from pathlib import Path

from migwarden.policy.sources import File
from migwarden.problems import FileError, PolicyError, Problem
from migwarden.yamlio.reading import MAX_BYTES

OUTSIDE = "it is a link that leaves the policy's folder"
NO_FILE = "it is not a file; to include the files in a folder, add /*.yaml"


def policy_file(path: Path | str) -> File:
    try:
        return File(str(path), _content(path), os.path.realpath(path))
    except OSError as error:
        raise PolicyError([Problem(f"cannot read the policy: {error.strerror}", file=str(path))]) from None


def _content(path: Path | str) -> bytes:
    with Path(path).open("rb") as file:
        # read(n) allocates n bytes at once, so ask for the file's size. A pipe reports a size of 0.
        return file.read(min(os.fstat(file.fileno()).st_size or MAX_BYTES, MAX_BYTES) + 1)


def followed(policy: Path) -> Path:
    """What a link to a policy includes is found beside the policy itself."""
    return policy.resolve() if policy.is_symlink() else policy


class Disk:
    def __init__(self, policy: Path | str) -> None:
        self.folder = followed(Path(policy)).parent

    def matching(self, glob: str) -> Iterator[File]:
        inside = os.path.join(os.path.realpath(self.folder), "")  # noqa: PTH118 - pathlib drops the last separator.
        # As in a shell, a wildcard skips hidden files, such as an editor's. Path.glob would not.
        for found in sorted(find(glob.replace("[", "[[]"), root_dir=self.folder)):  # noqa: PTH207
            path = self.folder / found
            real = os.path.realpath(path)
            if not real.startswith(inside):
                raise FileError(Problem(OUTSIDE, file=str(path)))
            try:
                if not stat.S_ISREG(path.stat().st_mode):
                    raise FileError(Problem(NO_FILE, file=str(path)))
                content = _content(real)
            except OSError as error:
                raise FileError(Problem(f"cannot read it: {error.strerror}", file=str(path))) from None
            yield File(str(path), content, real)
