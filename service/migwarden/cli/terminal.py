"""Prints tables, JSON and progress. No string is interpreted as markup, or reaches the terminal as control codes."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn
from rich.table import Table
from rich.text import Text

from migwarden.errors import printable

Cell = str | int | Text

# Nobody reads a longer table, and rich takes seconds to lay out thousands of rows.
MOST_ROWS = 200
# The width for a pipe or a log, so that a message stays on one line and grep finds it.
_UNWRAPPED = 4000
_NARROWEST = 12


def _console(*, stderr: bool = False) -> Console:
    wraps = (sys.stderr if stderr else sys.stdout).isatty() or "COLUMNS" in os.environ
    return Console(stderr=stderr, width=None if wraps else _UNWRAPPED, markup=False, emoji=False, highlight=False)


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def lines(texts: Iterable[Text]) -> Text:
    return Text("\n").join(texts)


def say(words: str = "", style: str = "", *, stderr: bool = False) -> None:
    _console(stderr=stderr).print(text(words, style))


def line(drawn: Text) -> None:
    _console().print(drawn)


def each_line(many: Iterable[Text]) -> None:
    """Thousands of lines that need no layout."""
    if sys.stdout.isatty():
        _console().print(lines(many), soft_wrap=True)
    else:
        print("\n".join(own.plain for own in many))


def note(words: str) -> None:
    say(words, "yellow", stderr=True)


def table(
    headers: Sequence[str], rows: Sequence[Sequence[Cell]], *, wraps: int = -1, numbers: int = 0, spaced: bool = False
) -> None:
    """The column at index `wraps` wraps first. The last `numbers` columns are right-aligned. No cell is truncated."""
    console = _console()
    cells = [[cell if isinstance(cell, Text) else text(str(cell)) for cell in row] for row in rows[:MOST_ROWS]]
    widths = [max(len(header), *(row[index].cell_len for row in cells)) for index, header in enumerate(headers)]
    left = console.width - sum(widths) + widths[wraps] - 2 * (len(headers) - 1)
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, leading=spaced)
    for index, header in enumerate(headers):
        grid.add_column(
            header,
            justify="right" if index >= len(headers) - numbers else "left",
            overflow="fold",
            no_wrap=left >= _NARROWEST and index != wraps % len(headers),
        )
    for row in cells:
        grid.add_row(*row)
    with console.capture() as captured:
        console.print(grid)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
    if len(rows) > MOST_ROWS:
        say(f"... and {len(rows) - MOST_ROWS} more; -o json has them all.", "dim")


def as_json(data: Any) -> None:
    # json.dumps escapes all but ASCII, so no text from a manifest reaches the terminal as a control code.
    print(msgspec.json.format(json.dumps(data, default=msgspec.to_builtins, check_circular=False)))


@contextmanager
def progress(doing: str) -> Iterator[Callable[[str, int, int | None], None]]:
    """Show a progress bar, on a terminal only. Yields a function that updates it: update(description, done, total)."""
    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    shown = sys.stderr.isatty()
    with Progress(
        *columns, console=_console(stderr=True), transient=True, disable=not shown, redirect_stdout=False
    ) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda now, done, total: bar.update(task, description=now, completed=done, total=total)
