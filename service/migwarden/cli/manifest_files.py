"""The files that `check` was given, or that are in the folders it was given."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from migwarden.check.manifests import MAX_BYTES
from migwarden.policy_files import content_of
from migwarden.problems import Problem

_SUFFIXES = (".yaml", ".yml", ".json")


def read(given: list[Path], of_the_policy: set[str]) -> tuple[list[tuple[str, bytes]], list[Problem]]:
    """The name and the content of each file, and why the others cannot be read.

    `of_the_policy` are the real paths of files that are no manifests, although a pre-commit hook passes them too.
    """
    files, sources = [], []
    problems: list[Problem] = []
    for path in given:
        if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises where it may not look.
            files += [] if os.path.realpath(path) in of_the_policy else [path]
        elif found := [file for file in _walk(path, problems) if os.path.realpath(file) not in of_the_policy]:
            files += found
        else:
            problems.append(Problem(f"this folder has no manifest ({', '.join(_SUFFIXES)}).", file=str(path)))
    for path in dict.fromkeys(files):
        try:
            sources.append(_source(path))
        except OSError as error:
            problems.append(_problem(path, error))
    return sources, problems


def _problem(path: Path | str, error: OSError) -> Problem:
    return Problem(f"cannot read it: {error.strerror}", file=str(path))


def _walk(folder: Path, problems: list[Problem]) -> Iterator[Path]:
    for parent, folders, files in os.walk(
        folder, onerror=lambda error: problems.append(_problem(error.filename, error))
    ):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        visible = (name for name in sorted(files) if not name.startswith("."))
        yield from (Path(parent, name) for name in visible if name.lower().endswith(_SUFFIXES))


def _source(path: Path) -> tuple[str, bytes]:
    if str(path) == "-":
        return "<stdin>", sys.stdin.buffer.read(MAX_BYTES + 1)
    return str(path), content_of(path, MAX_BYTES)
