"""A policy's files at one moment, and what they mean."""

import hashlib
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from migwarden.console.listings import Listings
from migwarden.errors import UserError
from migwarden.policy.resolver import Resolver
from migwarden.policy.sources import File
from migwarden.problems import KeyPath, PolicyError, Problem
from migwarden.validation import Loaded, read_policy

# Where a policy includes files, the API gives each project and loan this further key. No file holds it.
FILE = "file"
# A loan's index in the whole policy, by its file and its index there.
LoanNumbers = Mapping[tuple[str, str | int], int]


class BrokenFileError(UserError):
    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("The policy file has errors. Fix them in an editor; the console follows the file.")
        self.problems = problems


class Version:
    """Files are named from the policy's folder."""

    def __init__(self, main: File, listings: Listings, edited: Sequence[File] = ()) -> None:
        self.main, self.listings = main, listings
        # The files that differ from those of the version that this one was made from.
        self.edited = edited
        # The last edits that were tried on it, and what came of them.
        self.last_edited: dict[str, Any] = {}
        self.editing = threading.Lock()
        self._loaded: Loaded | None = None
        try:
            self._loaded = read_policy(main, listings)
        except PolicyError as error:
            self.problems_in_files = error.problems
        else:
            self.problems_in_files = self._loaded.warnings

    def with_contents(self, contents: Mapping[str, bytes]) -> "Version":
        """`contents` are by the names of `files`."""
        edited = {name: self.files[name]._replace(content=content) for name, content in contents.items()}
        listings = Listings(self.listings.disk, self.listings.given, edited.values())
        return Version(edited.get(self.main.name, self.main), listings, [*edited.values()])

    @cached_property
    def etag(self) -> str:
        """Of the bytes, not the meaning: a comment that was added meanwhile must not be lost either."""
        digest = hashlib.sha256(self.main.content)
        for file in (file for listing in self.listings.given.values() for file in listing.files):
            digest.update(repr((file.name, len(file.content))).encode() + file.content)
        return f'"{digest.hexdigest()[:32]}"'

    @property
    def is_valid(self) -> bool:
        return self._loaded is not None

    @property
    def loaded(self) -> Loaded:
        if self._loaded is None:
            raise BrokenFileError(self.problems_in_files)
        return self._loaded

    @property
    def resolver(self) -> Resolver:
        return self.loaded.resolver

    @cached_property
    def files(self) -> dict[str, File]:
        """The policy's own comes first."""
        return {file.name: file for file in (self.main, *self.loaded.sources.included)}

    @cached_property
    def departments(self) -> dict[str, str]:
        """By the name of an included file, the one that includes it."""
        return {file.name: department for file, department in self.loaded.sources.included.items()}

    def file_of(self, path: KeyPath) -> str:
        origin = self.loaded.sources.origins.get(path)
        return origin.file if origin else self.main.name

    @cached_property
    def data(self) -> dict[str, Any]:
        """The whole policy, as the API shows it."""
        data, sources = self.loaded.policy.as_written(), self.loaded.sources
        for name, globs in sources.globs.items():
            data["departments"][name]["include"] = globs
        if sources.included:
            for name, project in data.get("projects", {}).items():
                project[FILE] = self.file_of(("projects", name))
            for index, loan in enumerate(data.get("loans", ())):
                loan[FILE] = self.file_of(("loans", index))
        return data

    @cached_property
    def warnings(self) -> list[Problem]:
        """With their paths in `data`."""
        origins, numbers = self.loaded.sources.origins, {}
        for index in range(len(self.loaded.policy.loans)):
            origin = origins.get(("loans", index))
            numbers[(origin.file, origin.step) if origin else (self.main.name, index)] = index
        return renumbered(self.problems_in_files, numbers)


def renumbered(problems: Iterable[Problem], numbers: LoanNumbers) -> list[Problem]:
    """From paths within each file to paths in the whole policy. Only those of loans differ."""

    def whole(problem: Problem) -> KeyPath:
        match problem.path:
            case ("loans", int(index), *rest):
                number = numbers.get((str(problem.file), index))
                return ("loans",) if number is None else ("loans", number, *rest)
        return problem.path

    return [replace(problem, path=whole(problem)) for problem in problems]
