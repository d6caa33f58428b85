"""The causes that `why` tells apart."""

from typing import NamedTuple

# By code, in the order in which they are shown. docs/researchers.md describes each.
TITLES = {
    "refused-by-policy": "Refused by the GPU policy",
    "refused-by-kubernetes": "Refused by Kubernetes",
    "gpus-not-offered": "Waiting for a GPU that no node offers",
    "gpus-taken": "Waiting for a GPU that is taken",
    "unschedulable": "Waiting for a node",
    "held": "Not due to run",
    "evicted-borrower": "Evicted as a borrower",
    "preempted": "Preempted",
    "time-limit": "Stopped at its time limit",
    "failed": "Failed",
    "unknown": "No cause found",
    "starting": "Starting",
    "deleted": "Being deleted",
    "running": "Running",
    "completed": "Completed",
}


class Reason(NamedTuple):
    code: str
    message: str = ""
    way_out: str = ""
    # Of a pod that has ended, and that another may have replaced.
    is_past: bool = False

    @property
    def is_fine(self) -> bool:
        return self.code in ("running", "completed")

    @property
    def is_in_the_way(self) -> bool:
        return not (self.is_fine or self.is_past)
