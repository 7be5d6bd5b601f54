"""Joining files into a study, cutting it into trials, and cleaning it."""

import polars as pl
import pytest

from gazezoo import GazezooWarning, InputError
from gazezoo.features import read_fixations, read_samples
from support import exports
from support.exports import SCANPATH, put

NAMELESS = exports.table("onset_ms|duration_ms|x|y", SCANPATH, ",")


def trials_of(fixations):
    return fixations.select(pl.col("^(participant|trial)$")).unique(maintain_order=True).rows()


def study(folder, *names, text=NAMELESS):
    for name in names:
        put(folder / name, text)
    return folder


class TestJoining:
    def test_a_folder_a_pattern_and_a_list_agree(self, tmp_path):
        folder = study(tmp_path / "gaze [old]", "p2.csv", "p10.csv", ".hidden.csv")
        for source in (folder, str(tmp_path / "*/p*.csv"), [folder / "p2.csv", folder, folder / "p10.csv"]):
            fixations = read_fixations(source)
            assert (trials_of(fixations), fixations.height) == ([("p2",), ("p10",)], 6)

    def test_other_files_in_a_folder_are_skipped_aloud(self, tmp_path):
        put(study(tmp_path, "p1.csv") / "labels.csv", "participant,label\np1,a\n")
        put(tmp_path / "arm.png", b"\x89PNG" + bytes(range(32)))
        with pytest.warns(GazezooWarning, match=r"Skipped 2 files.*arm\.png.*labels\.csv"):
            assert read_fixations(tmp_path).height == 3
        with pytest.raises(InputError, match=r"labels\.csv has no column for x"):
            read_fixations([tmp_path / "p1.csv", tmp_path / "labels.csv"])

    def test_a_faulty_gaze_file_in_a_folder_is_an_error(self, tmp_path):
        put(study(tmp_path, "p1.csv") / "p2.csv", "onset_ms,duration_ms,x\n1,2,3\n")
        with pytest.raises(InputError, match=r"p2\.csv has no column for y"):
            read_fixations(tmp_path)

    def test_identifiers_from_names(self, tmp_path):
        study(tmp_path / "flat", "007_arm_v2.csv", "007_leg_v1.csv")
        assert trials_of(read_fixations(tmp_path / "flat", names="{participant}_{trial}_*")) == [
            ("007", "arm"),
            ("007", "leg"),
        ]
        assert trials_of(read_fixations(study(tmp_path / "same", "a/gaze.csv", "b/gaze.csv"))) == [
            ("a",),
            ("b",),
        ]
        with pytest.raises(InputError, match="does not fit --names"):
            read_fixations(tmp_path / "flat", names="{participant}-{trial}")

    def test_names_that_could_be_people_or_trials_are_not_guessed(self, tmp_path):
        study(tmp_path, "a/1.csv", "a/2.csv", "b/1.csv")
        with pytest.raises(InputError, match="--names"):
            read_fixations(tmp_path)
        assert trials_of(read_fixations(tmp_path, names="{participant}/{trial}")) == [
            ("a", "1"),
            ("a", "2"),
            ("b", "1"),
        ]

    def test_a_participants_files_never_merge_into_one_trial(self, tmp_path):
        study(tmp_path / "a", "arm.tsv", "leg.tsv", text=exports.tobii_studio_2())
        assert trials_of(read_fixations(tmp_path / "a")) == [("p01", "arm"), ("p01", "leg")]
        study(tmp_path / "b", "day1.tsv", "day2.tsv", text=exports.data_viewer_fixations())
        with pytest.warns(GazezooWarning, match="same trial of participant p01"):
            assert trials_of(read_fixations(tmp_path / "b")) == [("p01", "day1/1"), ("p01", "day2/1")]

    def test_mixed_units_are_pointed_out(self, tmp_path):
        put(study(tmp_path, "a.csv") / "b.csv", exports.gazepoint())
        with pytest.warns(GazezooWarning, match="different units"):
            read_fixations(tmp_path)

    @pytest.mark.parametrize(
        ("source", "message"), [("absent/*.csv", "matches no file"), ([], "No files"), (3, "cannot be read")]
    )
    def test_nothing_to_read(self, source, message):
        with pytest.raises(InputError, match=message):
            read_fixations(source)

    def test_a_trial_with_no_valid_sample_is_named_and_the_rest_is_read(self, tmp_path):
        samples = exports.sample_frame().with_columns(trial=pl.lit("seen"))
        blind = samples.with_columns(x=0.0, y=0.0, trial=pl.lit("blind"))
        path = put(tmp_path / "p01.csv", pl.concat([blind, samples]).write_csv())
        with pytest.warns(GazezooWarning, match=r"p01\.csv: there is no valid sample for .* trial 'blind'"):
            assert trials_of(read_fixations(path, px_per_deg=20, missing=0)) == [("p01", "seen")]
        with pytest.warns(GazezooWarning, match="--missing 0"):
            read_fixations(path, px_per_deg=20)

    def test_interleaved_trials_are_kept_apart(self):
        samples = pl.concat(
            [exports.sample_frame().with_columns(pl.col("x") + 99 * trial, trial=trial) for trial in (1, 2)]
        )
        apart = read_fixations(samples, px_per_deg=20)
        assert apart.height == 6
        assert read_fixations(samples.sort("time_ms", "trial"), px_per_deg=20).equals(apart)

    def test_a_clock_that_starts_again_is_refused_and_a_late_sample_is_not(self):
        samples = exports.sample_frame()
        with pytest.raises(
            InputError, match=rf"line {samples.height + 1}: time steps back.*--columns trial="
        ):
            read_fixations(pl.concat([samples, samples]), px_per_deg=20)
        swapped = samples[[0, 1, 3, 2, *range(4, samples.height)]]
        assert read_fixations(swapped, px_per_deg=20).equals(read_fixations(samples, px_per_deg=20))


class TestCutting:
    @pytest.mark.parametrize(
        "text",
        [
            "start,end,stimulus,condition\n1100,1400,arm,easy\n1400,1700,leg,hard\n",
            "start,end,stimulus,condition\n1.1,1.4,arm,easy\n1.4,1.7,leg,hard\n",
            "Participant;Onset (s);Duration "
            "(ms);Image;condition\np01;1,1;300;arm;easy\np01;1,4;300;leg;hard\nb;0;9;x;y\n",
        ],
    )
    @pytest.mark.filterwarnings("ignore:.*no gaze belongs to its participants 'b'")
    def test_samples_are_cut_before_detection_and_fixations_go_by_their_onset(self, tmp_path, text):
        path, trials, said = put(tmp_path / "p01.asc", exports.asc()), put(tmp_path / "trials.csv", text), []
        columns = "trial", "stimulus", "condition", "onset_ms", "duration_ms"
        assert read_fixations(path, trials=trials, detect="ivt", report=said.append)[columns].rows() == [
            ("1", "arm", "easy", 1100, 100),
            ("1", "arm", "easy", 1240, 160),
            ("2", "leg", "hard", 1400, 140),
            ("2", "leg", "hard", 1580, 120),
        ]
        assert read_fixations(path, trials=trials, report=said.append)[columns].rows() == [
            ("1", "arm", "easy", 1240, 300),
            ("2", "leg", "hard", 1580, 160),
        ]
        assert "Left out 35 samples outside the trials" in said[0]
        assert "Left out 1 fixation outside the trials" in said[1]
        assert read_samples(path, trials=trials, report=said.append).height == 150

    @pytest.mark.filterwarnings("ignore::gazezoo.GazezooWarning")
    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("start_ms,end_ms\n1000,1500\n1400,1800\n", "line 3.*starts inside another trial"),
            ("start_ms,end_ms\n1500,1000\n", "line 2.*ends the trial before it starts"),
            ("start_ms,end_ms\n1000,\n", "line 2.*'end_ms' has no finite number"),
            ("trial,start_ms,end_ms\na,1000,1200\na,1200,1800\n", "line 3.*repeats a trial"),
            ("start_ms,end_ms\n9000,9500\n", "No gaze lies in any trial"),
            ("participant,start_ms,end_ms\nsomeone,0,9500\n", "participants must be named as theirs are"),
            ("start,end\n9000,9500\n", "--time-unit.*runs from 1,000 to 1,580 ms"),
            ("begins,finishes\n1,2\n", "needs a start and an end"),
        ],
    )
    def test_unusable_trials(self, tmp_path, text, message):
        with pytest.raises(InputError, match=message):
            read_fixations(put(tmp_path / "p01.csv", NAMELESS), trials=put(tmp_path / "trials.csv", text))

    def test_an_empty_trial_is_named(self, tmp_path):
        trials = pl.DataFrame({"start_ms": [0, 5000], "end_ms": [5000, 6000]})
        with pytest.warns(GazezooWarning, match="no gaze lies in these trials: p01/2"):
            read_fixations(put(tmp_path / "p01.csv", NAMELESS), trials=trials)

    def test_trials_on_clocks_of_their_own_cannot_be_cut(self):
        fixations = pl.DataFrame(
            {"trial": [1, 1, 2, 2], "onset_ms": [0, 500, 0, 500], "duration_ms": 9, "x": 5, "y": 5}
        )
        with pytest.raises(InputError, match="starts again"):
            read_fixations(fixations, trials=pl.DataFrame({"start_ms": [0], "end_ms": [900]}))


class TestCleaning:
    @pytest.mark.parametrize(
        ("options", "left", "count"),
        [
            ({"min_duration_ms": 200}, [200, 300], "1 fixation under 200 ms"),
            ({"max_duration_ms": 160}, [160], "2 fixations over 160 ms"),
            ({"drop_offscreen": True, "screen_px": (1000, 600)}, [200, 300], "1 fixation off the screen"),
        ],
    )
    def test_each_exclusion_is_counted(self, tmp_path, options, left, count):
        with pytest.warns(GazezooWarning, match=f"Left out {count}"):
            assert (
                read_fixations(put(tmp_path / "a.asc", exports.asc()), **options)["duration_ms"].to_list()
                == left
            )

    def test_the_screen_comes_from_the_file_or_is_asked_for(self, tmp_path):
        with pytest.warns(GazezooWarning, match="1 fixation off the screen"):
            read_fixations(
                put(tmp_path / "a.asc", exports.asc().replace("999 799", "499 799")), drop_offscreen=True
            )
        with pytest.raises(InputError, match="--screen-px"):
            read_fixations(put(tmp_path / "a.csv", NAMELESS), drop_offscreen=True)

    def test_trials_go_by_their_lost_samples(self):
        samples, said = exports.sample_frame().with_columns(trial=1), []
        poor = samples.with_columns(x=pl.when(pl.col("time_ms") < 1400).then("x"), trial=2)
        fixations = read_fixations(
            pl.concat([samples, poor]), px_per_deg=20, max_lost=0.4, report=said.append
        )
        assert fixations["trial"].to_list() == ["1"] * 3
        assert "Lost: 23.0% of 370 samples" in said[0]
        assert "1 trial with over 40% of samples lost.\nLeft out 2 fixations in trials" in said[0]


@pytest.mark.parametrize(
    "options",
    [
        {"detect": "hmm"},
        {"eye": "both"},
        {"px_per_deg": 0},
        {"px_per_deg": float("nan")},
        {"max_lost": 25},
        {"screen_px": "big"},
        {"screen_cm": (50, 30)},
        {"detect": "ivt", "dispersion_deg": 1},
        {"min_duration_ms": 9, "max_duration_ms": 1},
        {"columns": "x"},
        {"columns": "z=depth"},
        {"names": "{who}"},
        {"encoding": "runes"},
    ],
)
def test_a_wrong_setting_names_its_option(options):
    option = "--" + list(options)[-1].replace("_", "-").removesuffix("-deg").removesuffix("-ms")
    with pytest.raises(InputError, match=option):
        read_fixations(exports.sample_frame(), **options)
