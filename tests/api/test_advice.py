"""Each refusal names an option, and with that option the command gives the table that is known to be true."""

import shlex

import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from gazezoo._cli.main import app
from support import exports
from support.exports import SCANPATH, SENTENCE, WORDS, measures, put, table

HEADER, SAMPLES = "onset_ms|duration_ms|x|y", exports.sample_frame()
GEOMETRY = "--screen-px 1000x800 --screen-cm 35x28 --distance-cm 35"
BOTH_EYES = SAMPLES.select("time_ms", left_x=0.0, left_y=0.0, right_x="x", right_y="y")

# A file, the options that were given, and the advice, of which every option must stand in the refusal.
GAZE = {
    "no scale": (SAMPLES.write_csv(), "", "--px-per-deg 20"),
    "no geometry": (SAMPLES.write_csv(), "", GEOMETRY),
    "no resolution": (SAMPLES.write_csv(), GEOMETRY.split(maxsplit=2)[2], "--screen-px 1000x800"),
    "no screen to be off": (
        table(HEADER, [*SCANPATH, (1800, 99, -7, 5)]),
        "--drop-offscreen",
        "--screen-px 1000x800",
    ),
    "unknown columns": (table("onset_ms|duration_ms|across|down", SCANPATH), "", "--columns x=across,y=down"),
    "unknown clock": (
        SAMPLES.rename({"time_ms": "tick"}).write_csv(),
        "--px-per-deg 20",
        "--columns time_ms=tick",
    ),
    "two eyes": (BOTH_EYES.write_csv(), "--px-per-deg 20", "--eye right"),
    "no position": (table(HEADER, [*SCANPATH, (1800, 99, None, None)]), "", "--missing NaN"),
    "onsets that count samples": (
        table("start|startT|duration_ms|x|y", [(row[0] // 4, *row) for row in SCANPATH]),
        "",
        "--columns onset_ms=startT",
    ),
    "thresholds for the tracker's fixations": (exports.asc(), "--max-gap 50", "--detect ivt"),
    "an eye of merged fixations": (exports.gazepoint(), "--eye left", ""),
    "a unit that is stated": (table(HEADER, SCANPATH), "--time-unit s", ""),
}
SPEECH = {
    "two tiers of words": (
        exports.textgrid({"ann words": SENTENCE, "bo words": SENTENCE[:1]}),
        "",
        "--tier 'ann words'",
    ),
    "unknown columns": (table("start_ms|end_ms|said_aloud", SENTENCE), "", "--columns word=said_aloud"),
    "two tiers of words in rows": (
        table("tier|start_ms|end_ms|word", [("b words", *SENTENCE[0]), *(("a words", *w) for w in SENTENCE)]),
        "",
        "--tier 'a words'",
    ),
}


def follow(command, text, given, advice, folder, is_literal=False):
    """With no advice to add, the refusal says to leave the option out."""

    def run(options):
        arguments = [
            command,
            put(folder / "p1.txt", text),
            "--out",
            folder / "out.csv",
            *shlex.split(options),
        ]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    refusal = run(given)
    assert refusal.exit_code == 2
    assert all(word in refusal.stderr for word in advice.split() if word.startswith("--"))
    assert advice or "leave it out" in refusal.stderr.lower()
    assert not is_literal or advice in " ".join(refusal.stderr.split())
    result = run(f"{given} {advice}" if advice else "")
    assert result.exit_code == 0, result.stderr
    return pl.read_csv(folder / "out.csv", schema_overrides={"participant": pl.String})


@pytest.mark.parametrize("case", GAZE)
def test_advice_on_gaze_leads_to_the_scanpath(case, tmp_path):
    found = measures(follow("fixations", *GAZE[case], tmp_path))
    in_pixels = [1, 1, exports.WIDTH, exports.HEIGHT] if found[:, 2].max() <= 1 else 1
    assert_allclose(found * in_pixels, SCANPATH, atol=2 * exports.PERIOD)


@pytest.mark.parametrize("case", SPEECH)
def test_advice_on_speech_leads_to_the_words(case, tmp_path):
    found = follow("words", *SPEECH[case], tmp_path)
    assert found.select("participant", "onset_ms", "offset_ms", "word").rows() == [("p1", *w) for w in WORDS]


def truth(header, rows):
    frame = pl.DataFrame(rows, header.split("|"), orient="row")
    return frame if "participant" in frame else frame.select(pl.lit("p1").alias("participant"), pl.all())


def flagged(name, good, lost):
    """The third fixation is flagged as lost, and has positions all the same."""
    return SAMPLES.with_columns(
        pl.when(pl.col("time_ms") < 1560).then(good).otherwise(lost).alias(name)
    ).write_csv()


PLACES = [(x, y) for *_, x, y in SCANPATH]
SPARSE = [(700 + 430 * n + 37 * (n % 3), 200 + 310 * (n % 3), 600 - 170 * (n % 4)) for n in range(12)]
POOLED = [(who, trial, x + who + 9 * trial, y) for who in (4, 5) for trial in (1, 2) for x, y in PLACES]
BLOCKS = [(block, 1, onset + block, word) for block in (0, 1) for onset, _, word in WORDS]
IN_HEIGHTS = SAMPLES.with_columns((pl.col("x") - 500) / 1080, (pl.col("y") - 400) / 1080)
TWO_LISTS = [trial | {"eye_2": trial["webgazer_data"][:9]} for trial in exports.jspsych_trials()[1:]]

# The command, a file, the options that were given, the advice as the refusal words it, and the true table.
LITERAL = {
    "trials that restart the clock": (
        "fixations",
        table(f"run|{HEADER}", [(n, *row) for n in "ab" for row in SCANPATH]),
        "",
        "--columns trial=run",
        truth(f"trial|{HEADER}", [(n, *row) for n in "ab" for row in SCANPATH]),
    ),
    "true overlaps": (
        "fixations",
        table(HEADER, [(t, 900, x, y) for t, _, x, y in SCANPATH]),
        "",
        "--insist",
        truth(HEADER, [(t, 900, x, y) for t, _, x, y in SCANPATH]),
    ),
    "areas": (
        "fixations",
        table("duration_ms|aoi", [(200, "eyes"), (300, "nose")]),
        "",
        "--area-column aoi",
        truth("duration_ms|aoi", [(200, "eyes"), (300, "nose")]),
    ),
    "a column that may hold times": (
        "fixations",
        table("timeline|x|y", [("a", 1, 900), ("b", 700, 2)]),
        "",
        "--columns duration_ms=",
        truth("x|y|timeline", [(1, 900, "a"), (700, 2, "b")]),
    ),
    "decimal commas": (
        "fixations",
        table("duration_ms|x|y", [(200, "1,234", "2,500")]),
        "",
        "--decimal comma",
        truth("duration_ms|x|y", [(200, 1.234, 2.5)]),
    ),
    **{
        f"fixations with only a time in {unit}": (
            "fixations",
            table("time|fix_x|fix_y", [(t / per, x, y) for t, x, y in SPARSE]),
            given,
            "--columns duration_ms=",
            truth("onset_ms|x|y", SPARSE),
        )
        for unit, per, given in [("ms", 1, "--px-per-deg 35"), ("s", 1000, "")]
    },
    "screen heights": (
        "fixations",
        IN_HEIGHTS.write_csv(),
        "--px-per-deg 20",
        "--px-per-deg 0.0185",
        truth(HEADER, [(t, d, (x - 500) / 1080, (y - 400) / 1080) for t, d, x, y in SCANPATH]),
    ),
    "degrees": (
        "fixations",
        SAMPLES.with_columns(pl.col("x", "y") / 20 - 25).write_csv(),
        "--px-per-deg 40",
        "--px-per-deg 1",
        truth(HEADER, [(t, d, x / 20 - 25, y / 20 - 25) for t, d, x, y in SCANPATH]),
    ),
    **{
        f"people under {name!r} with no onsets": (
            "fixations",
            table(f"{name}|trial|x|y", POOLED),
            "",
            f"--columns {shlex.quote(f'participant={name}')}",
            truth("participant|trial|x|y", [(str(who), *rest) for who, *rest in POOLED]),
        )
        for name in ("person", "the kid")
    },
    "a clock that was passed over": (
        "fixations",
        table("fix_starts_at_ms|duration_ms|x|y", SCANPATH),
        "",
        "--columns onset_ms=fix_starts_at_ms",
        truth(HEADER, SCANPATH),
    ),
    "a clock of ends": (
        "fixations",
        table("it_ends_ms|duration_ms|x|y", [(t + d, d, x, y) for t, d, x, y in SCANPATH]),
        "",
        "--columns offset_ms=it_ends_ms",
        truth(HEADER, SCANPATH),
    ),
    **{
        f"a flag for which {role} is true": (
            "fixations",
            flagged("validity", good, 1 - good),
            "--px-per-deg 20",
            f"--columns {role}=validity",
            truth(HEADER, SCANPATH[:2]),
        )
        for role, good in [("valid", 1), ("lost", 0)]
    },
    "a flag in columns like Tobii's": (
        "fixations",
        flagged("ValidityLeft", 1, 0).replace("time_ms,x,y", "TimeStamp,GazePointXLeft,GazePointYLeft"),
        "--px-per-deg 20",
        "--columns valid=ValidityLeft",
        truth(HEADER, SCANPATH[:2]),
    ),
    "two lists of gaze": (
        "fixations",
        exports.jspsych_csv(TWO_LISTS),
        "--px-per-deg 20",
        "--columns gaze=webgazer_data",
        truth(f"trial|stimulus|{HEADER}", [(1, "arm.png", *row) for row in SCANPATH]),
    ),
    "blocks whose trials have the same numbers": (
        "words",
        table("block|trial|onset_ms|word", BLOCKS),
        "",
        "--word-columns trial=block+trial",
        truth("trial|onset_ms|word|block|source_trial", [(f"{b}/1", t, w, b, 1) for b, _, t, w in BLOCKS]),
    ),
    "two possible units": (
        "words",
        table("start|word", [(0.5, "red"), (750, "scaly")]),
        "",
        "--time-unit ms",
        truth("onset_ms|word", [(0.5, "red"), (750.0, "scaly")]),
    ),
    "timecodes": (
        "words",
        table("time|word", [("00:00:02:00", "red"), ("00:01:02:20", "scaly")]),
        "",
        "--frame-rate 25",
        truth("onset_ms|word", [(2000, "red"), (62_800, "scaly")]),
    ),
}


@pytest.mark.parametrize("case", LITERAL)
def test_advice_followed_to_the_letter_gives_the_true_table(case, tmp_path):
    *asked, expected = LITERAL[case]
    found = follow(*asked, tmp_path, is_literal=True)
    assert_frame_equal(found, expected, check_dtypes=False)
