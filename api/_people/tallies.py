"""What each trial did, in the fit's own states and phases, under the draws of every chain."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from gazezoo._fit.alignment import aligned_draws, reference_labels
from gazezoo._fit.consensus import Overlap, spaced
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import how_many, tally
from gazezoo._phases.timing import step_timing


class Labelling(NamedTuple):
    """From 1, with 0 for a step without gaze. A held-out trial has its decoded labels in every draw."""

    phase: Int[np.ndarray, "draws steps"]
    state: Int[np.ndarray, "draws steps"]


class PhaseTimes(NamedTuple):
    onset: Float[np.ndarray, "draws trials phases"]
    """Of the phase's first step. NaN where the draw lacks the phase."""
    length: Float[np.ndarray, "draws trials phases"]
    """The time in the phase, over all visits."""
    in_seconds: bool


_KNOWN: WeakKeyDictionary[FitResult, Labelling] = WeakKeyDictionary()


def trial_of_steps(fit: FitResult) -> Int[np.ndarray, " steps"]:
    return np.asarray(fit._tables.steps["sequence"].to_numpy(), int)


def labelling(fit: FitResult) -> Labelling:
    """Each state of a draw counts as the state of the tables that holds most of its steps."""
    if fit not in _KNOWN:
        phases = np.array([draw["phase"] for chain in aligned_draws(fit) for draw in spaced(chain)])
        trained = np.flatnonzero(~fit.trials["held_out"].to_numpy()[trial_of_steps(fit)])
        phase, state = (
            np.tile(fit.steps[kind].fill_null(0).to_numpy().astype(np.int16), (len(phases), 1))
            for kind in Labelling._fields
        )
        phase[:, trained] = phases
        if how_many(fit, "state"):
            slots = np.array([draw.labels.state for chain in fit._draws for draw in spaced(chain)], int)
            owners = Overlap(slots, reference_labels(fit)["state"].astype(int)).owners
            state[:, trained[np.asarray(fit.data.channels["gaze"].step)]] = np.take_along_axis(
                owners, slots, 1
            )
        _KNOWN[fit] = Labelling(phase, state)
    return _KNOWN[fit]


def count_transitions(
    state: Int[np.ndarray, " steps"],
    trial: Int[np.ndarray, " steps"],
    owner: Int[np.ndarray, " steps"],
    num_owners: int,
    num_states: int,
) -> Int[np.ndarray, "owners states+1 states"]:
    """Row 0 is the start of a trial. A transition belongs to the owner of the step that it leads to, or to
    nobody if that is -1.
    """
    state, trial, owner = (x[state > 0] for x in (state.astype(int), trial, owner))
    source = np.where(np.diff(trial, prepend=-1) > 0, 0, np.roll(state, 1))
    cells = (x[owner >= 0] for x in (owner, source, state - 1))
    return tally((num_owners, num_states + 1, num_states), *cells)


def phase_times(fit: FitResult) -> PhaseTimes:
    timing, trial, phases = step_timing(fit), trial_of_steps(fit), labelling(fit).phase
    size = how_many(fit, "phase")
    onset, length = np.full((2, len(phases), len(fit.trials) * size), np.nan)
    for number, phase in enumerate(phases):
        cells, first = np.unique(cell := trial * size + phase - 1, return_index=True)
        onset[number, cells] = timing.start[first]
        length[number] = np.bincount(cell, timing.end - timing.start, length.shape[1])
    shape = len(phases), len(fit.trials), size
    return PhaseTimes(onset.reshape(shape), length.reshape(shape), timing.in_seconds)


def numbered(keys: pl.DataFrame) -> tuple[pl.DataFrame, Int[np.ndarray, " rows"]]:
    """The different rows in order, and each row's place among them, or -1 if it has a blank."""
    distinct = keys.drop_nulls().unique().sort(pl.all())
    found = keys.join(distinct.with_row_index("place"), on=keys.columns, how="left", maintain_order="left")
    return distinct, found["place"].cast(pl.Int64).fill_null(-1).to_numpy()
