"""The calls that made the stored runs of `gazezoo.fit`. Each has the name of its run's folder."""

import numpy as np

from gazezoo.inference import Beam
from gazezoo.models import HDPTopics, MarkovPhases, Observed, Sequences, States, StickyHMM, compose
from support import many_streams

SHORT = {"num_chains": 2, "num_sweeps": 12, "num_warmup": 8, "num_draws": 2, "progress": False}


def _arrays():
    rng = np.random.default_rng(0)
    state = (rng.random((5, 24)) < 0.15).cumsum(1) % 2
    points = 4.0 * state[..., None] + rng.normal(size=(5, 24, 2))
    pupil = np.where(rng.random(state.shape) < 0.1, np.nan, rng.normal(2.0 * state))
    return points, 3 * state + rng.integers(4, size=state.shape), pupil


def composed():
    points, words, pupil = _arrays()
    data = Sequences.from_arrays(points, words, context=np.arange(5) % 2, columns={"pupil": pupil})
    phases = MarkovPhases(2, phase_stickiness=3.0, anchor_ends=False)
    gaze = States("diagonal", mixtures=False, num_states=2)
    return (
        compose(data, phases=phases, gaze=gaze, pupil=Observed()),
        data,
        {"kernel": "beam", "num_starts": 1},
    )


def topics():
    return HDPTopics, [[f"word {number}" for number in row] for row in _arrays()[1]], {}


def unfinished():
    """Its sweep is edited, and it was stopped before it was saved."""
    data = Sequences.from_arrays(_arrays()[0])
    kernel = Beam(model := StickyHMM.for_data(data, state_stickiness=4.0))
    gibbs, _, concentrations = kernel.sweep
    return model, data, {"kernel": kernel.with_sweep([concentrations, gibbs])}


def streams():
    data = many_streams.simulate()[0]
    return many_streams.model_for(data), data, {"num_starts": 1}
