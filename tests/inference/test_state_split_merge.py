"""Splits and merges of states leave the posterior invariant, and find states that differ only in time."""

from functools import partial

import jax
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from gazezoo.inference import SMS, Beam, run_chains, split_merge_states, update_concentrations
from gazezoo.inference._moves import state_allocator, state_split_merge
from gazezoo.inference.testing import invariance_test, tiny_layout
from gazezoo.inference.testing._verdict import LIMIT
from gazezoo.models import Capacity, InfiniteHMM, NestedHMM, Sequences, StickyHMM
from gazezoo.models._streams.states import concentrations
from support.prior import small_model, urn_prior

pytestmark = pytest.mark.optimised
long, slow = pytest.mark.long, pytest.mark.slow
ROOM = Capacity(states=12, components=12)
MOVE = partial(split_merge_states, attempts=3)


def verdict(size=20_000):
    """With phases, groups, stickiness and mixtures, against a prior that shares no code with the move."""
    data = tiny_layout(2, 0, groups=True)
    model = small_model(data, state_stickiness=[1.5, 0.2])
    return invariance_test(MOVE, model, data, num_chains=size, num_steps=3, **urn_prior(model, data, ROOM))


@slow
def test_invariance():
    verdict().check("states", "components", "centres", "state weights")


@pytest.mark.long
def test_invariance_with_categories():
    like = tiny_layout(1, 0)
    model = InfiniteHMM.for_data(like, emissions="categorical", num_categories=3, learn=())
    invariance_test(MOVE, model, like, capacity=Capacity(states=24), num_chains=20_000).check("states")


def without_q_in_a_merge(right):
    def careless(*arguments):
        in_b, log_q = right(*arguments)
        return in_b, log_q * arguments[-3]

    return careless


@slow
@pytest.mark.parametrize(
    ("module", "name", "error"),
    [
        (state_split_merge, "allocate", without_q_in_a_merge),
        pytest.param(state_split_merge, "log_partition_ratio", lambda right: lambda *_: 0.0, marks=long),
        pytest.param(state_allocator, "log_beta", lambda right: lambda a, b: right(a, b) + 1, marks=long),
    ],
)
def test_an_error_is_caught(module, name, error, plant):
    plant(module, name, error(getattr(module, name)))
    assert verdict(6000).worst > LIMIT


def of_hyperparameters(emissions="gaussian"):
    """`mean_precision` has the prior that is shipped."""
    like, stickiness = (
        tiny_layout(2, 0, groups=True),
        {"state_stickiness": (2, 1), "transition_concentration": (4, 3)},
    )
    shipped = NestedHMM.for_data(like).hyperpriors
    settings = {"component_scale": 1.5, "state_concentration": 0.6, "component_concentration": 0.5}
    model = NestedHMM.for_data(
        like, emissions=emissions, state_stickiness=1, learn=shipped | stickiness, **settings
    )
    return invariance_test(
        partial(update_concentrations, steps=3), model, like, capacity=Capacity(states=20, components=20)
    )


@pytest.mark.parametrize(
    "emissions", [pytest.param("gaussian", marks=slow), pytest.param("diagonal", marks=long)]
)
def test_learning_the_precision_and_the_stickiness_is_invariant(emissions):
    of_hyperparameters(emissions).check("mean_precision", "state_stickiness", "centres")


@slow
def test_a_precision_without_its_jacobian_is_caught(plant):
    plant(concentrations, "_log_jacobian", lambda *_: 0.0)
    assert of_hyperparameters().worst > LIMIT


def last_states(kernel, data, sweeps):
    *_, last = run_chains(jax.random.key(0), kernel, data, num_chains=4, num_sweeps=sweeps, num_warmup=300)
    return [np.asarray(state.labels.state) for state in last.states]


def shared_spot(seed=0):
    """Each of two sticky states looks at a spot of its own, and as often at one that they share."""
    rng = np.random.default_rng(seed)
    state = (rng.integers(2, size=(8, 1)) + (rng.random((8, 100)) < 0.05).cumsum(1)) % 2
    x = (12 * state - 6) * rng.integers(2, size=state.shape)
    return Sequences.from_arrays(np.stack([x, 0 * x], -1) + 0.5 * rng.normal(size=(8, 100, 2))), state.ravel()


@pytest.mark.parametrize(
    "is_shipped", [pytest.param(True, marks=slow), pytest.param(False, marks=pytest.mark.long)]
)
def test_states_that_share_a_spot_are_found_only_with_the_move(is_shipped):
    data, truth = shared_spot()
    kernel = SMS(NestedHMM.for_data(data), **{} if is_shipped else {"state_moves": 0})
    found = sum(adjusted_rand_score(truth, state) >= 0.8 for state in last_states(kernel, data, 500))
    assert found >= 3 if is_shipped else found < 3


@pytest.mark.long
@pytest.mark.parametrize("chance", [0.02, 0.5])
def test_the_learned_stickiness_follows_the_data(chance):
    rng = np.random.default_rng(0)
    state = (rng.random((6, 200)) < chance).cumsum(1) % 4
    data = Sequences.from_arrays(5 * state[..., None] + rng.normal(size=(6, 200, 1)) / 2)
    model = StickyHMM.for_data(data, learn=["state_stickiness"])
    sweeps = run_chains(jax.random.key(0), Beam(model), data, num_chains=2, num_sweeps=300)
    learned = np.median([sweep.sites["state_stickiness"] for sweep in sweeps][150:])
    assert learned > 10 if chance < 0.1 else learned < 5
