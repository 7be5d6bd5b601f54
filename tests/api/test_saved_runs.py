"""Stored runs keep opening, and give the answers that they gave when they were stored.

Each folder under tests/fixtures holds the kinds of run that a format changed, and is never rewritten.
Its expected.csv is what `gazezoo predict` wrote for the newcomers below.
"""

import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import gazezoo
from gazezoo import InputError
from gazezoo._archive import read_archive, write_archive
from gazezoo._cli.main import app
from gazezoo._run_folder import FORMAT_VERSION
from gazezoo.features import EventSource, align, read_labels
from gazezoo.features._study import encode
from gazezoo.inference import Start
from gazezoo.models import Capacity

FIXTURES = Path(__file__).parents[1] / "fixtures"
RUNS = [run for n in range(1, FORMAT_VERSION + 1) for run in sorted((FIXTURES / f"format-{n}").iterdir())]
pytestmark = [pytest.mark.usefixtures("quick_compile"), pytest.mark.xdist_group("saved runs")]


def predict(run, out, *kinds, folder=None):
    files = [part for kind in kinds for part in (f"--{kind}", str((folder or run) / f"new_{kind}.csv"))]
    return CliRunner().invoke(app, ["predict", str(run), *files, "--out", str(out)])


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_a_stored_run_opens_whole_and_predicts_as_it_did(run, tmp_path):
    inputs = [kind for kind in ("fixations", "words") if (run / f"new_{kind}.csv").exists()]
    result = predict(run, tmp_path / "new.csv", *inputs)
    assert result.exit_code == 0, result.output
    expected = pl.read_csv(run / "expected.csv")
    assert_frame_equal(pl.read_csv(tmp_path / "new.csv").select(expected.columns), expected, abs_tol=2e-3)

    loaded = gazezoo.load(run)
    assert loaded.to_arviz().posterior.sizes["chain"] > 1
    loaded.save(tmp_path / "again")
    then, now = (json.loads((place / "summary.json").read_text()) for place in (run, tmp_path / "again"))
    for name in then.keys() - {"format_version", "versions", "verdict"}:
        assert now[name] == then[name], name
    assert repr(gazezoo.load(tmp_path / "again")) == repr(loaded)


def resume_format_1(saved_runs, folder, num_sweeps):
    shutil.copytree(saved_runs / "phases", folder, dirs_exist_ok=True)
    old = gazezoo.load(folder)
    same = {name: old.settings[name] for name in ("num_chains", "num_warmup", "num_draws", "holdout")}
    sizes = {"start": Start(**old.settings["start"]), "capacity": Capacity(**old.settings["capacity"])}
    data = encode(old._tables)
    return old, gazezoo.fit_phases(
        data, **same, **sizes, num_sweeps=num_sweeps, checkpoint=folder, progress=False
    )


def test_a_default_fit_still_knows_a_run_of_format_1_for_its_own(saved_runs, tmp_path):
    # Any difference of data or settings would be refused before the length is.
    with pytest.raises(InputError, match="already has 152 sweeps"):
        resume_format_1(saved_runs, tmp_path, 151)


@pytest.mark.long
def test_a_run_of_format_1_is_extended(saved_runs, tmp_path):
    old, new = resume_format_1(saved_runs, tmp_path, 160)
    np.testing.assert_array_equal(new._run.traces["log_density"][:, :152], old._run.traces["log_density"])
    assert (new.steps["phase"] == old.steps["phase"]).mean() > 0.9


def test_new_trials_are_decoded_rightly_from_either_modality(saved_runs, tmp_path):
    run = saved_runs / "phases"
    truth = pl.read_csv(run / "new_fixations.csv")["true_phase"]
    for inputs, least in ((["fixations", "words"], 0.9), (["fixations"], 0.7)):
        assert predict(run, tmp_path / "new.csv", *inputs).exit_code == 0
        steps = pl.read_csv(tmp_path / "new.csv")
        assert (steps["phase"] == truth).mean() > least
        np.testing.assert_allclose(steps.select("^p_phase_.*$").sum_horizontal(), 1, atol=1e-3)
    words, trials = (pl.read_csv(tmp_path / f"new_{name}.csv") for name in ("words", "trials"))
    assert words["topic"].null_count() == 0
    assert 0.3 < words["topic_probability"].mean() <= 1
    assert trials.columns[3:-1] == gazezoo.load(run).trials.columns[4:]


def test_an_unseen_word_keeps_its_row(saved_runs):
    fit = gazezoo.load(saved_runs / "phases")
    said = pl.DataFrame({"participant": "new", "onset_ms": [0, 300, 600], "word": ["red", "zebra", "final"]})
    words = fit.decode(align(words=said, like=fit.data)).words
    assert words["word"].to_list() == ["red", "zebra", "final"]
    assert words["topic"].is_null().to_list() == [False, True, False]


@pytest.mark.parametrize(
    ("kind", "inputs", "out", "message"),
    [
        ("phases", [], "new.csv", "Give --fixations"),
        ("expertise", ["words"], "new.csv", "had no words"),
        ("absent", ["words"], "new.csv", "no saved run"),
        ("phases", ["words"], "phases/steps.csv", "a run's own folder"),
    ],
)
def test_a_mistake_in_predict_is_named(saved_runs, tmp_path, kind, inputs, out, message):
    shutil.copytree(saved_runs, tmp_path, dirs_exist_ok=True)
    result = predict(tmp_path / kind, tmp_path / out, *inputs, folder=saved_runs / "phases")
    assert (result.exit_code, message in result.stderr) == (2, True), result.output


def test_a_report_that_fails_costs_no_model_and_no_table_is_dropped_in_silence(
    saved_runs, tmp_path, monkeypatch
):
    fit = gazezoo.load(saved_runs / "phases")
    with pytest.raises(InputError, match="no images"):
        fit.save(tmp_path, stimuli=tmp_path / "no images")
    assert_frame_equal(gazezoo.load(tmp_path).steps, fit.steps)
    monkeypatch.setattr("gazezoo._report.phases_report", lambda *_, **__: "")
    fit.save(tmp_path, sensitivity=pl.DataFrame({"starting_topics": [5]}))
    with pytest.warns(gazezoo.GazezooWarning, match="sensitivity_earlier"):
        fit.save(tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.glob("sens*")] == ["sensitivity_earlier.csv"]


@pytest.mark.parametrize(("kind", "name"), [("phases", "words.csv"), ("expertise", "summary.json")])
def test_overwrite_replaces_a_run_but_never_a_file_of_the_users(saved_runs, tmp_path, kind, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"would replace {name}"):
        gazezoo.load(saved_runs / kind).save(tmp_path, overwrite=True)
    assert (tmp_path / name).read_text() == "mine"
    assert not (tmp_path / "model.zip").exists()


def rewritten(source, target, change):
    with zipfile.ZipFile(source / "model.zip") as old, zipfile.ZipFile(target / "model.zip", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


def test_a_newer_format_is_refused(saved_runs, tmp_path):
    def newer(name, content):
        return (
            json.dumps(json.loads(content) | {"format_version": 99}) if name == "manifest.json" else content
        )

    with pytest.raises(InputError, match="format 99, from a newer gazezoo"):
        gazezoo.load(rewritten(saved_runs / "phases", tmp_path, newer))


def test_a_pickle_inside_a_run_is_never_loaded(saved_runs, tmp_path):
    np.save(pickled := io.BytesIO(), np.array([{}], object))
    rewritten(saved_runs / "phases", tmp_path, lambda name, old: pickled.getvalue() if "npy" in name else old)
    with pytest.raises(InputError, match="allow_pickle"):
        gazezoo.load(tmp_path)


def test_a_damaged_run_gets_our_own_error_or_opens_unharmed(saved_runs, tmp_path):
    whole, rng = (saved_runs / "expertise/model.zip").read_bytes(), np.random.default_rng(0)
    expected, refused = repr(gazezoo.load(saved_runs / "expertise")), 0
    for at in [*rng.integers(len(whole), size=20), *(len(whole) - rng.integers(1, 900, 20))]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 255]) + whole[at + 1 :]):
            (tmp_path / "model.zip").write_bytes(damaged)
            try:
                assert repr(gazezoo.load(tmp_path)) == expected
            except InputError:
                refused += 1
    assert refused >= 60


def test_an_archive_gives_back_awkward_keys_and_numbers(tmp_path):
    content = {"classes": {"$array": "0.npy", "$table": 1}, "draws": {2: [np.inf, None]}, "word": "=1+1"}
    write_archive(tmp_path / "file", "test", content)
    assert read_archive(tmp_path / "file", {"test": dict}) == content


def test_users_text_is_no_formula_in_a_table_and_reads_back_unchanged(saved_runs, tmp_path):
    fixations = pl.read_csv(saved_runs / "expertise/new_fixations.csv")
    names = dict(zip(sorted(set(fixations["participant"])), ["=1+1", "<script>", "$x$", "@a"], strict=True))
    fixations.with_columns(pl.col("participant").replace(names)).write_csv(tmp_path / "new_fixations.csv")
    assert (
        predict(saved_runs / "expertise", tmp_path / "out.csv", "fixations", folder=tmp_path).exit_code == 0
    )
    assert not any(line.startswith(("=", "@")) for line in (tmp_path / "out.csv").read_text().splitlines())
    assert set(read_labels(tmp_path / "out.csv")["participant"]) == set(names.values())


@pytest.mark.long
def test_a_source_that_is_an_expression_is_asked_for_again(tmp_path):
    fixations, labels = gazezoo.simulate_expertise(6, 6, effect=4, fixations_per_trial=20)
    own = EventSource("change", pl.col("duration_ms").diff())
    options = {"method": "mrvm1", "search": "small", "folds": 2, "permutations": 0}
    study = gazezoo.study_expertise(fixations, labels, sources=[own, "amplitude", "x"], **options)
    study.save(tmp_path)
    with pytest.raises(InputError, match="pass its EventSource again"):
        gazezoo.load(tmp_path).classify(fixations)
    assert_frame_equal(gazezoo.load(tmp_path).classify(fixations, sources=[own]), study.classify(fixations))
