"""Any stream under any name, from the fit to the saved run."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from polars.testing import assert_frame_equal
from sklearn.metrics import adjusted_rand_score

import gazezoo
from gazezoo import InputError, plots
from gazezoo.models import Observed, Sequences, States, compose
from support import many_streams

pytestmark = pytest.mark.xdist_group("many streams")
DATA, TRUTH = many_streams.simulate()


@pytest.fixture(scope="module")
def fit():
    return many_streams.fit()


def agreement(table, truth, kind):
    """Steps without a value have no label."""
    return adjusted_rand_score(table[kind].drop_nulls(), truth[kind][table[kind].is_not_null().to_numpy()])


@pytest.mark.slow
def test_every_stream_recovers_its_truth(fit):
    assert (fit.steps["phase"].to_numpy() == TRUTH["phase"] + 1).mean() > 0.97
    for kind in ("left_state", "right_state"):
        assert agreement(fit.steps, TRUTH, kind) > 0.97
    assert fit.steps["right_state"].is_null().to_list() == np.isnan(DATA.column("right")).ravel().tolist()
    # A topic may be cut in two, but none holds the words of both phases.
    said = fit.steps.with_columns(true=TRUTH["phase"]).drop_nulls("said_topic")
    assert (
        said.select((pl.col("true") == pl.col("true").mode().min().over("said_topic")).mean()).item() > 0.97
    )
    for name, expected in (("left.mean", many_streams.LEFT), ("right.mean", many_streams.RIGHT)):
        found = fit.estimates.filter(parameter=name)["estimate"].sort()
        # Four standard errors of a mean of about 150 points.
        np.testing.assert_allclose(found, np.sort(expected.ravel()), atol=0.17)


@pytest.mark.slow
def test_new_data_are_decoded_and_each_stream_is_forecast(fit):
    new, truth = many_streams.simulate(1)
    steps = fit.decode(new).steps
    assert min(agreement(steps, truth, kind) for kind in ("phase", "left_state", "right_state")) > 0.9
    columns = {"left": np.tile(many_streams.LEFT[0], (1, 3, 1)), "right": [[0.0] * 3], "said": [[0, 1, 2]]}
    paths = fit.forecast(Sequences.from_arrays(columns=columns), 1, of="right", num_draws=400)
    # It stays with probability 0.8, which the fit knows to within 0.04, and else goes on to 4.
    np.testing.assert_allclose([(abs(paths) < 2).mean(), (paths > 2).mean()], [0.8, 0.2], atol=0.12)


@pytest.mark.slow
def test_the_printout_and_the_report_show_each_stream_and_the_saved_run_opens(fit, tmp_path):
    fit.save(tmp_path)
    for text in repr(fit), (tmp_path / "report.html").read_text():
        for part in ("2 left states", "3 right states", "said topics"):
            assert part in text
    loaded = gazezoo.load(tmp_path)
    assert repr(loaded) == repr(fit)
    for name in ("steps", "words", "trials", "topics", "components", "estimates"):
        assert_frame_equal(getattr(loaded, name), getattr(fit, name))
    np.testing.assert_array_equal(loaded.log_likelihood(DATA), fit.log_likelihood(DATA))
    assert {"left.mean", "right.transition", "said.topic_weight"} <= set(loaded.to_arviz().posterior)


@pytest.mark.slow
def test_figures_and_forecasts_do_not_guess_which_stream_is_meant(fit):
    assert plots.timelines(fit, of="right_state", ax=Figure().add_subplot()).images
    assert plots.trial_timeline(fit, ax=Figure().add_subplot()).collections
    with pytest.raises(InputError, match="no Topics under that name"):
        plots.topic_words(fit)
    with pytest.raises(InputError, match="of= one of left, right"):
        fit.forecast(DATA)


def test_the_name_gaze_needs_no_states():
    data = Sequences.from_arrays(DATA.column("left").reshape(8, 60, 2))
    model = compose(data, phases=2, gaze=Observed("diagonal"))
    found = gazezoo.fit(model, data, **many_streams.SHORT | {"num_chains": 1})
    assert adjusted_rand_score(found.steps["phase"], TRUTH["left_state"]) > 0.97
    assert found.steps["state"].is_null().all()
    with pytest.raises(InputError, match="this fit has none"):
        gazezoo.find_strategies(found)
    with pytest.raises(InputError, match="needs several phases, or labels"):
        gazezoo.compare_groups(replace(found, summary=found.summary | {"n_phases": 1}), pl.DataFrame())


def test_too_many_joint_states_are_refused_before_any_sampling():
    names = "a", "b", "c", "d"
    data = Sequences.from_arrays(columns=dict.fromkeys(names, DATA.column("left")[None]))
    with pytest.raises(InputError, match=r"2 x 16 x 16 x 16 x 16 = 131,072 joint states.* limit is 32,768"):
        gazezoo.fit(compose(data, phases=2, **dict.fromkeys(names, States(mixtures=False))), data)


@pytest.mark.slow
def test_a_killed_fit_goes_on_with_the_same_draws_and_then_on_a_mesh(tmp_path):
    program = f"""
import os, sys, jax
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from gazezoo import _checkpoints as checkpoints
from support import many_streams

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_disable_most_optimizations", True)
checkpoints.SECONDS_BETWEEN = checkpoints._WORK_PER_SAVE = 0
write, left = checkpoints.write_archive, list(range(30))
checkpoints.write_archive = lambda *given: (write(*given), left.pop() or os.kill(os.getpid(), 9))
many_streams.fit(checkpoint=sys.argv[1])
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert done.returncode == -9, done.stderr
    with pytest.raises(InputError, match="unfinished"):
        gazezoo.load(tmp_path)
    resumed, whole = (many_streams.fit(checkpoint=folder) for folder in (tmp_path, None))
    jax.tree.map(np.testing.assert_array_equal, resumed._run.kept, whole._run.kept)
    mesh = jax.make_mesh((2, 2), ("chains", "sequences"))
    spread = many_streams.fit(checkpoint=tmp_path, num_sweeps=140, mesh=mesh)
    assert min(agreement(spread.steps, TRUTH, kind) for kind in ("phase", "left_state")) > 0.9
