"""What a phase study claims, each beside a study of which it must not claim it."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

import gazezoo
from gazezoo._analyses.sensitivity.starts import Sensitivity
from gazezoo._cli.main import app
from gazezoo._fit import consensus
from gazezoo._fit.result import lacks_states
from gazezoo._fit.tables import _topics
from gazezoo._phases import scores, state_names
from gazezoo._phases.simulated import simulate_study
from gazezoo.features import align
from gazezoo.models import Sequences
from support import saved_runs
from support.pages import report_text

SHORT = {"num_chains": 2, "num_sweeps": 60, "num_warmup": 40, "progress": False}


def noisy_draws(rng, truth, shape, noise):
    """Each numbers its slots in its own way, and has a spare one."""
    size = truth.max() + 2
    draws = np.where(
        rng.random((*shape, len(truth))) < noise, rng.integers(size, size=(*shape, len(truth))), truth
    )
    return np.take_along_axis(rng.random((*shape, size)).argsort(-1), draws, -1)


def test_a_consensus_is_nearer_the_truth_than_any_draw():
    rng = np.random.default_rng(0)
    truth = rng.choice(4, 3000, p=[0.5, 0.3, 0.193, 0.007])
    draws = noisy_draws(rng, truth, (40,), 0.25)
    found = consensus.consensus(draws)
    assert max(adjusted_rand_score(truth, draw) for draw in draws) < 0.7
    assert (found == truth).mean() > 0.99
    # A draw keeps 80% of a state's steps in its slot. The spare and the rare slot go to the largest.
    certainty = consensus.Overlap(draws, found).certainty(draws, found)
    assert [certainty[truth == state].mean() for state in (0, 1)] == pytest.approx([0.9, 0.8], abs=0.02)
    assert consensus.consensus(noisy_draws(rng, truth, (40,), 0)).tolist() == truth.tolist()


def test_chains_that_each_hold_states_of_their_own_are_not_reliable():
    rng = np.random.default_rng(0)
    alike = noisy_draws(rng, rng.integers(4, size=2000), (4, 10), 0.25)
    apart = np.array([noisy_draws(rng, rng.integers(4, size=2000), (10,), 0.02) for _ in range(4)])
    assert consensus.reliability(alike) > 0.95
    assert consensus.reliability(alike[:1]) is None
    assert not lacks_states({"state_reliability": consensus.reliability(alike), "n_states": 4})
    found = {
        "state_reliability": consensus.reliability(apart),
        "n_states": consensus.consensus(np.vstack(apart)).max() + 1,
    }
    assert lacks_states(found)


@pytest.mark.parametrize(("reliability", "is_said"), [(0.3, True), (0.6, False)])
def test_unreliable_states_are_not_reported_as_found(reliability, is_said):
    fit = saved_runs.saved("phases")
    fit = replace(fit, summary=fit.summary | {"state_reliability": reliability})
    for text in report_text(fit)[0], " ".join(repr(fit).split()):
        assert ("no reproducible eye states" in text, "3 eye states take" in text) == (is_said, not is_said)
        assert ("State Share" in text) != is_said
    new = align(*simulate_study(seed=2, participants=1), like=fit.data)
    assert fit.decode(new).steps["state_certainty"].is_null().all() == is_said


@pytest.mark.parametrize(
    ("rows", "do_meet"), [([], False), ([(2, 4)], True), ([(2, 3)], False), ([(9, 4)], False)]
)
def test_starts_end_alike_only_if_fits_from_both_sides_meet(rows, do_meet):
    table = pl.DataFrame([(5, 4), *rows], ["starting_topics", "n_topics"], orient="row")
    assert ("not seen" not in Sensitivity(table).verdict) == do_meet


@pytest.mark.parametrize("is_scrambled", [False, True])
def test_a_topic_recurs_only_if_another_chain_has_its_words(is_scrambled):
    fit, rng = saved_runs.saved("phases"), np.random.default_rng(0)
    topic = (last := saved_runs.last_draw(fit)).labels.topic

    def renamed(draw, chain, number):
        return saved_runs.with_labels(last, topic=[topic, topic.max() - topic][chain])

    found = saved_runs.refitted(fit, renamed)
    if is_scrambled:  # The chain that is not the best is the one that a topic must recur in.
        other = found._run.draws[2 - found.summary["best_chain"]][-1]
        other.labels["topic"] = rng.permutation(topic)
    recurrence = _topics(found._alignment, "topic")["recurrence"]
    assert recurrence.mean() < 0.4 if is_scrambled else recurrence.min() == 1


def test_a_shuffle_keeps_each_steps_gaze_and_words_within_its_trial():
    gaze = np.arange(12.0).reshape(2, 6, 1)
    words = np.stack([np.arange(12), np.where(np.arange(12) % 3, -1, 12 + np.arange(12))], -1).reshape(
        2, 6, 2
    )
    for topic_per in "word", "step":
        data = Sequences.from_arrays(gaze, words, has_gaze=gaze[..., 0] % 6 > 0, topic_per=topic_per)
        mixed = scores.shuffled(data, np.random.default_rng(0))
        step_of = dict(
            zip(
                mixed.words.tolist(),
                mixed.channel("words").step[mixed.channel("words").word_item].tolist(),
                strict=True,
            )
        )
        assert list(step_of) != data.words.tolist()
        assert all(
            step == step_of[word % 12] and step // 6 == word % 12 // 6 for word, step in step_of.items()
        )
        assert (
            [step_of[int(x)] for x in mixed.gaze[:, 0]]
            == mixed.channel("gaze").step.tolist()
            == sorted(mixed.channel("gaze").step.tolist())
        )


def narrations(scrambled):
    """Half of the words tell the stimulus, and the others the phase."""
    rng = np.random.default_rng(0)
    stimulus, phase = np.arange(100) % 4, np.arange(30) // 10
    words = np.where(rng.random((100, 30)) < 0.5, 3 + stimulus[:, None], phase) * 3 + rng.integers(
        3, size=(100, 30)
    )
    return Sequences.from_arrays(words=rng.permuted(words, axis=1) if scrambled else words, context=stimulus)


@pytest.mark.xdist_group("narrations")
@pytest.mark.parametrize("scrambled", [False, True])
def test_phases_and_order_are_claimed_only_where_there_are_any(scrambled):
    fit = gazezoo.fit_phases(narrations(scrambled), holdout=0.3, **SHORT)
    summary = fit.summary
    assert (summary["heldout_gain_from_order_low"] > 0) != scrambled
    assert ("The order of the steps matters" in " ".join(repr(fit).split())) != scrambled
    # The anchors give even scrambled words phases, on which the chains may well agree.
    header, rest = report_text(fit)
    assert (summary["phases_found"], "The trials have phases" in header) == (not scrambled,) * 2
    assert ("There is no evidence of phases" in header, "--phases 1" in header) == (scrambled,) * 2
    assert not (scrambled and "--ordered" in header + rest)
    # Knowing the stimulus is worth half of log 4, and the baseline knows it too.
    plain, knowing, ours = (
        summary[f"{whose}_log_likelihood_per_word"] for whose in ("unigram", "baseline", "heldout")
    )
    assert knowing - plain == pytest.approx(np.log(4) / 2, abs=0.06)
    assert (ours - knowing > 0.05) != scrambled


def test_the_baseline_makes_nothing_of_a_stimulus_that_tells_nothing():
    words = np.random.default_rng(0).integers(50, size=(2, 40, 20))
    train, test = (Sequences.from_arrays(words=x, context=np.arange(40) % 10) for x in words)
    plain, knowing = scores._unigrams(train, test, by_stimulus=True)
    assert knowing == pytest.approx(plain, abs=0.01 * test.num_words)


def test_states_get_the_papers_names_or_none():
    rng, size = np.random.default_rng(0), 400
    places = {
        "concentration": rng.normal(0, 10, (size, 2)),
        "clutter": rng.uniform(0, 900, (size, 2)),
        "switching": [500, 0] * (np.arange(size)[:, None] % 2) + rng.normal(0, 15, (size, 2)),
        "reading": np.cumsum(rng.normal([50, 0], 8, (size, 2)), 0),
        "return sweeps": np.cumsum(rng.normal([-700, 60], 20, (size, 2)), 0),
    }
    x, y = np.concatenate([np.diff(one, axis=0) for one in places.values()]).T
    state = np.repeat(np.arange(1, 6), size - 1)
    steps = pl.DataFrame({"sequence": state, "duration_ms": 200.0, "saccade_x": x, "saccade_y": y})
    tables = SimpleNamespace(steps=steps, gaze=x[:, None], features=("saccade_x",))
    fit = SimpleNamespace(_tables=tables, steps=pl.DataFrame({"state": state, "component": 1, "phase": 1}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(state_names, "category_names", lambda fit: ())
        patch.setattr(state_names, "chances", lambda fit, kind: np.eye(5)[state - 1])
        found = state_names.describe_states(fit)
    assert found["name"].to_list() == ["concentration", "clutter", "switching", None, None]
    assert found["direction"].to_list() == [None, None, "horizontal", "rightward", "leftward"]


def phases(*arguments):
    result = CliRunner().invoke(app, ["phases", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.split())


@pytest.mark.slow
@pytest.mark.optimised
def test_ordered_phases_and_fixed_states_on_gaze_and_words_together(tmp_path):
    fixations, words = simulate_study(seed=3, participants=5)
    fixations.write_csv(tmp_path / "fixations.csv")
    words.write_csv(tmp_path / "words.csv")
    arguments = (
        "--fixations",
        tmp_path / "fixations.csv",
        "--words",
        tmp_path / "words.csv",
        "--out",
        tmp_path / "run",
    )
    (tmp_path / "quick.toml").write_text("[sampler]\ntopic_moves = 0")  # It would double the time.
    arguments += "--config", tmp_path / "quick.toml"
    arguments += "--ordered", "--states", 3, "--chains", 2, "--warmup", 30, "--holdout", 0.2
    said = phases(*arguments, "--sweeps", 60)
    assert "The trials have phases: 3 phases take" in said
    assert "The lengths of the phases miss" not in said
    fit = gazezoo.load(tmp_path / "run")
    steps = fit.steps.hstack(fixations.select("true_phase", "true_state"))
    assert steps.select(pl.col("phase").diff().over("participant", "trial").is_in([0, 1]).all()).item()
    assert (steps["phase"] == steps["true_phase"]).mean() > 0.93
    assert adjusted_rand_score(*steps.drop_nulls("state")["state", "true_state"]) > 0.9
    assert (fit.settings["num_starts"], fit.summary["state_reliability"] > 0.9) == (8, True)

    # A saved run decodes its held-out trials as the fit did.
    held = fit.trials.filter("held_out").select("participant", "trial")
    columns = "phase", "state", "component", "state_certainty"
    assert_frame_equal(
        fit.decode(fit._held_out).steps[columns], fit.steps.join(held, held.columns, "semi")[columns]
    )
    assert fit.estimates.filter(parameter="phases.stay").height == 3
    phases(*arguments, "--sweeps", 64, "--resume")
    longer = gazezoo.load(tmp_path / "run")._run.traces["log_density"]
    np.testing.assert_array_equal(longer[:, :60], fit._run.traces["log_density"])


def test_order_is_suggested_where_lengths_are_not_geometric():
    assert "try --ordered" in report_text(saved_runs.saved("phases"))[1]


@pytest.mark.long
def test_several_numbers_of_phases_give_a_table_and_no_choice(tmp_path):
    simulate_study(seed=1)[1].write_csv(tmp_path / "words.csv")
    options = "--chains", 2, "--sweeps", 80, "--warmup", 60
    said = phases("--words", tmp_path / "words.csv", "--out", tmp_path / "run", "--phases", "3,1", *options)
    assert "The choice is yours" in said
    one, three = pl.read_csv(tmp_path / "run/phase_counts.csv").to_dicts()
    assert (one["switches_per_trial"], one["gain"], one["phase_agreement"]) == (0, None, None)
    assert three["gain"] > 3 * three["gain_standard_error"] > 0
    assert 1.9 < three["switches_per_trial"] < 4
    summary = json.loads((tmp_path / "run/phases-3/summary.json").read_text())
    assert three["heldout_log_likelihood_per_step"] == pytest.approx(
        summary["heldout_log_likelihood_per_step"]
    )
    with pytest.raises(gazezoo.InputError, match="same data"):
        gazezoo.compare_phase_counts([gazezoo.load(tmp_path / "run/phases-3"), saved_runs.saved("phases")])
