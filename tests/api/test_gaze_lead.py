"""Words that follow gaze."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import gazezoo
from gazezoo import InputError, find_gaze_lead
from gazezoo._analyses.gaze_lead import lead as scan
from gazezoo._analyses.gaze_lead.count_tables import CountTables
from gazezoo._cli.main import app
from gazezoo._phases.scores import shuffled
from gazezoo.features import align
from gazezoo.features._looks import Looks
from gazezoo.features._study import with_fields
from gazezoo.inference._drivers.shards import Shards
from gazezoo.models import PhaseHMM
from support.speech import AREAS, NOUNS, simulate

pytestmark = pytest.mark.xdist_group("saved runs")
LEADS = 0, 400, 800, 1200


@pytest.fixture(autouse=True)
def fewest_swaps(monkeypatch):
    monkeypatch.setattr(scan, "_MOST_SWAPS", scan._FEWEST_SWAPS)


@pytest.fixture(scope="module")
def fit():
    """To `simulate(0)`, with a lead of 800 ms."""
    return gazezoo.load(Path(__file__).parents[1] / "fixtures/format-3/phases")


def study(seed=0, **options):
    return align(*simulate(seed, **options), area_column="aoi")


def test_a_words_context_is_the_area_looked_at_the_lead_before_it():
    looked = pl.DataFrame(
        {"participant": "a", "trial": [1, 1, 1, 2], "onset_ms": [0, 330, 1000, 600], "duration_ms": 300}
    ).with_columns(aoi=pl.Series(["x", "y", None, "y"]))
    onsets = [499, 500, 815, 830, 1300, 1500, 600, 1100]
    said = pl.DataFrame({"participant": "a", "trial": [1] * 6 + [2] * 2, "onset_ms": onsets, "word": "w"})
    x, y, outside, none = range(4)
    data = align(looked, said, area_column="aoi", gaze_lead_ms=500)
    assert data.channel("words").context.tolist() == [none, x, x, y, none, outside, none, y]
    assert align(words=said, like=data).channel("words").context.tolist() == [-1] * 8
    by_step = align(looked, said, area_column="aoi", gaze_lead_ms=500, topic_per="step")
    assert by_step.channel("words").context.tolist() == [none, none, none]


def test_words_keep_their_contexts_when_steps_are_shuffled_or_spread():
    data = align(*simulate(0, follows=1), area_column="aoi", gaze_lead_ms=800)
    area = np.array([(word == NOUNS).any(1).argmax() for word in data.vocabulary])
    mixed, parts = shuffled(data, np.random.default_rng(0)), Shards(PhaseHMM.for_data(data), data, 3).data
    for one in (data, mixed):
        np.testing.assert_array_equal(area[one.words], one.channel("words").context)
    real = parts.channel("words").items.real
    np.testing.assert_array_equal(parts.channel("words").context[real], data.channel("words").context)


def test_count_tables_leave_out_a_words_own_unit(monkeypatch):
    monkeypatch.setattr("gazezoo._analyses.gaze_lead.count_tables._WEIGHTS", [2.0])
    word, unit, context = np.random.default_rng(0).integers(4, size=(3, 60))
    tables = CountTables(word, unit)
    others, same = unit[:, None] != unit, word[:, None] == word
    base, near = ((others & same).sum(1) + 1) / (others.sum(1) + 4), others & (context[:, None] == context)
    expected = ((near & same).sum(1) + 2 * base) / (near.sum(1) + 2)
    np.testing.assert_allclose(tables.given(context, tables.unigram()), expected, rtol=1e-5)


@pytest.mark.parametrize(("lead", "by"), [(400, "trial"), (800, "participant"), (800, "stimulus")])
def test_the_true_lead_is_found(lead, by):
    found = find_gaze_lead(study(lead_ms=lead), LEADS, holdout_by=by, progress=False)
    assert found.summary["gaze_lead_ms"] == lead
    assert found.summary["heldout_gain_from_gaze"] > 0.3
    assert found.verdict.startswith("Words follow gaze.")


def test_a_peak_at_the_edge_or_a_single_lead_claims_no_timing():
    for leads, advice in ((800, "give several leads"), ([0, 800], "may lie beyond")):
        verdict = find_gaze_lead(study(), leads, progress=False).verdict
        assert advice in verdict
        assert "follow" not in verdict


def test_no_lead_is_claimed_where_only_the_stimulus_links_gaze_and_words(monkeypatch):
    """Of 20 right tests, four or more reject in 2% of runs."""

    def claims(count):
        studies = (study(seed, follows=0, people=4, stimuli=12) for seed in range(count))
        return sum(find_gaze_lead(one, 800, progress=False).summary["p_gaze_lead"] <= 0.05 for one in studies)

    assert claims(20) <= 3
    borrowed, rng = Looks.borrowed, np.random.default_rng(0)

    def across_stimuli(self, lead, lender, turn):
        return borrowed(self, lead, lender if (np.diff(lender) == 1).all() else rng.permutation(lender), turn)

    monkeypatch.setattr(Looks, "borrowed", across_stimuli)
    assert claims(6) > 3


def test_no_lead_is_claimed_where_only_each_persons_habits_link_gaze_and_words():
    """Each trial's favourite area is its own here, since the stimuli are not named."""
    tables = ((table.drop("stimulus") for table in simulate(seed, follows=0)) for seed in range(10))
    found = [find_gaze_lead(align(*one, area_column="aoi"), [0, 800], progress=False) for one in tables]
    assert sum(one.summary["gaze_lead_ms"] is not None for one in found) <= 2
    assert sum("no evidence that its timing matters" in one.verdict for one in found) >= 5


def test_too_few_trials_are_named():
    assert "too few trials" in find_gaze_lead(study(people=3, stimuli=1), 800, progress=False).verdict


def test_the_model_gives_each_area_the_topic_of_its_own_words(fit):
    table = fit.area_topics.unique("area", keep="first")
    for area, nouns in zip(AREAS, NOUNS, strict=True):
        row = table.row(by_predicate=pl.col("area") == area, named=True)
        assert set(row["top_words"].split()[:2]) == set(nouns)
        assert row["lift"] > 2
    new, wrong = (align(*simulate(5, lead_ms=lead, prefix="n"), like=fit.data) for lead in (800, 0))
    blind = with_fields(new, "words", context=new.channel("words").context * 0 - 1)
    assert (fit.log_likelihood(new) - fit.log_likelihood(blind)).sum() > 0.3 * new.num_words
    assert fit.log_likelihood(wrong).sum() < fit.log_likelihood(blind).sum()


def test_the_lead_is_saved_and_reported(fit, tmp_path):
    fit.save(tmp_path, gaze_lead=find_gaze_lead(study(), LEADS, progress=False))
    summary, page = (
        json.loads((tmp_path / "summary.json").read_text()),
        (tmp_path / "report.html").read_text(),
    )
    assert summary["gaze_lead_ms"] == 800
    assert summary["heldout_gain_from_gaze"] == pl.read_csv(tmp_path / "gaze_leads.csv")["gain"].max()
    assert all(f'data-plot="{name}"' in page for name in ("gaze_lead", "area_topics", "strategy_positions"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--area-column aoi --words W --gaze-lead 1s", "takes ms with commas"),
        ("--area-column aoi --words W --gaze-lead nan", "number of ms"),
        ("--area-column aoi --gaze-lead 500", "both fixations and words"),
        ("--words W --gaze-lead 500", "needs areas of interest"),
        ("--area-column aoi --adjust age", "need --compare"),
        ("--area-column aoi --num-strategies 5", "at most 4 strategies"),
        ("--area-column aoi --by layout", "no column 'layout'"),
    ],
)
def test_the_command_refuses_before_it_samples(tmp_path, options, message):
    fixations, words = simulate(0)
    place = np.random.default_rng(0).uniform(0, 800, (2, len(fixations)))
    fixations.with_columns(x=place[0], y=place[1]).write_csv(tmp_path / "f.csv")
    words.write_csv(tmp_path / "w.csv")
    given = [str(tmp_path / "w.csv") if part == "W" else part for part in options.split()]
    result = CliRunner().invoke(
        app, ["phases", "--fixations", str(tmp_path / "f.csv"), "--out", str(tmp_path / "run"), *given]
    )
    assert (result.exit_code, message in result.output) == (2, True), result.output


def test_earlier_data_fix_the_lead(fit):
    with pytest.raises(InputError, match="those of the earlier data"):
        align(*simulate(1), like=fit.data, gaze_lead_ms=0)
