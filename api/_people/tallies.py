"""When each trial's phases occur in every draw, and the numbers of people."""

from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import drawn, how_many, trial_of_steps
from gazezoo._phases.timing import step_timing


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


def numbered(keys: pl.DataFrame) -> tuple[pl.DataFrame, Int[np.ndarray, " rows"]]:
    """The different rows in order, and each row's place among them, or -1 if it has a blank."""
    distinct = keys.drop_nulls().unique().sort(pl.all())
    found = keys.join(distinct.with_row_index("place"), on=keys.columns, how="left", maintain_order="left")
    return distinct, found["place"].cast(pl.Int64).fill_null(-1).to_numpy()
