"""The comparison's test on simulated tables of trials, in which both people and stimuli differ."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from gazezoo import InputError
from gazezoo._analyses.compare import design as designs
from gazezoo._analyses.compare.design import plan
from gazezoo._analyses.compare.effects import effect_table
from gazezoo._people.measures import Measured
from gazezoo._people.names import Measure


def crossed(people, stimuli, **columns):
    person, stimulus = np.indices((people, stimuli)).reshape(2, -1)
    names = {
        "participant": person.astype(str),
        "trial": stimulus.astype(str),
        "stimulus": stimulus.astype(str),
    }
    labels = {"group": person % 2, "kind": stimulus % 2, "task": (person + stimulus) % 3}
    return pl.DataFrame(names | labels | {"rare": 1 * (person % stimuli == stimulus)} | columns)


def compared(trials, formula, y, adjust=None):
    """Each column of `y` is a measure."""
    design = plan(trials.with_columns(held_out=False), [trials], formula, adjust, None)
    return effect_table(design, Measured({Measure("share", at): x for at, x in enumerate(y.T)}, {}))


def nulls(trials, count=600):
    """People and stimuli have their own means, and their own effects of the conditions, whose mean is 0."""
    rng, y = np.random.default_rng(0), 0
    cells = (
        ["participant"],
        ["stimulus"],
        ["participant", "kind"],
        ["participant", "task"],
        ["stimulus", "group"],
    )
    for keys in (*cells, ["stimulus", "task"], ["participant", "stimulus"]):
        level = np.unique(trials.select(pl.concat_str(keys, separator=" ")), return_inverse=True)[1].ravel()
        y += rng.normal(size=(level.max() + 1, count))[level]
    return y


def false_claims(effects):
    return effects.group_by("term").agg((pl.col("term_p") <= 0.05).mean(), (pl.col("p") <= 0.05).mean())[
        :, 1:
    ]


@pytest.mark.parametrize(
    ("people", "stimuli", "formula", "adjust"),
    [
        (24, 30, "group*kind", None),
        (6, 12, "group", None),
        (12, 9, "task", "stimulus"),
        (12, 18, "group*task", None),
    ],
)
def test_a_null_is_rejected_at_most_one_time_in_twenty(people, stimuli, formula, adjust):
    """The standard error is 0.009. A twentieth of the trials are missing."""
    trials = crossed(people, stimuli).sample(fraction=0.95, seed=0)
    rates = false_claims(compared(trials, formula, nulls(trials), adjust)).to_numpy()
    assert 0.01 < rates.min() <= rates.max() < 0.08


def test_that_null_fails_if_the_stimuli_are_not_random():
    trials = crossed(24, 30)
    unnamed = trials.with_columns(stimulus=pl.lit(None, pl.String))
    assert false_claims(compared(unnamed, "kind", nulls(trials)))["p"].item() > 0.15


def test_a_rare_event_in_a_rare_condition_makes_no_claim():
    """In one measure of eight the event never occurs in that condition, and so seems not to vary there."""
    y = 1.0 * (np.random.default_rng(0).random((160, 600)) < 0.1)
    effects = compared(crossed(20, 8).with_columns(stimulus=pl.lit("one")), "rare", y)
    assert (effects["p"] <= 0.005).mean() < 0.015


def test_a_covariate_takes_its_share_out_and_the_means_subtract_to_the_effect():
    rng = np.random.default_rng(0)
    age = (np.arange(24) % 2 + rng.normal(size=24)).repeat(8)
    trials = crossed(24, 8, age=age).sample(fraction=0.8, seed=0)
    y = nulls(trials) + 5 * trials["age"].to_numpy()[:, None]
    assert false_claims(compared(trials, "group", y))["p"].item() > 0.2
    effects = compared(trials, "group*task", y, "age")
    assert false_claims(effects)["p"].max() < 0.08
    np.testing.assert_allclose(effects["group_mean"] - effects["other_mean"], effects["effect"], atol=1e-9)


def test_a_planted_interaction_is_the_one_that_stands_out_with_its_cells_means():
    trials = crossed(24, 30)
    y = nulls(trials, 12)
    y[:, 7] += 8 * ((trials["group"] - 0.5) * (trials["kind"] - 0.5)).to_numpy()
    (row,) = compared(trials, "group*kind", y).filter(pl.col("p_adjusted") <= 0.01).to_dicts()
    assert (row["term"], row["state"], row["group"], row["of"]) == ("group:kind", 7, "0", "0 - 1")
    cells = y[:, 7].reshape(12, 2, 15, 2).mean((0, 2))
    assert [row["group_mean"], row["other_mean"]] == pytest.approx(cells[:, 0] - cells[:, 1])
    assert row["p_adjusted"] == pytest.approx(3 * 12 * row["p"])
    assert row["d"] == pytest.approx(8 / np.sqrt(7), rel=0.25)


def test_few_stimuli_are_fixed_and_a_property_of_them_has_no_test():
    for stimuli, tested in ((designs.FEWEST_STIMULI - 1, {"group"}), (6, {"group", "kind", "group:kind"})):
        trials = crossed(12, stimuli)
        assert set(compared(trials, "group*kind", nulls(trials, 2))["term"]) == tested
    alone = crossed(12, 30).with_columns(kind=pl.col("stimulus") == "0")
    assert compared(alone, "kind", nulls(alone, 2)).is_empty()


def test_with_people_alone_the_effects_are_those_of_the_t_tests_and_of_regression():
    y, x, z = np.random.default_rng(0).normal(size=(3, 20))

    def effect(trials, formula, adjust=None):
        return compared(trials.with_columns(stimulus=pl.lit("one")), formula, y[:, None], adjust).row(
            0, named=True
        )

    paired, expected = effect(crossed(10, 2), "kind"), stats.ttest_rel(y[::2], y[1::2])
    assert (paired["low"], paired["high"]) == pytest.approx(expected.confidence_interval())
    assert (paired["t"], paired["df"]) == pytest.approx((expected.statistic, 9))
    apart, expected = effect(crossed(20, 1), "group"), stats.ttest_ind(y[::2], y[1::2])
    assert (apart["t"], apart["df"], apart["p"]) == pytest.approx((expected.statistic, 18, expected.pvalue))
    slope = np.linalg.lstsq(np.column_stack([x, z, np.ones(20)]), y)[0][0]
    assert effect(crossed(20, 1, x=x, z=z), "x", "z")["effect"] == pytest.approx(slope)


def test_three_conditions_within_people_get_hotellings_test_or_a_stricter_one():
    trials = crossed(12, 3).with_columns(stimulus=pl.lit("one"), task="trial")
    y = np.random.default_rng(0).normal(size=(36, 50))
    gaps = np.diff(y.reshape(12, 3, 50), axis=1).transpose(2, 0, 1)
    expected = [12 * x.mean(0) @ np.linalg.solve(np.cov(x.T), x.mean(0)) * 10 / 22 for x in gaps]
    found = compared(trials, "task", y).unique("state").sort("state")
    assert (found["term_df"][0], found["term_df_error"][0]) == pytest.approx((2, 10))
    ratio = found["term_f"].to_numpy() / expected
    assert ratio.max() == pytest.approx(1)
    assert np.isclose(ratio, 1).mean() > 0.25


def test_the_means_of_a_measure_that_only_some_stimuli_have_are_those_of_its_trials():
    trials = crossed(12, 16)
    y = 500 + 1000 * trials["group"].to_numpy() + np.random.default_rng(0).normal(size=len(trials))
    y = np.where(trials["kind"].to_numpy() == 1, y, np.nan)[:, None]
    for formula, adjust in ("group+kind", None), ("group", "kind"):
        means = compared(trials, formula, y, adjust).filter(term="group").select("group_mean", "other_mean")
        assert sorted(means.row(0)) == pytest.approx([500, 1500], abs=1)


def test_a_number_that_each_stimulus_has_is_a_scale_and_its_name_is_not():
    trials = crossed(8, 10).with_columns(score=pl.col("stimulus").cast(int) / 10, held_out=False)
    assert plan(trials, [trials], "score", None, None).levels == {"score": []}
    assert plan(trials, [trials], "kind", "score", None).numeric_covariates == ["score"]
    many = crossed(8, 14).with_columns(held_out=False)
    with pytest.raises(InputError, match="at most 12 groups"):
        plan(many, [many], "stimulus", None, None)
