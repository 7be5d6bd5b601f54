"""The data of the speed benchmarks."""

import os
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from gazezoo.inference import SMS
from gazezoo.inference._drivers.chains import _placement
from gazezoo.inference.testing import tiny_layout
from gazezoo.models import PhaseHMM, Sequences

NUM_STATES, NUM_STEPS, VOCABULARY = 20, 500, 1000
BATCH = 1 if jax.default_backend() == "cpu" else 16
MEANS = 4.0 * np.stack(np.unravel_index(np.arange(NUM_STATES), (5, 4)), -1)
TRANSITIONS = 0.7 * np.eye(NUM_STATES) + 0.3 / NUM_STATES


def simulate(num_sequences=200, length=NUM_STEPS):
    """Points from 20 sticky states on a grid, and a word a step from three phases. 200 sequences are W."""
    rng, shape = np.random.default_rng(0), (num_sequences, length)
    jumps = np.where(rng.random(shape) < 0.7, 0, rng.integers(NUM_STATES, size=shape))
    states = (rng.integers(NUM_STATES, size=(num_sequences, 1)) + jumps.cumsum(1)) % NUM_STATES
    phases = 3 * np.arange(length) // length
    words = (rng.zipf(1.3, shape) + 100 * phases) % VOCABULARY
    return MEANS[states] + rng.normal(size=(*shape, 2)), words, states


def whole_model(num_sequences=200, length=NUM_STEPS):
    """The default model and kernel for gaze and words, begun from as many states as there are."""
    points, words, _ = simulate(num_sequences, length)
    data = Sequences.from_arrays(points, words, vocabulary_size=VOCABULARY)
    model = PhaseHMM.for_data(data)
    return SMS(model, start=replace(SMS(model).start_for(model), states=NUM_STATES)), data


def narrations():
    """The dermatologists' words, or None with a note of how to supply them."""
    from gazezoo.features import align

    path = Path(os.environ.get("GAZEZOO_DATA", "")) / "dermatology" / "words.csv"
    if path.exists():
        return align(words=path)
    return print("No row for words: set GAZEZOO_DATA to the folder that holds dermatology/words.csv.")


def documents(data):
    """Each trial's words."""
    trial = np.asarray(data.timeline.sequence[data.channel("words").step[data.channel("words").word_item]])
    return np.split(np.asarray(data.words), np.flatnonzero(np.diff(trial)) + 1)


def tiny_model():
    """For the invariance test: a phase model with concentrations near 1, and its layout."""
    like = tiny_layout(vocabulary_size=3)
    settings = {f"{name}_concentration": 0.5 for name in ("state", "component", "topic", "word")}
    settings |= {"transition_concentration": 1.5, "state_stickiness": 0.7, "anchor_ends": False, "learn": ()}
    return PhaseHMM.for_data(like, 2, **settings), like


class Chain:
    """Each call makes more sweeps, as `run_chains` makes them, at a capacity that stays."""

    def __init__(self, kernel, data, key):
        self._placement = _placement(kernel.sequence_model, data, kernel.sweep, None, 1)
        self._held = self._placement.place([kernel.init(key, 0, None, (data,), {})])
        self._ahead = []

    @property
    def state(self):
        return self._placement.collect(self._held)[0]

    @property
    def period(self):
        return int(self.state.period)

    def skip_to(self, sweep):
        """Count the next sweep as this one, which decides the moves that are due."""
        self._held = self._placement.place([self.state.with_key()._replace(sweep=jnp.int32(sweep))])
        self._ahead = []

    def __call__(self, sweeps=1):
        """An accelerator makes 16 sweeps however few are wanted, so time a multiple of `BATCH`."""
        for left in range(sweeps, 0, -1):
            (self._held, *_), *self._ahead = self._ahead or self._placement.advance(self._held, left)
