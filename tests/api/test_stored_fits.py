"""Stored runs of `gazezoo.fit` keep opening, predict as they did, and go on under their own settings."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import gazezoo
from gazezoo import InputError
from gazezoo._archive import read_archive
from gazezoo._checkpoints import BUILT_IN_MOVES, _require_same
from support import stored_fits
from support.saved_runs import scores_of_whole_draws

FIXTURES = Path(__file__).parents[1] / "fixtures"
RUNS = sorted(FIXTURES.glob("fit-format-*/*/"))
FINISHED = [run for run in RUNS if (run / "model.zip").exists()]


def named(run):
    return f"{run.parent.name}-{run.name}"


@pytest.mark.parametrize("run", FINISHED, ids=named)
def test_a_stored_fit_opens_whole_and_predicts_as_it_did(run):
    old, expected = gazezoo.load(run), pl.read_csv(run / "expected.csv", infer_schema_length=None)
    found = old.estimates.select(expected.columns)
    if run.name == "topics":  # These two overlap, and it matched each draw's topics one to one.
        found, expected = (
            table.filter(~pl.col("topic").is_in([2, 5], nulls_equal=True)) for table in (found, expected)
        )
    assert_frame_equal(found, expected.cast(found.schema), abs_tol=1e-4)
    assert scores_of_whole_draws(old) == pytest.approx(old.summary["training_log_likelihood"], 1e-4)
    assert len(old.decode(old.data).steps) == len(old.steps)


@pytest.mark.parametrize("run", RUNS, ids=named)
def test_repeating_its_call_finds_a_stored_fit(run, tmp_path):
    """Any difference of data, model or kernel would be refused before the length is."""
    model, data, options = getattr(stored_fits, run.name)()
    options |= stored_fits.SHORT | {"num_sweeps": 9, "checkpoint": shutil.copytree(run, tmp_path / "run")}
    with pytest.raises(InputError, match=r"already has \d+ sweeps"):
        gazezoo.fit(model, data, **options)


@pytest.mark.slow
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


def test_an_older_identity_is_not_refused_for_how_it_named_things(tmp_path):
    with zipfile.ZipFile(FIXTURES / "fit-format-3/unfinished/checkpoint.zip") as old:
        members = {name: old.read(name) for name in old.namelist()}
    manifest = json.loads(members["manifest.json"])
    moves = {"0": "Move", "0.function": "switch", "0.options.0.1": 10, "1": "Move", "1.function": "mine"}
    manifest["content"]["identity"] |= {f"extra_moves.{path}": value for path, value in moves.items()}
    with zipfile.ZipFile(tmp_path / "checkpoint.zip", "w") as new:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            new.writestr(name, content)
    theirs = read_archive(tmp_path / "checkpoint.zip", {"fit": dict})["identity"]
    assert {path: value for path, value in theirs.items() if "extra_moves" in path} == {
        "extra_moves.0": "Move",
        "extra_moves.0.function": "mine",
    }
    # A class of the user's may have had the name of one of ours, and an infinite model's capacity is free.
    ours = {"model.streams.gaze.emissions": "Gaussian", "capacity": {"states": 9}, BUILT_IN_MOVES: ["switch"]}
    _require_same(tmp_path, theirs, theirs | ours)
    for name, change in (BUILT_IN_MOVES, {BUILT_IN_MOVES: []}), ("capacity", {"slice_cap": 0.0}):
        with pytest.raises(InputError, match=f"had {name} ="):
            _require_same(tmp_path, theirs | change, theirs | change | ours)
