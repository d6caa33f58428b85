"""Read from Prometheus for how many hours each project was granted, used and borrowed each kind of GPU."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Coroutine, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from migwarden import names
from migwarden.cluster.prometheus import Prometheus
from migwarden.errors import UserError, printable
from migwarden.gpus import kinds
from migwarden.gpus.amounts import SLICES
from migwarden.gpus.kinds import Kind
from migwarden.reports.history import coverage
from migwarden.reports.history.coverage import LONGEST_INTERVAL, Piece

MINUTE, HOUR = 60_000, 3_600_000
_WEEK = 7 * 24 * HOUR
# The slices that are used follow from the profiles. Those that are granted do not, since a profile may be `any`.
_FAMILIES = ("gpus_granted", "slices_granted", "gpus_used", "gpus_borrowed")
_CLUSTER = "cluster_uid"

# Unlike DCGM_FI_DEV_GPU_UTIL, this exists for MIG devices too.
_ACTIVITY = "DCGM_FI_PROF_GR_ENGINE_ACTIVE"
_IDLE_BELOW = 0.01
# A subquery holds all its points at once. This leaves room for 100,000 devices.
_IDLE_SPAN = 6 * HOUR


class Account(NamedTuple):
    project: str
    department: str
    kind: Kind
    # granted, used, borrowed or idle.
    state: str


@dataclass
class Hours:
    start: int
    end: int
    gaps: list[tuple[int, int]]
    by_account: dict[Account, float] = field(default_factory=lambda: defaultdict(float))
    knows_idle: bool = False


async def read(prometheus: Prometheus, start: int, end: int, now: int, only: Mapping[str, str]) -> Hours:
    """`only` are labels that tell this cluster's series from others'. Raises UserError."""
    end = min(end, now)
    pieces, gaps = coverage.cover(await _scrapes(prometheus, start, end, only), start, end)
    if not pieces:
        raise UserError(
            f"{prometheus.name} has no samples of {names.PROJECTS_METRIC} for that time. "
            "Deploy with `monitoring`, and see that Prometheus keeps its data for long enough."
        )
    # The newest scrape may not be stored yet.
    if gaps and gaps[-1][1] == end and gaps[-1][0] > now - 2 * MINUTE:
        end, _ = gaps.pop()
    hours = Hours(start, end, gaps)
    await _all(_add(prometheus, hours, piece, family) for piece in pieces for family in _FAMILIES)
    if await prometheus.has(_ACTIVITY, start, end):
        holding = {key.project: key.department for key in sorted(hours.by_account) if key.state != "granted"}
        await _all(_add_idle(prometheus, hours, span, holding, only) for span in _spans(start, end, _IDLE_SPAN))
    return hours


async def _all(work: Iterable[Coroutine[Any, Any, None]]) -> None:
    try:
        async with asyncio.TaskGroup() as tasks:
            for each in work:
                tasks.create_task(each)
    except* UserError as failures:
        raise failures.exceptions[0] from None


def _spans(start: int, end: int, length: int) -> Iterator[tuple[int, int]]:
    return ((since, min(since + length, end)) for since in range(start, end, length))


def _matchers(labels: Mapping[str, str], *more: str) -> str:
    quoted = {key: json.dumps(value, ensure_ascii=False) for key, value in sorted(labels.items())}
    plain = {
        key: key if key.isascii() and key.isidentifier() else json.dumps(key, ensure_ascii=False) for key in quoted
    }
    return "{" + ",".join([*(f"{plain[key]}={value}" for key, value in quoted.items()), *more]) + "}"


async def _scrapes(prometheus: Prometheus, start: int, end: int, only: Mapping[str, str]) -> dict[str, list[int]]:
    """By the matchers that select one target's series."""
    times: dict[frozenset[tuple[str, str]], set[int]] = defaultdict(set)
    # A tenant's own pod could serve a metric of this name.
    selector = names.PROJECTS_METRIC + _matchers(only, f'namespace=~"{names.NAMESPACE}|"')

    async def add(since: int, until: int) -> None:
        for series in await prometheus.query(f"{selector}[{until - since}ms]", until):
            times[frozenset(series.metric.items())].update(round(second * 1000) for second, _ in series.values)

    await _all(add(*span) for span in _spans(start - 2 * LONGEST_INTERVAL, end + 2 * LONGEST_INTERVAL, _WEEK))
    if len(clusters := sorted({dict(labels).get(_CLUSTER, "") for labels in times})) > 1:
        choices = " or ".join(f"--label {_CLUSTER}={uid}" for uid in clusters[:5])
        raise UserError(printable(f"Prometheus has the data of {len(clusters)} clusters. Choose one with {choices}."))
    # A label that a target lacks has to be absent, or its matchers would select another target too.
    absent = {key: "" for labels in times for key, _ in labels}
    targets = ((absent | dict(labels), sorted(own)) for labels, own in times.items())
    return {_matchers(_without(labels, "__name__", _CLUSTER)): own for labels, own in targets}


def _without(labels: Mapping[str, str], *keys: str) -> dict[str, str]:
    return {key: value for key, value in labels.items() if key not in keys}


async def _add(prometheus: Prometheus, hours: Hours, piece: Piece, family: str) -> None:
    # With a millisecond to spare at each end, since Prometheus 3 leaves out a range's first moment and 2 does not.
    samples = f"{names.PROJECT_METRIC_PREFIX}_{family}{piece.target}[{piece.last - piece.first + 2}ms]"
    query, state = f"sum by (project, department, resource) (sum_over_time({samples}))", family.partition("_")[2]
    for series in await prometheus.query(query, piece.last + 1):
        labels = series.metric
        kind = Kind(labels["resource"]) if "resource" in labels else SLICES
        account = Account(labels.get("project", ""), labels.get("department", ""), kind, state)
        hours.by_account[account] += float(series.value[1]) * piece.weight / HOUR


async def _add_idle(
    prometheus: Prometheus, hours: Hours, span: tuple[int, int], holding: dict[str, str], only: Mapping[str, str]
) -> None:
    """`holding` has the department of each project that held a GPU."""
    # Unless a scrape honours labels, `namespace` is the exporter's own. So it is for a device that no pod holds.
    whose = "namespace, exported_namespace, GPU_I_PROFILE"
    devices = f"max by ({whose}, UUID, GPU_I_ID) ({_ACTIVITY}{_matchers(_without(only, _CLUSTER))})"
    query = f"sum by ({whose}) (sum_over_time(({devices} < bool {_IDLE_BELOW})[{span[1] - span[0]}ms:1m]))"
    for series in await prometheus.query(query, span[1] - 1):
        project = series.metric.get("exported_namespace") or series.metric.get("namespace", "")
        if project in holding:
            profile = series.metric.get("GPU_I_PROFILE", "").replace("+", ".")
            kind = Kind(kinds.MIG_PREFIX + profile) if profile else kinds.WHOLE_GPU
            hours.by_account[Account(project, holding[project], kind, "idle")] += float(series.value[1]) * MINUTE / HOUR
            hours.knows_idle = True
