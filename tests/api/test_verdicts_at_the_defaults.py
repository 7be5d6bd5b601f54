"""The verdicts on whole fits at the defaults. Each takes minutes."""

import numpy as np
import polars as pl
import pytest

import gazezoo
from gazezoo._fit.trust import judge
from gazezoo._phases.simulated import simulate_study
from gazezoo.features import align
from gazezoo.models import Sequences, StickyHMM

pytestmark = pytest.mark.long


@pytest.mark.parametrize("seed", range(5))
def test_the_demo_has_phases_and_no_warning(seed):
    fit = gazezoo.fit_phases(align(*simulate_study(seed)), ordered=True, seed=seed, progress=False)
    assert (judge(fit).level, fit.summary["warnings"], fit.summary["phases_found"]) == ("good", [], True)


@pytest.mark.parametrize("seed", range(5))
def test_the_earthquakes_have_no_warning(real_data, seed):
    counts = pl.read_csv(real_data / "classic/earthquakes.csv").select("count")
    fit = gazezoo.fit(StickyHMM, counts, emissions="poisson", seed=seed, progress=False)
    assert (judge(fit).level, fit.summary["warnings"]) == ("good", [])
    assert "no reproducible" not in repr(fit)


def test_the_narrations_have_phases(real_data):
    fit = gazezoo.fit_phases(align(words=real_data / "dermatology/words.csv"), progress=False)
    assert fit.summary["phases_found"]


def study_without_phases(seed):
    """Overlapping sticky states, and for odd seeds words that tell the stimulus. The ends are special."""
    rng, shape = np.random.default_rng(seed), (30, 30)
    state = (rng.integers(1, 3, shape) * (rng.random(shape) < 0.3)).cumsum(1) % 3
    gaze, stimulus = rng.normal(2.5 * np.eye(3, 2)[state]), np.arange(30) % 5
    words = np.where(
        rng.random(shape) < 0.3,
        4 * stimulus[:, None] + rng.integers(4, size=shape),
        20 + rng.geometric(0.1, shape).clip(max=40),
    )
    gaze[:, 0], words[:, 0], words[:, -1] = rng.normal(-3, 0.3, (30, 2)), 61, 62
    return Sequences.from_arrays(gaze, words if seed % 2 else None, context=stimulus)


@pytest.mark.parametrize("ordered", [False, True])
def test_phases_are_seldom_claimed_where_there_are_none(ordered):
    fits = (
        gazezoo.fit_phases(study_without_phases(seed), ordered=ordered, seed=seed, progress=False)
        for seed in range(20)
    )
    assert sum(fit.summary["phases_found"] for fit in fits) <= 2
