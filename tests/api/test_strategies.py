"""Strategies without labels, and regions on the stimulus."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import optimize, stats
from sklearn.metrics import adjusted_rand_score, homogeneity_score
from threadpoolctl import threadpool_limits
from typer.testing import CliRunner

import gazezoo
from gazezoo._analyses.strategies import choice, population
from gazezoo._cli.analyses import Analyses
from gazezoo._cli.main import app
from gazezoo._phases.regions import ellipse, moves_and_scanpaths
from gazezoo.features import align
from support.areas import simulate
from support.saved_runs import saved_areas
from support.strategies import paths_of, simulate_counts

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


def test_a_finished_run_without_groups_is_not_regrouped_by_a_later_analysis(saved_runs, tmp_path):
    analyses = Analyses(None, None, None, None, {}, None, {}, strategies=True, num_strategies=None)
    assert analyses.grouping(True, saved_runs / "phases")["group_by"] is None
    for folder in (None, tmp_path, saved_runs.with_name("format-2") / "phases"):
        assert analyses.grouping(True, folder)["group_by"] == "participant"
