"""What each glob of `include` matched when it was read, so that a later change on disk can be noticed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from migwarden.policy.sources import File
from migwarden.policy_files import Disk
from migwarden.problems import FileError, Problem
from migwarden.yamlio.reading import MAX_BYTES


class Listing(NamedTuple):
    # Named from the policy's folder.
    files: tuple[File, ...]
    # Why the file after those could not be read.
    problem: Problem | None = None


class Listings:
    """A `Folder` that reads each glob once, and has the `edited` files in place of those on disk."""

    def __init__(self, disk: Disk, earlier: Mapping[str, Listing] | None = None, edited: Iterable[File] = ()) -> None:
        self.disk = disk
        self._earlier = earlier or {}
        self._edited = {file.identity: file.content for file in edited}
        # What the policy was given, and what of that had to be read from disk.
        self.given: dict[str, Listing] = {}
        self.read: dict[str, Listing] = {}

    def matching(self, glob: str) -> Iterator[File]:
        if glob not in self._earlier and glob not in self.read:
            self.read[glob] = self._on_disk(glob)
        files, problem = self._earlier.get(glob) or self.read[glob]
        files = tuple(file._replace(content=self._edited.get(file.identity, file.content)) for file in files)
        self.given[glob] = Listing(files, problem)
        yield from files
        if problem:
            raise FileError(problem)

    def are_on_disk(self, listings: Mapping[str, Listing]) -> bool:
        return all(self._on_disk(glob) == listing for glob, listing in listings.items())

    def _on_disk(self, glob: str) -> Listing:
        files, size = [], 0
        try:
            for file in self.disk.matching(glob):
                files.append(file._replace(name=self._inside(file.name)))
                size += len(file.content)
                # The policy is refused by now, and the folder may hold any amount more.
                if size > MAX_BYTES:
                    break
        except FileError as error:
            return Listing(tuple(files), replace(error.problem, file=self._inside(str(error.problem.file))))
        return Listing(tuple(files))

    def _inside(self, name: str) -> str:
        """A name that is not UTF-8 could not be sent as JSON. Files are written by their identity, not by this."""
        return Path(name).relative_to(self.disk.folder).as_posix().encode(errors="backslashreplace").decode()
