"""Tables to steps: nothing lost, nothing doubled, and nothing learned from held-out trials."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gazezoo import GazezooWarning, InputError
from gazezoo._phases.simulated import simulate_study
from gazezoo.features import align
from gazezoo.features._gaze import duration_grid
from gazezoo.features._study import hold_out
from gazezoo.models import Sequences

LOOKED = pl.DataFrame(
    {
        "participant": "007",
        "trial": "1",
        "onset_ms": [100.0, 400, 800, 1100],
        "duration_ms": [250.0, 350, 200, 100],
        "x": [10.0, 90, 40, 45],
        "y": [5.0, 20, 80, 70],
        "pupil": [3.0, 4, 5, 8],
    }
)
# Before the first fixation, twice in the second, in the saccade after it, and after the last.
SAID = pl.DataFrame(
    {"participant": "007", "trial": "1", "onset_ms": [50.0, 400, 600, 770, 1500], "word": list("edcba")}
)


def spoken_by_step(data):
    steps = np.asarray(data.channel("words").step)[np.asarray(data.channel("words").word_item)]
    words = np.array(data.vocabulary)[np.asarray(data.words)]
    return ["".join(words[steps == step]) for step in range(data.num_steps)]


def test_a_step_per_fixation():
    data = align(LOOKED, SAID)
    assert spoken_by_step(data) == ["e", "dcb", "", "a"]
    assert data.channel("gaze").step.tolist() == [1, 2, 3]
    assert len(data.channel("words").step) == 5
    assert align(LOOKED, SAID, topic_per="step").channel("words").size == 3


def test_a_step_per_word():
    data = align(LOOKED, SAID, step="word", features=["log_duration"])
    assert spoken_by_step(data) == ["e", "", "d", "c", "b", "", "", "a"]
    assert data.channel("gaze").step.tolist() == [1, 2, 5, 6]


def test_words_alone_take_a_step_each_in_time_order():
    assert spoken_by_step(align(words=SAID.reverse())) == list("edcba")


def standardised(values):
    return (values - np.mean(values, 0)) / np.std(values, 0)


def test_the_default_features():
    shifts = np.array([[80, 15], [-50, 60], [5, -10]])
    expected = np.column_stack([np.log([350, 200, 100]), np.arcsinh(shifts / np.hypot(50, 60))])
    np.testing.assert_allclose(align(LOOKED).gaze, standardised(expected), atol=1e-6)


def test_the_users_own_columns_keep_the_first_fixation():
    data = align(LOOKED, features=["pupil", "x"])
    np.testing.assert_allclose(data.gaze, standardised(LOOKED.select("pupil", "x").to_numpy()), atol=1e-6)


def test_no_saccade_crosses_from_one_trial_to_the_next():
    data = align(pl.concat([LOOKED, LOOKED.with_columns(pl.col("x") + 1000, trial=pl.lit("2"))]))
    np.testing.assert_allclose(data.gaze[:3], data.gaze[3:])


TRIAL = st.tuples(
    st.lists(st.tuples(st.integers(1, 4), st.integers(0, 2)), min_size=1, max_size=5),
    st.lists(st.integers(-3, 35), max_size=6),
)


@pytest.mark.filterwarnings("ignore:.*make the clock step back")  # The rows are shuffled.
@settings(max_examples=60)
@given(st.lists(TRIAL, min_size=1, max_size=3), st.sampled_from(["fixation", "word"]), st.randoms())
def test_each_fixation_and_each_word_appears_exactly_once(trials, step, random):
    looked, said = [], []
    for trial, (fixations, onsets) in enumerate(trials):
        time = 0
        for duration, gap in fixations:
            looked.append(("p", str(trial), 100 * time, 100 * duration, len(looked), 0))
            time += duration + gap
        said += [("p", str(trial), 100 * onset, f"w{len(said) + i}") for i, onset in enumerate([0, *onsets])]
    random.shuffle(looked), random.shuffle(said)
    fixations = pl.DataFrame(looked, LOOKED.columns[:6], orient="row")
    data = align(fixations, pl.DataFrame(said, SAID.columns, orient="row"), features=["x"], step=step)

    tables = data._tables
    assert sorted(tables.gaze[np.asarray(data.channel("gaze").step), 0]) == list(range(len(looked)))
    assert sorted(data.vocabulary[word] for word in data.words) == sorted(row[3] for row in said)
    if step == "word":
        assert len(set(data.channel("words").step.tolist())) == len(said)
    else:
        assert data.num_steps == len(looked)
    for word, row, at, _ in tables.words.iter_rows():
        _, trial, onset, spelt = said[row - 1]
        here = tables.steps.row(at, named=True)
        assert (word, trial) == (spelt, tables.trials["trial"][here["sequence"]])
        started = [f[2] for f in looked if f[1] == trial and f[2] <= onset]
        assert here["onset_ms"] == (max(started, default=0) if here["fixation_row"] else onset)
    assert (
        tables.steps.select(pl.col("onset_ms").diff().over("sequence").fill_null(0)).to_numpy() >= 0
    ).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give fixations, words or both"),
        ({"fixations": LOOKED.drop("duration_ms"), "features": ["log_duration"]}, "duration"),
        ({"fixations": LOOKED.clear()}, "(?i)no rows|empty|no fixations"),
        ({"fixations": LOOKED.with_columns(x=pl.Series([1, np.inf, 3, 4], strict=False))}, "x"),
        (
            {"fixations": LOOKED.with_columns(pupil=pl.Series([1, None, 3, 4])), "features": ["pupil"]},
            "row 2",
        ),
        ({"fixations": LOOKED, "features": ["pupill"]}, "pupil"),
        ({"fixations": LOOKED.head(1)}, "no saccade"),
        ({"words": SAID, "features": ["x"]}, "no fixations"),
        ({"fixations": LOOKED, "words": SAID.with_columns(participant=pl.lit("7"))}, "007 is not 7"),
        ({"fixations": LOOKED, "words": SAID.with_columns(pl.col("onset_ms") + 1e6)}, "do not overlap"),
        ({"fixations": LOOKED.drop("onset_ms"), "words": SAID}, "fixations have no onset_ms"),
        (
            {"fixations": LOOKED.drop("trial").with_columns(stimulus=pl.Series(["a", "a", None, "b"]))},
            "row 3",
        ),
        ({"fixations": LOOKED, "step": "words"}, "word"),
        ({"fixations": LOOKED.with_columns(stimulus=pl.Series(list("aabb")))}, "one stimulus"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        align(**arguments)


def test_a_trial_with_only_gaze_is_kept_on_request():
    two = pl.concat([LOOKED, LOOKED.with_columns(trial=pl.lit("2"))])
    with pytest.raises(InputError, match=r"1 with fixations but no words \(participant 007, trial 2\)"):
        align(two, SAID)
    assert align(two, SAID, keep_unmatched=True).lengths.tolist() == [4, 4]


def test_doubled_fixations_count_once():
    with pytest.warns(GazezooWarning, match="holds twice"):
        assert align(pl.concat([LOOKED, LOOKED])).num_steps == 4


@pytest.mark.parametrize("period", [1000 / 30, 1000 / 60, 8, None])
def test_a_coarse_clock_is_found_and_jittered(period):
    durations = np.random.default_rng(0).lognormal(5.4, 0.4, 800)
    durations = (durations if period is None else period * (durations / period).round()).round()
    assert duration_grid(durations) == (period and pytest.approx(period, rel=0.01))
    table = pl.DataFrame({"participant": "a", "duration_ms": durations, "x": 1.0, "y": 1.0})
    seen = np.exp(align(table, features=["log_duration"])._tables.gaze[:, 0])
    assert np.abs(seen - durations).max() == pytest.approx((period or 0) / 2, rel=0.02, abs=1e-6)


def test_a_trial_gets_the_same_jitter_alone_as_in_its_study():
    durations = 33 * np.random.default_rng(0).integers(2, 20, 200)
    table = pl.DataFrame({"participant": np.arange(200) // 20, "duration_ms": durations, "x": 1.0, "y": 1.0})
    study = align(table, features=["log_duration"])
    assert len(np.unique(study.gaze)) == 200
    np.testing.assert_array_equal(align(table.tail(20), like=study).gaze, study.gaze[-20:])


def test_held_out_stimuli_of_bare_arrays_are_unseen_whatever_their_numbers():
    data = Sequences.from_arrays(words=np.zeros((10, 3), int), context=np.arange(10))
    assert hold_out(data, 0.4, "stimulus", 0)[1].context.tolist() == [-1] * 4


def test_new_tables_take_the_earlier_scaling_and_count_unseen_words():
    first = align(LOOKED, SAID)
    again = align(LOOKED.head(3), SAID.with_columns(word=pl.Series(list("zdzba"))), like=first)
    np.testing.assert_array_equal(again.gaze, first.gaze[:2])
    assert (again.num_unseen_words, spoken_by_step(again)) == (2, ["", "db", "a"])


@pytest.mark.parametrize("by", ["trial", "participant", "stimulus"])
def test_a_holdout_takes_whole_units_and_teaches_the_scaling_nothing(by):
    data = align(*simulate_study(0, participants=4))
    train, test, held = hold_out(data, 0.25, by, 0)
    assert held.sum() == test.num_sequences == 4
    for size in ("num_steps", "num_words"):
        assert getattr(train, size) + getattr(test, size) == getattr(data, size)
    keys = ["participant", "trial"] if by == "trial" else [by]
    assert train._tables.trials.join(test._tables.trials, on=keys).is_empty()
    np.testing.assert_allclose([train.gaze.mean(0), train.gaze.std(0) - 1], 0, atol=1e-5)
    assert (test.context == -1).all() == (by == "stimulus")
