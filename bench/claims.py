"""A DRA claim against a GPU pod, under the same caps."""

import statistics
import time
from collections.abc import Iterator

from bench import cluster, sharing, workload
from bench.results import Row, at_most
from bench.sizes import Sizes
from migwarden.gpus import device_classes, kinds
from migwarden.sandbox.client import Object

_HOME = "shared"


def _claim() -> Object:
    asked = {"deviceClassName": kinds.MIG_CLASS, "selectors": [{"cel": {"expression": device_classes.pin("1g.12gb")}}]}
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaim",
        "metadata": {"generateName": "bench-", "namespace": _HOME},
        "spec": {"devices": {"requests": [{"name": "gpu", "exactly": asked}]}},
    }


def measure(sizes: Sizes) -> Iterator[Row]:
    """They take turns in rounds. The service's own histogram has the time of both webhook calls for each."""
    with cluster.bare() as sandbox:
        sandbox.deploy(sharing.policy([_HOME]), managed_by="service")
        cluster.add_namespace(sandbox, _HOME, {})

        def seconds_in_reviews() -> float:
            (text,) = sandbox.service_metrics().values()
            return sum(
                float(line.split()[-1]) for line in text.splitlines() if line.startswith("migwarden_review_seconds_sum")
            )

        for noun, is_dry in (("reviews, without the reservation", True), ("reviews, with the reservation", False)):
            lanes: tuple[list[float], ...] = ([], [])
            for turn in range(2 * sizes.rounds):
                document, before = (
                    workload.pod(_HOME, {workload.SLICE: 1}) if turn % 2 else _claim(),
                    seconds_in_reviews(),
                )
                for _ in range(sizes.creations):
                    sandbox.api.create(document, dry_run=is_dry).check()
                    time.sleep(0.005)
                lanes[turn % 2].append((seconds_in_reviews() - before) / sizes.creations * 1000)
            claim, pod = map(statistics.median, lanes)
            yield at_most(
                f"a claim's {noun}, against a GPU pod's", claim / pod, 1, "x", f"{claim:.2f} ms against {pod:.2f}"
            )
