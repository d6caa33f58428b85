"""`validate`, `render` and `check` on large policies, each as a whole process."""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench import generated
from bench.results import Invalid, Row, at_most
from bench.sizes import Sizes
from migwarden.sandbox.commands import last_lines, run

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


def _time(command: str, folder: Path, projects: int) -> float:
    arguments, status, mark = _COMMANDS[command]
    started = time.perf_counter()
    done = run([sys.executable, "-m", "migwarden", *arguments], cwd=folder, check=False)
    elapsed = time.perf_counter() - started
    if done.returncode != status or (mark and done.stdout.count(mark) != projects):
        raise Invalid(f"`{command}` did not do its work, and exited with {done.returncode}.\n{last_lines(done.stderr)}")
    return elapsed
