"""Every number of a fit comes from one set of aligned draws, and its verdict is about those numbers.

The draws are planted in stored runs, so that nothing has to be sampled.
"""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from polars.testing import assert_frame_equal

import gazezoo
from gazezoo import plots
from gazezoo._analyses.checks.checks import Checks, Statistic
from gazezoo._fit import presence, scores
from gazezoo._fit.alignment import match
from gazezoo._fit.draws import lean, whole
from gazezoo._fit.mixing import assess
from gazezoo._fit.presence import find_phases
from gazezoo._fit.sampling import Run
from gazezoo._fit.schedule import Schedule
from gazezoo._fit.trust import judge
from gazezoo._fit.wording import measure_in_words
from gazezoo._phases import claims
from gazezoo._report import methods
from gazezoo.inference import Draw
from gazezoo.models import Labels, Sequences
from support import saved_runs
from support.pages import report_text
from support.saved_runs import last_draw, refitted, with_draws, with_labels

pytestmark = pytest.mark.xdist_group("reports")
FIXTURES = Path(__file__).parents[1] / "fixtures"
TRIAL = ["participant", "trial"]


@pytest.fixture(scope="module")
def stored():
    return saved_runs.saved("phases")


def blurred(rng, labels, share):
    return np.where(rng.random(len(labels)) < share, rng.permutation(labels), labels)


@pytest.fixture(scope="module")
def fit(stored):
    """Its second chain splits the largest state in two, and is unsure of a fifth of its labels."""
    rng = np.random.default_rng(0)

    def change(draw, chain, number):
        state = draw.labels.state
        spare = np.setdiff1d(np.arange(state.max() + 2), state)[0]
        halves = np.where((state == np.bincount(state).argmax()) & (np.arange(len(state)) % 2), spare, state)
        own = {"phase": draw.labels.phase, "state": halves, "topic": draw.labels.topic}
        return with_labels(draw, **{kind: blurred(rng, x, 0.2) for kind, x in own.items()}) if chain else draw

    return refitted(stored, change, copies=3)


def every_draw(fit, table, *kinds):
    """The table once for each draw, with that draw's labels."""
    each = zip(*(np.concatenate(fit._aligned[kind]) for kind in kinds), strict=True)
    return pl.concat(
        table.with_columns(*map(pl.Series, kinds, own), draw=pl.lit(number))
        for number, own in enumerate(each)
    )


def shares(rows, kind, *by):
    counts = rows.filter(pl.col(kind) > 0).group_by(*by, kind).len().sort(*by, kind)
    return counts.with_columns(share=pl.col("len") / pl.col("len").sum().over(by or True))


def panels(number):
    return list(Figure((12, 4)).subplots(1, number))


def test_every_share_and_transition_is_that_of_the_aligned_draws(fit):
    steps, words = every_draw(fit, fit.steps, "phase", "state"), every_draw(fit, fit.words, "topic")
    size, printed, page = steps["draw"].n_unique(), " ".join(repr(fit).split()), " ".join(report_text(fit))
    assert (size, assess(fit).apart) == (24, ["state", "topic"])
    assert (fit.summary["n_states"], len(fit.states)) == (3, 3)
    trained = fit.trials.filter(~pl.col("held_out"))

    for kind, rows, table in (
        ("phase", steps, fit.steps),
        ("state", steps, fit.steps),
        ("topic", words, fit.words),
    ):
        overall = shares(rows, kind)["share"].to_list()
        for text in printed, page:
            assert re.search(".{1,5}".join(f"{share:.0%}" for share in overall) + " of the", text)
        assert all(f"{number} {share:.0%}" in printed for number, share in enumerate(overall, 1))
        # A label is the likeliest, and its probability is its share of the draws.
        labels = rows[kind].to_numpy().reshape(size, -1)
        chances = np.stack([(labels == number).mean(0) for number in range(1, len(overall) + 1)])
        own = table.with_columns(best=chances.argmax(0) + 1, chance=chances.max(0)).drop_nulls(kind)
        own = own.join(trained, TRIAL, "semi")
        assert (own[kind] == own["best"]).all()
        np.testing.assert_allclose(own[f"{kind}_probability"], own["chance"], atol=1e-4)
        for *trial, number, _, share in shares(rows, kind, *TRIAL).iter_rows():
            row = fit.trials.filter(participant=trial[0], trial=trial[1])
            assert row[f"{kind}_{number}"].item() == pytest.approx(share)
        for person, number, _, share in (
            shares(rows, kind, "participant").iter_rows() if kind != "phase" else ()
        ):
            found = fit.participant_measures.filter(participant=person)[f"{kind}_{number}"].item()
            assert found == pytest.approx(share, abs=1e-5)
    np.testing.assert_allclose(fit.states["share"], shares(steps, "state")["share"])
    assert all(f"{share:.1%}" in page for share in fit.states["share"])
    for phase in (1, 2, 3):
        commonest = shares(steps.filter(phase=phase), "state").sort("share").row(-1, named=True)
        assert f"{commonest['state']} ({commonest['share']:.0%})" in printed

    looks = steps.filter(pl.col("state") > 0).with_columns(
        source=pl.col("state").shift(fill_value=0).over("draw", *TRIAL)
    )
    for phase, ax in zip((None, 1, 2, 3), [None, *plots.state_transitions(fit, ax=panels(3))], strict=True):
        expected = shares(looks.filter(phase=phase) if phase else looks, "state", "source")
        table = fit.transitions.filter(pl.col("phase").eq_missing(phase), pl.col("n_transitions") > 0)
        np.testing.assert_allclose(table["n_transitions"], expected["len"] / size, atol=1e-4)
        np.testing.assert_allclose(table["probability"], expected["share"], atol=1e-4)
        if ax is not None:
            drawn = [text.get_text() for text in ax.texts]
            assert drawn == [f"{100 * x:.0f}" for x in expected.filter(pl.col("source") > 0)["share"]]
    stays = looks.filter(pl.col("source") > 0).select((pl.col("source") == pl.col("state")).mean()).item()
    assert f"{stays:.0%} of the transitions keep the state" in printed

    of_phases = steps.with_columns(source=pl.col("phase").shift(fill_value=0).over("draw", *TRIAL))
    drawn = [text.get_text() for text in plots.phase_transitions(fit, ax=panels(2)[0]).texts]
    assert drawn == [f"{share:.1%}" for share in shares(of_phases, "phase", "source")["share"]]
    spoken = words.drop("phase").join(steps, ["draw", *TRIAL, "step"]).group_by("phase", "topic").len()
    bars = [bar.get_width() for bar in plots.topic_words(fit, ax=panels(2)[0]).patches if bar.get_width()]
    np.testing.assert_allclose(bars, spoken.sort("phase", "topic")["len"] / len(words))

    labels = pl.DataFrame({"participant": fit.trials["participant"].unique().sort(), "label": list("aabbb")})
    compared = gazezoo.compare_groups(fit, labels)
    for person, number, _, share in shares(
        steps.join(trained, TRIAL, "semi"), "state", "participant"
    ).iter_rows():
        assert compared.measures.filter(participant=person)[f"state_{number}"].item() == pytest.approx(
            share, abs=1e-5
        )


def test_a_saved_fit_has_the_same_numbers_and_all_its_analyses(fit, tmp_path, monkeypatch):
    monkeypatch.setattr("gazezoo._report.fit_report", lambda *_, **__: "")
    labels = pl.DataFrame({"participant": fit.trials["participant"].unique().sort(), "label": list("aabbb")})
    fit.save(tmp_path / "first", comparison=(compared := gazezoo.compare_groups(fit, labels)))
    gazezoo.load(tmp_path / "first").save(tmp_path / "second")
    loaded = gazezoo.load(tmp_path / "second")
    assert (repr(loaded), repr(loaded.comparison), loaded.strategies) == (repr(fit), repr(compared), None)
    assert report_text(loaded) == report_text(fit, comparison=compared)
    for name in ("transitions", "states", "estimates"):
        assert_frame_equal(getattr(loaded, name), getattr(fit, name))
    for name in ("checks.csv", "group_effects.csv", "estimates.csv"):
        assert (tmp_path / "first" / name).read_text() == (tmp_path / "second" / name).read_text()
    with pytest.raises(gazezoo.InputError, match="strategies must be the result of that analysis"):
        fit.save(tmp_path / "third", strategies=compared)


def test_several_slots_may_make_up_a_label_and_a_small_label_keeps_its_own():
    number, slot = match(np.array([[3, 3, 3, 1, 1, 0, 0]]), np.array([1, 1, 1, 1, 1, 2, 2]), 2, None)
    assert (number.tolist(), slot.tolist()) == ([[2, 1, 0, 1]], [[3, 0]])
    # Most steps of slot 1 have the large label, but it holds all of the small one.
    reference = np.repeat([1, 2], [96, 4])
    assert match(np.repeat([0, 1], [90, 10])[None], reference, 2, None).number.tolist() == [[1, 2]]


def test_a_fixed_number_of_states_is_reported_even_if_one_is_nowhere_the_likeliest(tmp_path):
    rng, stored = np.random.default_rng(0), gazezoo.load(FIXTURES / "fit-format-3/composed")

    def change(draw, chain, number):
        return with_labels(draw, state=(rng.random(len(draw.labels.state)) < 0.1).astype(int) ^ chain)

    fit = refitted(stored, change, copies=20)
    assert (fit.summary["n_states"], fit.steps["state"].n_unique()) == (2, 1)
    assert fit.states["share"].to_list() == pytest.approx([0.9, 0.1], abs=0.02)
    assert fit.trials["state_2"].min() > 0
    assert fit.estimates.filter(parameter="mean")["state"].n_unique() == 2
    assert fit.decode(fit.data).trials.select("^state_.*$").width == 2
    assert "state_transitions" in " ".join(report_text(fit))


def planted(stored, **changes):
    """Forty draws of each chain, all with the same labels but for these changes of them by chain."""
    last = last_draw(stored)

    def change(draw, chain, number):
        return with_labels(last, **{kind: how(last.labels[kind], chain) for kind, how in changes.items()})

    return refitted(stored, change, copies=10)


def test_uncertain_labels_are_not_stuck_chains(stored):
    rng = np.random.default_rng(0)
    fit = planted(stored, state=lambda labels, chain: blurred(rng, labels, 0.4))
    assert fit.summary["state_agreement"] < 0.5
    assert judge(fit)[:2] == ("good", "The chains agree.")
    assert not assess(fit).mendable_trouble(fit)


def test_a_count_of_tiny_components_is_no_finding(stored):
    fit = planted(stored)
    traces = fit._run.traces | {"num_components": fit._run.traces["num_components"] + np.array([[0], [5]])}
    assert judge(replace(fit, _run=replace(fit._run, traces=traces))).level == "good"


@pytest.mark.parametrize(
    ("kind", "share", "level", "said", "advised"),
    [
        (
            "state",
            0.8,
            "bad",
            "agree on the phases and topics, but disagree about the eye states.",
            "--states 2",
        ),
        ("phase", 0.3, "caution", "but disagree in part about the phases.", "--phases 2"),
        ("topic", 0.8, "caution", "but disagree in part about the topics.", "recurrence"),
    ],
)
def test_chains_in_two_modes_get_a_warning_and_no_longer_run(stored, kind, share, level, said, advised):
    fit = planted(
        stored, **{kind: lambda labels, chain: blurred(np.random.default_rng(0), labels, chain * share)}
    )
    trust = judge(fit)
    assert (trust.level, said in trust.heading, advised in (trust.advice or trust.reasons[-2])) == (
        level,
        True,
        True,
    ), trust
    assert trust.heading in report_text(fit)[0]
    rising = fit._run.traces | {"log_density": np.tile(np.arange(fit.settings["num_sweeps"]), (2, 1))}
    assert "Run for longer" in judge(replace(fit, _run=replace(fit._run, traces=rising))).advice


def test_the_advice_is_not_the_number_of_states_that_was_given():
    stored = gazezoo.load(FIXTURES / "fit-format-3/composed")
    fit = planted(stored, state=lambda labels, chain: blurred(np.random.default_rng(0), labels, chain))
    assert ("state" in assess(fit).apart, "num_states=2" in judge(fit).advice) == (True, False)


def test_a_parameter_keeps_its_name_in_the_verdict(stored):
    names = [measure_in_words(stored, name) for name in ("state_shares", "log_scale", "phase_length")]
    assert names == ["eye states' shares", "log_scale", "phase_length"]


@pytest.mark.parametrize("found", [True, False])
def test_the_methods_give_no_reliability_for_phases_that_were_not_found(stored, found):
    fit = replace(stored, summary=stored.summary | {"phases_found": found, "phase_reliability": 1.0})
    assert ("reliability of the phases" in methods.of_fit(fit, []).text) == found


def test_a_run_makes_up_the_draws_that_a_longer_warm_up_discards():
    kept = {sweep: [] for sweep in range(316, 2001, 16)}
    run = Run(300, 100, kept, {"log_density": np.zeros((4, 2000))}, (), None)
    assert Schedule(4, None, None, None, 0, 1).apply(run, None)[1] == 2000
    shorter, stop = Schedule(4, None, 1500, None, 0, 1).apply(run, None)
    assert len(shorter.kept) + (stop - max(kept)) // 16 == 100


def test_chains_that_differ_in_a_share_have_not_settled(stored):
    def change(labels, chain):
        largest = np.bincount(labels).argmax()
        return np.where(np.cumsum(labels != largest) < 48 * chain, largest, labels)

    trust = judge(fit := planted(stored, state=change))
    assert (trust.level, "have not settled on the eye states' shares" in trust.heading) == (
        "caution",
        True,
    ), trust
    assert "--resume --sweeps 900 --warmup 300" in trust.advice
    without_phases = replace(fit, summary=fit.summary | {"phases_found": False})
    assert assess(fit).mendable_trouble(fit) > assess(without_phases).mendable_trouble(without_phases) == 0
    assert "One chain cannot show" in judge(saved_runs.with_one_chain(stored)).heading


@pytest.mark.parametrize("share", [0.5, 0.95])
def test_a_phase_is_said_to_take_nearly_all_words_only_if_it_does(stored, share):
    fit = planted(stored)
    at, aligned = fit._tables.words["at"].to_numpy(), fit._aligned["phase"]
    aligned[..., at] = 1 + (np.arange(len(at)) >= share * len(at))
    assert ("Phase 1 takes 95% of the words." in claims.findings(fit)) == (share > 0.9)


@pytest.mark.parametrize(
    ("set_by", "said"),
    [(["gaze"], "the gaze alone."), (["gaze", "words"], "the gaze and the words, each by itself.")],
)
def test_phases_are_set_by_the_streams_that_follow_them(stored, set_by, said):
    """Half of the steps take the gaze of a step in their phase's own state."""
    rng, labels, gaze = np.random.default_rng(0), last_draw(stored).labels, stored.data.channels["gaze"]
    states, rows = np.argsort(-np.bincount(labels.state))[:3], np.arange(len(labels.state))
    for row in np.flatnonzero(rng.random(len(rows)) < 0.5):
        rows[row] = rng.choice(
            np.flatnonzero(labels.state == states[labels.phase[np.asarray(gaze.step)[row]]])
        )
    words = stored.data.words if "words" in set_by else rng.permutation(stored.data.words)
    data = stored.data.with_values(gaze=gaze.values[rows], words=words)
    fit = with_draws(stored, lambda _: with_labels(last_draw(stored), state=labels.state[rows]))
    found = find_phases(fit := replace(fit, data=data))
    assert (found["phases_found"], found["phases_set_by"]) == (True, set_by)
    assert f"They are set by {said}" in claims.findings(replace(fit, summary=fit.summary | found))


def test_first_and_last_words_earn_the_phases_nothing():
    """If they were counted, the middle phase would gain log(10 / 8) = 0.22 a word by lacking them."""
    words, place = np.random.default_rng(0).integers(2, 8, (200, 10)), np.tile(np.arange(10), 200)
    words[:, 0], words[:, -1] = 0, 1
    draw = Draw(None, Labels(phase=(place > 0) + (place == 9).astype(int)))
    stream, fold = SimpleNamespace(name="words", num_phases=3), np.arange(2000) // 10 % 5

    def gain(is_inner):
        gains = presence._word_gains(stream, draw, Sequences.from_arrays(words=words), fold, is_inner)
        return gains[draw.labels.phase == 1, 1].mean()

    assert (gain(draw.labels.phase == 1), gain(place >= 0)) == pytest.approx((0, 0.22), abs=0.01)


@pytest.mark.parametrize(
    ("missed", "said"), [(6, "leaves much unexplained"), (1, "match the data in 5 of 6")]
)
def test_checks_that_mostly_fail_are_not_introduced_as_passes(missed, said):
    statistics = [Statistic("any", 2.0 * (number < missed), np.array([0.0, 1])) for number in range(6)]
    assert said in Checks(statistics, [], np.zeros((2, 0)), 1, "").verdict


def test_scores_use_the_topics_posterior_means_which_starve_no_word(stored):
    """A word that no training trial has gets its prior share in every draw, and not a Gamma(1/40) draw."""
    words = stored.data.channels["words"]
    rare = int(np.asarray(words.values)[0])
    values = np.where(np.asarray(words.values) == rare, rare + 1, words.values)
    train = replace(stored.data, channels=stored.data.channels | {"words": replace(words, values=values)})
    kept = lean(stored.model, last_draw(stored))
    prior, sizes = 1 / 40, np.bincount(kept.labels.topic)
    kept.parameters.concentrations["word_concentration"] = np.float32(prior)
    mean = whole(stored.model, kept, train)
    expected = prior / (sizes + prior * stored.data.vocabulary_size)
    np.testing.assert_allclose(np.exp(mean.parameters.words.log_words[: len(sizes), rare]), expected, 1e-5)
    drawn = [whole(stored.model, kept, train, np.random.default_rng(seed)) for seed in range(20)]
    new = Sequences.from_arrays(words=[np.array([rare])], vocabulary_size=stored.data.vocabulary_size)
    of_means, of_draws = (scores.of_draws(stored.model, x, new) for x in ([mean], drawn))
    assert of_means.item() > np.median(of_draws) + 3
    assert stored._pool[-1].parameters.words.log_words.min() > -20
