"""`gazezoo.fit`, as its users meet it."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import gazezoo
from gazezoo import InputError
from gazezoo._arviz import load_arviz
from gazezoo._fit.arrays import as_sequences
from gazezoo._fit.description import describe_object, first_difference, rebuild
from gazezoo._fit.kernels import make_kernel
from gazezoo._fit.mixing import agreement_matrix
from gazezoo._fit.representative import best_scoring, most_typical
from gazezoo._fit.summaries import label_shares
from gazezoo._fit.trust import judge
from gazezoo._report import fit_report
from gazezoo.inference import SMS, Beam, BlockedGibbs, SplitMerge, Start
from gazezoo.inference._phase.sweep import Draw
from gazezoo.models import (
    Capacity,
    DPMixture,
    HDPTopics,
    NestedHMM,
    PhaseHMM,
    Sequences,
    StickyHMM,
)
from gazezoo.models._phase.variables import Labels
from support import saved_runs

pytestmark = [pytest.mark.usefixtures("quick_compile"), pytest.mark.xdist_group("any fit")]
STORED = Path(__file__).parents[1] / "fixtures" / "fit-format-2"
MEANS, SPREAD, STAY = np.array([[3.0, 0.0], [-3.0, 0.0], [0.0, 4.0]]), 0.5, 0.9
SHORT = {"num_chains": 2, "num_sweeps": 60, "num_warmup": 40, "num_draws": 10, "progress": False}


def markov_labels(rng, shape, size):
    """Each step leaves its label with probability 1 - STAY, for any other."""
    jumps = rng.integers(1, size, shape) * (rng.random(shape) > STAY)
    return (rng.integers(size, size=(shape[0], 1)) + jumps.cumsum(1)) % size


def points(seed, shape=(6, 100)):
    rng = np.random.default_rng(seed)
    state = markov_labels(rng, shape, 3)
    return MEANS[state] + SPREAD * rng.normal(size=(*shape, 2)), state


X, STATE = points(0)


def numbers(fit, truth, kind="state"):
    """The fit's number for each true label."""
    found = fit.steps[kind].to_numpy()
    return np.array([np.bincount(found[truth.ravel() == k]).argmax() for k in range(truth.max() + 1)])


@pytest.fixture(scope="module")
def fit():
    return gazezoo.fit(StickyHMM, X, progress=False)


def test_an_array_becomes_labels_and_the_means_are_the_states_own(fit):
    assert isinstance(fit, gazezoo.Fit)
    assert adjusted_rand_score(fit.steps["state"], STATE.ravel()) > 0.95
    # A mean of about 200 points has a standard error of 0.035.
    np.testing.assert_allclose(fit.means[numbers(fit, STATE) - 1], MEANS, atol=0.15)
    # The centres, which could be taken for the means, fail that test.
    centres = [d.parameters.gaze.shared.centres[d.labels.state[STATE.argmin()]] for d in fit._labeller.draws]
    assert np.abs(np.array(centres) - MEANS[0]).mean() > 0.15


def test_the_labels_are_the_most_typical_of_the_chains_that_are_not_stuck():
    truth, none = STATE.ravel(), np.zeros(0, int)
    spare, merged = np.where(np.arange(truth.size) < 30, 3, truth), truth.clip(max=1)

    def chosen(choose, *chains):
        """Each chain has its labels, and a score about which its draws vary by 5."""
        draws = [[Draw(None, Labels(0 * truth, state, 0 * truth, none))] * 3 for state, _ in chains]
        return choose(draws, np.array([[[score - 5], [score], [score + 5]] for _, score in chains])).chain

    overfitted = (spare, 8), (truth, 0), (truth, 0)
    assert chosen(best_scoring, *overfitted) == 0
    assert chosen(most_typical, *overfitted) > 0
    assert chosen(most_typical, (merged, -100), (merged, -100), (truth, 0)) == 2


def test_the_intervals_hold_what_the_true_labels_give(fit):
    for true, number in enumerate(numbers(fit, STATE)):
        own, rows = X[true == STATE], fit.estimates.filter(state=number)
        stays = (STATE[:, 1:] == true)[STATE[:, :-1] == true].mean()
        for found, expected, widest in (
            (rows.filter(parameter="mean"), own.mean(0), 0.25),
            (rows.filter(parameter="covariance"), np.cov(own.T).ravel(), 0.2),
            (rows.filter(parameter="transition", to_state=number), stays, 0.15),
        ):
            low, high = found["low"].to_numpy(), found["high"].to_numpy()
            assert ((low < expected) & (expected < high) & (high - low < widest)).all()
            assert (found["found_in"] == 1).all()
    assert len(fit.estimates.filter(parameter="transition_concentration")) == 1


def test_estimates_do_not_depend_on_which_slot_holds_what():
    fit = saved_runs.saved("phases")
    shuffled = saved_runs.with_shuffled_slots(fit, 0)
    assert {"mean", "component.covariance", "phase_transition", "word_probability"} < {
        *fit.estimates["parameter"]
    }
    assert_frame_equal(shuffled.estimates, fit.estimates, abs_tol=1e-5)


def test_new_sequences_are_decoded_and_scored(fit):
    new, state = points(1, (2, 50))
    decoded = fit.decode(list(new))
    assert isinstance(decoded, gazezoo.Decoding)
    assert (decoded.steps["state"].to_numpy() == numbers(fit, STATE)[state.ravel()]).mean() > 0.97
    scores = fit.log_likelihood(new)
    np.testing.assert_allclose(fit.log_likelihood(new[1]), scores[1:], rtol=1e-5)
    assert fit.log_likelihood(np.random.default_rng(0).permutation(new[1]))[0] < scores[1] - 20


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_gets_aligned_draws_and_each_sequences_log_likelihood(fit):
    found = fit.to_arviz()
    assert found.log_likelihood["data"].shape == (4, 50, 6)
    number = numbers(fit, STATE)[0]
    np.testing.assert_allclose(
        found.posterior["mean"].sel(state=number).mean(("chain", "draw")), fit.means[number - 1]
    )
    loo, within = load_arviz().loo(found), fit.log_likelihood(X).sum()
    # Leaving out costs about as much as there are parameters: 15 of the emissions and 8 of the transitions.
    assert 5 < within - (loo.elpd_loo if hasattr(loo, "elpd_loo") else loo.elpd) < 45


def test_a_saved_fit_opens_without_its_model_and_reports_what_was_shown(fit, tmp_path):
    fit.save(tmp_path)
    loaded = gazezoo.load(tmp_path)
    assert (type(loaded), type(loaded.model), repr(loaded)) == (gazezoo.Fit, StickyHMM, repr(fit))
    assert_frame_equal(loaded.estimates, fit.estimates)
    np.testing.assert_array_equal(loaded.log_likelihood(X), fit.log_likelihood(X))
    assert len(pl.read_csv(tmp_path / "estimates.csv")) == len(fit.estimates)
    assert json.loads((tmp_path / "summary.json").read_text())["settings"]["kernel"] == "beam"
    assert judge(fit).heading in (tmp_path / "report.html").read_text()
    with pytest.raises(InputError, match="already holds a run"):
        fit.save(tmp_path)
    with pytest.raises(InputError, match=r"differ in model\.states\.stickiness"):
        gazezoo.load(tmp_path, model=fit.model.with_settings(state_stickiness=1.0))


def test_the_report_says_that_chains_agree_only_if_they_do(fit):
    def page(fit, **summary):
        return fit_report(replace(fit, summary=fit.summary | summary), fit.estimates)

    mixed = {"r_hat": {"log_density": 1.01}, "max_r_hat": 1.01}
    assert "The chains agree." in page(fit, **mixed)
    apart = page(fit, **mixed, state_agreement=0.2)
    assert "The chains agree" not in apart
    assert "disagree about the states" in apart
    assert (
        "have not mixed" in judge(replace(fit, summary=fit.summary | {"r_hat": {"num_states": 2.0}})).heading
    )
    assert "One chain cannot show" in judge(saved_runs.with_one_chain(fit)).heading


def test_a_mixtures_clusters_are_its_states_and_chains_are_compared_on_them():
    fit = gazezoo.fit(DPMixture, X.reshape(-1, 2), **SHORT | {"num_sweeps": 120, "num_warmup": 100})
    assert fit.settings["kernel"] == "split-merge"
    assert adjusted_rand_score(fit.steps["state"], STATE.ravel()) > 0.95
    assert fit.steps["state"].equals(fit.steps["component"])
    own = numbers(fit, STATE)
    np.testing.assert_allclose(fit.means[own - 1], MEANS, atol=0.15)
    weights, shares = (
        fit.estimates.filter(parameter="weight")[own - 1],
        np.bincount(STATE.ravel()) / STATE.size,
    )
    assert ((weights["low"].to_numpy() < shares) & (shares < weights["high"].to_numpy())).all()
    # A weight has a standard deviation of 0.02 about its cluster's share, and there are 20 draws.
    np.testing.assert_allclose(weights["estimate"], label_shares(fit, "state").mean((0, 1))[own], atol=0.02)
    assert fit.decode(MEANS).steps["state"].to_list() == own.tolist()
    assert "clusters" in repr(fit)
    rng = np.random.default_rng(0)
    noise = saved_runs.with_draws(
        fit, lambda d: d._replace(labels=d.labels._replace(component=rng.permutation(d.labels.component)))
    )
    assert agreement_matrix(noise, "state").max() < 0.1


THEMES = [["rash", "scale", "red", "itch"], ["cat", "dog", "<b>", "=1+1"]]


def documents(seed, size):
    rng = np.random.default_rng(seed)
    return [rng.choice([*THEMES[number % 2]] * 5 + ["the"] * 4, 30).tolist() for number in range(size)]


def test_documents_become_topics_and_a_new_one_has_weights_of_its_own(tmp_path):
    kernel = partial(Beam, start=Start(topics=4), capacity=Capacity(topics=24))
    fit = gazezoo.fit(
        HDPTopics, documents(0, 20), kernel=kernel, **SHORT | {"num_sweeps": 300, "num_warmup": 280}
    )
    listed = fit.estimates.filter(pl.col("estimate") > 0.1, parameter="word_probability")
    for words in listed.group_by("topic").agg("word")["word"]:
        assert any(set(words) <= {*theme, "the"} for theme in THEMES)
    # The same word follows its own document's other words, wherever that document stands.
    new = [[*THEMES[1] * 3, "the"], [*THEMES[0] * 3, "the", "unheard"]]
    forwards, backwards = (fit.decode(given).words for given in (new, new[::-1]))
    assert_frame_equal(
        *(t.select("word", "topic", "topic_probability").sort(pl.all()) for t in (forwards, backwards))
    )
    assert forwards.filter(word="unheard")["topic"].to_list() == [None]
    with pytest.warns(gazezoo.GazezooWarning, match="1 words are new"):
        assert np.isfinite(fit.log_likelihood(new)).all()
    fit.save(tmp_path)
    assert (
        "<b>"
        not in (tmp_path / "report.html")
        .read_text()
        .partition('<div class="row">')[2]
        .partition("</header>")[0]
    )
    assert gazezoo.load(tmp_path).data.vocabulary == fit.data.vocabulary
    with pytest.raises(InputError, match="word_probability"):
        _ = fit.means


@pytest.mark.parametrize(
    ("data", "lengths", "features"),
    [
        (np.zeros((5, 2)), [5], 2),
        (np.arange(5), [5], 1),
        ([0.5, 1, 2], [3], 1),
        ([[0, 1], [2, 3], [4, 5]], [3], 2),
        ([[0, 1], [2]], [2, 1], 1),
        ([np.zeros(4), np.zeros(4)], [4, 4], 1),
        ([np.zeros((4, 3)), jnp.zeros((2, 3))], [4, 2], 3),
        (np.zeros((2, 4, 3)), [4, 4], 3),
        (pl.DataFrame({"x": [0.0, 1, 2], "y": [1, 2, 3]}), [3], 2),
    ],
)
def test_each_form_of_array_is_understood(data, lengths, features):
    found = as_sequences(data, StickyHMM)
    assert (found.lengths.tolist(), found.num_features) == (lengths, features)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.coo_array, pl.DataFrame])
def test_a_count_matrix_keeps_every_word_and_every_document(form):
    counts = np.array([[2, 0, 1, 0], [0, 0, 0, 0], [1, 3, 0, 0]])
    data, found = as_sequences(form(counts), HDPTopics), np.zeros_like(counts)
    np.add.at(found, (data._timeline.sequence[data.phrase_step], data.words), 1)
    np.testing.assert_array_equal(found, counts)
    assert (data.num_sequences, data.vocabulary_size) == (3, 4)


SEQUENCES = Sequences.from_arrays(X)
STICKY = StickyHMM.for_data(SEQUENCES)


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (X, StickyHMM, {}, "first argument is a model"),
        (lambda data: None, X, {}, "NumPyro model"),
        (StickyHMM, [], {}, "empty"),
        (StickyHMM, None, {}, "Expected numbers"),
        (StickyHMM, "gaze.csv", {}, "Expected numbers"),
        (StickyHMM, X[None], {}, "too many axes"),
        (StickyHMM, [X[0], X[1, :, :1]], {}, "number of columns"),
        (StickyHMM, np.array([0, 1, np.nan]), {}, "Step 2 of sequence 0 has a missing"),
        (StickyHMM, np.ma.masked_equal([0, 1, 9], 9), {}, "Step 2 of sequence 0 has a missing"),
        (StickyHMM, sparse.eye(3), {}, "dense array"),
        (StickyHMM, [["a", "b"]], {}, "gaze alone"),
        (HDPTopics, ["one text", "another"], {}, "text.split"),
        (HDPTopics, [["a", 1]], {}, "Document 0"),
        (HDPTopics, [[0, 1], [1, 2]], {}, "from_arrays"),
        (HDPTopics, np.full((2, 2), 0.5), {}, "whole numbers"),
        (HDPTopics, np.zeros((2, 2)), {}, "no words"),
        (StickyHMM, X, {"num_sweep": 9}, "num_sweep"),
        (StickyHMM, X, {"num_sweeps": 100}, "warm-up of 300"),
        (STICKY, X, {"state_stickiness": 1.0}, "with_settings"),
        (STICKY, X[..., :1], {}, "2 gaze features"),
        (StickyHMM, X, {"kernel": "nuts"}, "Unknown kernel"),
        (StickyHMM, X, {"kernel": SMS}, "nothing to split"),
        (StickyHMM, X, {"kernel": 3}, "kernel must be"),
        (NestedHMM, X, {"kernel": Beam(STICKY)}, "another model"),
    ],
)
def test_a_mistake_is_named_before_any_sampling(model, data, options, message):
    with pytest.raises(InputError, match=message):
        gazezoo.fit(model, data, **options)


def test_the_kernel_suits_the_model_unless_one_is_given():
    words = HDPTopics.for_data(as_sequences(documents(0, 2), HDPTopics))
    models = [kind.for_data(SEQUENCES) for kind in (PhaseHMM, NestedHMM, DPMixture, StickyHMM)]
    assert [type(make_kernel(model, None)) for model in (*models, words)] == [
        SMS,
        SMS,
        SplitMerge,
        Beam,
        Beam,
    ]
    for given in ("blocked", BlockedGibbs, BlockedGibbs(StickyHMM.for_data(SEQUENCES))):
        assert type(make_kernel(STICKY, given)) is BlockedGibbs
    for model in (*models, words):
        again = rebuild(describe_object(model))
        assert jax.tree.structure(again) == jax.tree.structure(model)
        assert first_difference(describe_object(again), describe_object(model)) is None
