"""`gazezoo.models.messages`, against enumeration of every path."""

from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from gazezoo import InputError
from gazezoo.models.messages import filter_states, most_likely_path, sample_path, smooth_states

pytestmark = pytest.mark.xdist_group("public messages")
KEY = jax.random.key(0)
FUNCTIONS = filter_states, smooth_states, most_likely_path, partial(sample_path, KEY)
each_function = pytest.mark.parametrize("function", FUNCTIONS, ids=["filter", "smooth", "best", "draw"])
SIZE, STEPS, LENGTHS = 3, 4, np.array([4, 1, 3, 0, 2])
LEADING = {"fixed": (), "by step": (3,), "by sequence": (5, 1), "by both": (5, 3)}
with np.errstate(divide="ignore"):
    FIRST, ONWARD = np.log([1.0, 0, 0]), np.log([[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]])


def every_path(initial, transitions, evidence):
    """The paths of one sequence, and their log weights."""
    paths, step = np.array(list(product(range(SIZE), repeat=len(evidence)))), np.arange(len(evidence))
    transitions = np.broadcast_to(transitions, (STEPS - 1, SIZE, SIZE))
    moves = transitions[step[:-1], paths[:, :-1], paths[:, 1:]]
    return paths, initial[paths[:, 0]] + moves.sum(1) + evidence[step, paths].sum(1)


def marginals(paths, weights):
    return np.einsum("p,ptk->tk", special.softmax(weights), np.eye(SIZE)[paths])


@jax.jit
def everything(*arguments):
    return [function(*arguments) for function in FUNCTIONS]


harsh = st.one_of(st.floats(-3, 3, width=32), st.sampled_from([100.0, -200.0, -1000.0, -np.inf]))


@pytest.mark.parametrize("leading", LEADING.values(), ids=LEADING)
@settings(max_examples=40)
@given(st.data())
def test_a_ragged_batch_equals_enumeration(leading, data):
    shapes = (*leading[:-1], SIZE), (*leading, SIZE, SIZE), (5, STEPS, SIZE)
    initial, transitions, evidence = (data.draw(arrays(float, shape, elements=harsh)) for shape in shapes)
    is_padding = np.arange(STEPS) >= LENGTHS[:, None]
    evidence[is_padding] = np.nan
    if leading == (5, 3):
        transitions[is_padding[:, 1:]] = np.nan
    filtered, smoothed, best, drawn = jax.device_get(everything(initial, transitions, evidence, LENGTHS))
    assert (best[is_padding] == -1).all()
    assert (drawn[is_padding] == -1).all()
    assert_array_equal(filtered.log_likelihood[LENGTHS == 0], 0)
    for at in np.flatnonzero(LENGTHS):
        length, own = LENGTHS[at], at if len(leading) == 2 else ...
        so_far = [
            every_path(initial[own], transitions[own], evidence[at, : end + 1]) for end in range(length)
        ]
        (paths, weights), totals = so_far[-1], [special.logsumexp(weights) for _, weights in so_far]
        for found in (filtered, smoothed):
            assert_allclose(found.log_predictive[at].cumsum()[:length], totals, rtol=1e-5, atol=1e-3)
            assert_allclose(found.log_likelihood[at], totals[-1], rtol=1e-5, atol=1e-3)
        if np.isneginf(totals[-1]):
            assert_array_equal([best[at], drawn[at]], -1)
            assert np.isnan([filtered.probabilities[at], smoothed.probabilities[at]]).all()
            continue
        assert_allclose(
            filtered.probabilities[at, :length], [marginals(*one)[-1] for one in so_far], atol=1e-3
        )
        assert_allclose(smoothed.probabilities[at, :length], marginals(paths, weights), atol=1e-3)
        assert not smoothed.probabilities[at, length:].any()
        can_occur = np.eye(SIZE)[paths[weights > -np.inf]].any(0)
        assert not smoothed.probabilities[at, :length][~can_occur].any()
        weight_of = dict(zip(map(tuple, paths), weights, strict=True))
        assert weight_of[tuple(best[at, :length])] == pytest.approx(weights.max(), abs=1e-2)
        assert weight_of[tuple(drawn[at, :length])] > weights.max() - 30


def ordinary(leading=(3,)):
    """A left-to-right chain that may skip its middle state, with weights that are not normalised."""
    rng = np.random.default_rng(0)
    transitions = np.where(np.tri(SIZE, k=-1), -np.inf, rng.normal(size=(*leading, SIZE, SIZE)))
    return np.array([0.3, -0.5, -np.inf]), transitions, rng.normal(size=(STEPS, SIZE)) / 2


@pytest.mark.parametrize("way", ["in a batch", "mapped over keys", "against the evidence"])
def test_draws_follow_the_posterior(way):
    (initial, transitions, evidence), copies = ordinary(), 20_000
    if way == "against the evidence":  # Beside a state that cannot be reached, the others underflow.
        transitions[0, :, 2], evidence[1, 2] = -np.inf, 500
        transitions[2, :, 2] = -np.inf
    if way == "mapped over keys":
        drawn = jax.vmap(lambda key: sample_path(key, initial, transitions, evidence))(
            jax.random.split(KEY, copies)
        )
    else:
        padded = np.pad(np.tile(evidence, (copies, 1, 1)), [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
        longer = np.concatenate([transitions, np.full((1, SIZE, SIZE), np.nan)])
        drawn = sample_path(KEY, initial, longer, padded, np.full(copies, STEPS))[:, :STEPS]
    seen = np.bincount(np.ravel_multi_index(np.transpose(drawn), (SIZE,) * STEPS), minlength=SIZE**STEPS)

    def p_value(transitions):
        exact = special.softmax(every_path(initial, transitions, evidence)[1])
        assert not seen[exact < 1e-12].any()
        return stats.chisquare(seen[exact >= 1e-12], copies * exact[exact >= 1e-12]).pvalue

    assert p_value(transitions) > 1e-4
    # The planted error has the first and last matrices the wrong way round.
    assert p_value(transitions[::-1]) < 1e-4


@each_function
def test_one_sequence_is_a_batch_of_one_and_padding_changes_nothing(function):
    initial, transitions, evidence = ordinary(())
    alone = function(initial.tolist(), transitions, evidence[:3])
    batch = function(initial, transitions, np.stack([evidence] * 2), [3, 4])
    for one, other in zip(*map(jax.tree.leaves, (alone, batch)), strict=True):
        assert_allclose(other[0, :3] if one.ndim else other[0], one, atol=1e-6)


def test_mapping_over_sequences_equals_a_batch():
    initial, transitions, evidence = ordinary(())
    arguments = initial, transitions, np.stack([evidence, -evidence]), np.array([3, 4])
    *mapped, drawn = jax.vmap(everything, (None, None, 0, 0))(*arguments)
    jax.tree.map(partial(assert_allclose, atol=1e-6), mapped, [one(*arguments) for one in FUNCTIONS[:3]])
    assert_array_equal(drawn >= 0, [[1, 1, 1, 0], [1, 1, 1, 1]])


@pytest.mark.long
def test_one_step_and_one_state():
    filtered, smoothed, best, drawn = everything(FIRST, np.zeros((0, 3, 3)), np.array([[-2.0, 5, 5]]))
    assert filtered.log_likelihood == -2
    assert_array_equal(smoothed.probabilities, [[1, 0, 0]])
    assert best.tolist() == drawn.tolist() == [0]
    filtered, _, best, drawn = everything(np.zeros(1), np.zeros((1, 1)), np.full((2, 1), -2.0))
    assert filtered.log_likelihood == -4
    assert best.tolist() == drawn.tolist() == [0, 0]


def test_the_gradient_is_the_expected_counts_despite_zeros_and_padding():
    initial, transitions, evidence = ordinary()
    evidence[3] = transitions[2] = np.nan
    gradients = jax.grad(lambda *given: filter_states(*given, 3).log_likelihood, (0, 1, 2))
    of_initial, of_transitions, of_evidence = gradients(initial, transitions, evidence)
    paths, weights = every_path(initial, transitions, evidence[:3])
    visits = np.eye(SIZE)[paths]
    pairs = np.einsum("p,pti,ptj->tij", special.softmax(weights), visits[:, :-1], visits[:, 1:])
    assert_allclose(of_initial, marginals(paths, weights)[0], atol=1e-6)
    assert_allclose(of_evidence, [*marginals(paths, weights), np.zeros(SIZE)], atol=1e-6)
    assert_allclose(of_transitions, [*pairs, np.zeros((SIZE, SIZE))], atol=1e-6)


def test_a_long_left_to_right_chain_is_accurate_in_float32():
    """Its paths are the pairs of change points, over which the exact answers are running sums."""
    rng, steps = np.random.default_rng(0), 100_000
    truth = np.searchsorted([30_000, 80_000], np.arange(steps), "right")
    evidence = (-((rng.normal(truth)[:, None] - np.arange(3)) ** 2) / 2).astype(np.float32)
    filtered, smoothed, best, drawn = everything(FIRST, ONWARD, evidence)
    assert smoothed.probabilities.dtype == np.float32

    # A path enters state 1 at step a and state 2 at step b > a. Those that never do weigh nothing.
    before = np.vstack([np.zeros(3), (evidence + ONWARD.diagonal()).cumsum(0)])
    of_a, of_b = (before[1:-1, state] - before[1:-1, state + 1] for state in (0, 1))
    rest = before[-1, 2] + 2 * np.log(0.1 / 0.9)
    ends = of_b[1:] + np.logaddexp.accumulate(of_a)[:-1] + rest
    assert_allclose(filtered.log_likelihood, special.logsumexp(ends), rtol=1e-6)
    assert_allclose(smoothed.probabilities[2:, 2], special.softmax(ends).cumsum(), atol=1e-4)
    assert_array_equal(
        best, np.searchsorted([of_a.argmax() + 1, of_b.argmax() + 1], np.arange(steps), "right")
    )
    assert np.unique(np.diff(drawn)).tolist() == [0, 1]
    assert (drawn != best).sum() < 200


@each_function
def test_impossible_or_broken_evidence_is_named(function):
    evidence = np.zeros((2, 4, 3))
    evidence[1, 1, :2] = -np.inf
    with pytest.raises(InputError, match="No path can explain step 1 of sequence 1,"):
        function(FIRST, ONWARD, evidence)
    for broken in (np.nan, np.inf):
        evidence[0, 2, 1] = broken
        with pytest.raises(InputError, match=r"NaN or \+inf in the evidence of step 2 of sequence 0,"):
            function(FIRST, ONWARD, evidence)
    with pytest.raises(InputError, match=r"NaN or \+inf in log_initial or log_transitions"):
        function(FIRST, np.where(np.eye(3), np.nan, ONWARD), np.zeros((2, 4, 3)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"log_evidence": np.zeros(3)}, r"must be \(steps, states\)"),
        ({"log_evidence": np.zeros((0, 3))}, "at least one of each"),
        ({"log_evidence": [np.zeros((2, 3)), np.zeros((4, 3))]}, "Pad sequences"),
        ({"log_evidence": "words"}, "one array of numbers"),
        ({"log_initial": np.zeros(2)}, r"must have \(3,\) or \(2, 3\)"),
        ({"log_transitions": np.zeros((4, 3, 3))}, r"must have \(3, 3\) or \(3, 3, 3\)"),
        ({"log_transitions": np.exp(ONWARD)}, "log_transitions holds probabilities"),
        ({"log_transitions": np.eye(3, dtype=bool)}, "real numbers"),
        ({"log_initial": np.exp(FIRST)}, "log_initial holds probabilities"),
        ({"lengths": [4]}, "a whole number for each sequence"),
        ({"lengths": [4.0, 2.5]}, "a whole number for each sequence"),
        ({"lengths": [4, 5]}, "between 0 and the 4 steps"),
        ({"lengths": [4, -1]}, "between 0 and the 4 steps"),
        ({"key": 0}, "Expected one key"),
        ({"key": jnp.stack([KEY, KEY])}, "Expected one key"),
    ],
)
def test_a_mistake_is_named(change, message):
    good = {"key": KEY, "log_initial": FIRST, "log_transitions": ONWARD, "log_evidence": np.zeros((2, 4, 3))}
    with pytest.raises(InputError, match=message):
        sample_path(**good | change)
