"""Each tracker's format, from made-up files."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from gazezoo import GazezooWarning, InputError
from gazezoo.features import read_fixations, read_samples
from support import exports
from support.exports import SCANPATH, asc, asc_block, measures, put


def in_pixels(fixations, scale=1):
    return measures(fixations) * [1, 1, *np.broadcast_to(scale, 2)]


@pytest.mark.parametrize("name", exports.WITH_FIXATIONS)
@pytest.mark.parametrize(("file", "encoding"), [("p01.dat", "utf-8"), ("p01.txt.gz", "utf-16")])
def test_the_vendors_fixations_are_read_once_whatever_the_file_is_called(tmp_path, name, file, encoding):
    write, scale = exports.WITH_FIXATIONS[name]
    fixations = read_fixations(put(tmp_path / file, write(), encoding))
    assert_allclose(in_pixels(fixations, scale), SCANPATH)
    assert fixations["participant"].to_list() == ["p01"] * 3


@pytest.mark.parametrize("name", exports.WITH_SAMPLES)
@pytest.mark.parametrize("detect", ["idt", "ivt"])
def test_detection_finds_the_same_fixations_in_every_vendors_samples(tmp_path, name, detect):
    write, scale = exports.WITH_SAMPLES[name]
    path = put(tmp_path / "p01.txt", write())
    assert_allclose(
        in_pixels(read_fixations(path, detect=detect, px_per_deg=20, screen_px=(1000, 800)), scale), SCANPATH
    )


@pytest.mark.parametrize(
    ("write", "scale"), [(asc, "35"), (exports.smi_samples, "34.9"), (exports.neon_gaze, "15")]
)
def test_geometry_comes_from_the_file(tmp_path, write, scale):
    said = []
    read_fixations(put(tmp_path / "p01.txt", write()), detect="ivt", report=said.append)
    assert f"Scale: {scale} pixels a degree" in said[0]
    assert "Rate: 250 Hz" in said[0]


@pytest.mark.parametrize("write", [exports.smi_samples, exports.pupil_core_gaze])
def test_a_vendors_mark_of_a_lost_sample_is_understood(tmp_path, write):
    samples = read_samples(put(tmp_path / "p01.txt", write()))
    assert samples["x"].is_null().arg_true().to_list() == [samples.height - 1]


@pytest.mark.parametrize(
    "name", ["tobii-pro-lab", "tobii-studio-3", "smi-events", "smi-samples", "begaze-statistics", "gazepoint"]
)
def test_the_stimulus_is_read(tmp_path, name):
    fixations = read_fixations(put(tmp_path / "p01.txt", exports.WITH_FIXATIONS[name][0]()))
    assert fixations["stimulus"].to_list() == ["arm.png"] * 3


def test_shares_of_the_screen_need_its_resolution(tmp_path):
    path = put(tmp_path / "p01.csv", exports.gazepoint())
    with pytest.raises(InputError, match="--px-per-deg with --screen-px"):
        read_fixations(path, detect="ivt", px_per_deg=35)
    assert read_fixations(path, detect="ivt", screen_cm=(35, 28), distance_cm=70).height == 3


def test_asking_for_what_a_file_lacks_names_the_fix(tmp_path):
    with pytest.raises(InputError, match="no samples to detect them in"):
        read_fixations(put(tmp_path / "a.csv", exports.gazepoint(all_gaze=False)), detect="idt")
    with pytest.raises(InputError, match="Use --detect ivt"):
        read_fixations(exports.sample_frame(), detect="vendor")
    with pytest.raises(InputError, match="give --px-per-deg"):
        read_fixations(exports.sample_frame())
    with pytest.raises(InputError, match=r"edf2asc p01\.edf"):
        read_fixations(put(tmp_path / "p01.edf", b"SR_RESEARCH_1000FILE\n\0\0\1\2"))
    with pytest.raises(InputError, match=r"Praat TextGrid.*Read it as words"):
        read_fixations(put(tmp_path / "b", exports.textgrid()))


class TestEyeLink:
    def test_trial_stimulus_and_variables_come_from_messages(self, tmp_path):
        path = put(tmp_path / "p01.asc", asc())
        assert read_fixations(path)["trial", "stimulus", "eye", "difficulty"].row(0) == (
            "first",
            "left arm.png",
            "left",
            3,
        )
        assert read_fixations(path, columns="stimulus=difficulty")["stimulus"][0] == "3"

    def test_two_eyes_give_one_and_say_which(self, tmp_path):
        path, said = put(tmp_path / "p01.asc", asc("LR")), []
        assert read_fixations(path, eye="right", report=said.append)["x"].to_list() == [105.5, 605, 305]
        assert "Eye: right (not the other eye's 3 fixations)" in said[0]
        with pytest.raises(InputError, match="no data from the right eye"):
            read_fixations(put(path, asc("L")), eye="right")

    @pytest.mark.parametrize("detect", ["vendor", "ivt"])
    def test_every_block_is_read_when_the_eye_changes_and_no_screen_is_given(self, tmp_path, detect):
        path = put(tmp_path / "p01.asc", asc_block("L") + asc_block("R", 5000) + asc_block("LR", 9000))
        fixations = read_fixations(path, detect=detect)
        assert fixations["trial", "eye", "x"][::3].rows() == [
            ("1", "left", 100.5),
            ("2", "right", 105.5),
            ("3", "left", 100.5),
        ]
        assert fixations.height == 9

    def test_blocks_without_the_wanted_eye_are_counted(self, tmp_path):
        with pytest.warns(GazezooWarning) as caught:
            fixations = read_fixations(
                put(tmp_path / "p01.asc", asc_block("L") + asc_block("R", 5000)), eye="left"
            )
        assert fixations.height == 3
        assert any("3 fixations from where the left eye was not tracked" in str(w.message) for w in caught)

    def test_the_other_eye_is_kept_on_a_line_where_one_is_missing(self, tmp_path):
        path = put(
            tmp_path / "p01.asc",
            asc("LR").replace("1004\t  100.5\t  200.0\t 900.0", "1004\t   .\t   .\t 0.0"),
        )
        assert read_samples(path, eye="left")["x"][:3].to_list() == [100.5, None, 100.5]
        assert read_samples(path, eye="right")["x"][:3].to_list() == [105.5] * 3

    def test_the_better_tracked_eye_is_the_default(self, tmp_path):
        path = put(
            tmp_path / "p01.asc", asc("LR").replace("\t  600.0\t  250.5\t 900.0", "\t   .\t   .\t 0.0")
        )
        assert read_fixations(path)["eye"].to_list() == ["right"] * 3

    def test_messages_cut_one_block_into_trials(self, tmp_path):
        text = asc_block().replace("SFIX L   1240", "MSG\t1239 TRIALID a\nSFIX L   1240")
        text = text.replace("SFIX L   1580", "MSG\t1570 TRIAL_RESULT 0\nMSG\t1579 TRIALID b\nSFIX L   1580")
        assert read_fixations(put(tmp_path / "p01.asc", text))["trial"].to_list() == ["before a", "a", "b"]

    def test_a_trial_that_is_run_again_is_its_own(self, tmp_path):
        text = "".join(
            f"MSG\t{t} TRIALID 7\n{asc_block('L', t)}MSG\t{t + 2000} TRIAL_RESULT 0\n" for t in (0, 5000)
        )
        assert read_fixations(put(tmp_path / "p01.asc", text))["trial"][::3].to_list() == ["7", "7 (2)"]

    def test_decimal_commas_and_accented_messages(self, tmp_path):
        text = asc().replace(".", ",").replace("arm,png", "épaule")
        fixations = read_fixations(put(tmp_path / "p01.asc", text, "cp1252"), detect="ivt")
        assert_allclose(measures(fixations), SCANPATH)
        assert fixations["stimulus"][0] == "left épaule"

    def test_a_line_cut_short_is_reported(self, tmp_path):
        text = asc()[: asc().index("1600\t") + 15]
        with pytest.warns(GazezooWarning, match=f"1 damaged line: {text.count(chr(10)) + 1}"):
            assert read_fixations(put(tmp_path / "p01.asc", text)).height == 2

    def test_head_referenced_samples_are_not_taken_for_pixels(self, tmp_path):
        path = put(tmp_path / "p01.asc", asc().replace("SAMPLES\tGAZE", "SAMPLES\tHREF"))
        with pytest.warns(GazezooWarning, match="not in screen coordinates"), pytest.raises(InputError):
            read_fixations(path, detect="ivt")

    def test_a_report_without_trial_numbers_starts_a_trial_where_the_clock_does(self, tmp_path):
        header = "RECORDING_SESSION_LABEL|CURRENT_FIX_START|CURRENT_FIX_DURATION|CURRENT_FIX_X|CURRENT_FIX_Y"
        rows = [(person, *row) for person in "aab" for row in SCANPATH] + [("b", ".", ".", ".", ".")]
        with pytest.warns(GazezooWarning, match="1 fixation with no position or time, from line 11"):
            fixations = read_fixations(put(tmp_path / "report.xls", exports.table(header, rows)))
        assert fixations["participant", "trial"][::3].rows() == [("a", "1"), ("a", "2"), ("b", "1")]


def test_tobii_trials_are_showings_of_a_stimulus_in_a_recording(tmp_path):
    header, *lines = exports.tobii_studio_3().splitlines(keepends=True)
    # The second fixation begins with nothing shown, and outlasts that.
    lines = [line.replace("arm.png", "") if 55 <= at < 70 else line for at, line in enumerate(lines)]
    text = header + "".join(lines) + "".join(lines).replace("r1", "r2")
    fixations = read_fixations(put(tmp_path / "all.tsv", text))
    assert fixations["trial"].to_list() == [f"{r}/{t}" for r in ("r1", "r2") for t in ("1", "before 2", "2")]
    assert_allclose(measures(fixations), SCANPATH * 2)


def test_tobii_samples_that_neither_eye_vouches_for_are_lost(tmp_path):
    text = exports.tobii_studio_3().replace("\t0\t0\t", "\t4\t4\t", 2).replace("\t0\t0\t", "\t4\t0\t", 1)
    assert read_samples(put(tmp_path / "p01.tsv", text))["x"][:4].to_list() == [None, None, 100.5, 100.5]


@pytest.mark.parametrize(
    ("write", "detect"),
    [(exports.neon_fixations, None), (exports.neon_gaze, None), (exports.neon_gaze, "idt")],
)
def test_nanosecond_clocks_lose_nothing(tmp_path, write, detect):
    fixations = read_fixations(put(tmp_path / "p01.csv", write(exports.NEON_START)), detect=detect)
    exact = [exports.NEON_START + onset * 10**6 for onset, *_ in SCANPATH]
    assert fixations["onset_ns"].to_list() == exact
    assert fixations["onset_ms"].to_list() == [onset / 10**6 for onset in exact]
    assert fixations["duration_ms"].to_list() == [200, 300, 160]


@pytest.mark.parametrize(
    "files",
    [
        {"p01/fixations.csv": exports.neon_fixations, "p01/gaze.csv": exports.neon_gaze},
        {
            "p01/exports/000/fixations.csv": exports.pupil_core_fixations,
            "p01/exports/000/gaze_positions.csv": exports.pupil_core_gaze,
        },
        {"p01_fixations.csv": lambda: exports.gazepoint(False), "p01_all_gaze.csv": exports.gazepoint},
        {"run Events.txt": exports.smi_events, "run Samples.txt": exports.smi_samples},
    ],
)
@pytest.mark.parametrize("detect", [None, "ivt"])
def test_the_files_of_one_recording_do_not_double_its_fixations(tmp_path, files, detect):
    for name, write in files.items():
        put(tmp_path / name, write())
    fixations = read_fixations(tmp_path, detect=detect, px_per_deg=20, screen_px=(1000, 800), max_lost=0.5)
    assert fixations["participant", "duration_ms"].rows() == [("p01", 200), ("p01", 300), ("p01", 160)]


class TestBids:
    @pytest.mark.parametrize("origin", [("top", "left"), ("bottom", "left")])
    @pytest.mark.parametrize("detect", [None, "ivt"])
    def test_events_or_samples_with_an_inherited_screen(self, tmp_path, origin, detect):
        fixations = read_fixations(exports.bids(tmp_path, origin=origin), detect=detect)
        assert_allclose(measures(fixations), SCANPATH)
        assert fixations["participant", "trial"].row(0) == ("sub-01", "task-look")

    def test_a_file_an_eye_gives_one_eye(self, tmp_path):
        exports.bids(tmp_path, "right", "eye1")
        exports.bids(tmp_path, "left", "eye2")
        assert read_fixations(tmp_path / "sub-01")["x"].to_list() == [100.5, 600, 300]
        assert read_fixations(tmp_path / "sub-01", eye="right")["x"].to_list() == [105.5, 605, 305]

    def test_onsets_may_count_rows(self, tmp_path):
        path = exports.bids(tmp_path)
        events = path.with_name(path.name.replace("physio.tsv.gz", "physioevents.json"))
        put(events, events.read_text().replace('"timestamp"', '"n/a"'))
        put(events.with_suffix(".tsv.gz"), "60\t0.3\tfixation\n")
        assert_allclose(measures(read_fixations(path)), SCANPATH[1:2])

    def test_a_missing_description_is_named(self, tmp_path):
        with pytest.raises(InputError, match=r"_physio\.json"):
            read_fixations(put(tmp_path / "sub-01_physio.tsv.gz", "1\t2\t3\n"))


def pymovements_object(**attributes):
    """Stands in for pymovements, which is too large to install for a test."""
    return type("Gaze", (), {"__module__": "pymovements.gaze.gaze", "trial_columns": None, **attributes})()


def test_pymovements_objects():
    samples = exports.sample_frame().select(time="time_ms", pixel=pl.concat_list("x", "y"), page=pl.lit(4))
    screen = pymovements_object(width_px=1000, height_px=800, width_cm=35, height_cm=28, distance_cm=70)
    gaze = pymovements_object(
        samples=samples, trial_columns=["page"], experiment=pymovements_object(screen=screen)
    )
    dataset = pymovements_object(
        gaze=[gaze, gaze], fileinfo={"gaze": pl.DataFrame({"subject_id": [1, 2], "filepath": "a.csv"})}
    )
    fixations = read_fixations(dataset)
    assert_allclose(measures(fixations), SCANPATH * 2)
    assert fixations["participant", "trial"][::3].rows() == [("1", "4"), ("2", "4")]

    events = pl.DataFrame(
        {"name": ["fixation", "saccade"], "onset": [1240, 1540], "duration": [296, 40], "page": 4}
    )
    gaze.events = pymovements_object(frame=events)
    assert_allclose(measures(read_fixations(gaze)), [(1240, 296, 600, 250.5)])


def test_unnested_pymovements_samples():
    samples = exports.sample_frame().select(time="time_ms", pixel_x="x", pixel_y="y")
    assert_allclose(measures(read_fixations(pymovements_object(samples=samples), px_per_deg=20)), SCANPATH)


def test_tobii_keywords_in_any_case(tmp_path):
    text = exports.tobii_pro_lab().replace("\tValid\tValid\tFixation", "\tINVALID\tinvalid\tfixation", 1)
    assert_allclose(measures(read_fixations(path := put(tmp_path / "p01.tsv", text))), SCANPATH)
    assert read_samples(path)["x"][:2].to_list() == [None, 100.5]


@pytest.mark.parametrize("name", exports.WITH_FIXATIONS)
def test_the_time_unit_of_a_trials_table_leaves_a_vendors_clock_alone(tmp_path, name):
    write, scale = exports.WITH_FIXATIONS[name]
    trials = pl.DataFrame({"start": [0], "end": [5]})
    fixations = read_fixations(put(tmp_path / "p01.txt", write()), trials=trials, time_unit="s")
    assert_allclose(in_pixels(fixations, scale), SCANPATH)


@pytest.mark.parametrize(
    ("write", "options", "message"),
    [
        (asc, {"columns": "x=LX"}, "--columns cannot set x in .* EyeLink ASC"),
        (exports.tobii_studio_2, {"eye": "left"}, "--eye cannot be used"),
        (exports.gazepoint, {"eye": "left"}, "--eye cannot be used"),
        (exports.neon_fixations, {"eye": "left"}, "--eye cannot be used"),
        (
            lambda: exports.table("onset_ms|duration_ms|x|y", SCANPATH),
            {"eye": "left"},
            "--eye cannot be used",
        ),
    ],
)
def test_an_option_that_cannot_apply_says_so(tmp_path, write, options, message):
    with pytest.raises(InputError, match=message):
        read_fixations(put(tmp_path / "p01.txt", write()), **options)
