"""Which replica's samples stand for which time. Each moment is counted from one replica, or is a gap.

A sample stands for the time until the next scrape was due. Times are in milliseconds.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

# Prometheus itself takes no sample to last longer.
LONGEST_INTERVAL = 300_000
# A scrape this much later than it was due is taken for one after a missed one.
_LATE = 1.5
# Of each series in one query. With 3,000 series that is under a third of the 50 million that Prometheus allows.
_MOST_SAMPLES = 5000


@dataclass(frozen=True)
class Piece:
    """Consecutive samples of one scrape target."""

    target: str
    first: int
    last: int
    # What each of them stands for.
    weight: float


@dataclass(frozen=True)
class _Run:
    target: str
    # Of scrapes at a steady interval, and then the end of the last one's time.
    edges: list[int]

    def pieces(self, start: int, end: int) -> Iterator[Piece]:
        edges = self.edges
        first, stop = bisect_right(edges, start) - 1, bisect_left(edges, end)
        cuts = {*range(first, stop, _MOST_SAMPLES), stop}
        # A sample of which only a part counts gets a weight of its own.
        cuts |= {first + (edges[first] < start), stop - (edges[stop] > end)}
        for low, high in pairwise(sorted(cuts)):
            span = min(edges[high], end) - max(edges[low], start)
            yield Piece(self.target, edges[low], edges[high - 1], span / (high - low))


def _runs(target: str, times: Sequence[int]) -> Iterator[_Run]:
    """A lone sample has no interval, and so stands for nothing."""
    run: list[int] = []
    for time in (*times, None):
        since = LONGEST_INTERVAL * 2 if time is None or not run else time - run[-1]
        interval = (run[-1] - run[0]) // (len(run) - 1) if len(run) > 1 else since
        if since > LONGEST_INTERVAL * 1.1 or not interval / _LATE <= since <= interval * _LATE:
            if len(run) > 1:
                yield _Run(target, [*run, run[-1] + min(interval, since)])
            run = []
        if time is not None:
            run.append(time)


def cover(scrapes: Mapping[str, Sequence[int]], start: int, end: int) -> tuple[list[Piece], list[tuple[int, int]]]:
    """From the times of each target's scrapes, in order: the pieces to add up, and the gaps between them."""
    runs = (run for target, times in sorted(scrapes.items()) for run in _runs(target, times))
    coming = sorted(runs, key=lambda run: -run.edges[0])
    pieces: list[Piece] = []
    gaps = []
    while start < end:
        begun = []
        while coming and coming[-1].edges[0] <= start:
            begun.append(coming.pop())
        longest = max(begun, key=lambda run: run.edges[-1], default=None)
        if longest and longest.edges[-1] > start:
            reached = min(longest.edges[-1], end)
            pieces += longest.pieces(start, reached)
        else:
            reached = min(coming[-1].edges[0], end) if coming else end
            gaps.append((start, reached))
        start = reached
    return pieces, gaps
