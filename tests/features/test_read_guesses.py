"""A guess about a table of gaze must agree with its values, and no telling column is passed over."""

import json

import polars as pl
import pytest
from numpy.testing import assert_allclose

from gazezoo import InputError
from gazezoo.features import align, read_fixations, read_samples, read_words
from support import exports
from support.exports import SCANPATH, measures, put, table, with_account

SAMPLES = exports.sample_frame()
IS_LATE = pl.col("time_ms") >= 1560


@pytest.fixture
def read(tmp_path):
    def read(given, **options):
        text = given if isinstance(given, str) else given.write_csv()
        return with_account(read_fixations, put(tmp_path / "p1.txt", text), **options)

    return read


def flagged(good, lost, mark=-1.0):
    """The third fixation is lost."""
    places = (pl.when(IS_LATE).then(mark).otherwise(axis).alias(axis) for axis in "xy")
    return SAMPLES.with_columns(*places, flag=pl.when(IS_LATE).then(lost).otherwise(good))


@pytest.mark.parametrize(("good", "lost", "per_ms"), [(1, 0, 1), (0, 4, 1), (1, 0, 1e3), (1, 0, 1e-3)])
def test_the_codes_and_the_clock_of_a_file_like_tobiis_go_by_the_values(read, good, lost, per_ms):
    rows = flagged(good, lost).select(
        TimeStamp=pl.col("time_ms") * per_ms,
        **{f"GazePoint{axis.upper()}{eye}": axis for axis in "xy" for eye in ("", "Left")},
        ValidityLeft="flag",
        ValidityRight="flag",
    )
    found, said = read(rows, px_per_deg=20)
    assert_allclose(measures(found), SCANPATH[:2])
    assert "Lost: 24.3%" in said


@pytest.mark.parametrize(
    ("name", "good", "lost", "mark"),
    [
        ("valid", 0, 4, -1.0),
        ("Validity", 1, 0, 0.0),
        ("track_loss", False, True, 9999.0),
        ("status", 2, 7, -5.0),
    ],
)
def test_a_flag_under_which_all_gaze_lies_at_one_mark_means_lost(read, name, good, lost, mark):
    found, said = read(flagged(good, lost, mark).rename({"flag": name}), px_per_deg=20)
    assert_allclose(measures(found), SCANPATH[:2])
    assert f"{name!r} was judged by the positions" in said


def test_a_flag_that_the_positions_do_not_explain_is_named_and_can_be_used(read):
    found, said = read(SAMPLES.with_columns(blink=IS_LATE), px_per_deg=20)
    assert (len(found), "--columns lost=blink" in said) == (3, True)
    fixations = table("onset_ms|duration_ms|x|y|valid", [(*row, int(row[1] > 160)) for row in SCANPATH])
    found, said = read(fixations)
    assert (len(found), "--columns valid=valid" in said) == (3, True)
    found, said = read(fixations, columns="valid=valid")
    assert_allclose(measures(found), SCANPATH[:2])
    assert "Left out 1 fixation flagged by 'valid'" in said


@pytest.mark.parametrize(
    ("write", "flag"),
    [(exports.neon_fixations, "fixation detected on surface"), (exports.pupil_core_fixations, "on_surf")],
)
def test_fixations_off_the_surface_are_left_out_and_counted(read, write, flag):
    rows = pl.read_csv(write().encode())
    found, said = read(rows.with_columns((pl.col("^duration.*$") != 300).alias(flag)))
    assert found["duration_ms"].to_list() == [200, 160]
    assert "Left out 1 fixation flagged as off the surface" in said


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (SAMPLES.with_columns(pl.col("time_ms") / 1000), "250,000 samples a second"),
        (SAMPLES.rename({"x": "x_norm", "y": "y_norm"}), "no shares of the screen"),
    ],
)
def test_a_unit_in_a_header_must_agree_with_the_values(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(rows, px_per_deg=20, screen_px=(1000, 800))


@pytest.mark.parametrize(
    "message", ["MSG\t2031-01-02 10:00:00\t990\tgo", "MSG\t990\tgo", "990\ttrial begins"]
)
@pytest.mark.parametrize(("header", "columns"), [("time|x|y|size", None), ("a|b|c|d", "time_ms=a,x=b,y=c")])
def test_messages_among_samples_are_left_out_and_make_no_eyelink_file(read, message, header, columns):
    first, rest = table(header, [(t, x, y, 17) for t, x, y, _ in exports.samples()]).split("\n", 1)
    found, said = read(f"{first}\n{message}\n{message}\n{rest}{message}\n", columns=columns, px_per_deg=20)
    assert_allclose(measures(found), SCANPATH)
    assert "left out 3 rows of messages, from line 2" in said


def test_a_clock_and_trials_that_were_both_passed_over_are_both_named(read):
    text = table("item_id|fixation_begins_at|duration_ms|x|y", [(n, *row) for n in "ab" for row in SCANPATH])
    with pytest.raises(InputError, match=r"onset_ms=fixation_begins_at.*trial=item_id"):
        read(text)
    found, _ = read(text, columns="onset_ms=fixation_begins_at,trial=item_id")
    assert found.drop("participant").rows() == [(n, *row) for n in "ab" for row in SCANPATH]


def test_a_clock_of_any_name_shows_by_its_pace(read):
    rows = [(0.33 * n, 300, 90 * n, 700 - 50 * n) for n in range(7)]
    with pytest.raises(InputError, match="onset_ms=zeit"):
        read(table("zeit|duration_ms|x|y", rows))
    assert read(table("zeit|duration_ms|x|y", rows), columns="onset_ms=")[0]["zeit"][1] == 0.33


def test_a_count_of_fixations_that_starts_again_shows_pooled_trials(read):
    rows = [(shown, n, 200, 90 * n + shown, 50) for shown in (7, 8) for n in (1, 2, 3)]
    with pytest.raises(InputError, match=r"begin their trial again.*trial=bild"):
        read(table("bild|fix_index|duration_ms|x|y", rows))


def test_samples_that_a_column_parts_are_refused_if_the_clock_restarts_and_else_warned_of(read):
    both = pl.concat([SAMPLES.with_columns(block=n) for n in (1, 2)])
    with pytest.raises(InputError, match="--columns trial=block"):
        read(both, px_per_deg=20)
    found, said = read(both.with_columns(pl.col("time_ms") + 1000 * pl.col("block")), px_per_deg=20)
    assert (len(found), "--columns trial=block" in said) == (6, True)


def test_with_no_clock_and_no_names_any_column_that_parts_trials_is_named(read):
    rows = [(t, kid, x + t + kid, y) for t in (1, 2) for kid in (10, 20) for *_, x, y in SCANPATH]
    assert "--columns participant=kid" in read(table("trial|kid|x|y", rows))[1]


def test_columns_that_part_nothing_pass_without_a_word(tmp_path):
    rows = [(t, "u1", f"item{t}", at % 2, *row) for t in (1, 2) for at, row in enumerate(SCANPATH)]
    path = put(tmp_path / "p1.csv", table("trial|user|item|page|onset_ms|duration_ms|x|y", rows))
    assert len(read_fixations(path)) == 6


def test_one_eye_with_no_onsets_is_not_several_people(read):
    rows = [(p, t, f"{t}.png", "L", d, x, y) for p in "ab" for t in (1, 2) for _, d, x, y in SCANPATH]
    found, said = read(table("participant|trial|filename|eye|duration|x|y", rows))
    assert (found["x"].to_list(), "2 participants in 4 trials" in said) == ([row[5] for row in rows], True)


@pytest.mark.parametrize("name", ["block", "teil"])
def test_words_whose_clock_starts_again_are_refused(tmp_path, name):
    rows = [("a", n, 300 * at + 7 * n, word) for n in (0, 1) for at, word in enumerate(["red", "dry", "arm"])]
    path = put(tmp_path / "a.csv", table(f"participant|{name}|onset_ms|word", rows, ","))
    for given in (path, pl.read_csv(path)):
        with pytest.raises(InputError, match=f"trial={name}"):
            align(None, given)
    assert read_words(path, columns={"trial": name})["trial"].to_list() == [*"000111"]


def pictures(*trials):
    return "".join(
        f"MSG\t{5000 * n} TRIALID {n}\n"
        + "".join(f"MSG\t{5000 * n + 1} !V IMGLOAD FILL img/{name}\n" for name in names)
        + exports.asc_block(shift=5000 * n)
        for n, names in enumerate(trials)
    )


@pytest.mark.parametrize(
    "trials",
    [
        [["a.png", "cross.png"]],
        [["fixation.png", "a.png"]],
        [["go.png", f"{n}.png", "end.png"] for n in "ab"],
    ],
)
def test_the_stimulus_is_the_picture_that_tells_trials_apart(read, trials):
    found, said = read(pictures(*trials))
    assert found["stimulus"][::3].to_list() == ["a.png", "b.png"][: len(trials)]
    assert "several pictures" in said


def test_a_trial_variable_wins_over_a_picture(read):
    assert read(pictures(["a.png"]) + "MSG\t1800 !V TRIAL_VAR image arm\n")[0]["stimulus"][0] == "arm"


def test_a_bids_origin_may_name_its_sides_in_either_order(tmp_path):
    path, screen = exports.bids(tmp_path), tmp_path / "task-look_events.json"
    put(screen, screen.read_text().replace('["top", "left"]', '["left", "top"]'))
    assert_allclose(measures(read_fixations(path)), SCANPATH)


class TestNestedGaze:
    trials = exports.jspsych_trials()

    @pytest.mark.parametrize(
        "text",
        [
            exports.jspsych_csv().rstrip(),
            exports.jspsych_csv(as_text=repr),
            json.dumps({"trials": trials}, indent=1),
            exports.jspsych_csv(
                [trials[1] | {"mouse_tracking_data": [{"x": 1, "y": 1, "t": 0}], "trial_duration": 9}]
            ),
        ],
        ids=["csv", "pandas", "json", "with a mouse"],
    )
    def test_each_list_is_a_trial(self, read, text):
        found, said = read(text, px_per_deg=20)
        assert found.rows() == [("p1", "1", "arm.png", *row) for row in SCANPATH]
        assert "lists in 'webgazer_data'" in said

    def test_a_frame_may_have_such_cells(self):
        frame = pl.read_csv(exports.jspsych_csv().encode())
        assert_allclose(measures(read_fixations(frame, px_per_deg=20)), SCANPATH)

    def test_a_cell_may_be_long(self, tmp_path):
        gaze = [{"x": 5, "y": 6, "t": 30 * n} for n in range(6000)]
        assert (
            len(read_samples(put(tmp_path / "a.csv", exports.jspsych_csv([{"rt": 1, "gaze": gaze}])))) == 6000
        )

    def test_a_list_that_was_cut_short_names_its_line(self, read):
        with pytest.raises(InputError, match="line 4: column 'webgazer_data' holds no whole list"):
            read(exports.jspsych_csv(as_text=lambda gaze: json.dumps(gaze)[:500]))

    def test_a_lost_sample_may_be_as_python_prints_it(self, tmp_path):
        gaze = [{"x": 5, "y": 6, "t": 0}, {"x": None, "y": float("nan"), "t": 30}]
        path = put(tmp_path / "a.csv", exports.jspsych_csv([{"rt": 1, "gaze": gaze}], as_text=repr))
        assert read_samples(path)["x"].to_list() == [5, None]

    def test_a_click_beside_the_list_is_not_the_gaze(self, read):
        text = exports.jspsych_csv([{"x": 4, "y": 5, "gaze_data": self.trials[1]["webgazer_data"]}])
        assert_allclose(measures(read(text, px_per_deg=20)[0]), SCANPATH)

    @pytest.mark.parametrize("gaze", [[[5, 6, 0], [5, 6, 30]], {"x": [5, 5], "y": [6, 6], "t": [0, 30]}])
    def test_other_nestings_are_told_the_one_that_is_read(self, read, gaze):
        with pytest.raises(InputError, match="column 'gaze' holds no whole list of samples such as"):
            read(pl.DataFrame({"rt": 1, "gaze": json.dumps(gaze)}))

    def test_a_result_on_each_line_is_named_as_the_cause(self, read):
        with pytest.raises(InputError, match="several documents"):
            read(f"{json.dumps(self.trials)}\n" * 2)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("time|x|y", "EVENT|990|picture on"),
        ("time|x|y", "990|MSG|picture on"),
        ("time|x|y", "#trial 1"),
        ("time|x|y", "TRIAL_START"),
        ("time|x|y", "MSG|990|var|image|arm"),
        ("y|x|time", "go|990|2031-01-02 10:00:00"),
        ("y|x|time", "||MSG"),
    ],
)
def test_a_message_may_lie_in_any_cells(read, header, message):
    first, rest = SAMPLES.rename({"time_ms": "time"})[header.split("|")].write_csv().split("\n", 1)
    found, said = read(f"{first}\n{message.replace('|', ',')}\n{rest}", px_per_deg=20)
    assert_allclose(measures(found), SCANPATH)
    assert "left out 1 row of messages" in said


@pytest.mark.parametrize("row", ["990,oops,5", "990,lost,lost"])
def test_a_word_for_a_position_is_no_message(read, row):
    with pytest.raises(InputError, match="is not a number"):
        read(f"{SAMPLES['time_ms', 'x', 'y'].write_csv()}{row}\n", px_per_deg=20)


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("cue_validity", ["valid"] * 3 + ["invalid"] * 3),
        ("target_found", [0, 0, 0, 1, 1, 1]),
        ("trial_state", ["cue", "search", "search"] * 2),
        ("blink_before", [0, 1, 0] * 2),
    ],
)
def test_a_condition_that_is_named_like_a_flag_passes_without_a_word(tmp_path, name, codes):
    rows = [(1 + at // 3, code, *SCANPATH[at % 3]) for at, code in enumerate(codes)]
    path = put(tmp_path / "p1.csv", table(f"trial|{name}|onset_ms|duration_ms|x|y", rows))
    assert read_fixations(path)[name].to_list() == codes


@pytest.mark.parametrize(("name", "good", "lost"), [("gaze_ok", 1, 0), ("status", "OK", "BLINK")])
def test_other_flags_are_named_and_can_be_used(read, name, good, lost):
    rows = SAMPLES.with_columns(pl.when(IS_LATE).then(pl.lit(lost)).otherwise(pl.lit(good)).alias(name))
    assert f"--columns valid={name}" in read(rows, px_per_deg=20)[1]
    assert_allclose(measures(read(rows, px_per_deg=20, columns={"valid": name})[0]), SCANPATH[:2])


@pytest.mark.parametrize("name", ["rater", "Teilnehmer", "sujet_id"])
def test_people_are_seen_though_each_has_trials_of_other_numbers(read, name):
    text = table(
        f"{name}|trial|onset_ms|duration_ms|x|y", [(f"p{n}", n, *r) for n in (1, 2) for r in SCANPATH]
    )
    with pytest.raises(InputError, match=f"participant={name}"):
        read(text)
    assert "2 participants" in read(text, columns={"participant": name})[1]


def test_a_clock_shows_by_its_pace_in_short_trials(read):
    text = table("trial|from|duration_ms|x|y", [(n, *row) for n in range(4) for row in SCANPATH])
    with pytest.raises(InputError, match="onset_ms=from"):
        read(text)
    assert_allclose(measures(read(text, columns="onset_ms=from")[0]), [*SCANPATH] * 4)


def test_a_message_may_end_in_its_tag_and_one_without_is_named_by_its_line(read):
    first, rest = SAMPLES["y", "x", "time_ms"].with_columns(clock=1).write_csv().split("\n", 1)
    found, _ = read(f"{first}\n,,2031-01-02 10:00:00,MSG\n{rest}", px_per_deg=20)
    assert_allclose(measures(found), SCANPATH)
    with pytest.raises(InputError, match=r"line 2: column 'time_ms' holds '2031.*remove the row"):
        read(f"{first}\n,,2031-01-02 10:00:00,note\n{rest}", px_per_deg=20)


@pytest.mark.parametrize(("yes", "no"), [("WAHR", "FALSCH"), ("VRAI", "FAUX")])
def test_a_flag_may_be_in_excels_language(read, yes, no):
    flag = pl.Series("fixation detected on surface", [yes, no, yes])
    found, _ = read(pl.read_csv(exports.neon_fixations().encode()).with_columns(flag))
    assert found["duration_ms"].to_list() == [200, 160]
