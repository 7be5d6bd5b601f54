"""On long data the warm-up joins the copies of a state that a start leaves, and nothing else."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import gazezoo
from gazezoo.inference import Beam, run_chains
from gazezoo.models import InfiniteHMM, NestedHMM, Sequences, StickyHMM

pytestmark = [pytest.mark.optimised, pytest.mark.xdist_group("long sequences")]
KEY, STEPS, SEQUENCES, WARMUP = jax.random.key(0), 30_000, 30, 80
CIRCLE = np.exp(2j * np.pi * np.arange(8) / 8)
# Each state's mean, its chance of staying, and whether the states come in a cycle. The noise is 0.5.
CASES = {
    "far apart": ([[3, 0], [-3, 0], [0, 4]], 0.9, False),
    "eight": (5 * np.c_[CIRCLE.real, CIRCLE.imag], 0.9, False),
    "overlapping": ([[0, 0], [1, 0], [2, 0]], 0.95, False),
    "alike but for their neighbours": ([[3, 0], [0, 4], [-3, 0], [0, 4]], 0.8, True),
}


def simulate(case, steps=STEPS, sequences=SEQUENCES):
    (means, stay, cycles), rng = CASES[case], np.random.default_rng(0)
    jumps = (1 if cycles else rng.integers(1, len(means), steps)) * (rng.random(steps) > stay)
    truth = jumps.cumsum() % len(means)
    return (np.array(means)[truth] + 0.5 * rng.normal(size=(steps, 2))).reshape(sequences, -1, 2), truth


def sweeps(points, num_sweeps=WARMUP, **options):
    data = Sequences.from_arrays(points)
    kernel = Beam(StickyHMM.for_data(data))
    return list(run_chains(KEY, kernel, data, num_sweeps=num_sweeps, num_warmup=WARMUP, **options))


def sizeable_states(sweep):
    """One draw may have a spare state of a few steps, as the posterior does."""
    return (np.bincount(sweep.states[0].labels.state) > STEPS / 1000).sum()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_the_warm_up_ends_with_the_right_states(case):
    points, truth = simulate(case)
    last = sweeps(points)[-1]
    assert sizeable_states(last) == len(CASES[case][0])
    # Where states overlap, even a draw under the true parameters gets some steps wrong.
    assert adjusted_rand_score(truth, last.states[0].labels.state) > (0.8 if case == "overlapping" else 0.98)


@pytest.mark.slow
def test_a_resumed_warm_up_is_as_lenient_as_it_was():
    points, _ = simulate("far apart")
    whole = sweeps(points, 20)
    assert whole[1].sites["num_states"] > whole[-1].sites["num_states"]
    jax.tree.map(
        np.testing.assert_array_equal, sweeps(points, 20, resume=whole[1])[-1].states, whole[-1].states
    )
    # Exact merges alone, which are all that older runs have, leave the copies.
    exact = [progress._replace(lenient_sweeps=jnp.int32(0)) for progress in whole[0].progress]
    assert sizeable_states(sweeps(points, 40, resume=exact)[-1]) > 5


@pytest.mark.long
@pytest.mark.parametrize("steps", [1000, STEPS])
@pytest.mark.parametrize("kind", [StickyHMM, InfiniteHMM, NestedHMM])
def test_a_default_fit_finds_three_states(kind, steps):
    points, truth = simulate("far apart", steps, 1)
    fit = gazezoo.fit(kind, points, progress=False)
    assert fit.summary["n_states"] == 3
    assert adjusted_rand_score(truth, fit.steps["state"]) > 0.99
