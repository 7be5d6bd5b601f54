"""Strategies without labels, and regions on the stimulus."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import optimize, stats
from sklearn.metrics import adjusted_rand_score, homogeneity_score
from threadpoolctl import threadpool_limits
from typer.testing import CliRunner

import gazezoo
from gazezoo._analyses.strategies import choice, population, reliability
from gazezoo._cli.analyses import Analyses
from gazezoo._cli.main import app
from gazezoo._phases.regions import ellipse, moves_and_scanpaths
from gazezoo.features import align
from gazezoo.features._study import tables_of
from support.areas import simulate
from support.saved_runs import saved_areas
from support.strategies import counts_of, paths_of, simulate_counts, simulate_layouts

pytestmark = pytest.mark.xdist_group("areas")


def verdicts(kind, studies):
    with threadpool_limits(1):
        return [choice.choose(np.random.default_rng(n), simulate_counts(kind, n)[0]) for n in range(studies)]


def claims(found):
    return sum(one.kind == choice.DISTINCT for one in found)


def test_the_likelihood_is_dirichlet_multinomial_and_the_gradient_is_its_own():
    counts, rng = simulate_counts("two", 0, people=6)[0], np.random.default_rng(0)
    for grid, are_groups in ((np.eye(3), True), (population._LINE, False), (population._PLANE, False)):
        posterior = population.Posterior(counts, grid, are_groups)
        vector = 0.3 * rng.normal(size=len(posterior.precision))
        numeric = optimize.approx_fprime(vector, lambda x, of=posterior: of.loss(x)[0], 1e-6)
        np.testing.assert_allclose(posterior.loss(vector)[1], numeric, atol=1e-3)
    model = posterior.population(vector)
    theirs = stats.dirichlet_multinomial.logpmf(counts[0], model.concentration * model.rows, counts[0].sum(1))
    # SciPy also counts the orders in which the transitions could have come.
    assert np.ptp(model.log_joint(counts)[0] - model.log_weights - theirs.sum(1)) < 1e-8


@pytest.mark.parametrize("studies", [5, pytest.param(20, marks=pytest.mark.long)])
def test_strategies_are_claimed_for_groups_and_not_for_one_population_or_a_continuum(studies):
    assert claims(verdicts("two", studies)) >= int(0.85 * studies)
    assert claims(verdicts("one", studies)) <= int(0.1 * studies)
    along = verdicts("line", studies)
    assert claims(along) <= int(0.2 * studies)
    # Without the continuum as a rival, most of those would have been claimed.
    naive = [
        choice._beats(one.scores[choice.name_groups(one.number)], one.scores[choice.ONE]) for one in along
    ]
    assert np.mean(naive) > 0.5


@pytest.mark.long
def test_three_strategies_are_counted_and_a_plane_is_not_taken_for_them():
    assert sum((one.kind, one.number) == (choice.DISTINCT, 3) for one in verdicts("three", 20)) >= 17
    assert claims(verdicts("plane", 20)) <= 4


def test_people_are_sorted_and_placed_and_a_saved_run_places_newcomers(tmp_path):
    fit, (fixations, labels) = saved_areas(), simulate(0)
    found = gazezoo.find_strategies(fit, 2)
    assert adjusted_rand_score(found.people["strategy"], labels["label"]) > 0.7
    assert abs(np.corrcoef(found.people["position"], labels["stay"])[0, 1]) > 0.85
    assert np.corrcoef(found.people["position"], found.people["strategy"])[0, 1] > 0.7
    assert_frame_equal(found.place(align(fixations, like=fit.data)), found.people)

    fit.save(tmp_path / "run", strategies=found)
    new, truth = simulate(1, people=3, prefix="new")
    new.write_csv(tmp_path / "new.csv")
    arguments = [
        "predict",
        tmp_path / "run",
        "--fixations",
        tmp_path / "new.csv",
        "--out",
        tmp_path / "out.csv",
    ]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    placed, expert = pl.read_csv(tmp_path / "out_strategies.csv"), found.people["strategy"][:8].mode()[0]
    assert ((placed["strategy"] == expert) == (truth["label"] == "expert")).sum() >= 5


@pytest.mark.parametrize("studies", [1, pytest.param(10, marks=pytest.mark.long)])
def test_strategies_are_shared_by_layouts_only_where_people_keep_them(studies):
    def study(kind, seed):
        counts, exists, truth = simulate_layouts(kind, seed, sizes=(2, 3, 3), length=150, seen=2)
        with threadpool_limits(1):
            found = choice.choose(rng := np.random.default_rng(seed), counts, exists)
            groups = population.fit_groups(rng, counts, 2, exists)
        np.testing.assert_allclose((groups.rows * exists).sum(-1), 1)
        return found, adjusted_rand_score(truth.astype(str), groups.membership(counts).argmax(1))

    found, agreement = zip(*(study("two", seed) for seed in range(studies)), strict=True)
    assert claims(found) >= 0.8 * studies
    assert np.mean(agreement) > 0.8
    assert np.mean([one.n_carried for one in found]) >= 1
    assert claims([study("one", seed)[0] for seed in range(studies)]) <= 0.1 * studies
    # Here each layout has two groups, but other ones.
    assert sum(study("two, shuffled", seed)[0].n_carried for seed in range(studies)) <= 0.1 * 3 * studies


def repeats(seed, spread=0.0, stimuli_differ=0.0, people=24, trials=6, states=4):
    """Two lists of stimuli, each shown twice, and some people with ten times the fixations of others."""
    rng = np.random.default_rng(seed)
    person, trial = np.indices((people, trials)).reshape(2, -1)
    stimulus = trial // 2 + trials * (person % 2)
    of_people, of_stimuli = rng.normal(size=(2, people + 2 * trials, states + 1, states))
    logits = rng.normal(size=states) + spread * of_people[person] + stimuli_differ * of_stimuli[stimulus]
    paths = paths_of(rng, logits, 50)
    counts = np.where(person[:, None, None] % 3, counts_of(paths, states), counts_of(paths[:, :5], states))
    keys = pl.DataFrame({"participant": person, "stimulus": stimulus}).cast(pl.String)
    return keys, counts


def assessed(keys, counts):
    return reliability.assess(reliability.halves("", keys, counts))


@pytest.mark.parametrize("studies", [8, pytest.param(100, marks=pytest.mark.long)])
def test_differences_are_called_reliable_only_if_they_belong_to_people(studies):
    def share(change=lambda keys: keys, **truth):
        each = (repeats(seed, **truth) for seed in range(studies))
        return np.mean([assessed(change(keys), counts)[1]["differences_reliable"] for keys, counts in each])

    assert share(spread=1.0, stimuli_differ=0.5) >= 0.8
    assert share() <= 0.05
    assert share(stimuli_differ=2.0) <= 0.05
    # If the stimuli are not allowed for, the lists pass for people.
    assert share(lambda keys: keys.with_columns(stimulus=pl.lit("one")), stimuli_differ=2.0) >= 0.25


def test_a_reliability_is_that_of_spearman_and_brown_and_needs_two_trials():
    keys, counts = repeats(0, spread=1.0)
    table, summary = assessed(keys.with_columns(stimulus=pl.lit(None, pl.String)), counts)
    visits = counts.sum(1).reshape(24, 3, 2, 4).sum(1)
    r = np.corrcoef((visits[..., 0] / visits.sum(-1)).T)[0, 1]
    assert table.filter(measure="state_1")["reliability"].item() == pytest.approx(2 * r / (1 + r))
    assert f"reliability of {summary['clearest']['reliability']:.2f}" in reliability.in_words(summary)
    table, summary = assessed(keys[::6], counts[::6])
    assert (len(table), summary["differences_reliable"]) == (0, None)
    assert reliability.in_words(summary).startswith("Too few people")


def as_layout(fit, fixations):
    """The saved fit's states, as though they had been fitted to these fixations."""
    data = align(fixations, like=fit.data)
    layout = replace(fit, _tables=tables_of(data), steps=fit.decode(data).steps)
    vars(layout)["_alignment"] = fit._alignment
    return layout


def test_people_who_differ_reliably_are_not_called_one_population():
    found = gazezoo.find_strategies(saved_areas())
    line = found.scores.row(by_predicate=pl.col("model") == choice.LINE)
    assert f"defines position gains {line[1]:+.2f}" in found.verdict
    assert set(found.reliability["measure"]) <= set(saved_areas().participant_measures.columns)
    for is_reliable in (True, False):
        summary = found.summary | {"finding": choice.ONE, "differences_reliable": is_reliable}
        said = replace(found, summary=summary).verdict
        assert ("differ reliably" in said, "look like one population" in said) == (
            is_reliable,
            not is_reliable,
        )


def test_layouts_share_their_people_and_each_saved_fit_knows_its_own():
    first, (fixations, labels) = saved_areas(), simulate(2)
    # The first person saw only one layout, and the last only the other.
    fixations = fixations.with_columns(pl.col("participant").replace("p15", "q")).filter(
        pl.col("participant") != "p00"
    )
    fits = {"a": first, "b": as_layout(first, fixations)}
    found = gazezoo.find_strategies(fits, 2)
    assert adjusted_rand_score(found.people["strategy"], [*labels["label"], "novice"]) > 0.7
    assert "of the 2 layouts" in found.verdict
    sums = found.transitions.group_by("layout", "strategy", "state").agg(pl.sum("probability"))
    np.testing.assert_allclose(sums["probability"], np.ones(4 * (first.summary["n_states"] + 1)), atol=1e-3)

    data = {"b": align(fixations, like=first.data), "a": align(simulate(0)[0], like=first.data)}
    assert_frame_equal(found.place(data), found.people)
    loaded = gazezoo.Strategies.unpack(found.pack(), fits["b"])
    assert_frame_equal(loaded.place(data["b"]), found.place({"b": data["b"]}))
    assert_frame_equal(loaded.place(data["b"])[-1], found.people[-1])
    for result, given in ((loaded, data), (found, data["a"]), (found, {})):
        with pytest.raises(gazezoo.InputError, match="mapping by layout"):
            result.place(given)

    tables = first._tables
    others = replace(
        first, _tables=replace(tables, trials=tables.trials.with_columns(pl.col("participant") + "x"))
    )
    for second, message in ((first, "same fit"), (others, "share no participant"), (None, "not NoneType")):
        with pytest.raises(gazezoo.InputError, match=message):
            gazezoo.find_strategies({"a": first, "b": second})


def test_layouts_of_different_people_are_analysed_apart():
    analyses = Analyses(None, None, "list", None, {}, None, {}, strategies=True, num_strategies=None)

    def parts(*prefixes, people=4):
        return {n: align(simulate(0, people=people, prefix=name)[0]) for n, name in enumerate(prefixes)}

    assert (analyses.jointly(parts("p", "p")), analyses.jointly(parts("p", "p", "q"))) == (True, False)
    with pytest.raises(gazezoo.InputError, match="at least 8 participants, not 4"):
        analyses.jointly(parts("p", "q", people=2))


def test_an_ellipse_reaches_two_deviations():
    points = np.random.default_rng(0).multivariate_normal([3, 5], [[4, -3], [-3, 9]], 500)
    edge = ellipse(points) - points.mean(0)
    np.testing.assert_allclose((edge @ np.linalg.inv(np.cov(points.T)) * edge).sum(1), 4)


def test_scanpaths_are_shares_of_the_trials_and_may_stay_in_one_region():
    """A chain of the visits would give 1, 2, 1 at two thirds, and never the commonest."""
    trials = [[1, 1, 1]] * 6 + [[1, 2, 2, 1, 3], [1, 1, 2], [2, 1, 3], [1, 2, 1]]
    trial = np.repeat(np.arange(10), list(map(len, trials)))
    first, second = np.concatenate(trials), np.concatenate([[1, 1, 3], *trials[1:]])
    moves, paths = moves_and_scanpaths([first, second], trial, 3)
    assert paths == [((1,), 0.55), ((1, 2, 1), 0.2), ((1, 2), 0.1), ((2, 1, 3), 0.1), ((1, 3), 0.05)]
    assert moves.tolist() == [[0, 3, 2.5], [3, 0, 0], [0, 0, 0]]


@pytest.mark.slow
@pytest.mark.optimised
def test_each_layout_gets_its_own_regions_which_then_serve_as_areas(tmp_path):
    rng, parts = np.random.default_rng(0), []
    layouts = {"row": [(100, 300), (400, 300), (700, 300)], "column/2": [(250, 100), (250, 400), (550, 700)]}
    for name, centres in layouts.items():
        picture = paths_of(rng, np.tile(2 * np.eye(4, 3, -1)[:, ::-1], (8, 1, 1)), 40).ravel()
        x, y = (np.array(centres)[picture] + rng.normal(0, 20, (len(picture), 2))).T
        columns = {"participant": np.repeat(list("abcdefgh"), 40), "stimulus": name, "x": x, "y": y}
        parts.append(
            pl.DataFrame(columns | {"duration_ms": rng.uniform(100, 400, len(x)), "picture": picture})
        )
    (fixations := pl.concat(parts)).write_csv(tmp_path / "gaze.csv")
    options = "--features x,y --phases 1 --by stimulus --strategies --figures svg --sampler beam --chains 1"
    files = ["--fixations", str(tmp_path / "gaze.csv"), "--out", str(tmp_path / "run")]
    result = CliRunner().invoke(
        app, ["phases", *files, *options.split(), "--sweeps", "200", "--warmup", "180"]
    )
    assert result.exit_code == 0, result.output

    tables = align(fixations, aois=tmp_path / "run/regions.csv")._tables
    area, truth = (
        tables.gaze[:, 0].astype(int),
        fixations.select(pl.col("picture") + 3 * (pl.col("stimulus") == "row")).to_series(),
    )
    inside = area < len(tables.areas.names) - 1
    assert 0.8 < inside.mean() < 0.93
    # One short chain may have two states on a picture, but no area may span two pictures.
    assert homogeneity_score(truth.filter(inside), area[inside]) == pytest.approx(1)
    folder = tmp_path / "run/1-column-2"
    page = (folder / "report.html").read_text()
    assert page.count('data-plot="regions"') == 3
    assert not any(word in page + result.output for word in ("clutter", "Duration", "duration_ms"))
    assert json.loads((folder / "summary.json").read_text())["n_strategies"] == 1
    assert (folder / "figures/regions_by_strategy.svg").read_text().startswith("<?xml")
    assert "of the 2 layouts" in page
    loaded = gazezoo.load(folder)
    assert (tmp_path / "run/strategies.csv").read_text() == (folder / "strategies.csv").read_text()
    assert set(loaded.strategies.transitions["layout"]) == set(layouts)
    assert len(loaded.strategies.place(align(parts[1], like=loaded.data))) == 8

    def predict(new):
        new.write_csv(tmp_path / "new.csv")
        paths = tmp_path / "run", "--fixations", tmp_path / "new.csv", "--out", tmp_path / "out.csv"
        return CliRunner().invoke(app, ["predict", *map(str, paths)])

    assert predict(fixations).exit_code == 0
    assert (tmp_path / "out_strategies.csv").read_text() == (folder / "strategies.csv").read_text()
    assert set(pl.read_csv(tmp_path / "out.csv")["layout"]) == set(layouts)
    refused = predict(parts[0].with_columns(stimulus=pl.lit("other")))
    assert "no fit for the stimulus" in refused.output + str(refused.exception)


def test_a_finished_run_without_groups_is_not_regrouped_by_a_later_analysis(saved_runs, tmp_path):
    analyses = Analyses(None, None, None, None, {}, None, {}, strategies=True, num_strategies=None)
    assert analyses.grouping(True, saved_runs / "phases")["group_by"] is None
    for folder in (None, tmp_path, saved_runs.with_name("format-2") / "phases"):
        assert analyses.grouping(True, folder)["group_by"] == "participant"
