"""Phases in order, and a fixed number of states: their laws, and the kernels that sample them."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import nbinom

from gazezoo import InputError
from gazezoo.inference import SMS, Beam, BlockedGibbs
from gazezoo.inference.testing import invariance_test, tiny_layout
from gazezoo.inference.testing._verdict import LIMIT
from gazezoo.models import Capacity, OrderedPhases, PhaseHMM, Sequences, States, compose
from support.zoo import WEAK_LIMIT

slow = pytest.mark.slow
WORDS = {"topic_concentration": 0.5, "word_concentration": 0.5, "learn": ()}


@pytest.mark.parametrize("shape", [1, 7])
def test_lengths_are_negative_binomial(shape):
    stay, lengths = np.array([0.6, 0.2, 0.4]), np.array([[5, 1, 3], [1, 1, 1], [2, 9, 4]])
    data = Sequences.from_arrays(words=[[0] * total for total in lengths.sum(1)])
    phase = jnp.asarray(np.repeat(np.tile([0, 1, 2], 3), lengths.ravel()))
    found = jax.jit(OrderedPhases.log_probability)(
        OrderedPhases(3, shape), {"stay": jnp.asarray(stay)}, phase, data
    )
    assert found == pytest.approx(nbinom.logpmf(lengths - 1, shape, 1 - stay).sum(), rel=1e-5)


def test_scores_are_given_the_length_and_simulations_keep_the_order():
    every = Sequences.from_arrays(words=[*itertools.product([0, 1], repeat=5), (0, 1)])
    model = PhaseHMM.for_data(every, 3, ordered=True, context_topic_concentration=None, **WORDS)
    drawn = model.simulate(jax.random.key(0), every, capacity=Capacity(topics=4), finite=True)
    assert np.exp(model.log_likelihood(drawn.parameters, every)[:-1]).sum() == pytest.approx(1, abs=1e-4)
    assert {tuple(np.unique(row)) for row in drawn.state.labels.phase[:-2].reshape(-1, 5)} == {(0, 1, 2)}
    assert (np.diff(drawn.state.labels.phase[:-2].reshape(-1, 5)) >= 0).all()


def ordered_verdict(sampler=BlockedGibbs):
    """At the shipped shape. The second sequence is cut short."""
    like = Sequences.from_arrays(words=[[0, 1, 2, 0, 1, 2, 0, 1], [2]])
    model = PhaseHMM.for_data(like, 2, ordered=True, **WORDS)
    kernel = sampler(model, capacity=WEAK_LIMIT if sampler is BlockedGibbs else Capacity(topics=22))
    return invariance_test(kernel, model, like)


@slow
@pytest.mark.parametrize("sampler", [BlockedGibbs, Beam])
def test_ordered_phases_are_invariant(sampler):
    found = ordered_verdict(sampler)
    found.check("sum of phases", "topics", *found.acceptance)


@slow
def test_an_update_that_forgets_the_end_is_caught(plant, monkeypatch):
    right = OrderedPhases.update

    def careless(self, key, values, labels, data):
        with monkeypatch.context() as patch:
            patch.setattr(OrderedPhases, "is_ending", lambda self, data: False)
            return right(self, key, values, labels, data)

    plant(OrderedPhases, "update", careless)
    assert ordered_verdict().worst > LIMIT


def fixed_verdict(**errors):
    like = tiny_layout(2, 3)
    settings = {"num_states": 3, "anchor_ends": False, "component_scale": 1.5, **WORDS}
    true, own = (PhaseHMM.for_data(like, 2, **settings | changes) for changes in ({}, errors))
    return invariance_test(Beam(own, capacity=Capacity(topics=22)), true, like)


@slow
def test_a_fixed_number_of_states_is_invariant_beside_open_topics():
    found = fixed_verdict()
    found.check("states", "components", "topics", *found.acceptance)


@slow
def test_a_kernel_with_another_prior_on_fixed_states_is_caught():
    assert fixed_verdict(transition_concentration=1.0).worst > LIMIT


def test_settings_rebuild_the_model_and_compose_gives_the_same():
    like = tiny_layout(2, 3)
    model = PhaseHMM.for_data(like, 2, ordered=True, length_shape=4, num_states=3)
    composed = compose(like, phases=OrderedPhases(2, 4), gaze=States(num_states=3))
    for other in composed, PhaseHMM.for_data(like, **model.settings()):
        assert jax.tree.structure(other.parts) == jax.tree.structure(model.parts)
        assert all(map(np.array_equal, jax.tree.leaves(other), jax.tree.leaves(model)))
    with pytest.raises(InputError, match="fixed number of states"):
        SMS(model)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ordered": True, "anchor_ends": True}, "anchor_ends is not a setting"),
        ({"length_shape": 3}, "not ordered"),
        ({"ordered": True, "num_phases": 1}, "ordered phases"),
        ({"ordered": True, "length_shape": 10**6}, "at most 200"),
        ({"num_states": 0}, "number of states"),
        ({"num_states": 3, "state_concentration": 1.0}, "no state_concentration"),
        ({"learn": ["state_stickiness"]}, "one value above 0"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        PhaseHMM.for_data(tiny_layout(2, 3), **settings)
