"""Each refusal names an option, and the command then gives the right table with that option."""

import shlex

import polars as pl
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from gazezoo._cli.main import app
from gazezoo.features import read_fixations, read_words
from support import exports
from support.exports import SCANPATH, SENTENCE, WORDS, measures, put, table, timed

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
    "two possible units": (table("start|word", [(0.5, "red"), (750, "scaly")]), "", "--time-unit ms"),
}


def follow(command, text, given, advice, folder):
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
    result = run(f"{given} {advice}" if advice else "")
    assert result.exit_code == 0, result.stderr
    return folder / "out.csv"


@pytest.mark.parametrize("case", GAZE)
def test_advice_on_gaze_leads_to_the_scanpath(case, tmp_path):
    found = measures(read_fixations(follow("fixations", *GAZE[case], tmp_path)))
    in_pixels = [1, 1, exports.WIDTH, exports.HEIGHT] if found[:, 2].max() <= 1 else 1
    assert_allclose(found * in_pixels, SCANPATH, atol=2 * exports.PERIOD)


@pytest.mark.parametrize("case", SPEECH)
def test_advice_on_speech_leads_to_the_words(case, tmp_path):
    found = read_words(follow("words", *SPEECH[case], tmp_path))
    if "offset_ms" in found.columns:
        assert timed(found) == WORDS
    else:
        assert found["onset_ms"].to_list() == [0.5, 750]


@pytest.mark.parametrize(
    ("text", "advice", "expected"),
    [
        (
            table(f"run|{HEADER}", [(n, *row) for n in "ab" for row in SCANPATH]),
            "--columns trial=run",
            {"trial": [*"aaabbb"]},
        ),
        (table(HEADER, [(t, 900, x, y) for t, _, x, y in SCANPATH]), "--insist", {"duration_ms": [900] * 3}),
        (
            table("duration_ms|aoi", [(200, "eyes"), (300, "nose")]),
            "--area-column aoi",
            {"aoi": ["eyes", "nose"]},
        ),
        (table("timeline|x|y", [("a", 1, 900), ("b", 700, 2)]), "--columns duration_ms=", {"x": [1, 700]}),
        (table("duration_ms|x|y", [(200, "1,234", "2,500")]), "--decimal comma", {"x": [1.234]}),
    ],
)
def test_advice_on_what_a_column_is(text, advice, expected, tmp_path):
    found = pl.read_csv(follow("fixations", text, "", advice, tmp_path))
    assert found.select(*expected).to_dict(as_series=False) == expected
