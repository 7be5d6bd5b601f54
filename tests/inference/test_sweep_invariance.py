"""Each whole sweep leaves the posterior invariant, and the test notices when one does not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gazezoo.features._study import with_fields
from gazezoo.inference import SMS, Beam, BlockedGibbs
from gazezoo.inference._kernels.sweep import WarmUp, sweep
from gazezoo.inference.testing import geweke_test, invariance_test, tiny_layout
from gazezoo.inference.testing._verdict import LIMIT
from gazezoo.models import Capacity, Gaussian
from gazezoo.models._streams.topics.prior import TopicPrior
from gazezoo.models.toolkit import dirichlet
from gazezoo.models.toolkit.paths import _Proposal
from gazezoo.models.toolkit.slices import Slice
from support.prior import (
    CONCENTRATIONS,
    draw_observations,
    draw_prior,
    priors_around_settings,
    small_model,
)
from support.zoo import WEAK_LIMIT, with_family

ROOMY = Capacity(states=20, components=16, topics=16)
# Learned concentrations wander up to twice their settings, and then ask for more slots.
ROOMIER = Capacity(states=25, components=21, topics=22)
EVERYTHING = "pairs in a phase", "states", "components", "centres", "topics", "state weights", "topic weights"
FEW_MOVES = {"slice_cap": 0.2, "split_merge_rounds": 1}


def verdict(kernel, data, size=4000, repeats=3, test=invariance_test, subject=None, keep=None, **options):
    """On draws from urns. `keep` gives each draw's probability of being kept, which tilts the prior."""
    model, finite = kernel.sequence_model, kernel.finite
    capacity = WEAK_LIMIT if finite else ROOMIER if model.hyperpriors else ROOMY

    def prior(rng, size):
        drawn = jax.device_get(draw_prior(rng, model, data, size, capacity, finite))
        kept = rng.random(size) < (1 if keep is None else keep(drawn[0].labels.phase, drawn[1]["words"]))
        return jax.tree.map(lambda x: x[kept], drawn)

    return test(subject or kernel, model, data, num_chains=size, num_steps=repeats, prior=prior, **options)


@pytest.mark.optimised
@pytest.mark.slow
def test_blocked_gibbs_with_two_groups_of_people():
    data = tiny_layout(2, 3, groups=True)
    model = small_model(data, learn=priors_around_settings(*CONCENTRATIONS), state_stickiness=[2.0, 0.0])
    verdict(BlockedGibbs(model), data, size=30_000).check(*EVERYTHING, *CONCENTRATIONS)


@pytest.mark.long
def test_beam_with_shared_topics_and_no_contexts():
    data = tiny_layout(2, 3, topic_per="step")
    model = small_model(data, context_topic_concentration=None)
    found = verdict(Beam(model, slice_cap=0.2), data)
    found.check(*EVERYTHING, *found.acceptance)


@pytest.mark.parametrize(
    ("sampler", "moves"),
    [
        pytest.param(Beam, {"slice_cap": 0.2, "topic_moves": 0}, marks=pytest.mark.slow, id="Beam"),
        pytest.param(SMS, FEW_MOVES | {"switches": 2}, marks=pytest.mark.long, id="SMS"),
    ],
)
@pytest.mark.optimised
def test_a_sweep_with_every_concentration_learned(sampler, moves):
    data = tiny_layout(2, 3)
    kernel = sampler(small_model(data, learn=priors_around_settings(*CONCENTRATIONS)), **moves)
    found = verdict(kernel, data)
    found.check(*EVERYTHING, *CONCENTRATIONS, *found.acceptance)


@pytest.mark.slow
def test_sms_with_a_context_for_each_word(plant):
    """As with a gaze lead. A sweep that takes the sequence's context instead must fail."""
    plain = tiny_layout(0, 3)
    data = with_fields(plain, "words", context=jnp.arange(plain.num_words, dtype=jnp.int32) % 2)
    kernel = SMS(small_model(data), **FEW_MOVES)
    found = verdict(kernel, data)
    found.check("topics", "pairs in a topic, phase and context", *found.acceptance)
    right = TopicPrior.phrase_context
    plant(TopicPrior, "phrase_context", lambda self, x: right(self, with_fields(x, "words", context=None)))
    assert verdict(Beam(small_model(data), topic_moves=0), data).worst > LIMIT


@pytest.mark.slow
@pytest.mark.optimised
def test_words_alone_with_anchors():
    data = tiny_layout(0, 3)
    model = small_model(data, anchor_ends=True, keywords={0: 2}, keyword_strength=3.0)
    step = np.asarray(data.channel("words").step)

    def keep(phase, words):
        ends = (phase[:, [0, 5, 6, 9]] == [0, 1, 0, 1]).all(-1)
        against = (words == 0) & (phase[:, step] == 0) & ~np.isin(step, [0, 5, 6, 9])
        return ends * 3.0 ** -against.sum(-1)

    result = verdict(Beam(model), data, size=200_000, keep=keep)
    result.check("phase changes", "topics", *result.acceptance)


class Equation25(Gaussian):
    """As published, the centre's precision has 1 / kappa where kappa belongs."""

    def _centre_given(self, precisions, means, members):
        return super()._centre_given(precisions / self.mean_precision**2, means, members)


def test_the_published_equation_25_is_caught():
    data = tiny_layout()
    model = small_model(data)
    wrong = with_family(model, Equation25(*jax.tree.leaves(model.streams["gaze"].emissions)))
    assert verdict(BlockedGibbs(wrong), data).worst > LIMIT


@pytest.mark.slow
@pytest.mark.optimised
def test_a_slice_that_keeps_the_weights_is_caught(plant):
    right = Slice.weigh
    plant(Slice, "weigh", lambda self, weights: right(self._replace(log_cap=-jnp.inf), weights))
    plain = _Proposal.weigh
    plant(_Proposal, "weigh", lambda self, *given: plain(self._replace(cap=0.0), *given))
    data = tiny_layout(2, 3)
    assert verdict(Beam(small_model(data), slice_cap=0.2, topic_moves=0), data).worst > LIMIT


@pytest.mark.slow
@pytest.mark.optimised
def test_tables_that_ignore_stickiness_are_caught(plant):
    right = dirichlet.draw_tables
    plant(dirichlet, "draw_tables", lambda key, n, weight, _, total: right(key, n, weight, 0, total))
    data = tiny_layout()
    assert verdict(BlockedGibbs(small_model(data)), data, size=30_000).worst > LIMIT


@pytest.mark.long
def test_the_classical_beam_sampler():
    data = tiny_layout(2, 3)
    found = verdict(Beam(small_model(data), slice_cap=1.0), data, size=10_000)
    found.check(*EVERYTHING, *found.acceptance)


@pytest.mark.long
def test_held_phases_stay_and_the_rest_is_invariant():
    data = tiny_layout(0, 3)
    kernel = Beam(small_model(data), slice_cap=0.2)

    def held(*arguments):
        state, stages, _ = sweep(*arguments, kernel.sweep, WarmUp(held=True))
        return state, stages["phases"]

    result = verdict(kernel, data, subject=held, size=20_000)
    result.check("topics", *result.acceptance)
    assert result.moved["phase changes"] == 0


@pytest.mark.long
@pytest.mark.parametrize("wide", [False, True], ids=["float32", "float64"])
def test_sms_with_the_data_redrawn_between_sweeps(wide):
    with jax.enable_x64(wide):
        data = tiny_layout(2, 3)
        kernel = SMS(
            small_model(data, learn=priors_around_settings(*CONCENTRATIONS)), **FEW_MOVES, switches=3
        )

        def observe(rng, states):
            return draw_observations(rng, kernel.sequence_model, data, states)

        found = verdict(kernel, data, size=10_000, repeats=8, test=geweke_test, observe=observe)
        found.check(*EVERYTHING, *found.acceptance)
