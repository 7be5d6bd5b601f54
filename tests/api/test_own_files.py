"""No command and no `save` costs the user a file, leaves a stale one, or writes down an absolute path.

The stored runs stand in for the fitting, and short texts for the pages, so nothing here compiles a sampler.
"""

import json
import os
import shutil
import zipfile
from copy import copy
from functools import cache
from itertools import count, permutations
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import gazezoo
from gazezoo import GazezooWarning, InputError
from gazezoo._archive import read_archive, write_archive
from gazezoo._cli.analyses import Analyses
from gazezoo._cli.main import app
from gazezoo._fit.tables import Decoding
from gazezoo._outputs import Outputs
from gazezoo._run_folder import WHAT_TO_SHARE

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = {"phases": "format-1/phases", "expertise": "format-1/expertise", "fit": "fit-format-2"}
STUDIES = {
    "phases": "phases --fixations data/gaze.csv --words data/words.csv --out run",
    "expertise": "expertise data/gaze.csv --labels data/people.csv --out run",
}
PREDICT = f"predict {FIXTURES / STORED['phases']} --fixations data/gaze.csv --out study.csv"
each_kind, each_study = (pytest.mark.parametrize("kind", kinds) for kinds in (STORED, STUDIES))
pytestmark = pytest.mark.xdist_group("saved runs")


@cache
def stored(kind):
    run = gazezoo.load(FIXTURES / STORED[kind])
    for table in ("phase_times", "participant_measures", "states", "transitions", "features", "differences"):
        getattr(run, table, None)
    return run


def copy_of(kind, **settings):
    """With its own settings, and the tables that the stored run has worked out."""
    result = copy(stored(kind))
    vars(result)["settings"] = result.settings | settings
    return result


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    """Returns the list of the fits that commands have started."""
    monkeypatch.chdir(tmp_path)
    os.mkdir("data")
    shutil.copy(FIXTURES / STORED["phases"] / "new_fixations.csv", "data/gaze.csv")
    shutil.copy(FIXTURES / STORED["phases"] / "new_words.csv", "data/words.csv")
    pl.read_csv("data/gaze.csv").select("participant", label=1).unique().write_csv("data/people.csv")
    started = []

    def fitting(kind):
        def fit(*_, checkpoint, **__):
            started.append(kind)
            write_archive(checkpoint / "checkpoint.zip", kind, content_of(kind))
            return copy_of(kind)

        return fit

    def pages(report, result, figures, **_):
        drawn = {f"figures/traces.{figures}": b"a figure"} if figures else {}
        return lambda: {"report.html": b"a report", "trials.html": b"the trials", **drawn}

    fit = stored("phases")
    monkeypatch.setattr(gazezoo, "fit_phases", fitting("phases"))
    monkeypatch.setattr("gazezoo._public.study_expertise.study_expertise", fitting("expertise"))
    monkeypatch.setattr("gazezoo._report.pages", pages)
    monkeypatch.setattr("gazezoo._cli.commands.phases._print", lambda *_, **__: None)
    monkeypatch.setattr(type(fit), "decode", lambda *_: Decoding(fit.steps, fit.words, fit.trials[:1]))
    monkeypatch.setattr(type(fit), "log_likelihood", lambda *_: 0.0)
    return started


@cache
def content_of(kind):
    whole = read_archive(FIXTURES / STORED[kind] / "model.zip", {kind: dict})
    return {"identity": whole["identity"], "progress": {"done": whole["progress"]["done"]}}


def command(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert not status or result.stderr.partition("Error: ")[2].count("\n") == 1
    return result


def files(folder="."):
    """The content of every file that is not hidden."""
    paths = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def refused(line, study):
    """The message of a command that starts no work and changes no file."""
    before, started = files(), len(study)
    message = command(line, status=2).stderr
    assert (files() == before, len(study)) == (True, started)
    return message


def put(name, text="mine"):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    Path(name).write_text(text)


@each_study
@pytest.mark.parametrize("recorded", [True, False])
def test_a_table_of_the_run_that_is_given_as_labels_is_not_replaced(study, kind, recorded):
    command(STUDIES[kind])
    name = "trials.csv" if kind == "phases" else "predictions.csv"
    pl.read_csv(f"run/{name}").with_columns(mine=1).write_csv(f"run/{name}")
    Path("link.csv").symlink_to(f"run/{name}")
    Path("hard.csv").hardlink_to(f"run/{name}")
    if not recorded:
        os.remove("run/.run.written")
    for labels in (f"run/{name}", f"data/../run/{name}", f"{os.getcwd()}/run/{name}", "link.csv", "hard.csv"):
        line = f"{STUDIES[kind]} --resume --labels {labels}" + " --predict mine" * (kind == "phases")
        assert f"run/{name} is one of the files to read" in refused(line, study)


@pytest.mark.parametrize(
    "line",
    [
        *(f"{STUDIES['phases']} --{name} run/mine.csv" for name in ("fixations", "aois", "offset")),
        f"{STUDIES['phases']} --stop-words run/mine.csv",
        f"{STUDIES['expertise']} --features run/mine.csv",
        f"{STUDIES['expertise']} --trials run/mine.csv",
        "fixations data/gaze.csv --trials run --out run/mine.csv",
        "fixations run/m*.csv --out data/../run/mine.csv",
        "words data/words.csv --offset run/mine.csv --out link.csv",
        "words data/words.csv --stop-words link.csv --out run/mine.csv",
        *(f"{PREDICT} --{name} run/*.csv --out run/mine.csv" for name in ("aois", "labels", "stop-words")),
    ],
)
def test_whatever_an_option_reads_is_an_input(study, monkeypatch, line):
    monkeypatch.setattr("gazezoo._cli.commands.phases.read_study", lambda _: None)
    shutil.copytree("data", "run", ignore=lambda *_: ["gaze.csv", "words.csv"])
    os.rename("run/people.csv", "run/mine.csv")
    Path("link.csv").symlink_to("run/mine.csv")
    assert "the files to read" in refused(line, study)


@each_study
@pytest.mark.parametrize(
    ("source", "out"),
    [
        ("gaze", "gaze"),
        ("gaze", "gaze/run"),
        ("gaze/", "link/new/run"),
        ("link", "gaze"),
        ("gaze/*.csv", "gaze"),
        ("gaze/*", "gaze/run"),
        ("gaze/**/*.csv", "gaze/run"),
        ("gaze/p1.csv", "gaze"),
    ],
)
def test_a_run_does_not_start_in_the_folder_of_its_input(study, kind, source, out):
    put("gaze/p1.csv", Path("data/gaze.csv").read_text())
    Path("link").symlink_to("gaze")
    line = STUDIES[kind].replace("data/gaze.csv", source).replace("--out run", f"--out {out}")
    assert "the files to read" in refused(line, study)


@each_study
def test_inputs_may_lie_near_a_run_which_is_then_resumed_without_a_word(kind):
    line = STUDIES[kind].replace("data/gaze.csv", "data/g*.csv").replace("--out run", "--out data/run")
    command(line)
    before = files()
    shutil.copy("data/gaze.csv", "data/run/copy.csv")
    result = command(f"{line.replace('data/g*.csv', 'data/run/copy.csv')} --resume")
    assert "Warning" not in result.stderr
    assert files().keys() == {*before, "data/run/copy.csv"}
    assert result.stdout.endswith(WHAT_TO_SHARE + "\n")


def test_an_input_with_the_name_of_a_table_that_the_run_did_not_have_is_not_replaced(monkeypatch):
    command(STUDIES["phases"])
    shutil.copy("data/words.csv", "run/sensitivity.csv")
    monkeypatch.setattr(gazezoo, "topic_sensitivity", lambda *_, **__: pl.DataFrame({"starting_topics": 2}))
    line = STUDIES["phases"].replace("data/words.csv", "run/sensitivity.csv")
    assert "an input is never replaced" in command(f"{line} --resume --sensitivity 2", status=2).stderr
    assert files("run")["sensitivity.csv"] == files("data")["words.csv"]


@each_kind
def test_every_file_that_the_user_has_changed_is_set_aside_and_never_lost(kind):
    options = {} if kind == "fit" else {"figures": "svg"}
    stored(kind).save("run", **options)
    fresh = files("run")
    for version in ("first", "second"):
        for name in fresh:
            put(f"run/{name}", f"my {version} {name}")
        with pytest.warns(GazezooWarning, match="Set aside") as caught:
            stored(kind).save("run", overwrite=True, **options)
        assert all(f"run/{name} is now" in " ".join(str(one.message) for one in caught) for name in fresh)
    now = files("run")
    assert {f"my {n} {name}".encode() for name in fresh for n in ("first", "second")} <= set(now.values())
    assert [name for name in fresh if now[name] != fresh[name]] in ([], ["model.zip"])
    assert len(now) == 3 * len(fresh)


@each_kind
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_save_is_refused_where_there_is_no_run_but_a_file_of_the_users(kind, overwrite):
    stored(kind).save("whole")
    for name in files("whole"):
        put(f"{name}-run/{name}")
        with pytest.raises(InputError, match=f"{name}|already holds a run"):
            stored(kind).save(f"{name}-run", overwrite=overwrite)
        assert files(f"{name}-run") == {name: b"mine"}


@each_study
def test_a_command_sets_aside_a_file_that_is_in_its_way_and_never_writes_through_a_link(kind):
    table = "steps" if kind == "phases" else "features"
    put("run/notes.csv")
    put("elsewhere.html")
    put(f"run/{table}.csv")
    Path("run/report.html").symlink_to("../elsewhere.html")
    Path("run/trials.html").symlink_to("../absent.html")
    assert f"run/{table}.csv is now {table}_earlier.csv" in command(STUDIES[kind]).stderr
    mine = {"run/notes.csv", "elsewhere.html", f"run/{table}_earlier.csv", "run/report_earlier.html"}
    assert {name for name, content in files().items() if content == b"mine"} == mine
    assert not os.path.exists("absent.html")


@pytest.mark.parametrize(("old", "new"), list(permutations(STORED, 2)))
def test_nothing_stays_of_a_run_that_is_overwritten(old, new):
    stored(old).save("run", **({} if old == "fit" else {"figures": "pdf"}))
    put("run/figures/mine.pdf")
    stored(new).save("run", overwrite=True)
    stored(new).save("fresh")
    assert files("run").keys() == {*files("fresh"), "figures/mine.pdf"}


def test_what_is_not_asked_for_again_leaves_the_run_with_a_message():
    fit = stored("phases")
    fit.save("run", figures="pdf", sensitivity=pl.DataFrame({"starting_topics": [5]}))
    with pytest.warns(GazezooWarning) as caught:
        fit.save("run", figures="svg", overwrite=True)
    assert ["sensitivity_earlier" in str(caught[0].message), "--figures" in str(caught[1].message)] == [1, 1]
    left = sorted(name for name in files("run") if name.startswith(("fig", "sens")))
    assert left == ["figures/traces.svg", "sensitivity_earlier.csv"]


@pytest.mark.parametrize("run", sorted(FIXTURES.glob("**/model.zip")), ids=lambda run: str(run.parts[-3:-1]))
def test_a_run_without_a_record_loses_nothing_and_has_one_afterwards(run):
    shutil.copytree(run.parent, "run")
    for name in ("steps.csv", "sources_by_condition.csv", "report.html", "figures/traces.pdf"):
        put(f"run/{name}", f"the old {name}")
    before, loaded = files("run"), gazezoo.load("run")
    with pytest.warns(GazezooWarning, match="Set aside|cleared away"):
        loaded.save("run", overwrite=True)
    after = files("run")
    assert [name for name in before if before[name] not in after.values()] == ["model.zip"]
    assert after["expected.csv"] == before["expected.csv"]
    assert not {"sources_by_condition.csv", "figures/traces.pdf"} & after.keys()
    loaded.save("run", overwrite=True)
    assert files("run").keys() == after.keys()


def test_a_stop_at_any_write_is_mended_by_the_same_command(monkeypatch):
    """The tables differ from save to save, so that old and new ones lie side by side."""
    study, move, sizes = stored("expertise"), Path.replace, count(1)
    monkeypatch.setattr(
        "gazezoo.ExpertiseStudy._tables",
        lambda _: dict.fromkeys(("a", "b"), pl.DataFrame({"size": next(sizes)})),
    )
    study.save("run")
    names = files("run").keys()
    for allowed in range(len(names) + 2):
        left = list(range(allowed))
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", lambda *paths, left=left: (left.pop(), move(*paths))[1])
            with pytest.raises(IndexError):
                study.save("run", overwrite=True)
        assert "Warning" not in command(f"{STUDIES['expertise']} --resume").stderr
        assert files("run").keys() == names


def test_a_run_that_lost_its_summary_is_resumed_as_it_was_grouped():
    os.mkdir("run")
    shutil.copy(FIXTURES / STORED["phases"] / "model.zip", "run")
    analyses = Analyses(None, None, None, None, {}, None, {}, strategies=True, num_strategies=None)
    assert analyses.grouping(True, Path("run"))["group_by"] is None


@pytest.mark.parametrize("line", ["fixations data/gaze.csv", "words data/words.csv", PREDICT])
def test_a_runs_files_belong_to_the_run(study, line):
    stored("phases").save("run", figures="svg")
    shutil.copytree(FIXTURES / STORED["expertise"], "old")
    write_archive(Path("unfinished/checkpoint.zip"), "phases", {})
    Path("link.csv").symlink_to("run/steps.csv")
    own = "run/model.zip", "run/figures/traces.svg", "old/summary.json", "unfinished/checkpoint.zip"
    for out in (*own, "data/../run/trials.csv", "link.csv"):
        assert "a run's own folder" in refused(f"{line} --out {out}", study)
    put("model.zip", "another program's")
    for _ in range(2):
        command(f"{line} --out named.csv")


@pytest.mark.parametrize("name", ["study_trials.csv", "study_words.csv"])
def test_predict_replaces_only_its_own_tables_beside_the_one_that_was_named(study, name):
    line = f"{PREDICT} --words data/words.csv"
    put(name)
    assert f"would replace {name}" in refused(line, study)
    os.remove(name)
    for _ in range(2):
        said = command(line).stdout.splitlines()[-1]
    assert said == "Wrote participants' data to study.csv, study_trials.csv, study_words.csv."
    assert "one of the files to read" in refused(f"{PREDICT} --labels {name}", study)
    put(name)
    assert f"would replace {name}" in refused(line, study)


def test_predict_leaves_no_table_of_an_earlier_prediction():
    put("study_strategies.csv")
    command(f"{PREDICT} --words data/words.csv")
    assert "study_words.csv" in command(PREDICT).stderr
    assert sorted(map(str, Path().glob("study*"))) == [
        "study.csv",
        "study_strategies.csv",
        "study_trials.csv",
    ]


@pytest.mark.parametrize(
    ("options", "name"), [("--by participant", "regions.csv"), ("--phases 2,3", "phase_counts.csv")]
)
def test_the_table_beside_several_fits_follows_the_same_rule(study, monkeypatch, options, name):
    table = pl.DataFrame({"area": ["nose"]})
    monkeypatch.setattr("gazezoo._cli.analyses.regions_by_stimulus", lambda _: table)
    monkeypatch.setattr(gazezoo, "compare_phase_counts", lambda _: table)
    monkeypatch.setattr("gazezoo._public.phase_counts.describe_phase_counts", str)
    line = f"{STUDIES['phases']} {options} --resume"
    put(f"run/{name}")
    assert f"run/{name} is now" in command(line).stderr
    again = command(line)
    assert ("Warning" in again.stderr, again.stdout.endswith(WHAT_TO_SHARE + "\n")) == (False, True)
    assert sorted(path.read_text() for path in Path("run").glob("*.csv")) == ["area\nnose\n", "mine"]
    assert "one of the files to read" in refused(f"{line} --aois run/{name}", study)
    assert "a run's own folder" in refused(f"words data/words.csv --out run/{name}", study)
    stored("phases").save("single")
    assert "a single fit" in refused(f"{line} --out single", study)


def test_an_example_is_written_again_but_not_over_a_changed_file(study):
    put("faces/notes.txt")
    for _ in range(2):
        command("example faces --out faces")
    assert "would replace fixations.csv, people.csv" in refused("example experts --out faces", study)
    put("faces/images/face.png")
    assert "would replace face.png" in refused("example faces --out faces", study)


def test_the_demo_is_repeated_onto_its_own_output_and_keeps_the_users_files(monkeypatch):
    fixations = pl.read_csv("data/gaze.csv").sample(len(stored("phases").steps), with_replacement=True)
    monkeypatch.setattr("gazezoo._phases.simulated.simulate_study", lambda _: (fixations, fixations))
    monkeypatch.setattr("gazezoo.features.align", lambda *_: None)
    mine = "demo/phases/input_words.csv", "demo/phases/steps.csv", "demo/expertise/input_labels.csv"
    for name in mine:
        put(name)
    assert command("demo --out demo").stderr.count("Set aside") == len(mine)
    again = command("demo --out demo")
    assert ("Warning" in again.stderr, again.stdout.endswith(WHAT_TO_SHARE + "\n")) == (False, True)
    assert list(files().values()).count(b"mine") == len(mine)


@pytest.mark.parametrize("record", ["", "[]", '{"a.csv": 3}', None])
def test_a_damaged_record_costs_no_file(record):
    Outputs(Path("run"), "run").write({"a.csv": b"old"})
    shutil.copy("run/a.csv", "a.csv")
    outside = json.dumps({"../a.csv": json.loads(Path("run/.run.written").read_text())["a.csv"]})
    put("run/.run.written", outside if record is None else record)
    with pytest.warns(GazezooWarning, match="a_earlier.csv"):
        Outputs(Path("run"), "run").write({"a.csv": b"new"})
    assert [files()[name] for name in ("a.csv", "run/a_earlier.csv", "run/a.csv")] == [b"old", b"old", b"new"]


@each_study
def test_no_file_of_a_run_holds_an_absolute_path(kind, tmp_path):
    put("data/stop.txt", "the")
    line = STUDIES[kind] + " --stop-words data/stop.txt" * (kind == "phases")
    command(line.replace("data/", f"{tmp_path}/data/").replace("--out ", f"--out {tmp_path}/"))
    # As an older run has them.
    older = {
        "fixations": {"files": [f"../{tmp_path.name}/a.csv", rf"C:\{tmp_path.name}\b.csv", "data/c.csv"]}
    }
    copy_of(kind, **older).save("older")
    for run in ("run", "older"):
        with zipfile.ZipFile(f"{run}/model.zip") as model:
            written = files(run) | {"manifest": model.read("manifest.json")}
        assert [name for name in written if tmp_path.name.encode() in written[name]] == []
    assert gazezoo.load("run").settings["fixations"]["files"] == ["gaze.csv"]
    assert gazezoo.load("older").settings["fixations"]["files"] == ["a.csv", "b.csv", "data/c.csv"]
