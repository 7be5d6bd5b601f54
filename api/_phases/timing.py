"""When each step begins and ends within its trial, and when each phase does."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import drawn, how_many, trial_of_steps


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


class PhaseTimes(NamedTuple):
    onset: Float[np.ndarray, "draws trials phases"]
    """Of the phase's first step. NaN where the draw lacks the phase."""
    length: Float[np.ndarray, "draws trials phases"]
    """The time in the phase, over all visits."""
    in_seconds: bool


def phase_times(fit: FitResult) -> PhaseTimes:
    timing, trial, phases = step_timing(fit), trial_of_steps(fit), drawn(fit, "phase")
    size = how_many(fit, "phase")
    onset, length = np.full((2, len(phases), len(fit.trials) * size), np.nan)
    for number, phase in enumerate(phases):
        np.fmin.at(onset[number], cell := trial * size + phase - 1, timing.start)
        length[number] = np.bincount(cell, timing.end - timing.start, length.shape[1])
    shape = len(phases), len(fit.trials), size
    return PhaseTimes(onset.reshape(shape), length.reshape(shape), timing.in_seconds)


def runs_of(labels: Int[np.ndarray, " n"]) -> list[tuple[int, int, int]]:
    """The label, first place and last place of each run of equal labels."""
    first = np.flatnonzero(np.diff(labels, prepend=-1))
    last = np.append(first[1:], [len(labels)])[: len(first)] - 1
    return list(zip(labels[first].tolist(), first.tolist(), last.tolist(), strict=True))
