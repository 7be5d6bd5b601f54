"""Two people's gaze and one stream of words under shared phases, none under its usual name."""

import numpy as np

import gazezoo
from gazezoo.models import Sequences, States, Topics, compose

LEFT, RIGHT = np.array([[-3.0, 0], [3, 0]]), np.array([-4.0, 0, 4])
SHORT = {"num_chains": 2, "num_sweeps": 120, "num_warmup": 100, "num_draws": 5, "progress": False}


def simulate(seed=0, shape=(8, 60)):
    """The data, and the true label of each step. Each phase has five words of its own."""
    rng = np.random.default_rng(seed)
    phase = (np.arange(shape[1]) >= rng.integers(20, 40, (shape[0], 1))).astype(int)
    left = (rng.random(shape) < np.array([0.05, 0.4])[phase]).cumsum(1) % 2
    right = (rng.random(shape) < 0.2).cumsum(1) % 3
    columns = {
        "left": LEFT[left] + 0.5 * rng.normal(size=(*shape, 2)),
        "right": np.where(rng.random(shape) < 0.1, np.nan, RIGHT[right] + 0.5 * rng.normal(size=shape)),
        "said": np.where(rng.random(shape) < 0.3, np.nan, 5 * phase + rng.integers(5, size=shape)),
    }
    truth = {"phase": phase, "left_state": left, "right_state": right, "said_topic": phase}
    return Sequences.from_arrays(columns=columns), {name: x.ravel() for name, x in truth.items()}


def model_for(data):
    right = States(num_states=3, mixtures=False)
    return compose(data, phases=2, left=States(mixtures=False), right=right, said=Topics())


def fit(**options):
    data = simulate()[0]
    return gazezoo.fit(model_for(data), data, **SHORT | {"num_starts": 2} | options)
