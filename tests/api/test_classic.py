"""HMM and HSMM as a modeller meets them: from frames, with gaps and people, and what comes after the fit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from scipy.special import expit
from typer.testing import CliRunner

import gazezoo
from gazezoo import GazezooWarning, InputError
from gazezoo._arviz import load_arviz
from gazezoo._cli.main import app
from gazezoo._fit.arrays import as_sequences
from gazezoo.models import HMM, HSMM, Autoregressive, Product, Regression, Sequences, StickyHMM

SHORT = {
    "num_chains": 2,
    "num_starts": 2,
    "num_sweeps": 80,
    "num_warmup": 40,
    "num_draws": 20,
    "progress": False,
}
ROLES = {"sequence": "day", "group": "who", "transition_covariates": ["heat"]}
EMISSIONS = {"speed": "gamma", "choice": Regression("bernoulli", ["contrast"])}
PEOPLE = "Zelda", "Amir", "Maren"


def simulate():
    """Two days of unequal lengths for each person. State 0 is the slow one, and heat drives both switches."""
    rng, lengths = np.random.default_rng(0), [150, 90, 120, 60, 100, 80]
    heat, contrast = rng.normal(20, 5, 600), rng.normal(size=600)
    state = (rng.random(600) < expit(-8 + 0.3 * heat)).cumsum() % 2
    columns = {
        "who": np.repeat(np.repeat(PEOPLE, 2), lengths),
        "day": np.repeat([2, 1] * 3, lengths),
        "note": "not modelled",
        "heat": heat,
        "contrast": contrast,
        "speed": rng.gamma(6, np.array([1, 10])[state] / 6),
        "choice": (rng.random(600) < expit(np.array([2, -2])[state] * contrast)).astype(float),
    }
    columns["speed"][[5, 6, 150, 200]], columns["choice"][[5, 6, 150, 9]] = [np.nan] * 3 + [0], np.nan
    return pl.DataFrame(columns, nan_to_null=True), state


FRAME, STATE = simulate()


@pytest.fixture(scope="module")
def fit():
    return gazezoo.fit(HMM, FRAME, num_states=2, emissions=EMISSIONS, **ROLES, **SHORT)


def shares_a_fit(test):
    return pytest.mark.slow(pytest.mark.xdist_group("classic")(test))


@shares_a_fit
def test_a_frame_gives_labels_for_all_its_rows_and_estimates_under_its_names(fit):
    number = fit.estimates.filter(parameter="speed.mean").sort("estimate")["state"].to_numpy()
    assert (fit.steps["state"].to_numpy() == number[STATE]).mean() > 0.97
    assert fit.steps["participant"].to_list() == FRAME["who"].to_list()
    path = fit.most_likely_path(pd.DataFrame(FRAME.to_dict(as_series=False)))
    assert (path == number[STATE]).mean() > 0.97
    slopes = fit.estimates.filter(parameter="choice.coefficients", covariate="contrast")["estimate"]
    np.testing.assert_allclose(slopes[number - 1], [2, -2], atol=0.8)  # Three standard errors.
    heat = fit.estimates.filter(pl.col("state") != pl.col("to_state"), covariate="heat")
    np.testing.assert_allclose(heat["estimate"], 0.3, atol=0.15)
    assert set(fit.estimates.filter(parameter="group_transition")["group"]) == set(PEOPLE)
    assert "speed.mean" in repr(fit)


@shares_a_fit
def test_a_new_person_gets_a_new_draw_and_nobodys_effect(fit):
    known = FRAME.filter(who="Amir")
    new = fit._prepared(known.with_columns(who=pl.lit("Nobody")))
    parameters = fit._pool[0].parameters

    def score(data, row):
        effects = np.array(parameters.gaze["process.effects"])
        effects[:, row] += 3
        changed = parameters.gaze | {"process.effects": effects, "process.spread": np.ones(1, np.float32)}
        return fit.model.log_likelihood(replace(parameters, parts=parameters.parts | {"gaze": changed}), data)

    np.testing.assert_array_equal(score(new, slice(3)), score(new, slice(0)))
    assert (score(new, 3) != score(new, slice(0))).all()
    assert (score(fit._prepared(known), 0) != score(fit._prepared(known), slice(0))).all()
    draws = [draw.parameters.gaze["process.effects"][0, 3] for chain in fit._run.draws for draw in chain]
    assert np.std(draws) == pytest.approx(1, abs=0.25)  # Of 160 numbers, so four standard errors.


@shares_a_fit
def test_people_keep_their_names_in_sequences_and_in_arviz(fit):
    others = as_sequences(
        FRAME.filter(pl.col("who") != "Amir"), HMM, settings={"emissions": EMISSIONS, **ROLES}
    )
    assert (others.group.tolist(), fit._prepared(others).group.tolist()) == ([1, 1, 0, 0], [2, 2, 1, 1])
    unnamed = replace(others, naming={}, group=0 * others.group, num_groups=1)
    assert fit._prepared(unnamed).group.tolist() == [-1] * 4
    own = fit.estimates.filter(parameter="group_transition", group="Zelda", state=1, to_state=2)["estimate"]
    draws = fit.to_arviz().posterior["group_transition"].sel(group="Zelda", state=1, to_state=2)
    assert float(draws.mean()) == pytest.approx(own.item())
    with pytest.raises(InputError, match="no rows"):
        fit.log_likelihood(FRAME[:0])
    assert len(set(fit._prepared([FRAME, FRAME]).naming["trials"])) == 12


def test_a_regression_is_scaled_inside_a_product_too():
    data = as_sequences(FRAME, HMM, settings={"emissions": {"choice": "bernoulli"}, **ROLES})
    family = Product(choice=(Regression("bernoulli", ["heat"]), 0))
    scaled = HMM.for_data(data, 2, emissions=family).streams["gaze"].emissions.parts["choice"]
    np.testing.assert_allclose(scaled.input_mean, FRAME["heat"].mean(), atol=0.5)


@shares_a_fit
def test_replicas_and_residuals_keep_the_gaps_and_show_a_misfit_only_where_there_is_one(fit):
    observed = FRAME.select(*EMISSIONS).to_numpy()
    replicas, residuals = fit.replicate(50), fit.pseudo_residuals()
    assert (np.isnan([*replicas, residuals]) == np.isnan(observed)).all()
    means = np.nanmean(replicas[..., 0], 1)
    assert means.min() < np.nanmean(observed[:, 0]) < means.max()
    tripled = fit.pseudo_residuals(FRAME.with_columns(pl.col("speed") * 3))
    assert stats.kstest(residuals, "norm", nan_policy="omit").pvalue.min() > 1e-3
    assert stats.kstest(tripled[:, 0], "norm", nan_policy="omit").pvalue < 1e-9


@shares_a_fit
def test_a_saved_fit_needs_no_code_names_nobody_and_reads_a_table(fit, tmp_path):
    fit.save(run := tmp_path / "run")
    assert_frame_equal((loaded := gazezoo.load(run)).estimates, fit.estimates)
    assert not any(name in (run / "report.html").read_text() for name in PEOPLE)
    FRAME.write_csv(table := tmp_path / "new.csv")
    out = tmp_path / "states.csv"
    assert CliRunner().invoke(app, map(str, ["predict", run, "--data", table, "--out", out])).exit_code == 0
    columns = "participant", "step", "state"
    assert_frame_equal(pl.read_csv(out).select(columns), loaded.decode(FRAME).steps.select(columns))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_one_long_series_is_scored_in_blocks_and_forecast_from_the_age_of_its_visit():
    state = np.arange(400) // 20 % 2
    points = 4 * state + np.random.default_rng(0).normal(size=400)
    fit = gazezoo.fit(HSMM, points, num_states=2, **SHORT)
    np.testing.assert_allclose(np.sort(fit.means[:, 0]), [0, 4], atol=0.25)
    np.testing.assert_allclose(fit.estimates.filter(parameter="mean_length")["estimate"], 20, atol=3)
    assert fit.estimates.filter(parameter="length_shape")["estimate"].min() > 8
    assert (fit.most_likely_path() == fit.means[:, 0].argsort()[state] + 1).mean() > 0.98
    found, loo = fit.to_arviz(), load_arviz().loo
    blocks = found.log_likelihood["data"].to_numpy()
    assert (blocks.shape, found.posterior_predictive["gaze_values"].shape) == ((2, 20, 50), (2, 20, 400, 1))
    whole = fit.model.log_likelihood(fit._run.draws[0][0].parameters, fit.data)
    assert blocks[0, 0].sum() == pytest.approx(float(whole[0]), rel=1e-5)
    assert loo(found).se > 5
    young, old = (fit.forecast(points[:end], 8)[:, -1].mean() for end in (362, 379))
    assert old > young + 1


def test_missing_rows_keep_their_steps_and_partly_missing_ones_split_the_gaussian():
    points = np.random.default_rng(0).normal(size=(30, 2))
    points[3] = np.nan
    for given in (points, Sequences.from_arrays([points], allow_missing=True)):
        assert (data := as_sequences(given, HMM)).gaze.shape == (30, 2)
    assert type(HMM.for_data(data, 2).streams["gaze"].emissions).__name__ == "Gaussian"
    points[7, 1] = np.nan
    with pytest.warns(GazezooWarning, match="independent within a state"):
        model = HMM.for_data(as_sequences(points, HMM), 2)
    assert list(model.streams["gaze"].emissions.parts) == ["feature_1", "feature_2"]


def test_emissions_name_their_columns_and_a_gaussian_regression_is_conjugate():
    emissions = {"both": (Regression("gaussian", "day"), ["heat", "contrast"]), "speed": "gamma"}
    data = as_sequences(FRAME, HMM, settings={"emissions": emissions, "sequence": ["who", "day"]})
    assert (data.channels["gaze"].names, data.num_sequences, data.num_groups) == (
        ("heat", "contrast", "speed"),
        6,
        1,
    )
    assert isinstance(
        HMM.for_data(data, 2, emissions=emissions).streams["gaze"].emissions.parts["both"], Autoregressive
    )


@pytest.mark.parametrize(
    ("kind", "data", "settings", "message"),
    [
        (HMM, FRAME, {"num_states": None}, "num_states must be a whole number"),
        (HMM, FRAME, {"sequence": "dya"}, "Did you mean 'day'"),
        (HMM, FRAME.sort("heat"), {}, "are not together. Sort the frame by who and day"),
        (HMM, FRAME, {"sequence": "choice", "emissions": {"speed": "gamma"}}, "no missing value"),
        (HMM, FRAME, {"emissions": "gaussian"}, "the column 'note' holds something else"),
        (HMM, FRAME, {"emissions": {"speed": "bernoulli"}}, "need 0 or 1"),
        (HMM, FRAME, {"emissions": {"contrast": "gamma"}}, "need numbers from 0"),
        (HMM, FRAME, {"emissions": {"speed": Regression("poisson", "heat")}}, "needs whole numbers"),
        (HMM, FRAME, {"emissions": {"heat": "gamma"}}, "others than the covariates"),
        (
            HMM,
            FRAME,
            {"emissions": {"speed": "gamma"}, "transition_covariates": "choice"},
            "has missing values",
        ),
        (HMM, np.zeros((9, 2)), {}, "give a data frame"),
        (HSMM, FRAME, {}, "Unknown setting of HSMM: 'transition_covariates'"),
        (StickyHMM, FRAME, {}, "has a missing value in 'speed'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(kind, data, settings, message):
    with pytest.raises(InputError, match=message):
        gazezoo.fit(kind, data, **{"num_states": 2, "emissions": EMISSIONS, **ROLES, **settings})


@pytest.mark.long
@pytest.mark.parametrize("rates", [[15.47, 26.02], [13.13, 19.71, 29.71]])
def test_the_earthquakes_have_the_rates_of_zucchini_and_macdonald(real_data, rates):
    counts = pl.read_csv(real_data / "classic" / "earthquakes.csv")["count"]
    fit = gazezoo.fit(HMM, counts, num_states=len(rates), emissions="poisson", progress=False)
    found = fit.estimates.filter(parameter="rate").sort("estimate")
    np.testing.assert_allclose(np.sort(fit.means[:, 0]), rates, atol=1)
    assert ((found["low"].to_numpy() < rates) & (rates < found["high"].to_numpy())).all()
