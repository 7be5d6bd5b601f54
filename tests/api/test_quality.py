"""Bad recordings are named before a fit, lost positions are not fitted, and people can be excluded."""

import re
from dataclasses import replace

import polars as pl
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import gazezoo
from gazezoo import GazezooWarning, InputError, plots
from gazezoo._cli.main import app
from gazezoo.features import align
from gazezoo.features._quality import is_lost, judge_recordings
from support.pages import report_text
from support.saved_runs import saved_areas

FIXATIONS, LABELS = gazezoo.simulate_expertise(8, 8)
_HALF = pl.int_range(pl.len()) % 2 == 0


def changed(table, person, where=True, **columns):
    rows = (pl.col("participant") == person) & where
    return table.with_columns(**{k: pl.when(rows).then(x).otherwise(k) for k, x in columns.items()})


SPOILED = changed(changed(FIXATIONS, "p03", _HALF, x=0, y=0), "p05", x=pl.col("x") + 1000)


@pytest.mark.parametrize(
    ("fixations", "expected"),
    [
        (FIXATIONS, {}),
        (SPOILED, {"p03": "lost positions", "p05": "x far outside"}),
        (changed(FIXATIONS, "p02", _HALF, x=640, y=512), {"p02": "stuck positions"}),
        (
            changed(FIXATIONS, "p02", pl.int_range(pl.len()) % 5 == 0, y=-pl.col("x") - 900),
            {"p02": "offscreen"},
        ),
        (changed(FIXATIONS, "p02", duration_ms=pl.col("duration_ms") * 4), {"p02": "duration far outside"}),
        (
            FIXATIONS.filter((pl.col("participant") != "p01") | (pl.int_range(pl.len()) < 20)),
            {"p01": "too few"},
        ),
        (FIXATIONS.drop("x", "y"), {}),
    ],
)
def test_the_spoiled_people_are_named_and_no_others(fixations, expected):
    found = dict(judge_recordings(fixations).select("participant", "caution").drop_nulls().rows())
    assert found.keys() == expected.keys()
    assert all(reason in found[name] for name, reason in expected.items())


def test_a_position_is_not_taken_for_a_code_on_a_grid_or_if_it_occurs_once():
    assert not is_lost(SPOILED.with_columns(pl.col("x", "y") // 400)).any()
    assert not is_lost(changed(FIXATIONS, "p01", pl.int_range(pl.len()) == 0, x=0, y=0)).any()
    assert is_lost(changed(FIXATIONS, "p01", _HALF, x=-1, y=-1)).sum() == 90


def test_lost_positions_are_not_fitted_and_the_other_rows_keep_their_numbers():
    with pytest.warns(GazezooWarning) as caught:
        tables = align(SPOILED)._tables
    lost, doubts = (str(one.message) for one in caught)
    assert "Left out 90 fixations of participant p03" in lost
    assert re.findall(r"p\d+", doubts) == ["p03", "p05"]
    assert tables.steps["x"].equals(SPOILED["x"].gather(tables.steps["fixation_row"] - 1))
    assert len(tables.steps) == len(SPOILED) - 90


def test_excluded_people_lose_their_gaze_and_their_words_and_are_not_warned_of():
    words = SPOILED.select("participant", "trial", "onset_ms", word=pl.lit("so"))
    tables = align(SPOILED, words, exclude="p03, p05")._tables
    assert tables.quality.filter("excluded")["participant"].to_list() == ["p03", "p05"]
    assert (tables.trials["participant"].n_unique(), len(tables.words)) == (14, 14 * 180)
    assert len(align(words=words, exclude=["p01"])._tables.trials) == 45
    for exclude, message in (
        ("p3", "no participant 'p3'"),
        (LABELS["participant"].to_list(), "Every participant"),
    ):
        with pytest.raises(InputError, match=message):
            align(SPOILED, exclude=exclude)


def test_the_report_numbers_a_doubtful_person_on_its_first_screen_and_counts_the_excluded():
    fit = saved_areas()
    assert "Check the recording" not in report_text(fit)[0]
    quality = judge_recordings(SPOILED).with_columns(excluded=pl.col("participant") == "p16")
    opening, rest = report_text(replace(fit, _tables=replace(fit._tables, quality=quality)))
    assert "Check the recording of participant #04 (lost positions), participant #06 (" in opening
    assert "We excluded 1 of 16 participants. We left out fixations at the tracker's code" in rest
    for ax in plots.quality(quality, ax=Figure().subplots(1, 3)):
        assert [text.get_text() for text in ax.texts] == ["p03", "p05"]
    with pytest.raises(InputError, match=r"fit\.quality"):
        plots.quality(fit.quality)


def test_the_commands_name_a_doubtful_person_and_exclude_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SPOILED.write_csv("gaze.csv")
    LABELS.write_csv("labels.csv")
    read = CliRunner().invoke(app, ["fixations", "gaze.csv", "--out", "read.csv"])
    assert "Check the recording of participant p03 (lost positions), participant p05" in read.stdout
    line = "expertise gaze.csv --labels labels.csv --exclude p03 --permutations 0 --folds 2 --out run"
    result = CliRunner().invoke(app, line.split())
    assert result.exit_code == 0, result.output
    assert re.findall(r"p\d\d", result.stderr) == ["p05"]
    quality = pl.read_csv("run/quality.csv").drop_nulls("caution")
    assert quality.select("participant", "excluded").rows() == [("p03", True), ("p05", False)]
    assert gazezoo.load("run").quality["caution"].count() == 2
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert "participant #04 (" in page.partition("</header>")[0]
    assert 'data-plot="quality"' in page
    assert "We excluded 1 of 16 participants" in page
    assert not re.search(r"\bp0[35]\b", page)


def test_a_code_is_found_although_every_trial_begins_at_one_place():
    first = pl.int_range(pl.len()).over("participant", "trial") % 10 == 0
    crossed = FIXATIONS.with_columns(pl.when(first).then(500).otherwise(name).alias(name) for name in "xy")
    assert is_lost(changed(crossed, "p01", _HALF, x=0, y=0)).sum() == 90
