"""Frames, outliers, transposed arrays and numbers far from 0, under the defaults."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest

import gazezoo
from gazezoo import GazezooWarning, InputError
from gazezoo._fit.arrays import as_sequences
from gazezoo._fit.diagnostics import warn_of_outliers
from gazezoo.features import align
from gazezoo.features._study import encoding_of, hold_out
from gazezoo.models import DPMixture, Observed, PhaseHMM, Sequences, StickyHMM, compose
from gazezoo.models._base.outliers import find_outliers
from gazezoo.models._families.autoregressive import Dynamics
from gazezoo.models.toolkit.families import family_estimates

# The shapes are those of test_fit.py, so that one compiled sampler serves both.
pytestmark = [pytest.mark.xdist_group("any fit"), pytest.mark.optimised]
SHORT = {"num_chains": 2, "num_sweeps": 100, "num_warmup": 90, "num_draws": 5, "progress": False}
MEANS, TRUTH = np.array([[-3.0, 0], [0, 4], [3, 0]]), np.random.default_rng(0).integers(3, size=(6, 10))
X = MEANS[TRUTH.repeat(10, 1)] + 0.5 * np.random.default_rng(1).normal(size=(6, 100, 2))
FAR = np.array([1e8, -1.7e12])
libraries = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


def frames(points, frame=pl.DataFrame, orders=("xy",)):
    return [
        frame({name: one[:, "xy".index(name)] for name in orders[number % len(orders)]})
        for number, one in enumerate(points)
    ]


def sorted_means(fit):
    return fit.means[fit.means[:, 0].argsort()]


@pytest.fixture(scope="module")
def plain():
    return gazezoo.fit(StickyHMM, X, **SHORT)


@pytest.fixture(scope="module")
def far_and_named(tmp_path_factory):
    """Saved and opened again."""
    folder = tmp_path_factory.mktemp("far")
    gazezoo.fit(StickyHMM, frames(X + FAR, orders=("xy", "yx")), **SHORT).save(folder)
    return gazezoo.load(folder)


@libraries
def test_frames_in_different_orders_are_matched_by_name(frame):
    given = frames(X, frame, ("xy", "yx"))
    for data in (as_sequences(given, StickyHMM), Sequences.from_arrays(given)):
        np.testing.assert_allclose(data.gaze, X.reshape(-1, 2), 1e-6)
        assert data.channels["gaze"].names == ("x", "y")
        assert hold_out(data, 0.5, "trial", 0)[0].channels["gaze"].names == ("x", "y")
    fitted = Sequences.from_arrays(columns={"hand": given})
    new = Sequences.from_arrays(X).with_columns(hand=frames(X, frame, ("yx",)))
    np.testing.assert_array_equal(
        as_sequences(new, StickyHMM, fitted).columns["hand"], fitted.columns["hand"]
    )


@libraries
def test_every_entry_matches_new_columns_to_the_fitted_ones(frame, far_and_named):
    fit, points = far_and_named, X + FAR
    swapped = frames(points, frame, ("yx", "xy"))
    assert fit.decode(swapped).steps["state"].equals(fit.decode(points).steps["state"])
    np.testing.assert_array_equal(fit.log_likelihood(swapped), fit.log_likelihood(points))
    np.testing.assert_array_equal(fit.forecast(swapped[0], 3), fit.forecast(points[0], 3))
    for columns, fault in (("x", r"lacks \['y'\]"), ("xyz", r"adds \['z'\]"), ("xz", "lacks .* and adds")):
        wrong = frame({name: np.arange(3.0) for name in columns})
        for entry in (fit.decode, fit.log_likelihood, fit.forecast):
            for given in (wrong, Sequences.from_arrays([wrong])):
                with pytest.raises(InputError, match=fault):
                    entry(given)
        with pytest.raises(InputError, match=f"sequence 1 {fault}"):
            gazezoo.fit(StickyHMM, [swapped[1], wrong])


def test_results_use_the_names(far_and_named, plain):
    fit, first = far_and_named, far_and_named.estimates.filter(state=1)
    assert first.filter(parameter="mean")["feature"].to_list() == ["x", "y"]
    assert first.filter(parameter="covariance")["feature"].to_list() == ["x,x", "x,y", "y,x", "y,y"]
    assert first.filter(parameter="transition")["feature"].is_null().all()
    assert fit.components.columns[-2:] == ["median_x", "median_y"]
    assert "Mean of x, y" in repr(fit)
    assert fit.to_arviz().posterior["mean_entry_2"].values.tolist() == ["x", "y"]
    assert "feature" not in plain.estimates


def test_a_fit_without_names_takes_a_frame_by_position():
    old = gazezoo.load(Path(__file__).parents[1] / "fixtures" / "fit-format-2")
    np.testing.assert_array_equal(old._prepared(frames(X)).gaze, old._prepared(X).gaze)


@pytest.mark.parametrize(
    "make",
    [
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns, dtype=object),
        pl.DataFrame,
    ],
)
def test_nullable_and_boolean_columns_are_numbers(make):
    columns = {"size": [0.5, 1.5, 2.5], "count": [1, 2, 3], "blink": [True, False, True]}
    expected = np.column_stack(list(columns.values()))
    np.testing.assert_array_equal(as_sequences(make(columns), StickyHMM).gaze, expected)
    np.testing.assert_array_equal(as_sequences(make(columns)["blink"], StickyHMM).gaze, expected[:, 2:])
    for name, values in columns.items():
        gapped = make(columns | {name: [values[0], None, values[2]]})
        with pytest.raises(InputError, match=f"Step 1 of sequence 0 has a missing value in '{name}'"):
            gazezoo.fit(StickyHMM, gapped)
        assert np.isnan(Sequences.from_arrays([gapped], allow_missing=True).gaze).sum() == 1
    with pytest.raises(InputError, match="the column 'who'"):
        gazezoo.fit(StickyHMM, make(columns | {"who": ["1", "2", "3"]}))


def spoilt(points, value, steps=(70,), features=(0,)):
    points = points.copy()
    points[0][np.ix_(steps, features)] = value
    return points


@pytest.mark.parametrize(
    "points",
    [spoilt(X, -32768), spoilt(X, -32768, range(5, 100, 5), (0, 1))],
    ids=["one", "a code for gaps"],
)
def test_an_outlier_is_named_and_leaves_the_variances_alone(points):
    with pytest.warns(GazezooWarning) as caught:
        fit = gazezoo.fit(StickyHMM, points, **SHORT)
    assert "-32768 at step" in str(caught[0].message) == fit.summary["warnings"][0]
    variances = fit.estimates.filter(pl.col("state") <= 3, parameter="covariance", entry="1,1")["estimate"]
    # The variance of about 200 points has a standard error of 0.025.
    np.testing.assert_allclose(variances, 0.25, atol=0.08)


COUNTS = np.random.default_rng(0).poisson(5, X.shape).astype(float)
PARTS = {"a": ("student-t", [0]), "b": ("diagonal", [1])}


@pytest.mark.parametrize(
    "emissions", ["gaussian", "diagonal", "autoregressive", "student-t", "poisson", PARTS]
)
@pytest.mark.parametrize(
    ("value", "steps"), [(999, [70]), (65535, range(60)), (np.geomspace(1e4, 1e9, 8)[:, None], range(8))]
)
def test_every_default_prior_resists_outliers(emissions, value, steps):
    clean = COUNTS if emissions == "poisson" else X
    if emissions == "poisson" and np.ndim(value):
        value, steps = value[:1].round(), steps[:1]
    ours, theirs = (
        jax.tree.leaves(
            StickyHMM.for_data(Sequences.from_arrays(points), emissions=emissions).streams["gaze"].emissions
        )
        for points in (spoilt(clean, value, steps, (0, 1)), clean)
    )
    for found, expected in zip(ours, theirs, strict=True):
        # Up to a tenth of the steps are left out.
        np.testing.assert_allclose(found, expected, rtol=0.25, atol=0.4)


def test_a_stream_and_the_scaler_of_a_study_resist_outliers():
    points = spoilt(X, -32768)
    data = Sequences.from_arrays(columns={"pupil": points[..., 0]})
    model = compose(data, phases=2, pupil=Observed())
    assert model.streams["pupil"].family.component_scale.item() == pytest.approx(X[..., 0].var() / 10, 0.01)
    with pytest.warns(GazezooWarning, match="pupil has 1 value .* -32768 at step 70 of sequence 0"):
        warn_of_outliers(model, data)
    fixations = pl.concat(frames(X + 100)).with_columns(
        participant=pl.lit("a"), trial=pl.lit("1"), duration_ms=200, depth=points[..., 0].ravel()
    )
    study = align(fixations, features=["depth", "y"])
    np.testing.assert_allclose(encoding_of(study).scaler.scale, X.std((0, 1)), 0.01)
    with pytest.warns(GazezooWarning, match="depth has 1 value .* -32768"):
        warn_of_outliers(PhaseHMM.for_data(study), study)


@pytest.mark.parametrize("size", [300, 30_000])
def test_clean_data_have_no_outliers(size):
    rng = np.random.default_rng(0)
    noise, steps = rng.normal(size=size), np.arange(size)
    kinds = {
        "a rare far state": noise + 100 * (steps < 6),
        "a small state, very far": noise + 1e5 * (steps < size / 10),
        "skewed": np.exp(noise),
        "heavy tails": rng.standard_t(3, size),
        "mostly zeros": rng.exponential(size=size) * (steps % 20 == 0),
        "rare events": steps < 2,
        "small counts": rng.poisson(0.1, size),
        "constant": 0 * noise,
    }
    found = find_outliers(np.column_stack(list(kinds.values())))
    assert [kind for kind, marks in zip(kinds, found.T, strict=True) if marks.any()] == []


@pytest.mark.parametrize(
    ("data", "emissions"),
    [
        (X.reshape(-1, 2).T, "gaussian"),
        (np.ones((2, 100_000)), "autoregressive"),
        (X.mT, "diagonal"),
        (X[:1, :, :1].mT[0], "student-t"),
        (pd.DataFrame(X[0]).T, "gaussian"),
        (Sequences.from_arrays(X.mT), "gaussian"),
        ([X[0].T, X[1, :50].T], "gaussian"),
        (np.ones((20, 60)), "gaussian"),
    ],
)
def test_transposed_data_are_refused_before_any_sampling(data, emissions):
    for model in (StickyHMM, DPMixture, PhaseHMM):
        with pytest.raises(InputError, match="transposed"):
            gazezoo.fit(model, data, emissions=emissions)


def test_wide_data_that_are_not_transposed_pass(plain):
    for shape, emissions in ((1, 50, 200), "diagonal"), ((100, 5, 30), "gaussian"), ((1, 2, 3), "gaussian"):
        StickyHMM.for_data(Sequences.from_arrays(np.ones(shape)), emissions=emissions)
    with pytest.raises(InputError, match="transposed"):
        plain.decode(X[0].T)


def test_data_far_from_zero_give_the_same_fit_in_their_own_units(far_and_named, plain):
    fit = far_and_named
    # A mean of about 200 points has a standard error of 0.035, and each fit averages 10 draws of it.
    np.testing.assert_allclose(sorted_means(fit) - FAR, sorted_means(plain), atol=0.06)
    np.testing.assert_allclose(fit.components.select("median_x", "median_y"), fit.means, atol=0.15, rtol=0)
    assert fit.decode(MEANS + FAR).steps["state"].to_list() == (fit.means[:, 0].argsort() + 1).tolist()
    assert fit.decode(fit.data).steps["state"].equals(fit.decode(X + FAR).steps["state"])
    np.testing.assert_allclose(fit.log_likelihood(X + FAR), plain.log_likelihood(X), atol=3)
    paths = fit.forecast(np.tile(MEANS[1], (100, 1)) + FAR, 3)
    np.testing.assert_allclose(np.median(paths[:, 0], 0) - FAR, MEANS[1], atol=0.2)


@pytest.mark.parametrize("unit", [1e-15, 1e13])
def test_tiny_and_huge_units_give_the_same_fit(unit, plain):
    fit = gazezoo.fit(StickyHMM, X * unit, **SHORT)
    np.testing.assert_allclose(sorted_means(fit) / unit, sorted_means(plain), atol=0.06)


def test_only_what_describes_a_location_is_measured_from_an_origin():
    points = np.dstack([X + 1e8, 1e8 + 1e3 * COUNTS])
    parts = {"a": ("autoregressive", [0]), "b": ("student-t", [1]), "c": ("poisson", [2, 3])}
    data = as_sequences(points, StickyHMM, settings={"emissions": parts})
    channel = data.channels["gaze"]
    np.testing.assert_allclose(channel.origin, [1e8, 1e8, 0, 0], atol=5)
    family, ones = StickyHMM.for_data(data, emissions=parts).streams["gaze"].emissions, np.ones((1, 1))
    drawn = {"a": Dynamics(0.75 * ones[None], ones, ones[None]), "b": {"loc": ones, "scale": ones}}
    found = {x.name: x.values.item() for x in family_estimates(family, drawn, channel)}
    expected = {"a.coefficients": 0.75, "a.intercept": 1 + channel.origin[0] / 4, "a.covariance": 1}
    assert found == pytest.approx(expected | {"b.loc": 1 + channel.origin[1], "b.scale": 1}, 1e-12)


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: Sequences.from_arrays(X + 1e8), "gaze .* Subtract 100000"),
        (lambda: Sequences.from_arrays(X).with_columns(pupil=X + 1e8), "column pupil .* Subtract 100000"),
        (lambda: gazezoo.fit(StickyHMM, X + 1e8, centre_mean=1e8), "Subtract"),
        (lambda: gazezoo.fit(StickyHMM, X * 1e-25), r"Multiply it by \de\+24"),
        (lambda: gazezoo.fit(StickyHMM, X * 1e20), "larger units"),
    ],
)
def test_what_float32_would_lose_is_refused(make, advice):
    with pytest.raises(InputError, match=advice):
        make()
