"""How the speed benchmarks measure, and how they print."""

import os
import resource
import statistics
import subprocess
import sys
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
        target = f"{self.target:g}x, {verdict}" if self.target else ""
        return f"| {self.work} | {self.peer} | {times} | {ratio:.3g}x | {target} |"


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


def new_process(code, *arguments, cache, path=None):
    """Return the CPU and the wall-clock seconds of this Python, whose compilation cache is under `cache`."""
    settings = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
    settings |= {"HOME": cache, "XDG_CACHE_HOME": cache} | ({"PYTHONPATH": path} if path else {})
    settings.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode, as the peers do.
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, "-c", code, *map(str, arguments)]
    subprocess.run(command, cwd=cache, env=settings, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), time.perf_counter() - start
