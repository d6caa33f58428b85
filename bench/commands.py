"""The commands, each timed as a whole process: on large policies, and where they should answer at once."""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench import generated
from bench.results import Invalid, Row, at_most
from bench.sizes import Sizes
from migwarden.sandbox.commands import Completed, last_lines, run

# Each command's arguments and exit status, and what its output says once for each project.
_COMMANDS = {
    "validate": (["validate"], 0, None),
    "render": (["render", "--image", "example.com/migwarden:1"], 0, "kind: ResourceQuota\n"),
    "check": (["check", "deployments.yaml", "-o", "json"], 1, '"allowed"'),
}
# Linear, with room for noise: ten times the projects may take twelve times as long.
_GROWTH = 12
_RUNS = 3


def measure(sizes: Sizes) -> Iterator[Row]:
    counts = (sizes.large // 10, sizes.large)
    seconds: dict[tuple[str, int], float] = {}
    with tempfile.TemporaryDirectory(prefix="migwarden-bench-") as name:
        folder = Path(name)
        for count in counts:
            (folder / "policy.yaml").write_text(generated.policy(count))
            (folder / "deployments.yaml").write_text(generated.deployments(count))
            for command in _COMMANDS:
                seconds[command, count] = statistics.median(_time(command, folder, count) for _ in range(_RUNS))
    for command in _COMMANDS:
        small, large = (seconds[command, count] for count in counts)
        yield at_most(f"{command}, {counts[1]:,} projects", large, 10, "s")
        yield at_most(f"{command}, against {counts[0]:,} projects", large / small, _GROWTH, "x", f"{small:.2f} s")


def startup() -> Iterator[Row]:
    # Each line holds the one before ten times.
    bomb = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12))
    with tempfile.TemporaryDirectory(prefix="migwarden-bench-") as name:
        folder = Path(name)
        for arguments in (["--help"], ["check", "--help"]):
            seconds = _quick(arguments, folder, 0, "Usage")
            yield at_most(f"migwarden {' '.join(arguments)}", seconds, 0.3, "s")
        for what, text in (("a 9 MiB policy", "# padding\n" * (9 * 2**20 // 10)), ("an alias bomb", bomb)):
            (folder / "policy.yaml").write_text(f"version: 1\n{text}")
            yield at_most(f"refusing {what}", _quick(["validate"], folder, 2, "larger than the limit"), 1, "s")


def _quick(arguments: list[str], folder: Path, status: int, words: str) -> float:
    runs = [_timed(arguments, folder) for _ in range(_RUNS)]
    for _, done in runs:
        if done.returncode != status or words not in done.stdout + done.stderr:
            raise Invalid(f"`{arguments[0]}` exited with {done.returncode}.\n{last_lines(done.stderr)}")
    return statistics.median(elapsed for elapsed, _ in runs)


def _timed(arguments: list[str], folder: Path) -> tuple[float, Completed]:
    started = time.perf_counter()
    done = run([sys.executable, "-m", "migwarden", *arguments], cwd=folder, check=False)
    return time.perf_counter() - started, done


def _time(command: str, folder: Path, projects: int) -> float:
    arguments, status, mark = _COMMANDS[command]
    elapsed, done = _timed(arguments, folder)
    if done.returncode != status or (mark and done.stdout.count(mark) != projects):
        raise Invalid(f"`{command}` did not do its work, and exited with {done.returncode}.\n{last_lines(done.stderr)}")
    return elapsed
