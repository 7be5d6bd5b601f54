"""The two sequences on which the infinite HMM was introduced (Beal et al. 2002)."""

import jax
import numpy as np
import pytest

from gazezoo.inference import Beam, Start
from gazezoo.models import Capacity, InfiniteHMM, Sequences
from gazezoo.models._compile import compiled

CHAINS, WARMUP, DRAWS = 7, 6000, 100


@compiled("size", "sweeps")
def go_on(model, state, data, size, sweeps):
    kernel = Beam(model, capacity=Capacity(states=size))

    def step(state, _):
        state = kernel.sample(state, (data,), {})
        return state, state.z["num_states"]

    return jax.lax.scan(step, state, length=sweeps)


def settled_numbers(text, start, prior):
    """Each chain's median. Warm-up runs in small arrays, and the draws in ones that do not overflow."""
    data = Sequences.from_arrays([np.unique(list(text), return_inverse=True)[1][:, None]])
    learn = {"state_concentration": (1, 1), "transition_concentration": prior}
    model, numbers = InfiniteHMM.for_data(data, emissions="categorical", learn=learn), []
    first = Beam(model, capacity=Capacity(states=32), start=Start(states=start, states_by="random"))
    for key in jax.random.split(jax.random.key(0), CHAINS):
        state, _ = go_on(model, first.init(key, 0, None, (data,), {}), data, 32, WARMUP)
        state = Beam(model, capacity=Capacity(states=256)).init(state.rng_key, 0, state.chain, (data,), {})
        state, drawn = go_on(model, state, data, 256, DRAWS)
        assert not state.overflow.states
        numbers.append(int(np.median(drawn)))
    print(text[:10], "from", start, "under", prior, sorted(numbers))
    return numbers


@pytest.mark.long
@pytest.mark.xdist_group("classic")
@pytest.mark.parametrize("start", [1, 30])
def test_up_and_down_needs_ten_states(start):
    """Six would fit the letters alone. Under Gamma(1, 1) the concentration falls so low that chains stick."""
    assert 9 <= np.median(settled_numbers("ABCDEFEDCB" * 30, start, (20, 1))) <= 11


@pytest.mark.long
@pytest.mark.xdist_group("classic")
@pytest.mark.parametrize("start", [1, 30])
def test_alternation_needs_two(start):
    assert np.median(settled_numbers("01" * 150, start, (1, 1))) == 2
