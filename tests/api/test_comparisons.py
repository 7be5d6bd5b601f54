"""The comparison of a fit's trials, and the tables for a paper."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from polars.testing import assert_frame_equal
from scipy import stats

from gazezoo import InputError, compare_groups, load, plots
from gazezoo._fit.summaries import chances
from gazezoo._phases.timing import step_timing
from gazezoo.features import align
from support.areas import AREAS, simulate
from support.pages import fit_page, report_text
from support.saved_runs import saved, saved_areas, with_shuffled_slots, without_gaze

pytestmark = pytest.mark.xdist_group("areas")
FIXATIONS, LABELS = simulate(0)
TRIALS = LABELS.join(pl.DataFrame({"trial": ["1", "2"]}), how="cross").sort("participant", "trial")


@pytest.fixture(scope="module")
def fit():
    return saved_areas()


def test_codes_stay_groups_and_measurements_are_numbers(fit):
    coded = LABELS.with_columns(code=pl.int_range(pl.len()) // 8 + 1)
    assert compare_groups(fit, coded, "code").summary["people"].keys() == {"1", "2"}
    assert compare_groups(fit, coded, "code", as_number=True).summary["people"] == {}
    found = compare_groups(fit, LABELS, "stay")
    slope = found.effects.row(by_predicate=pl.col("measure") == "stay", named=True)
    assert slope["effect"] == pytest.approx(
        np.polyfit(*found.measures["value", "stay"].to_numpy().T, 1)[0], 1e-3
    )
    assert slope["low"] > 0.5
    assert found.verdict.startswith("The measures vary with stay")
    assert 'data-plot="group_effects"' in fit_page(fit, comparison=found)


def test_a_difference_that_a_covariate_explains_is_not_claimed(fit):
    assert compare_groups(fit, LABELS).summary["p_groups_differ"] < 0.01
    assert compare_groups(fit, LABELS, adjust="stay").verdict.startswith("No evidence")


def test_conditions_are_compared_within_people_and_too_few_people_are_named(fit):
    labels = FIXATIONS.select("participant", "trial", label="trial").unique()
    found = compare_groups(fit, labels)
    assert found.verdict.startswith("No evidence that the conditions differ within people")
    assert "Each dot is a person in one condition" in fit_page(fit, comparison=found)
    # Over some of a person's trials, an entropy could even differ in the wrong direction.
    assert "entropy" not in {*found.effects["measure"], *found.measures.columns, *found.trials.columns}
    assert "entropy" in compare_groups(fit, LABELS).effects["measure"]
    lone = LABELS.with_columns(age=(pl.int_range(pl.len()) == 0) * 40.0)  # One person decides the slope.
    assert compare_groups(fit, lone, "age", as_number=True).verdict.startswith("Too few people")


def test_a_formula_takes_columns_from_the_labels_and_the_fixations_and_draws_the_interaction(fit):
    conditions = align(FIXATIONS.with_columns(task="task " + pl.col("trial")), aois=AREAS)._tables.conditions
    fit = replace(fit, _tables=replace(fit._tables, conditions=conditions))
    found = compare_groups(fit, LABELS, "label*task")
    p = found.results()["p_by_term"]
    assert list(p) == ["label", "task", "label:task"]
    assert found.summary["p_groups_differ"] == p["label"] < 0.01 < 0.05 < min(p["task"], p["label:task"])
    assert "extends to new people on these stimuli" in found.verdict
    assert "No evidence that the effect of task depends on label" in found.verdict
    assert {"label", "task", "stay_label", "stay"} <= set(found.tables()["trial_measures"].columns)
    (ax,) = plots.group_effects(found, term="label:task", count=1, ax=Figure().add_subplot())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["expert", "novice"]
    assert sum(len(dots.get_offsets()) for dots in ax.collections[::2]) == 2 * found.summary["n_people"]
    assert compare_groups(fit, None, "task").summary["within_people"]


def test_a_condition_that_is_a_property_of_two_stimuli_is_not_claimed(fit):
    trials = fit.trials.with_columns(stimulus="trial")
    fit = replace(fit, trials=trials, _tables=replace(fit._tables, trials=trials))
    found = compare_groups(fit, TRIALS.with_columns(kind="trial"), "label+kind")
    assert "An effect of kind cannot be told apart from differences between the stimuli" in found.verdict
    assert (found.summary["p_by_term"]["kind"], set(found.effects["term"])) == (1, {"label"})
    assert "cannot be told" not in compare_groups(fit, None, "stimulus").verdict


def test_streams_of_any_name_are_compared():
    fit = load(Path(__file__).parents[1] / "fixtures/fit-format-4/streams")
    found = compare_groups(fit, fit.trials.select("participant", label=pl.int_range(pl.len()) % 2))
    assert set(found.effects["stream"]) == {None, "left", "right", "said"}
    shares = chances(fit, "left_state")[:, 0].reshape(len(fit.trials), -1).mean(1)
    np.testing.assert_allclose(found.trials["left_state_1"], shares, atol=1e-4)


def test_each_trial_has_its_plain_measures(fit):
    area, is_eyes = pl.col("true_area"), pl.col("true_area") == "eyes"
    truth = FIXATIONS.group_by("participant", "trial", maintain_order=True).agg(
        n_fixations=pl.len(),
        mean_duration_ms=pl.mean("duration_ms"),
        mean_amplitude=(pl.col("x").diff() ** 2 + pl.col("y").diff() ** 2).sqrt().mean(),
        eyes_dwell_ms=pl.col("duration_ms").filter(is_eyes).sum(),
        eyes_first_steps=is_eyes.arg_true().first(),
        eyes_visits=(is_eyes & area.ne_missing(area.shift())).sum(),
    )
    assert_frame_equal(fit.trial_measures[truth.columns], truth, check_dtypes=False, abs_tol=1e-4)
    moves = fit.trial_measures.select((pl.col("state_1_to_2") * pl.col("n_from_state_1")).sum()).item()
    assert moves == pytest.approx(fit.transitions.filter(state=1, to_state=2)["n_transitions"].item(), 1e-3)


def test_learned_regions_and_areas_of_one_stimulus_have_their_measures(fit):
    steps = fit._tables.steps.with_columns(onset_ms=500.0 * pl.int_range(pl.len()))
    places = {"areas": None, "features": ("x", "y"), "gaze": steps.select("x", "y").to_numpy()}
    found = replace(fit, _tables=replace(fit._tables, steps=steps, **places)).trial_measures
    total = found.select("^region_._dwell_ms$").sum_horizontal()
    np.testing.assert_allclose(total, found["n_fixations"] * found["mean_duration_ms"], rtol=1e-5)
    assert found.select("^region_._first_ms$").min_horizontal().median() == 0
    assert found.select("^region_._first_ms$").max_horizontal().median() >= 500
    shapes = fit._tables.areas.shapes.with_columns(stimulus=pl.Series(["1", None, None, None]))
    tables = replace(fit._tables, areas=replace(fit._tables.areas, shapes=shapes))
    found = replace(fit, trials=fit.trials.with_columns(stimulus="trial"), _tables=tables).trial_measures
    assert found["eyes_visits"].is_null().to_list() == (found["trial"] == "2").to_list()


def test_a_comparison_that_was_stored_with_the_permutation_test_still_opens(fit):
    now = compare_groups(fit, LABELS)
    dropped = "levels", "terms", "p_by_term", "test"
    columns = (
        "measure state to_state phase topic group other group_mean other_mean effect low high p_adjusted"
    )
    plain = {
        "summary": {key: value for key, value in now.summary.items() if key not in dropped},
        "effects": now.effects.filter(pl.col("area").is_null()).select(*columns.split(), "n_people"),
        "measures": now.measures,
        "_of_trials": now._of_trials,
    }
    old = replace(fit, _sections={"comparison": plain})
    assert old.comparison.verdict.startswith("The groups differ")
    assert "trial_measures" not in old.comparison.tables()
    assert "in one permutation test" in report_text(old)[1]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (LABELS.with_columns(twin="label"), {"adjust": "twin"}, "nothing is left to compare"),
        (LABELS.with_columns(site=pl.Series([1, 3] * 4 + [2] * 8)), {"adjust": "site"}, "nothing is left"),
        (LABELS.with_columns(age=pl.format("{},5", pl.int_range(16))), {"adjust": "age"}, "such as '0,5'"),
        (LABELS.with_columns(label=pl.Series([1] * 8 + [2] * 7 + [99])), {}, "1 of '99'"),
        (TRIALS.with_columns(pl.col("label") + pl.col("trial")), {}, "columns of their own"),
        (
            TRIALS.with_columns(
                label=pl.when(pl.int_range(32) == 1).then(pl.lit("Expert")).otherwise("label")
            ),
            {},
            "spelled alike",
        ),
        (LABELS, {"column": "label*tsak"}, "no column 'tsak'"),
        (LABELS, {"column": ["label"]}, "as text"),
        (
            LABELS.with_columns(site=pl.Series([1, 2] * 4 + [2] * 8)),
            {"column": "label*site"},
            "has no trials",
        ),
        (LABELS, {"adjust": 3}, "names of columns"),
        (LABELS, {"adjust": "age"}, "'age'"),
        (LABELS, {"adjust": "label"}, "cannot be adjusted for"),
        (LABELS, {"as_number": True}, "cannot be a number"),
        (LABELS.with_columns(label=pl.Series([*map(str, range(15)), "old"])), {}, "and also 'old'"),
    ],
)
def test_a_design_that_cannot_work_is_refused(fit, labels, options, message):
    with pytest.raises(InputError, match=message):
        compare_groups(fit, labels, **options)


def test_phases_and_topics_are_compared_in_a_study_of_words_alone():
    fit = without_gaze(saved("phases"))
    trials = fit._tables.trials.with_columns(stimulus=pl.lit("one"))
    fit = replace(fit, _tables=replace(fit._tables, trials=trials))
    labels = (
        fit.trial_measures.filter(held_out=False)
        .group_by("participant")
        .agg(label=pl.mean("phase_2_onset_steps"))
    )
    found = compare_groups(fit, labels)
    assert found.summary["p_by_family"].keys() == {"phases", "topics"}
    slope = found.effects.row(
        by_predicate=(pl.col("measure") == "onset_steps") & (pl.col("phase") == 2), named=True
    )
    assert slope["effect"] == pytest.approx(1, abs=1e-4)
    assert found.effects.filter(measure="phase_topic")["phase"].n_unique() > 1
    for phase, topic in fit.words.group_by("phase").agg(pl.col("topic").mode().min()).rows():
        assert found.trials[f"phase_{phase}_topic_{topic}"].mean() > 0.7


def test_each_persons_measures_and_the_transitions_are_the_simulated_ones(fit):
    own = fit.participant_measures.join(LABELS, on="participant", suffix="_true")
    truth = FIXATIONS.group_by("participant").agg(
        seen=(pl.col("true_state").diff().over("trial") == 0).mean()
    )
    assert own["n_steps"].to_list() == [120] * 16
    # The states overlap, so a few of a person's 120 steps have the wrong one.
    assert (own["stay"] - truth.sort("participant")["seen"]).abs().mean() < 0.025
    assert np.corrcoef(own["entropy"], stats.entropy([own["stay_true"], 1 - own["stay_true"]]))[0, 1] > 0.85
    assert own["share_entropy"].median() == pytest.approx(1, abs=0.05)  # Two states, about equally common.
    for state, target, _, low, high, _ in fit.transitions.drop("phase").iter_rows():
        stay = LABELS["stay"].mean()
        assert low < (0.5 if state == 0 else stay if state == target else 1 - stay) < high
    np.testing.assert_allclose(fit.transitions["probability"].to_numpy().reshape(3, 2).sum(1), 1, atol=1e-3)
    assert fit.transitions["n_transitions"].sum() == pytest.approx(len(FIXATIONS))


def test_the_phases_times_fill_each_trial_and_the_states_have_their_moments():
    fit = saved("phases")
    times = fit.phase_times
    np.testing.assert_allclose(
        times["length"].to_numpy().reshape(-1, 3).sum(1), step_timing(fit).lengths, rtol=0.1
    )
    first = (
        fit.steps.with_columns(start=step_timing(fit).start).group_by("participant", "trial", "phase").min()
    )
    both = times.join(first, on=["participant", "trial", "phase"]).drop_nulls("onset_low")
    assert both.select(pl.col("start").round(3).is_between("onset_low", "onset_high").mean()).item() > 0.8
    assert times["onset_low"].null_count() >= 3 * fit.trials["held_out"].sum() > 0
    points, state = (
        fit._tables.gaze[(fit.steps["state"] == 1).fill_null(False).to_numpy()],
        fit.states.row(0, named=True),
    )
    assert state["mean_log_duration"] == pytest.approx(points[:, 0].mean(), abs=0.05)
    assert state["cov_saccade_x_saccade_x"] == pytest.approx(points[:, 1].var(), rel=0.3)


def test_the_tables_do_not_depend_on_how_the_draws_number_their_slots():
    fit = saved("phases")
    other = with_shuffled_slots(fit, 0)
    for name in ("phase_times", "transitions", "participant_measures"):
        assert getattr(fit, name).equals(getattr(other, name)), name
