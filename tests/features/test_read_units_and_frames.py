"""Units, options, and whose gaze a file holds, from which eye and in which frame."""

import gzip
import json

import polars as pl
import pytest
from numpy.testing import assert_allclose

from gazezoo import GazezooWarning, InputError
from gazezoo.features import read_fixations, read_samples, read_words
from support import exports
from support.exports import HEIGHT, SCANPATH, WIDTH, measures, put, table


def people(fixations):
    return sorted(set(fixations["participant"]))


def rescale(physio, unit, per_px):
    rows = [line.split("\t") for line in gzip.decompress(physio.read_bytes()).decode().splitlines()[:-1]]
    put(physio, "".join(f"{t}\t{float(x) * per_px[0]}\t{float(y) * per_px[1]}\n" for t, x, y in rows))
    sidecar = physio.with_name(physio.name.replace(".tsv.gz", ".json"))
    units = {f"{axis}_coordinate": {"Units": unit} for axis in "xy"}
    put(sidecar, json.dumps(json.loads(sidecar.read_text()) | units))


def test_bids_durations_in_milliseconds(tmp_path):
    physio = exports.bids(tmp_path)
    events = physio.with_name(physio.name.replace("physio", "physioevents"))
    put(events, "".join(f"{t}\t{d}\tfixation\n" for t, d, *_ in SCANPATH))
    for unit in (None, "ms"):
        assert_allclose(measures(read_fixations(tmp_path / "sub-01", time_unit=unit)), SCANPATH)
    with pytest.raises(InputError, match=r"no eye does|begin before"):
        read_fixations(tmp_path / "sub-01", time_unit="s")


def test_bids_in_metres(tmp_path):
    rescale(exports.bids(tmp_path, events=False), "m", (0.00035, 0.00035))
    assert_allclose(
        read_fixations(tmp_path / "sub-01")["x"] / 0.00035, [x for _, _, x, _ in SCANPATH], atol=3
    )


def test_bids_in_shares_from_the_bottom(tmp_path):
    rescale(exports.bids(tmp_path, origin=("bottom", "left")), "normalized", (1 / WIDTH, 1 / HEIGHT))
    assert_allclose(
        measures(read_fixations(tmp_path / "sub-01", drop_offscreen=True)) * [1, 1, WIDTH, HEIGHT], SCANPATH
    )


def test_bids_with_the_screens_place_for_its_distance(tmp_path):
    exports.bids(tmp_path, events=False)
    plain, screen = read_fixations(tmp_path / "sub-01"), tmp_path / "task-look_events.json"
    put(screen, screen.read_text().replace("0.7,", "[0, -0.05, 0.7],"))
    assert read_fixations(tmp_path / "sub-01").equals(plain)


def test_the_better_eye_wins_across_files(tmp_path):
    left = exports.bids(tmp_path, events=False)
    exports.bids(tmp_path, "right", "eye2", events=False)
    put(
        left,
        "".join(f"{t}\t{x}\t{y}\n" if t < 1200 else f"{t}\tn/a\tn/a\n" for t, x, y, _ in exports.samples()),
    )
    assert_allclose(read_fixations(tmp_path / "sub-01")["x"], [x + 5 for _, _, x, _ in SCANPATH], atol=3)


def test_shares_of_the_screen_among_many_lost_samples():
    rows = exports.sample_frame().with_columns(pl.col("x") / WIDTH, pl.col("y") / HEIGHT)
    lost = rows.with_columns(pl.col("time_ms") + 740, x=-1.0, y=-1.0)
    geometry = {"screen_px": (WIDTH, HEIGHT), "screen_cm": (35, 28), "distance_cm": 70}
    assert len(read_fixations(pl.concat([rows, lost]), missing=-1, **geometry)) == 3


@pytest.mark.parametrize(
    "option",
    [{"time_unit": "s"}, {"sheet": "a"}, {"columns": {"x": "other"}}, {"max_gap_ms": 50}],
    ids=lambda option: next(iter(option)),
)
def test_an_option_that_a_tracker_file_cannot_use_is_an_error(option, tmp_path):
    name = next(iter(option)).removesuffix("_ms").replace("_", "-")
    with pytest.raises(InputError, match=f"--{name}"):
        read_fixations(put(tmp_path / "p1.asc", exports.asc()), **option)


@pytest.mark.parametrize("option", [{"time_unit": "s"}, {"tier": "words"}, {"columns": {"word": "a"}}])
def test_an_option_that_subtitles_cannot_use_is_an_error(option, tmp_path):
    with pytest.raises(InputError, match=f"--{next(iter(option)).replace('_', '-')}"):
        read_words(put(tmp_path / "p1.srt", exports.srt()), **option)


@pytest.mark.parametrize(
    ("place", "text"),
    [
        ("exports/000/surfaces/fixations_on_surface_Wall.csv", exports.pupil_core_fixations()),
        ("2026-03-01_10-00-00_export/fixations.csv", exports.neon_fixations()),
        ("neon_player/exports/000/fixations.csv", exports.neon_fixations()),
    ],
)
def test_a_vendors_export_folders_name_nobody(place, text, tmp_path):
    for name in ("ada", "bo"):
        put(tmp_path / name / place, text)
    assert people(read_fixations(tmp_path)) == ["ada", "bo"]


def test_a_number_after_the_vendors_name_is_the_participant(tmp_path):
    assert people(read_fixations(put(tmp_path / "fixations_7.csv", exports.pupil_core_fixations()))) == ["7"]


def test_the_same_gaze_in_two_frames_counts_once(tmp_path):
    for place in ("fixations.csv", "surfaces/fixations_on_surface_Wall.csv"):
        put(tmp_path / "ada/exports/000" / place, exports.pupil_core_fixations())
    with pytest.warns(GazezooWarning, match="scene camera.*passed over"):
        found = read_fixations(tmp_path)
    assert found["participant"].to_list() == ["ada"] * 3


def test_opensesame_trials_within_one_recording_block(tmp_path):
    trials = (
        f"MSG\t{t} start_trial {n}\nEFIX L   {t + 2}\t{t + 200}\t200\t 10.0\t 20.0\t 700\n"
        f"MSG\t{t + 210} var level {level}\nMSG\t{t + 211} stop_trial\n"
        for n, (t, level) in enumerate([(1010, "low"), (1400, "high")])
    )
    text = f"** CONVERTED FROM p.edf\nSTART\t1000 \tLEFT\tEVENTS\n{''.join(trials)}END\t1700 \tEVENTS\n"
    found = read_fixations(put(tmp_path / "p.asc", text))
    assert found.select("trial", "level").rows() == [("1", "low"), ("2", "high")]


def test_begaze_glasses_give_their_binocular_visual_intakes(tmp_path):
    header = "RecordingTime [ms]|Participant|Category Group|Category Binocular|Index Binocular|" + "|".join(
        f"Point of Regard {eye} {axis} [px]" for eye in ("Binocular", "Right") for axis in "XY"
    )
    rows = [
        (t, "p1", "Eye", "Visual Intake" if n else "Blink", n or 9, x, y, x, 1)
        for t, x, y, n in exports.samples()
    ]
    assert_allclose(measures(read_fixations(put(tmp_path / "raw.txt", table(header, rows)))), SCANPATH)


def test_studio_gaze_and_fixations_share_the_frame_of_the_medium(tmp_path):
    rows = pl.read_csv(exports.tobii_studio_3().encode(), separator="\t").with_columns(
        pl.col("^GazePoint.*$") + 120, **{f"MediaPos{axis} (ADCSpx)": 120 for axis in "XY"}
    )
    path = put(tmp_path / "p01.tsv", rows.write_csv(separator="\t"))
    for options in ({}, {"detect": "ivt", "px_per_deg": 20}):
        assert_allclose(read_fixations(path, **options)["x"], [x for _, _, x, _ in SCANPATH], atol=3)


def test_studio_without_media_places_fixations_by_their_gaze(tmp_path):
    rows = pl.read_csv(exports.tobii_studio_3().encode(), separator="\t")
    blank = rows.with_columns(pl.lit(None).alias(c) for c in rows.columns if "MCS" in c or "Media" in c)
    assert_allclose(
        measures(read_fixations(put(tmp_path / "p.tsv", blank.write_csv(separator="\t")))), SCANPATH
    )


def pro_lab(**more):
    rows = pl.read_csv(exports.tobii_pro_lab().encode(), separator="\t", decimal_comma=True)
    return rows.with_columns(**more).write_csv(separator="\t")


def test_mapped_columns_are_named_and_can_be_chosen(tmp_path):
    mapped = {f"Mapped fixation {axis} [shelf]": pl.col(f"Fixation point {axis}") + 7 for axis in "XY"}
    path = put(tmp_path / "p01.tsv", pro_lab(**mapped))
    with pytest.warns(GazezooWarning, match="mapped columns were passed over"):
        assert_allclose(measures(read_fixations(path)), SCANPATH)
    chosen = read_fixations(path, columns=dict(zip("xy", mapped, strict=True)))
    assert_allclose(measures(chosen) - [0, 0, 7, 7], SCANPATH)


def test_pupil_size_is_kept(tmp_path):
    asc = put(tmp_path / "p01.asc", exports.asc("LR"))
    for options in ({}, {"detect": "ivt"}):
        assert read_fixations(asc, **options)["pupil"].to_list() == [900] * 3
    assert set(read_samples(asc)["pupil"]) == {900}
    sizes = {"Pupil diameter left": pl.col("Eye movement type index") + 2.0, "Pupil diameter right": 3.0}
    assert read_fixations(put(tmp_path / "p01.tsv", pro_lab(**sizes)))["pupil"].to_list() == [3, 3.5, 4]


def test_samples_that_repeat_their_fixation_give_each_once(tmp_path):
    header = "Name|Timestamp|GazeX|GazeY|FixationSeq|FixationX|FixationY|FixationStart|FixationDuration"
    rows = [
        ("p1", t, x + t % 3, y, n, *((x, y, *SCANPATH[n - 1][:2]) if n else [None] * 4))
        for t, x, y, n in exports.samples()
    ]
    with pytest.warns(GazezooWarning, match="repeat"):
        assert_allclose(measures(read_fixations(put(tmp_path / "p1.txt", table(header, rows)))), SCANPATH)


def test_gazepoint_with_few_columns(tmp_path):
    rows = pl.read_csv(exports.gazepoint().encode()).select("^TIME.*$", "FPOGX", "FPOGY", "FPOGD", "FPOGV")
    found = read_fixations(put(tmp_path / "p1.csv", rows.write_csv()))
    assert_allclose(measures(found) * [1, 1, WIDTH, HEIGHT], SCANPATH, atol=4.01)


def test_json_is_read_as_gaze_only_if_it_is_a_list_of_rows(tmp_path):
    path = put(tmp_path / "p1.json", exports.sample_frame().write_json())
    assert_allclose(measures(read_fixations(path, px_per_deg=20)), SCANPATH)
    with pytest.raises(InputError, match=r"not one list of rows.*Save it as a CSV"):
        read_fixations(put(path, '{"gaze": {"x": 1}}'))


def test_a_small_scale_is_printed():
    said = []
    read_fixations(
        exports.sample_frame().with_columns(pl.col("x", "y") / 400 - 2), px_per_deg=0.05, report=said.append
    )
    assert "0.05 " in " ".join(said)


def test_bids_from_the_right_of_the_screen(tmp_path):
    found = read_fixations(exports.bids(tmp_path, origin=("top", "right")))
    assert_allclose(WIDTH - found["x"], [x for _, _, x, _ in SCANPATH])


def test_bids_events_on_a_clock_that_is_not_read_give_way_to_detection(tmp_path):
    physio = exports.bids(tmp_path)
    sidecar = physio.with_name(physio.name.replace("physio.tsv.gz", "physioevents.json"))
    put(sidecar, sidecar.read_text().replace('"timestamp"', '"frame"'))
    with pytest.warns(GazezooWarning, match="timed by 'frame'"):
        assert len(read_fixations(physio)) == 3
