"""From the whole policy to what each of its files holds."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from migwarden.console.versions import FILE, Version
from migwarden.policy.model import TEAM_FILE_KEYS, TEAM_PROJECT_KEYS
from migwarden.problems import KeyPath, PolicyError, Problem, unknown

Data = dict[str, Any]


class Placement:
    """A project or loan goes to the `file` that it names, or else stays where it is. A new one goes where it fits.

    `wanted` need not be valid: what has the wrong shape goes to the policy's own file, whose checks then report it.
    `misfits` are new ones that an included file has turned out not to take.
    """

    def __init__(self, old: Version, wanted: Data, misfits: Collection[KeyPath] = ()) -> None:
        self._old, self._own, self._misfits = old, old.main.name, misfits
        self.documents: dict[str, Data] = {name: {} for name in old.files} | {self._own: dict(wanted)}
        # By a path in `wanted`, its file and its key or index there.
        self.places: dict[KeyPath, tuple[str, str | int]] = {}
        # The new ones for which an included file was chosen here.
        self.chosen: set[KeyPath] = set()
        # By a path in `wanted` that changes its file, the path that it had in the old version.
        self.moved: dict[KeyPath, KeyPath] = {}
        self._keep_sections(wanted)
        if isinstance(projects := wanted.get("projects"), dict):
            for name, project in projects.items():
                self._place_project(name, project)
        if isinstance(loans := wanted.get("loans"), list):
            self._place_loans(loans)

    @property
    def loan_numbers(self) -> dict[tuple[str, str | int], int]:
        return {place: int(path[1]) for path, place in self.places.items() if path[0] == "loans"}

    def _keep_sections(self, wanted: Data) -> None:
        """Each file keeps the sections that it has, even if they end up empty, and gains one only to fill it."""
        own, sources = self.documents[self._own], self._old.loaded.sources
        for section, kind in zip(TEAM_FILE_KEYS, (dict, list), strict=True):
            if isinstance(wanted.get(section), kind):
                own[section] = kind()
                if sources.included and sources.document and section not in sources.document.value:
                    del own[section]
            for file in {origin.file for path, origin in sources.origins.items() if path[0] == section}:
                self.documents[file][section] = kind()

    def _place_project(self, name: str, project: Any) -> None:
        path = ("projects", name)
        before = path if name in self._old.data.get("projects", ()) else None
        file = self._file_for(path, project, before, partial(self._team_of, name, project))
        origin = self._old.loaded.sources.origins.get(path)
        names_it = origin and origin.file == file and "department" in (origin.document.value["projects"][name] or ())
        implied = (FILE,) if file == self._own or names_it else (FILE, "department")
        self.documents[file].setdefault("projects", {})[name] = _without(project, implied)
        self.places[path] = (file, name)

    def _team_of(self, name: str, project: Data) -> str | None:
        """Of its department's files, the one with the longest name that is part of the project's, or the first."""
        if not project.keys() <= {FILE, *TEAM_PROJECT_KEYS}:
            return None
        files = [file for file, whose in self._old.departments.items() if whose == project.get("department")]
        stems = {file: PurePosixPath(file).stem for file in files}
        return max(files, key=lambda file: len(stems[file]) * (stems[file] in name), default=None)

    def _place_loans(self, loans: list[Any]) -> None:
        earlier = dict(_continued(self._old.data.get("loans", []), loans))
        files = {
            index: self._file_for(("loans", index), loan, earlier.get(index), partial(self._file_of_receiver, loan))
            for index, loan in enumerate(loans)
        }
        # One that comes from another file goes last, so that the others keep their lines.
        for index in sorted(files, key=lambda index: ("loans", index) in self.moved):
            own = self.documents[files[index]].setdefault("loans", [])
            self.places["loans", index] = (files[index], len(own))
            own.append(_without(loans[index], (FILE,)))

    def _file_of_receiver(self, loan: Data) -> str | None:
        place = self.places.get(("projects", str(loan.get("to"))))
        return place[0] if place and place[0] != self._own else None

    def _file_for(self, path: KeyPath, entry: Any, before: KeyPath | None, fitting: Callable[[], str | None]) -> str:
        home = self._old.file_of(before) if before else None
        if not isinstance(entry, dict):
            return home or self._own
        if (named := entry.get(FILE)) is not None:
            if str(named) not in self.documents:
                raise PolicyError([Problem(unknown("file", str(named), self.documents), (*path, FILE))])
            if before and named != home:
                self.moved[path] = before
            return str(named)
        if home is None and path not in self._misfits and (home := fitting()):
            self.chosen.add(path)
        return home or self._own


def _without(entry: Any, keys: Collection[str]) -> Any:
    if isinstance(entry, dict) and any(key in entry for key in keys):
        return {key: value for key, value in entry.items() if key not in keys}
    return entry


def _continued(old: list[Data], new: list[Any]) -> Iterator[tuple[int, KeyPath]]:
    """Loans have no names. For those of `new` that were there before, their index and their old path."""
    left = dict(enumerate(old))
    unmatched = {index: loan for index, loan in enumerate(new) if isinstance(loan, dict)}
    terms = ("to", "from", "gpus", "start", "until", "reason")
    for keys in ((*terms, FILE), terms, ("to", "from", FILE), ("to", "from"), ("reason", "until")):
        alike: dict[str, list[int]] = {}
        for index, loan in left.items():
            alike.setdefault(repr([loan.get(key) for key in keys]), []).append(index)
        for index, loan in list(unmatched.items()):
            if found := alike.get(repr([loan.get(key) for key in keys])):
                del left[found[0]], unmatched[index]
                yield index, ("loans", found.pop(0))
