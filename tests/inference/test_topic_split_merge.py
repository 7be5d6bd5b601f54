"""Splits and merges of topics leave the posterior invariant, and find the number of topics."""

from functools import partial

import jax
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from gazezoo.inference import Beam, Start, run_chains, split_merge_topics
from gazezoo.inference._moves import topic_allocator, topic_split_merge
from gazezoo.inference.testing import invariance_test, tiny_layout
from gazezoo.inference.testing._verdict import LIMIT
from gazezoo.models import Capacity, HDPTopics, PhaseHMM, Sequences
from support.prior import SETTINGS, urn_prior

slow = pytest.mark.slow
ROOM = Capacity(topics=12)
LIVELY = {name: x for name, x in SETTINGS.items() if name.startswith(("phase", "topic", "context", "word"))}


def layout(phrases=False, context=(0, 1)):
    padded = [[[0, 1], [2, -1], [0, -1], [1, 1]], [[2, -1], [0, 1], [2, -1]]]
    words = padded if phrases else [[0, 1, 2, 0, 1], [2, 0, 1]]
    return Sequences.from_arrays(words=words, context=context, topic_per="step" if phrases else "word")


def verdict(data=None, *, size=20_000, own_prior=True, **changes):
    data = layout() if data is None else data
    model = PhaseHMM.for_data(data, 2, anchor_ends=False, learn=(), **LIVELY | changes)
    prior = urn_prior(model, data, ROOM) if own_prior else {"capacity": ROOM}
    move = partial(split_merge_topics, attempts=4)
    return invariance_test(move, model, data, num_chains=size, num_steps=2, **prior)


@pytest.mark.optimised
def test_invariance(plant):
    plant(topic_allocator, "_PIECE", 4)  # So that a topic has several pieces.
    verdict().check("topics", "topic weights", "phases' topic weights")


@pytest.mark.long
@pytest.mark.parametrize(
    "case",
    [
        {"context_topic_concentration": None},
        {"data": {"phrases": True}},
        {"data": {"context": (0, -1)}, "own_prior": False},
    ],
    ids=["no contexts", "phrases", "an unknown context"],
)
def test_invariance_in_other_models(case):
    verdict(**case | {"data": layout(**case.get("data", {}))}).check("topics", "topic weights")


@pytest.mark.long
def test_invariance_with_documents():
    like = tiny_layout(0, 3)
    model = HDPTopics.for_data(like, word_concentration=0.5, topic_concentration=0.7, learn=())
    move = partial(split_merge_topics, attempts=4)
    invariance_test(move, model, like, capacity=Capacity(topics=24), num_chains=20_000).check("topics")


def without_the_jacobian(right):
    return lambda topics, sides, weights: right(topics, sides, weights) + weights.shares.sum()


def without_the_phases_proposal(right):
    def careless(topics, sides, weights):
        return right(topics, sides, weights._replace(shares_by_phase=0 * weights.shares_by_phase))

    return careless


def without_q_in_a_merge(right):
    def careless(*arguments):
        in_b, log_q = right(*arguments)
        return in_b, log_q * arguments[-2]

    return careless


@slow
@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("_log_weights_ratio", without_the_jacobian),
        pytest.param("_log_weights_ratio", without_the_phases_proposal, marks=pytest.mark.long),
        pytest.param("allocate", without_q_in_a_merge, marks=pytest.mark.long),
    ],
)
def test_an_error_is_caught(name, error, plant):
    plant(topic_split_merge, name, error(getattr(topic_split_merge, name)))
    assert verdict(size=6000).worst > LIMIT


@pytest.mark.parametrize(
    "topic_moves", [pytest.param(10, marks=slow), pytest.param(0, marks=pytest.mark.long)]
)
def test_four_topics_are_reached_from_one_only_with_the_move(topic_moves):
    rng = np.random.default_rng(0)
    topic = np.array([rng.choice(4, 50, p=shares) for shares in rng.dirichlet([0.3] * 4, 60)])
    data = Sequences.from_arrays(words=8 * topic + rng.integers(8, size=topic.shape))
    kernel = Beam(HDPTopics.for_data(data), start=Start(topics=1), topic_moves=topic_moves)
    *_, last = run_chains(jax.random.key(0), kernel, data, num_chains=4, num_sweeps=40)
    found = [adjusted_rand_score(state.labels.topic, topic.ravel()) > 0.9 for state in last.states]
    assert sum(found) >= 3 if topic_moves else not any(found)
