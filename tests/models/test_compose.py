"""Composed models: their densities against enumeration, and what `compose` refuses."""

from dataclasses import replace
from itertools import product

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.infer.util import log_density
from scipy import special, stats

from gazezoo import InputError
from gazezoo.inference.testing import tiny_layout
from gazezoo.models import (
    Capacity,
    HiddenChain,
    MarkovPhases,
    Observed,
    OrderedPhases,
    PhaseHMM,
    PhaseProcess,
    Sequences,
    States,
    Stream,
    Topics,
    compose,
)
from gazezoo.models._model import sites
from gazezoo.models._model.scoring import log_predictive
from gazezoo.models.toolkit.paths import NodeChain
from support.own_models import EXAMPLES, Cycle, Prompted, Pupil

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
PUPIL = {"size": [-1.0, 0.5], "reflex": -0.7, "noise": 0.8}
COLUMNS = {name: RNG.normal(size=(1, 5, 1)) for name in ("pupil", "light", "prompt")}
COLUMNS["pupil"][0, 2] = np.nan


def pupil_terms():
    pupil, light = COLUMNS["pupil"][0], COLUMNS["light"][0]
    return np.nan_to_num(stats.t.logpdf(pupil, 4, np.array(PUPIL["size"]) - 0.7 * light, 0.8))


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_manual_needs_only_public_names_and_80_lines(name):
    assert len(EXAMPLES[name].splitlines()) <= 80
    assert "._" not in EXAMPLES[name]


def test_the_score_with_a_covariate_and_gaze_is_the_sum_over_all_paths():
    like = Sequences.from_arrays(RNG.normal(size=(1, 5, 1)), columns=COLUMNS)
    model = compose(like, phases=Prompted(2), gaze=States(mixtures=False), pupil=Pupil())
    model = model.with_settings(phases={"stay": [1.0, 0.2], "effect": -1.5}, pupil=PUPIL)
    drawn = model.simulate(KEY, like, capacity=Capacity(states=2), finite=True).parameters
    moves, components = np.asarray(drawn.gaze.log_transitions[0]), drawn.gaze.components
    looks = stats.norm.logpdf(like.gaze, components.mean.ravel(), np.sqrt(components.covariance.ravel()))
    sizes, terms = pupil_terms(), []
    for phase, state in product(product(range(2), repeat=5), repeat=2):
        total = np.log(0.5) + sizes[range(5), phase].sum() + looks[range(5), state].sum()
        for at in range(1, 5):
            odds = [1.0, 0.2][phase[at - 1]] - 1.5 * COLUMNS["prompt"][0, at, 0]
            total += special.log_expit(odds if phase[at] == phase[at - 1] else -odds)
        terms.append(total + moves[phase, [0, *np.add(state[:-1], 1)], state].sum())
    np.testing.assert_allclose(model.log_likelihood(drawn, like), [special.logsumexp(terms)], rtol=1e-5)


def test_the_density_of_phases_with_stages_is_negative_binomial():
    like, leave = Sequences.from_arrays(columns={"speed": np.zeros((1, 14))}), np.array([0.5, 0.3])
    process = compose(like, phases=Cycle(2), speed=Observed()).phases
    phase = jnp.repeat(jnp.array([0, 1, 0]), np.array([4, 6, 4]))
    expected = stats.nbinom.logpmf([1, 3], 3, leave).sum() + stats.nbinom.logsf(0, 3, leave[0])
    np.testing.assert_allclose(process.log_probability({"leave": leave}, phase, like), expected, rtol=1e-5)


def test_an_observed_column_is_scored_by_its_family_and_not_where_it_is_missing():
    counts = np.array([[3, np.nan, 0, 7]])
    data = Sequences.from_arrays(columns={"blinks": counts})
    model = compose(data, phases=1, blinks=Observed("poisson"))
    drawn = model.simulate(KEY, data)
    (rate,) = map(np.ravel, jax.tree.leaves(drawn.parameters.parts["blinks"]))
    expected = stats.poisson.logpmf([3, 0, 7], rate).sum()
    np.testing.assert_allclose(model.log_likelihood(drawn.parameters, data), [expected], rtol=1e-5)
    np.testing.assert_array_equal(np.isnan(drawn.data.columns["blinks"]), np.isnan(counts).T)


def test_the_numpyro_model_has_the_parts_sites_and_the_joint_density():
    like = tiny_layout(0, columns={"pupil": 1, "light": 1, "speed": 2})
    model = compose(like, phases=Cycle(2), pupil=Pupil(), speed=Observed())
    data, state, *_ = model.simulate(KEY, like)
    density, trace = log_density(model, (data,), {}, sites.variables(model, state))
    assert {"phases.leave", "pupil.size", "speed.centres", "phase", "pupil", "speed"} <= trace.keys()
    np.testing.assert_allclose(density, model.log_joint(state, data), rtol=1e-5)


def test_built_in_parts_make_the_named_model():
    data = tiny_layout(2, 5)
    assert eqx.tree_equal(compose(data).parts, PhaseHMM.for_data(data).parts)
    parts = {"gaze": States("diagonal", mixtures=False), "words": Topics(contexts=False, keywords={1: 2})}
    composed = compose(data, phases=MarkovPhases(2, phase_stickiness=4.0), **parts)
    absent = dict.fromkeys(("component_concentration", "context_topic_concentration"))
    settings = {"emissions": "diagonal", "keywords": {1: 2}, "phase_stickiness": 4.0}
    assert eqx.tree_equal(composed.parts, PhaseHMM.for_data(data, 2, **absent, **settings).parts)


@pytest.mark.parametrize("vocabulary", [0, 5])
def test_a_number_of_phases_and_its_markov_process_make_one_model(vocabulary):
    data = tiny_layout(2, vocabulary)
    assert eqx.tree_equal(compose(data, phases=MarkovPhases(3)), compose(data, phases=3))
    for given in (True, False):
        assert compose(data, phases=MarkovPhases(3, anchor_ends=given)).phases.anchor_ends is given


@pytest.mark.parametrize(
    "kind", [MarkovPhases, OrderedPhases, lambda _, **own: replace(process(np.zeros((3, 2))), **own)]
)
def test_a_process_keeps_its_keywords(kind):
    data, named = tiny_layout(2, 5), [-1, 1, -1, 0, -1]
    phases = kind(2, keyword_phase=np.array(named), keyword_strength=7.0)
    kept = compose(data, phases=phases).phases
    assert (kept.keyword_phase.tolist(), kept.keyword_strength) == (named, 7)
    with pytest.raises(InputError, match="given twice"):
        compose(data, phases=phases, words=Topics(keywords={0: 1}))


def stream(law=lambda values, phase: dist.Normal(), prior=None):
    methods = {
        "priors": lambda self: {} if prior is None else {"x": prior},
        "distribution": lambda self, values, phase, inputs: law(values, phase),
    }
    return type("Mine", (Stream,), methods)()


def process(logits, nodes=(0, 1)):
    methods = {"transition_logits": lambda *_: logits, "phase_of_node": lambda _: np.array(nodes)}
    return type("Mine", (PhaseProcess,), methods)(2)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({}, "neither gaze nor words. Give one of their columns a stream"),
        ({"size": Observed()}, "observes the column of that name, and of channels the data have only"),
        ({"pupil": Observed}, "must be a stream"),
        ({"state_stickiness": 5}, r"as in gaze=States\("),
        ({"phase": Observed()}, "cannot be named 'phase'"),
        ({"pupil": States(), "pupil_state": Observed()}, "cannot be named 'pupil_state'"),
        ({"pupil": Observed(), "gaze": States()}, "The stream gaze observes the column of that name"),
        ({"pupil": Observed(), "words": "lda"}, "must be a stream"),
        ({"pupil": Observed(), "phases": 0}, "phases"),
        ({"pupil": Observed("poisson")}, "whole|count"),
        ({"pupil": Observed("autoregressive")}, "reads the previous step"),
        ({"pupil": Pupil(), "light": Observed()}, "light is a stream, so it cannot be a covariate of pupil"),
        (
            {"prompt": States({"family": "autoregressive", "covariates": ["light"]}), "light": States()},
            "light is a stream, so it cannot be a covariate of prompt",
        ),
        ({"pupil": stream(prior=dist.Poisson(2))}, "must be a continuous"),
        ({"pupil": stream(lambda *_: dist.Normal(jnp.zeros(3)))}, "Index each phase's parameters"),
        ({"prompt": stream(lambda *_: dist.Uniform(-9, -8))}, "no probability at step 1 of sequence 1"),
        (
            {"prompt": stream(lambda *_: dist.Normal(0, jnp.nan, validate_args=False))},
            "not a number at step 1",
        ),
        ({"pupil": Observed(), "phases": process(np.zeros((2, 2)))}, r"shape \(3, 2\), with the start"),
        ({"pupil": Observed(), "phases": process(np.full((3, 2), -np.inf))}, "Row 0 of Mine"),
        ({"pupil": Observed(), "phases": process(np.zeros((3, 2)), (0, 0))}, "must give every phase"),
    ],
)
def test_a_mistake_is_named(parts, message):
    with pytest.raises(InputError, match=message):
        compose(
            Sequences.from_arrays(
                columns=COLUMNS | dict.fromkeys(("phase", "pupil_state"), COLUMNS["light"])
            ),
            **parts,
        )


def test_a_model_refuses_other_columns_and_values_that_its_priors_rule_out():
    data = Sequences.from_arrays(columns=COLUMNS)
    model = compose(data, phases=2, pupil=Pupil())
    drawn = model.simulate(KEY, data).parameters
    for other, message in [
        (replace(data, channels={"pupil": data.channels["pupil"]}), "has the covariate 'light'"),
        (data.with_columns(light=COLUMNS["pupil"]), "which a covariate cannot have"),
        (data.with_columns(pupil=np.zeros((1, 5, 2))), "has 1 features, and the data's 2"),
    ]:
        with pytest.raises(InputError, match=message):
            model.log_likelihood(drawn, other)
    for values, message in [
        ({"noise": -1.0}, "rules that out"),
        ({"size": 0.0}, "shape"),
        ({"sise": 0}, "size"),
    ]:
        with pytest.raises(InputError, match=message):
            model.with_settings(pupil=values)


def test_columns_follow_the_steps_however_they_are_given():
    words, ragged = [[0, 1, 2], [1]], [[1.0, np.nan, 3.0], [4.0]]
    padded = Sequences.from_arrays([[[0]] * 3] * 2, lengths=[3, 1], columns={"x": [ragged[0], [4.0, 9, 9]]})
    for data in padded, Sequences.from_arrays(words=words).with_columns(x=ragged):
        np.testing.assert_array_equal(data.columns["x"], [[1], [np.nan], [3], [4]])
    for wrong in [[1.0, 2.0], [3.0, 4.0]], [[1.0, np.inf, 3.0], [4.0]], [["a", "b", "c"], ["d"]]:
        with pytest.raises(InputError, match="x"):
            Sequences.from_arrays(words=words).with_columns(x=wrong)


def test_missing_gaze_is_taken_only_on_request():
    gaze = np.array([[[1, 2], [np.nan, np.nan], [np.nan, 3]]])
    with pytest.raises(InputError):
        Sequences.from_arrays(gaze)
    data = Sequences.from_arrays(gaze, allow_missing=True)
    assert (data.num_steps, data.channel("gaze").step.tolist()) == (3, [0, 2])
    with pytest.raises(InputError, match="Use a Product"):
        PhaseHMM.for_data(data)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"columns": {"said": [[0, 1]]}, "vocabulary_size": 50}, "do not apply to columns"),
        ({"columns": {"gaze": [[0, 1]]}, "has_gaze": [[True, False]]}, "do not apply to columns"),
        ({"gaze": [[[0], [1]]], "words": {"gaze": [[0, 1]]}}, "gaze is taken"),
        ({"words": {"said": [[0, 1]]}, "columns": {"said": [[0, 1]]}}, "said is taken"),
    ],
)
def test_no_argument_of_the_data_is_ignored(given, message):
    with pytest.raises(InputError, match=message):
        Sequences.from_arrays(**given)


@pytest.mark.parametrize("num_chains", [0, 1, 2])
def test_one_phase_with_an_end_counts_the_length_once(num_chains):
    """Every chain has one state, which says nothing."""
    data = Sequences.from_arrays(columns={"x": np.zeros((1, 4))})
    nodes = NodeChain(jnp.log(jnp.array([[[1], [0.8]], [[0.2], [0.16]]])), jnp.array([0, 0, 0, 1]), None)
    chains = dict.fromkeys(
        "ab"[:num_chains], HiddenChain(jnp.zeros((1, 1, 2, 1)), jnp.zeros((4, 1)), jnp.arange(4))
    )
    steps = log_predictive(nodes, jnp.zeros((4, 1)), chains, data, data.group)
    assert np.exp(steps.sum()) == pytest.approx(0.8**3 * 0.2, rel=1e-5)


def test_the_score_of_two_chains_of_states_is_the_sum_over_all_paths():
    columns = {"a": RNG.normal(size=(1, 3)), "b": np.array([[0.3, np.nan, -1]])}
    data, states = Sequences.from_arrays(columns=columns), States("diagonal", mixtures=False, num_states=2)
    model = compose(data, phases=2, a=states, b=states)
    drawn = model.simulate(KEY, data).parameters
    parts, terms = jax.device_get(drawn.parts), []

    def of_stream(name, phase, path):
        own, step = parts[name], np.asarray(data.channels[name].step)
        mean, root = (np.ravel(x)[path,] for x in own.components)
        moves = own.log_transitions[0, np.take(phase, step), [0, *np.add(path[:-1], 1)], path]
        return (moves + stats.norm.logpdf(columns[name][0, step], mean, 1 / root)).sum()

    for phase, a, b in product(*(product(range(2), repeat=size) for size in (3, 3, 2))):
        of_phases = parts["phases"]["log_transitions"][[0, *np.add(phase[:-1], 1)], phase].sum()
        terms.append(of_phases + of_stream("a", phase, a) + of_stream("b", phase, b))
    np.testing.assert_allclose(model.log_likelihood(drawn, data), [special.logsumexp(terms)], rtol=1e-5)
