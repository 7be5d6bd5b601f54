"""The one test between people, its designs, and the tables for a paper."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy import stats

from gazezoo import InputError, compare_groups
from gazezoo._analyses.compare import permutation
from gazezoo._analyses.compare.design import Design, plan
from gazezoo._analyses.compare.effects import effect_table
from gazezoo._people.measures import Measure
from gazezoo._phases.timing import step_timing
from gazezoo.features._row_sources import means_by
from support.areas import simulate
from support.pages import fit_page
from support.saved_runs import saved, saved_areas, with_shuffled_slots, without_gaze

pytestmark = pytest.mark.xdist_group("areas")
FIXATIONS, LABELS = simulate(0)
TRIALS = LABELS.join(pl.DataFrame({"trial": ["1", "2"]}), how="cross").sort("participant", "trial")


@pytest.fixture(scope="module")
def fit():
    return saved_areas()


def design_of(people, each=1, adjust=None, **columns):
    trials = pl.DataFrame(
        {
            "participant": [f"{n:03}" for n in np.repeat(range(people), each)],
            "trial": list("abcdefgh"[:each]) * people,
        }
    )
    fitted = trials.with_columns(stimulus=pl.lit(None, pl.String), held_out=False)
    return plan(fitted, trials.with_columns(**{k: pl.Series(x) for k, x in columns.items()}), "label", adjust)


@cache
def fixed_design(people, each, labels):
    return design_of(people, each, label=list(labels))


def judged(design, table, count=199, seed=0):
    """`table` has a row for each trial."""
    means = means_by(design.unit, table, len(design.units))
    found = permutation.permutation_test(design, {"a": means[:, :5], "b": means[:, 5:]}, means, seed, count)
    return (
        found if design.by_trial is None else found.together_with(judged(design.by_trial, table, count, seed))
    )


def between(rng):
    table = rng.lognormal(size=(18, 12))
    return fixed_design(18, 1, "aaaabbbbbbbbbbcccc"), np.where(rng.random(table.shape) < 0.1, np.nan, table)


def confounded(rng):
    age = rng.normal(size=24)
    design = design_of(24, adjust="age", label=age + rng.normal(size=24), age=age)
    return design, rng.normal(size=(24, 12)) + 2 * age[:, None]


def with_own_slopes(rng):
    """People differ in their means, and in their slopes, whose mean is 0."""
    value, (means, slopes) = rng.normal(size=(80, 1)), np.repeat(rng.normal(size=(2, 10, 12)), 8, 1)
    return design_of(10, 8, label=value[:, 0]), 3 * means + slopes * value + rng.normal(size=(80, 12))


def with_a_rare_condition(rng):
    """A sparse measure is nearly always 0 in a condition of one trial."""
    return fixed_design(20, 8, "abbbbbbb" * 20), 1.0 * (rng.random((160, 12)) < 0.1)


def rejections(simulate, studies=200):
    rng = np.random.default_rng(0)
    found = [judged(*simulate(rng), seed=seed) for seed in range(studies)]
    assert all(one.p <= one.p_of_effects.min() for one in found)
    return np.mean([one.p <= 0.05 for one in found])


@pytest.mark.parametrize("simulate", [between, confounded, with_own_slopes, with_a_rare_condition])
def test_a_null_is_rejected_one_time_in_twenty(simulate):
    """The standard error is 0.015."""
    assert 0.005 <= rejections(simulate) < 0.09


def test_those_nulls_fail_without_the_covariate_or_the_grouping(monkeypatch):
    def by_trials_alone(rng):
        design, table = with_own_slopes(rng)
        return design.by_trial, table

    assert rejections(by_trials_alone, 50) > 0.2
    monkeypatch.setattr(permutation.Tested, "together_with", lambda self, _: self)
    assert rejections(with_a_rare_condition, 50) > 0.2
    monkeypatch.setattr(Design, "nuisance", lambda self, rows=slice(None): self.regressors[rows, :0])
    assert rejections(confounded, 50) > 0.5


@pytest.mark.parametrize("simulate", [between, confounded, with_own_slopes])
def test_a_planted_effect_is_the_one_that_stands_out(simulate):
    design, table = simulate(np.random.default_rng(1))
    table[:, 7] += 8 * design.regressors[design.unit, -1]
    found = judged(design, table, 999)
    assert found.p <= 0.02
    assert np.flatnonzero(found.p_of_effects.min(0) <= 0.05).tolist() == [7]


def test_effects_are_those_of_the_t_tests_and_of_regression():
    rng = np.random.default_rng(0)
    y, x, z = rng.normal(size=(3, 20))

    def effect(design):
        tested = judged(design, np.tile(y[:, None], 6), 19)
        return effect_table(design, {Measure("stay"): y[np.argsort(design.unit)]}, tested).row(0, named=True)

    paired, interval = effect(design_of(10, 2, label=["a", "b"] * 10)), stats.ttest_rel(y[::2], y[1::2])
    assert (paired["low"], paired["high"]) == pytest.approx(interval.confidence_interval())
    apart, welch = (
        effect(design_of(20, label=["a", "b"] * 10)),
        stats.ttest_ind(y[::2], y[1::2], equal_var=False),
    )
    assert apart["effect"] / (apart["high"] - apart["effect"]) * stats.t.isf(0.025, 19) == pytest.approx(
        welch.statistic
    )
    slope = np.linalg.lstsq(np.column_stack([x, z, np.ones(20)]), y)[0][0]
    assert effect(design_of(20, adjust="z", label=x, z=z))["effect"] == pytest.approx(slope)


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
    few = labels.filter(pl.col("participant").is_in(found.measures["participant"][:8].to_list()))
    assert compare_groups(fit, few).verdict.startswith("Too few people")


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
    labels = fit.participant_measures.select("participant", label="phase_2_onset_steps")
    found = compare_groups(fit, labels)
    assert found.summary["p_by_family"].keys() == {"phases", "topics"}
    slope = found.effects.row(
        by_predicate=(pl.col("measure") == "onset_steps") & (pl.col("phase") == 2), named=True
    )
    assert slope["effect"] == pytest.approx(1, abs=0.3)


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
