"""A run that is stopped, however roughly, goes on to the draws of one that never was."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import gazezoo
from gazezoo._archive import read_archive
from gazezoo._cli.main import app
from gazezoo._phases.simulated import simulate_study
from gazezoo.features import align
from gazezoo.inference import Start
from gazezoo.models import Capacity

# The same study as in test_phases.py, so that the two share a compilation.
FIXATIONS, WORDS = simulate_study(seed=1, participants=5)
PHASES = "phases", "--words", "words.csv", "--chains", "2", "--topics", "5", "--warmup", "40"
EXPERTISE = (
    *("expertise", "gaze.csv", "--labels", "labels.csv"),
    *("--method", "mrvm1", "--search", "small", "--folds", "3"),
)
# It saves at every step, so that a kill is likely to land in the middle of a write.
PROGRAM = """
import resource, signal, sys
from gazezoo import _checkpoints
from gazezoo._cli.main import app
signal.signal(signal.SIGINT, signal.default_int_handler)
_checkpoints.SECONDS_BETWEEN = _checkpoints._WORK_PER_SAVE = 0
if room := int(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
app(sys.argv[2:])
"""
pytestmark = pytest.mark.xdist_group("words fit")


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    WORDS.write_csv("words.csv")


def command(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == status, (result.output, result.exception)
    return result.stderr


@contextmanager
def process(*arguments, room=0):
    flags = {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1", "JAX_NUM_CPU_DEVICES": str(jax.device_count())}
    if room:  # It reads the suite's compilations, and must not add one that is cut short.
        flags["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "1e9"
    program = [sys.executable, "-c", PROGRAM, str(room), *map(str, arguments), "--out", "run", "--resume"]
    with subprocess.Popen(program, env=os.environ | flags, stderr=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def saved():
    path = Path("run/checkpoint.zip")
    return read_archive(path, {"phases": dict, "expertise": dict})["progress"]["done"] if path.exists() else 0


def wait_for(child, done):
    while saved() < done:
        assert child.poll() is None, child.stderr.read()
        time.sleep(0.05)


def require_same_draws(ours, theirs):
    jax.tree.map(np.testing.assert_array_equal, *([fit._run.kept, fit._run.traces] for fit in (ours, theirs)))
    assert ours.summary == theirs.summary
    assert_frame_equal(ours.steps, theirs.steps)


@pytest.mark.slow
def test_ctrl_c_then_kill_then_a_full_disk_then_an_extension():
    endless = *PHASES, "--sweeps", 100_000
    with process(*endless) as child:
        wait_for(child, 5)
        assert "Another run is writing" in command(*endless, "--out", "run", "--resume", status=2)
        child.send_signal(signal.SIGINT)
        assert (child.wait(), "--resume" in child.stderr.read()) == (130, True)
    assert "unfinished run. Add --resume" in command(*endless, "--out", "run", status=2)
    with pytest.raises(gazezoo.InputError, match="unfinished"):
        gazezoo.load("run")

    with process(*endless) as child:
        wait_for(child, max(50, saved() + 2))
    done = saved()

    with process(*endless, room=2000) as child:
        message = child.stderr.read()
        assert (child.wait(), "Traceback" in message) == (2, False)
        assert "checkpoint.zip cannot be written" in message
    assert saved() == done

    command(*PHASES, "--sweeps", done + 7, "--out", "run", "--resume")
    assert "already holds a run" in command(*PHASES, "--sweeps", done + 7, "--out", "run", status=2)
    command(*PHASES, "--sweeps", done + 90, "--out", "run", "--resume")
    assert not [name for name in os.listdir("run") if "checkpoint" in name or "partial" in name]
    require_same_draws(gazezoo.load("run"), fit_words(num_sweeps=done + 90))


def fit_words(words=WORDS, **options):
    options = {"num_chains": 2, "num_sweeps": 50, "num_warmup": 40, "start": Start(topics=5)} | options
    return gazezoo.fit_phases(align(words=words), progress=False, **options)


def test_other_data_or_settings_cannot_resume():
    fit = fit_words(checkpoint="run")
    for changes, message in (
        ({"words": WORDS.head(-1)}, "had other data"),
        ({"seed": 1}, "seed = 0, and this one has 1"),
        ({"num_warmup": 30}, "warm-up of 40 sweeps"),
        ({"num_chains": 3}, "num_chains = 2"),
        ({"holdout": 0.2}, "holdout = None"),
        ({"sampler": "blocked"}, "sampler = beam"),
        ({"model_settings": {"word_concentration": 0.5}}, "word_concentration = 0.025"),
        ({"model_settings": {"keywords": {"final": 3}}}, "keywords"),
        ({"sampler_settings": {"held_sweeps": 3}}, "held_sweeps"),
        ({"start": Start(topics=6)}, "start = "),
        ({"num_sweeps": 45}, "already has 50 sweeps"),
    ):
        with pytest.raises(gazezoo.InputError, match=message):
            fit_words(checkpoint="run", **changes)
    with pytest.raises(gazezoo.InputError, match="seed = 0"):
        fit_words(seed=1).save("run")
    with pytest.raises(gazezoo.InputError, match="got further"):
        fit_words(num_sweeps=45).save("run")
    require_same_draws(fit_words(checkpoint="run"), fit)


def test_a_stop_between_any_two_files_leaves_a_run_that_opens_and_is_not_called_whole(monkeypatch):
    monkeypatch.setattr("gazezoo._report.pages", lambda *_, **__: dict)
    fit_words().save("run")
    longer, replace = fit_words(num_sweeps=55, checkpoint="run"), Path.replace
    for allowed in range(8):
        left = list(range(allowed))
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", lambda *paths, left=left: (left.pop(), replace(*paths))[1])
            with pytest.raises(IndexError):
                longer.save("run", overwrite=True)
        assert gazezoo.load("run").settings["num_sweeps"] == (55 if allowed else 50)
        assert Path("run/summary.json").exists() == (allowed == 0)
        assert saved() == 55
    longer.save("run", overwrite=True)
    assert saved() == 0


@pytest.mark.long
@pytest.mark.parametrize("sampler", ["sms", "blocked"])
def test_gaze_and_words_resume_after_their_arrays_grew(sampler):
    small = Capacity(states=5, components=4, topics=5)
    options = {"sampler": sampler, "capacity": small, "start": Start(states=4, topics=5), "num_warmup": 10}

    def fit(num_sweeps, **more):
        return gazezoo.fit_phases(
            align(FIXATIONS, WORDS), num_sweeps=num_sweeps, num_chains=2, **options, **more
        )

    first = fit(20, checkpoint="run")
    assert (first._run.capacity == small) == (sampler == "blocked")
    first.save("run")
    require_same_draws(fit(60, checkpoint="run"), fit(60))


@pytest.mark.long
def test_an_expertise_study_survives_a_kill_and_takes_more_permutations():
    fixations, labels = gazezoo.simulate_expertise(9, 9, fixations_per_trial=30)
    fixations.write_csv("gaze.csv")
    labels.write_csv("labels.csv")
    with process(*EXPERTISE, "--permutations", 2000) as child:
        wait_for(child, 4)
    done = saved()
    assert "had seed = 0" in command(*EXPERTISE, "--out", "run", "--resume", "--seed", 1, status=2)
    assert "at least as many" in command(
        *EXPERTISE, "--out", "run", "--resume", "--permutations", 1, status=2
    )
    for more in (2, 9):
        command(*EXPERTISE, "--out", "run", "--resume", "--permutations", done + more)
    command(*EXPERTISE, "--out", "whole", "--permutations", done + 9)
    for name in ("predictions.csv", "permutations.csv", "subsets.csv", "summary.json"):
        assert Path("run", name).read_text() == Path("whole", name).read_text()
