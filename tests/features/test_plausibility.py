"""The one check of every table: what cannot be true is refused or named, and what is true passes."""

import numpy as np
import polars as pl
import pytest

from gazezoo import GazezooWarning, InputError
from gazezoo.features import align, read_fixations, read_words
from support import exports
from support.exports import put, table


def fixations(size=12, **changed):
    places = np.random.default_rng(0).uniform(0, 900, (2, size)).round()
    columns = {"participant": "p1", "onset_ms": 300.0 * np.arange(size), "duration_ms": 250.0}
    return pl.DataFrame(columns | {"x": places[0], "y": places[1]} | changed)


def words(size=6, **changed):
    onsets = 400.0 * np.arange(size)
    columns = {"participant": "p1", "onset_ms": onsets, "offset_ms": onsets + 300}
    return pl.DataFrame(columns | {"word": [f"w{n}" for n in range(size)]} | changed)


TWO_RUNS = np.tile(300.0 * np.arange(6), 2)
IMPOSSIBLE = {
    "unmarked trials": (fixations(onset_ms=TWO_RUNS, run=np.repeat([1, 2], 6)), "--columns trial=run"),
    "no column to blame": (fixations(onset_ms=TWO_RUNS), "both eyes, or trials or people"),
    "onsets that count samples": (
        fixations(onset_ms=75.0 * np.arange(12), startT=300.0 * np.arange(12)),
        "--columns onset_ms=startT",
    ),
    "a rounded clock": (fixations(onset_ms=1.70001e12), "lost its digits"),
    "minutes": (fixations(onset_ms=3e5 * np.arange(12), duration_ms=2.5e5), "no eye does"),
    "a flash": (fixations(duration_ms=0.25), "no eye does"),
}


@pytest.mark.parametrize("fault", IMPOSSIBLE)
def test_an_impossible_table_is_refused_in_a_file_and_in_memory_unless_one_insists(fault, tmp_path):
    given, cause = IMPOSSIBLE[fault]
    for source in (put(tmp_path / "p1.csv", given.write_csv()), given):
        for read in (read_fixations, align):
            with pytest.raises(InputError, match=f"{cause}.*--insist"):
                read(source)
    with pytest.warns(GazezooWarning, match=cause):
        kept = read_fixations(given, insist=True)
    assert align(kept).num_steps == 12


def test_a_vendors_file_gets_the_same_check(tmp_path):
    rows = [("s", "r", n, "1.70001E+18", "1.70001E+18", 200 + n, 10 * n, 5) for n in range(5)]
    header = exports.neon_fixations().splitlines()[0].replace(",", "|")
    with pytest.raises(InputError, match="lost its digits"):
        read_fixations(put(tmp_path / "fixations.csv", table(header, rows, ",")))


@pytest.mark.parametrize(("read", "once"), [(read_fixations, fixations()), (read_words, words())])
def test_a_table_joined_to_its_copy_counts_once(read, once):
    for twice in (pl.concat([once, once]), pl.concat([once, once]).with_row_index("row")):
        with pytest.warns(GazezooWarning, match=f"Left out {len(once)} .* holds twice"):
            assert read(twice)["onset_ms"].to_list() == once["onset_ms"].to_list()


def test_words_that_last_minutes_are_refused():
    with pytest.raises(InputError, match="no voice does"):
        read_words(words(onset_ms=4e5 * np.arange(6), offset_ms=4e5 * np.arange(6) + 3e5))


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (fixations(duration_ms=[250.0] * 11 + [90_000.0]), "over a minute"),
        (fixations(40).with_columns(pl.col("x").shift(1, fill_value=-32768)), "far from all the others"),
        (fixations(duration_ms=[500.0] + [250.0] * 11), "1 of 12 fixations begin before"),
    ],
)
def test_a_few_odd_rows_are_named_and_kept(given, said):
    with pytest.warns(GazezooWarning, match=said):
        assert len(read_fixations(given)) == len(given)


def test_true_tables_pass_without_a_word():
    for given in (
        fixations().sample(fraction=1, shuffle=True, seed=0),
        fixations(duration_ms=304.0),  # Both ends were rounded to a sample.
        fixations(onset_ms=TWO_RUNS, trial=np.repeat([1, 2], 6)),
        fixations(x=[5.0, 9.0] * 6, y=1.0),
    ):
        assert len(read_fixations(given)) == 12
    talk = pl.concat([words(speaker="a"), words(speaker="b")])
    assert len(read_words(talk)) == 12


def test_people_are_not_taken_for_eyes(tmp_path):
    rows = [
        (eye, 300 * n, 250, 90 * n, 30 * place, name)
        for place, (name, eye) in enumerate({"a.asc": "R", "b.asc": "R", "c.asc": "L"}.items())
        for n in range(4)
    ]
    path = put(tmp_path / "all.csv", table("eye|onset_ms|duration|x|y|file", rows, ","))
    with pytest.raises(InputError, match="--columns participant=file"):
        read_fixations(path)
    assert len(read_fixations(path, columns={"participant": "file"})) == 12


def test_a_trial_or_a_person_that_gives_no_fixation_is_named():
    still = exports.sample_frame().with_columns(participant=pl.lit("ann"), trial=1)
    restless = still.with_columns(trial=2, x=40.0 * pl.int_range(pl.len()))
    with pytest.warns(GazezooWarning, match="no fixation for .*trial '2'"):
        assert len(read_fixations(pl.concat([still, restless]), px_per_deg=20)) == 3
    typo = still.head(1).with_columns(participant=pl.lit("ANN"))
    with pytest.warns(GazezooWarning, match="'ANN'"):
        read_fixations(pl.concat([typo, still]), px_per_deg=20)


def test_areas_that_match_nothing_and_their_totals_are_named(tmp_path):
    looked = fixations(stimulus="beach")
    header, rows = "area|stimulus|left|top|right|bottom", [("sky", "beach", 0, 0, 900, 400)]
    rows.append(("sand", "beach", 0, 400, 900, 900))
    clean = align(looked, aois=put(tmp_path / "a.csv", table(header, rows)))._tables.steps
    with pytest.warns(GazezooWarning, match="row of totals"):
        total = align(
            looked, aois=put(tmp_path / "b.csv", table(header, [*rows, ("Total", "", 0, 400, 1800, 1300)]))
        )
    assert total._tables.steps.equals(clean)
    with pytest.warns(GazezooWarning, match="No trial shows 'Beach'"):
        align(looked, aois=put(tmp_path / "c.csv", table(header, rows).replace("beach", "Beach", 1)))


def test_fixations_without_durations_run_as_far_as_they_can(tmp_path):
    path = put(tmp_path / "p1.csv", fixations().select("x", "y").write_csv())
    assert read_fixations(path).columns == ["participant", "x", "y"]
    with pytest.warns(GazezooWarning, match="only saccade_x and saccade_y"):
        assert align(path).gaze.shape == (11, 2)
    with pytest.raises(InputError, match="no durations"):
        align(path, features=["log_duration"])
    with pytest.raises(InputError, match="no duration_ms, which --max-duration needs"):
        read_fixations(path, max_duration_ms=900)


def test_samples_without_a_clock_are_not_taken_for_fixations():
    with pytest.raises(InputError, match="raw samples"):
        read_fixations(exports.sample_frame().select("x", "y", participant=pl.lit("p1")))


def test_fixations_may_name_their_areas_and_have_no_places(tmp_path):
    named = fixations(aoi=["eyes", "mouth", None] * 4).drop("x", "y")
    path = put(tmp_path / "p1.csv", named.write_csv())
    with pytest.raises(InputError, match="--area-column aoi"):
        align(path)
    data = align(path, area_column="aoi")
    assert data._tables.areas.names == ("eyes", "mouth", "outside")
    assert data.gaze.ravel().tolist() == [0, 1, 2] * 4
    with pytest.raises(InputError, match="not both"):
        align(path, area_column="aoi", aois=path)


def test_people_of_a_trials_table_who_have_no_gaze_are_named():
    trials = pl.DataFrame({"participant": ["p1", "P2"], "start_ms": 0, "end_ms": 9000})
    with pytest.warns(GazezooWarning, match="no gaze belongs to its participants 'P2'"):
        assert len(read_fixations(fixations(), trials=trials)) == 12
