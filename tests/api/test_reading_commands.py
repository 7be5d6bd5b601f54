"""`gazezoo fixations`, `gazezoo words`, and the reading options that other commands share."""

import inspect
import subprocess
import sys
from dataclasses import fields
from importlib import import_module

import pytest
import typer
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from gazezoo._cli.main import app
from gazezoo._cli.reading import Files, GazeReading, SpeechReading, reading_options
from gazezoo.features import read_fixations, read_words
from support import exports
from support.exports import SCANPATH, WORDS, measures, put, timed


def run(*arguments, program=app):
    return CliRunner().invoke(program, [str(argument) for argument in arguments], catch_exceptions=False)


def test_fixations_says_what_it_read_and_writes_a_table_that_reads_back(tmp_path):
    for name in ("007", "008"):
        put(tmp_path / "gaze" / f"{name}.asc", exports.asc("LR"))
    result = run("fixations", tmp_path / "gaze", "--out", out := tmp_path / "new" / "fixations.csv")
    assert result.exit_code == 0
    assert result.stdout.splitlines() == [
        "Read 6 fixations of 2 participants in 2 trials. Format: EyeLink ASC (2 files).",
        "Fixations: the file's own. Eye: left (not the other eye's 6 fixations). Rate: 250 Hz. Lost: 0.0% "
        "of 370 samples.",
        f"Wrote {out}.",
    ]
    assert read_fixations(out).equals(read_fixations(tmp_path / "gaze"))


def test_fixations_from_samples_under_any_names(tmp_path):
    path = put(
        tmp_path / "p01.txt",
        exports.table("T|LX|LY|RX|RY", [(t, x, y, 0, 0) for t, x, y, _ in exports.samples()]),
    )
    options = "--columns x=LX,y=LY,time_ms=T --detect idt --px-per-deg 20 --dispersion 1"
    options += " --min-duration 180 --missing 0"
    assert run("fixations", path, "--out", tmp_path / "out.csv", *options.split()).exit_code == 0
    assert_allclose(measures(read_fixations(tmp_path / "out.csv")), SCANPATH[:2])


def test_words(tmp_path):
    path = put(
        tmp_path / "p01.csv",
        exports.table("a|b|said", [(a - 100, b - 100, word) for a, b, word in exports.SENTENCE]),
    )
    result = run(
        "words",
        path,
        "--out",
        tmp_path / "out.csv",
        "--columns",
        "onset_ms=a,offset_ms=b,word=said",
        "--offset",
        100,
    )
    assert result.stdout.startswith("Read 3 words of 1 participant")
    assert timed(read_words(tmp_path / "out.csv")) == WORDS


@pytest.mark.parametrize(
    ("command", "out", "message"),
    [
        ("words", "out.csv", "Read it as fixations"),
        ("fixations", "p01.asc", "one of the files to read"),
        ("fixations", ".", "cannot be written"),
    ],
)
def test_a_mendable_error_is_one_paragraph_and_changes_no_file(tmp_path, command, out, message):
    path = put(tmp_path / "p01.asc", exports.asc())
    result = run(command, path, "--out", tmp_path / out)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], exports.asc())


@pytest.mark.parametrize("source", ["gaze", "gaze/*"])
def test_an_earlier_result_among_the_inputs_is_neither_read_nor_replaced(tmp_path, source):
    put(tmp_path / "gaze" / "p01.asc", exports.asc())
    arguments = "fixations", tmp_path / source, "--out", (out := tmp_path / "gaze" / "all.csv")
    assert run(*arguments).exit_code == 0
    result = run(*arguments)
    assert (result.exit_code, read_fixations(out).height) == (2, 3)
    assert "one of the files to read" in result.stderr


def test_another_command_can_take_both_readings(tmp_path):
    program, seen = typer.Typer(), {}

    @program.command()
    @reading_options
    def command(files: Files, seed: int = 0, *, gaze: GazeReading, speech: SpeechReading):
        seen.update(
            seed=seed, fixations=gaze.read(files[0]), words=speech.read(files[1]), settings=gaze.settings()
        )

    files = put(tmp_path / "a_1.asc", exports.asc("LR")), put(tmp_path / "a_1.TextGrid", exports.textgrid())
    result = run(
        *files,
        "--seed",
        3,
        "--eye",
        "right",
        "--keep-case",
        "--names",
        "{participant}_{trial}",
        program=program,
    )
    assert (seen["seed"], seen["settings"]) == (3, {"eye": "right", "names": "{participant}_{trial}"})
    assert seen["fixations"]["participant", "trial", "x"].row(0) == ("a", "1", 105.5)
    assert seen["words"]["participant", "trial", "word"].row(0) == ("a", "1", "Red")
    assert "Read 3 fixations" in result.stderr


def test_every_argument_of_the_readers_is_an_option():
    renamed = {"word_columns": "columns", "offset": "offset_ms"}
    for reading, read in ((GazeReading, read_fixations), (SpeechReading, read_words)):
        options = {renamed.get(field.name, field.name) for field in fields(reading)}
        assert options == set(inspect.signature(read).parameters) - {"source", "report"}


def test_reading_files_loads_no_jax_and_makes_no_cache(tmp_path):
    (tmp_path / "f.csv").write_text("participant,duration_ms,x,y\np,200,1,2\n")
    (tmp_path / "w.csv").write_text("participant,onset_ms,word\np,0,red\n")
    code = """
import sys
from gazezoo._cli.main import app
app(["fixations", "f.csv", "--out", "fixations.csv"], standalone_mode=False)
app(["words", "w.csv", "--out", "words.csv"], standalone_mode=False)
sys.exit("jax" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env={"HOME": str(tmp_path)}, check=True)
    assert {path.name for path in tmp_path.iterdir()} == {"f.csv", "w.csv", "fixations.csv", "words.csv"}


@pytest.mark.parametrize("package", ["gazezoo.models", "gazezoo.features"])
def test_every_public_name_loads_on_first_use(package):
    module = import_module(package)
    assert [getattr(module, name).__name__ for name in module.__all__] == module.__all__
    assert set(module.__all__) <= set(dir(module))
    assert not hasattr(module, "absent")


def test_the_options_load_nothing_heavy():
    code = "import sys, gazezoo._cli.commands.fixations, gazezoo._cli.commands.words; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numpy", "polars", "jax"} & set(loaded)


def test_an_option_that_lists_things_may_be_given_again(tmp_path):
    out = tmp_path / "out.csv"
    gaze = put(tmp_path / "gaze.csv", exports.table("onset_ms|duration_ms|a|b", SCANPATH))
    assert run("fixations", gaze, "--out", out, "--columns", "x=a", "--columns", "y=b").exit_code == 0
    assert_allclose(measures(read_fixations(out)), SCANPATH)
    rows = [(*word, who) for word, who in zip(exports.SENTENCE, "ABC", strict=True)]
    words = put(tmp_path / "words.csv", exports.table("start_ms|end_ms|a|b", rows))
    options = "--columns word=a --word-columns speaker=b --speaker A --speaker B"
    assert run("words", words, "--out", out, *options.split()).exit_code == 0
    assert timed(read_words(out)) == WORDS[:2]
