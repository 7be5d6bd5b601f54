"""When each step begins and ends within its trial."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from gazezoo._fit.result import FitResult


class Timing(NamedTuple):
    """In seconds from the trial's first step, or in steps if any onset is unknown."""

    start: Float[np.ndarray, " steps"]
    end: Float[np.ndarray, " steps"]
    """The start of the next step. The last one lasts as long as its fixation, or as a typical step."""
    bounds: Int[np.ndarray, " trials+1"]
    """The row of each trial's first step, and then the number of rows."""
    in_seconds: bool

    @property
    def lengths(self) -> Float[np.ndarray, " trials"]:
        return np.asarray(self.end[self.bounds[1:] - 1])

    def rows(self, trial: int) -> slice:
        return slice(int(self.bounds[trial]), int(self.bounds[trial + 1]))


def step_timing(fit: FitResult) -> Timing:
    steps = fit._tables.steps
    trial = steps["sequence"].to_numpy()
    bounds = np.append([0], np.bincount(trial).cumsum())
    if steps["onset_ms"].has_nulls():
        start = np.arange(len(trial), dtype=float) - bounds[trial]
        return Timing(start, start + 1, bounds, False)
    onset, last = steps["onset_ms"].to_numpy().astype(float), bounds[1:] - 1
    start = (onset - onset[bounds[trial]]) / 1000
    gaps = np.diff(start)[np.diff(start) > 0]
    own = steps["duration_ms"].to_numpy()[last] / 1000 if "duration_ms" in steps else np.zeros(len(last))
    end = np.roll(start, -1)
    end[last] = start[last] + np.where(own > 0, own, np.median(gaps) if len(gaps) else 1)
    return Timing(start, end, bounds, True)


def runs_of(labels: Int[np.ndarray, " n"]) -> list[tuple[int, int, int]]:
    """The label, first place and last place of each run of equal labels."""
    first = np.flatnonzero(np.diff(labels, prepend=-1))
    last = np.append(first[1:], [len(labels)])[: len(first)] - 1
    return list(zip(labels[first].tolist(), first.tolist(), last.tolist(), strict=True))
