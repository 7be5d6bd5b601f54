"""The two sequences on which the infinite HMM was introduced (Beal et al. 2002), at the shipped defaults."""

import jax
import numpy as np
import pytest

from gazezoo.inference import Beam, Start, run_chains
from gazezoo.models import InfiniteHMM, Sequences


def numbers_of_states(text, start, **options):
    """Each chain's median after the warm-up."""
    data = Sequences.from_arrays([np.unique(list(text), return_inverse=True)[1][:, None]])
    model = InfiniteHMM.for_data(data, emissions="categorical")
    kernel = Beam(model, start=Start(states=start, states_by="random"), **options)
    sweeps = run_chains(jax.random.key(0), kernel, data, num_chains=4, num_sweeps=500, num_warmup=300)
    return np.median([sweep.sites["num_states"] for sweep in sweeps][300:], 0)


@pytest.mark.parametrize(
    "start", [pytest.param(1, marks=pytest.mark.slow), pytest.param(30, marks=pytest.mark.long)]
)
@pytest.mark.optimised
def test_up_and_down_needs_ten_states(start):
    """Six would fit the letters alone."""
    assert (abs(numbers_of_states("ABCDEFEDCB" * 30, start) - 10) <= 1).sum() >= 3


@pytest.mark.long
def test_without_splits_it_does_not_find_them():
    assert (abs(numbers_of_states("ABCDEFEDCB" * 30, 1, state_moves=0) - 10) <= 1).sum() < 3


@pytest.mark.long
@pytest.mark.parametrize("start", [1, 30])
def test_alternation_needs_two(start):
    assert np.median(numbers_of_states("01" * 150, start)) == 2
