"""`migwarden report`."""

import csv
import os
import sys
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from migwarden.cli import options
from migwarden.errors import UserError, printable

if TYPE_CHECKING:
    from migwarden.reports.history.report import Report

_MOST_GAPS = 10
_MEASURES = {"gpu_hours": "GPU-hours", "slice_hours": "slice-hours", "cost": "cost"}


class By(StrEnum):
    PROJECT = "project"
    DEPARTMENT = "department"
    PROFILE = "profile"


class Output(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def report(
    prometheus: Annotated[
        str,
        typer.Option(metavar="URL", help="The Prometheus that scrapes migwarden. It gets $PROMETHEUS_TOKEN, if set."),
    ],
    first: Annotated[str, typer.Option("--from", metavar="DATE", help="The first day in UTC, or an RFC 3339 time.")],
    last: Annotated[str, typer.Option("--to", metavar="DATE", help="The last day in UTC, or an RFC 3339 time.")],
    by: Annotated[By, typer.Option(help="What each row is about.")] = By.PROJECT,
    label: Annotated[
        list[str] | None,
        typer.Option("--label", "-l", metavar="KEY=VALUE", help="Read only series with this label, to pick a cluster."),
    ] = None,
    policy: options.Policy = None,
    output: Annotated[Output, options.OUTPUT] = Output.TABLE,
) -> None:
    """Show the GPU-hours and slice-hours that were granted, used and borrowed.

    It shows their cost too if the policy has prices. The exit status is 1 if Prometheus' data has gaps.
    """
    import asyncio

    from migwarden.cli import terminal
    from migwarden.cluster.prometheus import connect
    from migwarden.policy import values
    from migwarden.reports.history import hours
    from migwarden.reports.history import report as totals

    start, end, now = values.start_of(_moment("--from", first)), values.end_of(_moment("--to", last)), datetime.now(UTC)
    if start >= min(end, now):
        raise UserError(f"--from {first} is {'in the future' if start < end else f'not before --to {last}'}.")
    prices = options.load(policy).policy.prices if options.has_policy(policy) else {}
    only = options.labels(label)

    async def read() -> hours.Hours:
        async with connect(prometheus, os.environ.get("PROMETHEUS_TOKEN", "").strip()) as source:
            since, until, latest = (round(moment.timestamp() * 1000) for moment in (start, end, now))
            return await hours.read(source, since, until, latest, only)

    with terminal.progress("Asking Prometheus"):
        found = totals.report(asyncio.run(read()), by, prices)
    if output is Output.JSON:
        terminal.as_json(found)
    else:
        (_as_csv if output is Output.CSV else _as_table)(found, totals.KEYS[by])
    _say_what_is_missing(found)
    raise typer.Exit(int(bool(found.gaps)))


def _moment(option: str, written: str) -> str:
    from migwarden.policy import values

    try:
        moment = values.moment(written)
        if values.start_of(moment).year < 2000:
            raise ValueError(f"{moment} is before there was any Prometheus")
    except ValueError as error:
        raise UserError(printable(f"{option}: {error}")) from None
    return moment


def _as_table(found: "Report", keys: tuple[str, ...]) -> None:
    from migwarden.cli.terminal import Cell, say, table
    from migwarden.policy.values import spell_moment

    say(f"From {spell_moment(found.start)} until {spell_moment(found.end)}, in UTC", "bold")
    if not found.rows:
        say("No GPU was granted or used.")
        return
    states = [state for state, figure in found.rows[0].gpu_hours.items() if figure is not None]
    rows: list[list[Cell]] = []
    for row in found.rows:
        measures = {words: own for key, words in _MEASURES.items() if (own := getattr(row, key)) and any(own.values())}
        for number, (words, own) in enumerate(measures.items()):
            names = [""] * len(keys) if number else [name or "(none)" for name in row.names.values()]
            rows.append([*names, words, *(f"{own[state]:,.2f}" for state in states)])
    table([header.capitalize() for header in (*keys, "measure", *states)], rows, wraps=0, numbers=len(states))


def _as_csv(found: "Report", keys: tuple[str, ...]) -> None:
    from migwarden.reports.history.report import STATES

    columns = [(measure, state) for measure in _MEASURES for state in STATES]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*keys, *map("_".join, columns), "hours_without_data"])
    for row in found.rows:
        figures = ((getattr(row, measure) or {}).get(state) for measure, state in columns)
        writer.writerow([*map(_no_formula, row.names.values()), *figures, found.hours_without_data])


def _no_formula(name: str) -> str:
    return "'" * name.lstrip().startswith(("=", "+", "-", "@")) + printable(name)


def _say_what_is_missing(found: "Report") -> None:
    from migwarden.cli.terminal import note
    from migwarden.policy.values import spell_moment

    if found.unpriced:
        note(f"The cost leaves out what has no entry under `prices`: {', '.join(found.unpriced)}.")
    if found.gaps:
        note(f"Prometheus has no data for {found.hours_without_data:,} hours of this time, so the figures lack those:")
        longest = sorted(found.gaps, key=lambda gap: gap.start - gap.end)[:_MOST_GAPS]
        for gap in sorted(longest, key=lambda gap: gap.start):
            note(f"  from {spell_moment(gap.start)} until {spell_moment(gap.end)}")
        if more := len(found.gaps) - len(longest):
            note(f"  and {more} shorter gaps; -o json has them all")
