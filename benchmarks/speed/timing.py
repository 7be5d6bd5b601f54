"""How the speed benchmarks measure, and how they print."""

import statistics
import time
from typing import NamedTuple

import jax


class Row(NamedTuple):
    """One line of the table. Times are in seconds, and the ratio is the peer's over ours."""

    work: str
    peer: str
    ours: float
    theirs: float
    target: float

    def __str__(self):
        ratio = self.theirs / self.ours
        verdict = "met" if ratio >= self.target else "missed"
        times = f"{1e3 * self.ours:,.3g} ms | {1e3 * self.theirs:,.3g} ms"
        return f"| {self.work} | {self.peer} | {times} | {ratio:.3g}x | {self.target:g}x, {verdict} |"


HEADER = "| Work | Beside | gazezoo | Peer | Ratio | Target |\n|---|---|---|---|---|---|"


def seconds(work):
    """Wall-clock time of one call, up to when its arrays are ready."""
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def alternate(*works, repeats=9):
    """The median time of each, warm. They take turns, so that a slow spell falls on all alike."""
    for work in works:
        seconds(work)
    rounds = [[seconds(work) for work in works] for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]
