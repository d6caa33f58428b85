"""What teams and researchers call: a policy in many files, `diff`, `why` and `report`."""

import gc
import json
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import yaml

from bench import cluster, generated, workload
from bench.results import Invalid, Row, at_most
from bench.sizes import Sizes
from migwarden.programs import last_lines, run
from migwarden.sandbox import tools
from migwarden.validation import load_policy
from tests.probes import apply_policy
from tests.prometheus import prometheus, record, samples
from tests.sharing import editor_of, gpu_pod
from tests.workloads import workload as wrapped

_FILES, _DEPARTMENTS = 200, 20
_YEAR = int(datetime(2025, 1, 1, tzinfo=UTC).timestamp())
_MINUTES = 365 * 24 * 60
# More than one query reads, so that one of them has nothing but such minutes.
_FULL_MINUTES = 10_000
# With as little garbage collection as the command.
_IMPORTS_OF_WHY = (
    "import gc; gc.disable(); "
    "import migwarden.cli.app, migwarden.cli.why_text, migwarden.reports.why.causes; gc.freeze()"
)
_DEFAULT_SAMPLES, _DEFAULT_SECONDS = 50_000_000, 120


def _in_turns(rounds: int, *work: Callable[[], object]) -> list[float]:
    """The median seconds of each. A first round warms the caches."""

    def seconds(each: Callable[[], object]) -> float:
        # Or one would pay for the other's garbage.
        gc.collect()
        started = time.perf_counter()
        each()
        return time.perf_counter() - started

    times = [[seconds(each) for each in work] for _ in range(1 + rounds)]
    return [statistics.median(own) for own in zip(*times[1:], strict=True)]


def _command(folder: Path, status: int, words: str, *arguments: str | Path) -> str:
    done = run([sys.executable, "-m", "migwarden", *arguments], cwd=folder, check=False)
    if done.returncode != status or words not in done.stdout:
        raise Invalid(f"`{arguments[0]}` did not do its work.\n{last_lines(done.stdout + done.stderr)}")
    return done.stdout


def _dump(path: Path, document: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.dump(document, Dumper=yaml.CSafeDumper))


def _write_both(folder: Path, projects: int) -> None:
    """The same policy as whole.yaml, and as policy.yaml with a file for each team."""
    document = yaml.safe_load(cluster.POLICY.read_bytes())
    units = [f"unit{number}" for number in range(_DEPARTMENTS)]
    terms = {
        unit: {"gpuBudget": {"slices": 10**6}, "tiers": ["research"], "namespaces": [f"{unit}-*"]} for unit in units
    }
    whole: dict[str, Any] = {}
    for team in range(_FILES):
        unit = units[team % _DEPARTMENTS]
        own = {
            f"{unit}-{number}": {"tier": "research", "gpus": {"1g.12gb": 1 + number % 7}, "contact": f"#team-{team}"}
            for number in range(team, projects, _FILES)
        }
        _dump(folder / f"teams/{unit}/{team}.yaml", {"projects": own})
        whole |= {name: project | {"department": unit} for name, project in own.items()}
    _dump(folder / "whole.yaml", document | {"departments": terms, "projects": whole})
    including = {unit: own | {"include": f"teams/{unit}/*.yaml"} for unit, own in terms.items()}
    _dump(folder / "policy.yaml", document | {"departments": including, "projects": {}})


def files(sizes: Sizes) -> Iterator[Row]:
    for projects in (_FILES, sizes.large // 10, sizes.large):
        with tempfile.TemporaryDirectory(prefix="migwarden-bench-") as name:
            folder = Path(name)
            _write_both(folder, projects)
            paths = (folder / "policy.yaml", folder / "whole.yaml")
            if len({load_policy(path).resolver.digest for path in paths}) > 1:
                raise Invalid("The files do not make the same policy.")
            for what, work in (
                ("loading", load_policy),
                ("validate of", partial(_command, folder, 0, "is valid", "validate", "--policy")),
            ):
                many, one = _in_turns(sizes.rounds, *(partial(work, path) for path in paths))
                detail = f"{many:.3f} s, {one:.3f} s"
                yield at_most(
                    f"{what} {_FILES} files with {projects:,} projects, against one", many / one, 1.2, "x", detail
                )


def diffs(sizes: Sizes) -> Iterator[Row]:
    for projects in (10, sizes.large // 10, sizes.large):
        with tempfile.TemporaryDirectory(prefix="migwarden-bench-") as name:
            folder, text = Path(name), generated.policy(projects)
            (folder / "policy.yaml").write_text(text)
            document = yaml.load(text, Loader=yaml.CSafeLoader)
            for number, project in enumerate(document["projects"].values()):
                project |= {"gpus": {"1g.12gb": 8 + number % 5}, "contact": f"#{number}"}
            _dump(folder / "every.yaml", document)
            (folder / "one.yaml").write_text(generated.policy(projects, first_grant=2))
            validate, *others = _in_turns(
                3,
                partial(_command, folder, 0, "is valid", "validate"),
                *(partial(_command, folder, 1, "gpus.1g.12gb", "diff", old) for old in ("one.yaml", "every.yaml")),
            )
            for what, seconds in zip(("one", "each"), others, strict=True):
                detail = f"{seconds:.2f} s, {validate:.2f} s"
                yield at_most(
                    f"diff with {what} of {projects:,} projects changed, against validate",
                    seconds / validate,
                    2.5,
                    "x",
                    detail,
                )


def why(sizes: Sizes) -> Iterator[Row]:
    """kubectl gets the Job, its pods and the Events, as somebody without `why` would."""
    with cluster.bare() as sandbox:
        apply_policy(sandbox, "version: 1\nprojects: {lab: {gpus: {1g.12gb: 1000}}}")
        sandbox.create_namespace("lab")
        folder = sandbox.folder.state
        kubeconfig = str(editor_of(sandbox, "lab", folder))
        kubectl = (tools.program("kubectl"), "--kubeconfig", kubeconfig, "get")
        for pods in (20, 500):
            name = f"train-{pods}"
            sandbox.api.create(
                wrapped("Job", name, "lab", gpu_pod("lab", workload.SLICE)["spec"], parallelism=pods)
            ).check()
            sandbox.wait_until(partial(_are_all_seen, sandbox.api.list, name, pods), "the scheduler", 300)
            calls: Sequence[Sequence[str]] = (("job", name), ("pods", "-l", f"app={name}"), ("events",))
            ours, theirs = _in_turns(
                2 * sizes.rounds,
                partial(_command, folder, 1, "a GPU that is taken", "why", f"job/{name}", "--kubeconfig", kubeconfig),
                partial(_each, kubectl, calls, sandbox.env),
            )
            yield at_most(
                f"why for a Job of {pods} pods, against three kubectl calls",
                ours / theirs,
                1,
                "x",
                f"{ours:.2f} s, {theirs:.2f} s",
            )
        [imports] = _in_turns(sizes.rounds, partial(run, [sys.executable, "-c", _IMPORTS_OF_WHY]))
        yield Row("of which starting Python and importing", f"{imports:.2f} s")


def _are_all_seen(listed: Callable[..., list[dict[str, Any]]], name: str, pods: int) -> bool:
    return sum(bool(pod["status"].get("conditions")) for pod in listed("Pod", "lab", labels=f"app={name}")) == pods


def _each(command: Sequence[str | Path], calls: Sequence[Sequence[str]], env: dict[str, str]) -> None:
    for call in calls:
        run([*command, *call], env=env)


def _record_a_year(url: str, projects: int) -> Counter[str]:
    """Two replicas are scraped all year, and replaced each month. Returns the slice-hours that were used."""
    rng, used = Random(0), Counter[str]()
    month = _MINUTES // 12
    for number in range(12):
        # The last week's minutes have every project. Otherwise two minutes of each day do.
        minutes = range(number * month - 2, (number + 1) * month + 2)
        busy = [minute for minute in minutes if minute >= _MINUTES - _FULL_MINUTES or minute % 1440 in (720, 721)]
        counts = [rng.randrange(4) for _ in range(projects)]
        for replica in (0, 1):
            target = {"pod": f"replica-{number}-{replica}"}
            record(
                url,
                "migwarden_projects",
                target,
                samples((_YEAR + 60 * minute + 30 * replica, projects) for minute in minutes),
            )
            encoded = {
                count: samples((_YEAR + 60 * minute + 30 * replica, count) for minute in busy) for count in (1, 2, 3, 7)
            }
            for project, count in enumerate(counts):
                about = target | {"project": generated.project(project), "department": f"unit-{project % _DEPARTMENTS}"}
                record(url, "migwarden_project_slices_granted", about, encoded[7])
                for profile in ("1g.12gb", "2g.24gb", "3g.47gb") if count else ():
                    record(
                        url,
                        "migwarden_project_gpus_used",
                        about | {"resource": f"nvidia.com/mig-{profile}"},
                        encoded[count],
                    )
        for project, count in enumerate(counts):
            used[generated.project(project)] += 6 * count * sum(minute < _MINUTES for minute in busy)
    return used


def report(sizes: Sizes) -> Iterator[Row]:
    projects, lowered = sizes.large // 10, _DEFAULT_SAMPLES // 100
    with tempfile.TemporaryDirectory(prefix="migwarden-bench-") as name:
        folder = Path(name)
        config = {"global": {"query_log_file": "queries"}}
        with prometheus(folder, f"--query.max-samples={lowered}", config=config) as url:
            minutes = _record_a_year(url, projects)
            started = time.perf_counter()
            year = ("--from", "2025-01-01", "--to", "2025-12-31")
            found = json.loads(_command(folder, 0, "rows", "report", "--prometheus", url, *year, "-o", "json"))
            seconds = time.perf_counter() - started
        errors = [abs(row["slice_hours"]["used"] - minutes[row["names"]["project"]] / 60) for row in found["rows"]]
        if len(errors) != projects or max(errors) > 1:
            raise Invalid(f"The report has {len(errors)} rows, and is off by up to {max(errors):.2f} slice-hours.")
        queries = [
            json.loads(line)["stats"]["timings"]["execTotalTime"]
            for line in (folder / "queries").read_text().splitlines()
        ]
    yield at_most(
        f"report for a year of {projects:,} projects: samples that a query may hold", lowered, _DEFAULT_SAMPLES
    )
    yield at_most("its slowest query", max(queries), _DEFAULT_SECONDS, "s", f"of {len(queries)}")
    yield Row("the whole command", f"{seconds:.1f} s")
