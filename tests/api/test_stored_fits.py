"""Stored runs of `gazezoo.fit` keep opening, predict as they did, and go on under their own settings."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import gazezoo
from gazezoo import InputError
from gazezoo._archive import read_archive
from support import stored_fits

FIXTURES = Path(__file__).parents[1] / "fixtures"
RUNS = sorted(FIXTURES.glob("fit-format-*/*/"))
FINISHED = [run for run in RUNS if (run / "model.zip").exists()]


def named(run):
    return f"{run.parent.name}-{run.name}"


@pytest.mark.parametrize("run", FINISHED, ids=named)
def test_a_stored_fit_opens_whole_and_predicts_as_it_did(run):
    old, expected = gazezoo.load(run), pl.read_csv(run / "expected.csv", infer_schema_length=None)
    found = old.estimates.select(expected.columns)
    assert_frame_equal(found, expected.cast(found.schema), abs_tol=1e-4)
    stored = old.summary["training_log_likelihood"][old.summary["best_chain"] - 1]
    assert old.log_likelihood(old.data).sum() == pytest.approx(stored, 1e-4)
    assert len(old.decode(old.data).steps) == len(old.steps)


@pytest.mark.parametrize("run", RUNS, ids=named)
def test_repeating_its_call_finds_a_stored_fit(run, tmp_path):
    """Any difference of data, model or kernel would be refused before the length is."""
    model, data, options = getattr(stored_fits, run.name)()
    options |= stored_fits.SHORT | {"num_sweeps": 9, "checkpoint": shutil.copytree(run, tmp_path / "run")}
    with pytest.raises(InputError, match=r"already has \d+ sweeps"):
        gazezoo.fit(model, data, **options)


@pytest.mark.matrix
@pytest.mark.parametrize("run", RUNS, ids=named)
def test_a_stored_fit_is_extended(run, tmp_path):
    model, data, options = getattr(stored_fits, run.name)()
    options |= stored_fits.SHORT | {"num_sweeps": 16, "checkpoint": shutil.copytree(run, tmp_path / "run")}
    (stored,) = run.glob("*.zip")
    before = read_archive(stored, {"fit": dict})["progress"]["traces"]["log_density"]
    after = gazezoo.fit(model, data, **options)._run.traces["log_density"]
    assert after.shape == (2, 16)
    np.testing.assert_array_equal(after[:, : before.shape[1]], before)
    assert np.isfinite(after).all()
