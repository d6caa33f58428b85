"""A policy's files as one document, of which every part knows the file and line that it came from."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from pydantic import TypeAdapter, ValidationError

from migwarden.policy import values
from migwarden.policy.checks import shape
from migwarden.policy.model import TEAM_FILE_KEYS, TEAM_PROJECT_KEYS, Version
from migwarden.problems import FileError, KeyPath, PolicyError, Problem, dotted, unknown
from migwarden.yamlio.reading import MAX_BYTES, Document, Reader, read_documents

_GLOBS = TypeAdapter[list[str]](values.FileGlobs)
_VERSION = TypeAdapter[int](Version)


class File(NamedTuple):
    # As people would name it.
    name: str
    content: bytes
    # The same for every link to one file.
    identity: str = ""


class Folder(Protocol):
    """The folder of a policy's own file."""

    def matching(self, glob: str) -> Iterable[File]:
        """In order of name. Raises FileError for one that cannot be read, or lies outside."""


class Origin(NamedTuple):
    file: str
    document: Document
    # The key or index that it has there.
    step: str | int
    department: str


@dataclass
class Sources:
    """Without a `document`, the policy was built in a program and has no places."""

    data: Any
    main: File | None = None
    document: Document | None = None
    # With the department that includes each.
    included: dict[File, str] = field(default_factory=dict)
    # Each department's `include`. `data` has none, so a policy that was loaded needs no file any more.
    globs: dict[str, list[str]] = field(default_factory=dict)
    # For what came from an included file, by its path in `data`, such as ("projects", "vision") or ("loans", 3).
    origins: dict[KeyPath, Origin] = field(default_factory=dict)
    # Those that were found in reading.
    problems: list[Problem] = field(default_factory=list)

    @property
    def identities(self) -> set[str]:
        return {file.identity for file in (self.main, *self.included) if file}

    def located(self, problems: Iterable[Problem]) -> list[Problem]:
        """Each with its file, its line and its path there, and the place of its other half."""
        found = []
        for problem in dict.fromkeys(problems):
            file, line, path = (problem.file, problem.line, problem.path) if problem.file else self._place(problem.path)
            message = problem.message
            if problem.other:
                other_file, other_line, other = self._place(problem.other)
                place = f", line {other_line}" if other_file == file else f", {other_file}:{other_line}"
                message += f" (see {dotted(other)}{place if other_line else ''})"
            found.append(replace(problem, message=message, path=path, file=file, line=problem.line or line))
        own = self.main and self.main.name
        return sorted(found, key=lambda problem: (problem.file != own, problem.file or "", problem.line or 0))

    def _place(self, path: KeyPath) -> tuple[str | None, int | None, KeyPath]:
        if origin := self.origins.get(path[:2]):
            there = (path[0], origin.step, *path[2:])
            return origin.file, origin.document.line_of(there), there
        return (
            (self.main.name, self.document.line_of(path), path) if self.main and self.document else (None, None, path)
        )


def read(main: File, folder: Folder | None) -> Sources:
    """Raises PolicyError if a file cannot be read or put in its place. Without a folder, `include` is left as it is."""
    reader = Reader(MAX_BYTES)
    try:
        document = _one_document(main, reader)
    except FileError as error:
        raise PolicyError([error.problem]) from None
    if document is None:
        raise PolicyError([Problem("the policy is empty; it starts with `version: 1`", file=main.name, line=1)])
    sources = Sources(document.value, main, document, problems=list(document.duplicates))
    # The checks that follow would only complain of the projects that are missing for these.
    if folder and (problems := list(_Merger(sources, main, folder, reader).problems())):
        raise PolicyError(sources.located(problems))
    return sources


def _one_document(file: File, reader: Reader) -> Document | None:
    try:
        documents = read_documents(file.content, reader)
    except FileError as error:
        raise FileError(replace(error.problem, file=file.name)) from None
    if len(documents) > 1:
        second = "a policy is one document, and this is a second"
        raise FileError(Problem(second, file=file.name, line=documents[1].line))
    return documents[0] if documents else None


def _section(data: Any, key: str, kind: type) -> Any:
    """A copy, since an alias may stand for it elsewhere. None if it is of another kind, which the model reports."""
    written = data.get(key)
    return kind() if written is None else copy.copy(written) if isinstance(written, kind) else None


class _Merger:
    def __init__(self, sources: Sources, main: File, folder: Folder, reader: Reader) -> None:
        self._sources, self._folder, self._reader = sources, folder, reader
        self._size = len(main.content)
        # The `include` that has each file. The policy's own has none.
        self._included_by: dict[str, KeyPath] = {main.identity: ()}

    def problems(self) -> Iterator[Problem]:
        """Merges the included files into the sources' data."""
        data = self._sources.data
        departments = (_section(data, "departments", dict) if isinstance(data, dict) else None) or {}
        including = {
            name: own for name, own in departments.items() if isinstance(own, dict) and own.get("include") is not None
        }
        if not including:
            return
        self._sources.data = data = copy.copy(data)
        data["departments"] = departments
        self._projects, self._loans = _section(data, "projects", dict), _section(data, "loans", list)
        for name, department in including.items():
            departments[name] = copy.copy(department)
            yield from self._include(name, departments[name].pop("include"))
        data.update({key: own for key, own in (("projects", self._projects), ("loans", self._loans)) if own})

    def _include(self, department: str, written: Any) -> Iterator[Problem]:
        place = ("departments", department, "include")
        try:
            globs = self._sources.globs[department] = _GLOBS.validate_python(written)
        except ValidationError as failure:
            yield from (
                replace(own, path=place) if isinstance(written, str) else own for own in shape.explained(failure, place)
            )
            return
        for index, glob in enumerate(globs):
            entry, count = place if isinstance(written, str) else (*place, index), 0
            try:
                for file in self._folder.matching(glob):
                    count += self._included_by.get(file.identity) != ()
                    yield from self._file(file, department, place)
            except FileError as error:
                yield Problem(f"{error.problem.file}: {error.problem.message}", entry)
            else:
                if not count:
                    yield Problem(f'"{glob}" matches no file in the policy\'s folder, other than the policy', entry)

    def _file(self, file: File, department: str, place: KeyPath) -> Iterator[Problem]:
        if (earlier := self._included_by.get(file.identity)) is not None:
            if earlier not in ((), place):
                yield Problem(f"{file.name} is included by two departments", place, other=earlier)
            return
        self._included_by[file.identity], self._sources.included[file] = place, department
        self._size += len(file.content)
        if self._size > MAX_BYTES:
            limit = f"with this file, the policy is larger than the limit of {MAX_BYTES // 2**20} MiB"
            raise FileError(Problem(limit, file=file.name))
        try:
            document = _one_document(file, self._reader)
        except FileError as error:
            yield error.problem
            return
        if document is None:
            empty = "this file is empty; if it is to have no projects, write `projects: {}`"
            self._sources.problems.append(Problem(empty, severity="warning", file=file.name, line=1))
        else:
            self._sources.problems += (replace(problem, file=file.name) for problem in document.duplicates)
            for problem in self._take(Origin(file.name, document, "", department)):
                yield replace(problem, file=file.name, line=document.line_of(problem.path))

    def _take(self, origin: Origin) -> Iterator[Problem]:
        written = origin.document.value
        if not isinstance(written, dict):
            yield Problem("an included file is a mapping with `projects`, and perhaps `loans`")
            return
        yield from _other_keys(written)
        projects, loans = _section(written, "projects", dict), _section(written, "loans", list)
        if projects is None:
            yield Problem("expected a mapping of projects by name", ("projects",))
        if loans is None:
            yield Problem("expected a list of loans", ("loans",))
        for name, project in projects.items() if projects and self._projects is not None else ():
            yield from self._take_project(Origin(origin.file, origin.document, name, origin.department), name, project)
        for index, loan in enumerate(loans) if loans and self._loans is not None else ():
            self._sources.origins["loans", len(self._loans)] = origin._replace(step=index)
            self._loans.append(loan)

    def _take_project(self, origin: Origin, name: str, project: Any) -> Iterator[Problem]:
        path = ("projects", name)
        if name in self._projects:
            yield Problem("this project is defined twice", path, other=path)
            return
        project = {} if project is None else copy.copy(project)
        if isinstance(project, dict):
            for key in project:
                if key not in TEAM_PROJECT_KEYS:
                    yield Problem(_not_here(key, shape.keys_of("projects"), TEAM_PROJECT_KEYS[:-1]), (*path, key))
            if project.setdefault("department", origin.department) != origin.department:
                message = f'this file\'s projects belong to the department "{origin.department}"; remove this key'
                yield Problem(message, (*path, "department"))
        self._projects[name], self._sources.origins[path] = project, origin


def _other_keys(written: dict[str, Any]) -> Iterator[Problem]:
    for key, value in written.items():
        if key == "version":
            try:
                _VERSION.validate_python(value)
            except ValidationError as failure:
                yield from shape.explained(failure, (key,))
        elif key not in TEAM_FILE_KEYS:
            yield Problem(_not_here(key, shape.keys_of(), TEAM_FILE_KEYS), (key,))


def _not_here(key: str, in_a_policy: Iterable[str], allowed: tuple[str, ...]) -> str:
    if key not in in_a_policy:
        return unknown("key", key, allowed)
    return f'only the policy\'s own file may set "{key}"; an included file may set {", ".join(allowed)}'
