"""From edits to a checked new version of the policy's files, and its diff."""

import difflib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from migwarden.console.placement import Data, Placement
from migwarden.console.versions import FILE, Version, renumbered
from migwarden.problems import KeyPath, PolicyError, Problem
from migwarden.yamlio.carrying import carried
from migwarden.yamlio.edits import Edit, applied, decode, edited


@dataclass(frozen=True)
class Outcome:
    old: Version
    new: Version
    # With the paths that the edits give things. Saving may put the loans in another order.
    problems: list[Problem]

    @property
    def is_valid(self) -> bool:
        return all(problem.severity != "error" for problem in self.problems)

    @property
    def files(self) -> list[str]:
        return [] if self.new is self.old else [file.name for file in self.new.edited]

    def diff(self) -> str:
        contents = {file.name: file.content for file in self.new.edited}
        return "".join(
            diff(decode(self.old.files[name].content)[0], decode(contents[name])[0], name) for name in self.files
        )


def changed(old: Version, edits: Sequence[Edit]) -> Outcome:
    """Raises PolicyError for edits that cannot be written. What can be written may still be no valid policy."""
    if not edits:
        return Outcome(old, old, old.warnings)
    asked = repr([(edit.op, edit.path, edit.value, "value" in edit.model_fields_set) for edit in edits])
    # Every page asks about the same draft, most of them twice at once.
    with old.editing:
        known: Outcome | None = old.last_edited.get(asked)
        # A new `include` reads files that the old version does not follow.
        if known is None or not (known.new is old or known.new.listings.are_on_disk(known.new.listings.read)):
            known = _fitted(old, applied(old.data, edits))
            old.last_edited = {asked: known}
        return known


def validly_changed(old: Version, edits: Sequence[Edit]) -> Outcome:
    outcome = changed(old, edits)
    if not outcome.is_valid:
        raise PolicyError(outcome.problems)
    return outcome


def _fitted(old: Version, wanted: Data) -> Outcome:
    """The policy's checks say what an included file may hold. A new entry that they refuse there goes to its own."""
    if "version" not in wanted:
        raise PolicyError([Problem("this key is required", ("version",))])
    misfits: set[KeyPath] = set()
    while True:
        placement = Placement(old, wanted, misfits)
        contents = dict(_contents(old, placement))
        new = old.with_contents(contents) if contents else old
        problems = renumbered(new.problems_in_files, placement.loan_numbers)
        if new.is_valid:
            problems += _unmet(old, new, wanted, placement)
            problems += dropped_files(old, new)
        refused = placement.chosen & {problem.path[:2] for problem in problems if problem.severity == "error"}
        if not refused:
            return Outcome(old, new, problems)
        misfits |= refused


def _contents(old: Version, placement: Placement) -> Iterator[tuple[str, bytes]]:
    """Of the files that change."""
    before = Placement(old, old.data)
    for name, file in old.files.items():
        understood, wanted = before.documents[name], placement.documents[name]
        # As JSON, since Python takes true for 1.
        if json.dumps(understood) == json.dumps(wanted):
            continue
        try:
            content = edited(file.content, understood, wanted)
            for path, old_path in placement.moved.items():
                (source, old_step), (target, step) = before.places[old_path], placement.places[path]
                if target == name:
                    section = str(path[0])
                    if moved := carried(old.files[source].content, (section, old_step), content, (section, step)):
                        # Those lines say what it was before the edits.
                        was = Edit(path=[section, step], value=before.documents[source][section][old_step])
                        content = edited(moved, applied(wanted, [was]), wanted)
        except PolicyError as error:
            placed = (replace(problem, file=name) for problem in error.problems)
            raise PolicyError(renumbered(placed, placement.loan_numbers)) from None
        if content != file.content:
            yield name, content


def _unmet(old: Version, new: Version, wanted: Data, placement: Placement) -> Iterator[Problem]:
    """What was asked for, and would not hold though the files are valid."""
    for name in (file.name for file in new.edited if new is not old and file.name not in new.files):
        message = f"these edits change {name}, and also take it out of the policy; save one change before the other"
        for path in [path for path in placement.chosen if placement.places[path][0] == name] or [()]:
            yield Problem(message, path)
    for path, (file, step) in placement.places.items():
        if path[0] == "projects" and (whose := new.departments.get(file)):
            # A file that passes to another department takes its projects along.
            allowed = (whose, old.departments[file]) if old.file_of(path) == file else (whose,)
            if (wanted["projects"][step] or {}).get("department", whose) not in allowed:
                message = f'{file} holds only projects of the department "{whose}"; give this one another file'
                yield Problem(message, (*path, "department"))


def dropped_files(old: Version, new: Version) -> Iterator[Problem]:
    for name, department in old.departments.items():
        if name not in new.files:
            lost = [project for project, own in old.data.get("projects", {}).items() if own[FILE] == name]
            message = f"{name} is no longer included, so the policy loses its projects: {', '.join(lost) or 'none'}"
            yield Problem(message, ("departments", department, "include"), "warning")


def leftovers(old: Version, edits: Sequence[Edit]) -> Iterator[Problem]:
    """What still names a project that the edits remove. They need not be valid: a leftover may be the error."""
    new = applied(old.data, edits)
    projects, exceptions = new.get("projects") or {}, new.get("exceptions")
    if not isinstance(projects, dict) or not isinstance(exceptions, list):
        return
    removed = old.resolver.policy.projects.keys() - projects.keys()
    for index, exception in enumerate(exceptions):
        match exception:
            case {"namespace": str(name), "rule": rule, "until": until} if name in removed:
                lifts = f"this exception still lifts the {rule} rule in its namespace until {until}"
                yield Problem(f'the project "{name}" is removed, but {lifts}', ("exceptions", index), "warning")


def diff(before: str, after: str, name: str) -> str:
    if before == after:
        return ""
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    return "".join(f"{line}\n" for line in difflib.unified_diff(old, new, name, name, lineterm=""))
