"""Areas of interest, the diagonal Gaussian and a user's own family, from the command to the saved run."""

import json

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest
from jax.scipy.stats import norm
from polars.testing import assert_frame_equal
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

import gazezoo
from gazezoo import InputError
from gazezoo._analyses.checks import checks
from gazezoo._cli.main import app
from gazezoo._fit import diagnostics
from gazezoo._phases import defaults, scores
from gazezoo.features import align
from gazezoo.inference import SMS, Beam
from gazezoo.inference._kernels.samplers import default_kernel
from gazezoo.models import Categorical, Family, Labels, PhaseHMM, Sequences, StickyHMM
from gazezoo.models._families.diagonal import DiagonalComponent
from support.areas import AREAS, simulate
from support.pages import fit_page
from support.saved_runs import saved_areas

pytestmark = pytest.mark.xdist_group("areas")
FIXATIONS, LABELS = simulate(0)
HOLDOUT = "--holdout 0.15 --holdout-by participant"


class NarrowNormal(Family):
    """One feature of spread 0.4, whose mean is standard normal."""

    def statistics(self, point):
        return jnp.array([1, point[0], point[0] ** 2]) / 0.16

    def log_marginal(self, statistics):
        weight, total, squares = statistics
        constant = 0.16 * weight * jnp.log(2 * jnp.pi * 0.16)
        return (total**2 / (1 + weight) - squares - jnp.log1p(weight) - constant) / 2

    def draw(self, key, statistics):
        return (statistics[1] + jax.random.normal(key) * jnp.sqrt(1 + statistics[0])) / (1 + statistics[0])

    def log_density(self, component, point):
        return norm.logpdf(point[0], component, 0.4)

    def simulate(self, key, component):
        return component + 0.4 * jax.random.normal(key, (1,))


@pytest.fixture
def phases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in {"fixations": FIXATIONS, "labels": LABELS, "areas": AREAS}.items():
        table.write_csv(f"{name}.csv")
    common = ["phases", "--fixations", "fixations.csv", "--phases", "1", "--chains", "1"]
    return lambda arguments: CliRunner().invoke(app, [*common, *arguments.split()])


@pytest.mark.slow
@pytest.mark.optimised
def test_the_command_finds_states_of_areas_compares_groups_and_resumes(phases):
    options = f"--aois areas.csv --labels labels.csv --compare label {HOLDOUT} --warmup 110 --out run"
    result = phases(f"{options} --sweeps 130")
    assert result.exit_code == 0, result.output
    for part in ("Main areas", "127 of 1,920 fixations", "Markov chain", "The groups differ (p"):
        assert part in result.stdout
    steps, areas, trials = (pl.read_csv(f"run/{name}.csv") for name in ("steps", "state_areas", "trials"))
    assert steps["area"].to_list() == FIXATIONS["true_area"].to_list()
    assert adjusted_rand_score(steps["state"], FIXATIONS["true_state"]) > 0.8
    assert areas["n_steps"].sum() == pytest.approx(len(FIXATIONS))
    np.testing.assert_allclose(trials.select("^area_.*$").sum_horizontal(), 1)
    assert pl.read_csv("run/group_effects.csv").filter(measure="stay")["low"].item() > 0.1
    with open("run/summary.json") as file:
        summary = json.load(file)
    assert summary["heldout_log_likelihood_per_step"] > summary["baseline_log_likelihood_per_step"]

    saved = gazezoo.load("run")
    data, settings = align(FIXATIONS, aois=AREAS, group_by="participant"), saved.settings
    same = {
        name: settings[name] for name in ("num_phases", "num_chains", "num_warmup", "holdout", "holdout_by")
    }
    resumed, straight = (
        gazezoo.fit_phases(data, **same, num_sweeps=140, checkpoint=folder, progress=False)
        for folder in ("run", None)
    )
    assert_frame_equal(resumed.steps, straight.steps)
    assert "other data" in phases(f"--aois areas.csv {HOLDOUT} --warmup 110 --out run --resume").stderr


@pytest.mark.parametrize(
    ("arguments", "config", "message"),
    [
        ("--aois labels.csv", "", "needs the column area"),
        ("--aois areas.csv", "emissions = 'diagonal'", "need categorical"),
        (
            "--aois areas.csv --sampler sms",
            "component_concentration = false",
            "the beam or the blocked sampler",
        ),
        ("--aois areas.csv", "num_categories = 9", "there are 5 areas"),
        ("--compare label", "", "no column 'label' in --labels"),
        ("--labels labels.csv", "", "--labels needs"),
        ("--labels labels.csv --compare stay --as-groups", "", "16 values"),
        ("--labels labels.csv --compare label --group-by label", "", "Choose one"),
        ("--labels labels.csv --predict label --group-by label", "", "cannot be tested"),
        ("--labels labels.csv --group-by skill", "", "no column 'skill'"),
    ],
)
def test_a_mistake_is_named_before_any_sampling(phases, tmp_path, arguments, config, message):
    (tmp_path / "config.toml").write_text(f"[model]\n{config}")
    result = phases(f"--out run --config config.toml {arguments}")
    assert (result.exit_code, message in " ".join(result.stderr.split())) == (2, True), result.output
    assert not (tmp_path / "run/checkpoint.zip").exists()


def test_the_sampler_and_the_structure_follow_each_other():
    data = align(FIXATIONS, aois=AREAS)
    settings = defaults.suited_settings(data, None, {})
    assert settings == {"emissions": "categorical", "num_categories": 5}
    assert default_kernel(PhaseHMM.for_data(data, **settings)) is SMS
    assert defaults.suited_settings(data, "beam", {})["component_concentration"] is None
    given = {"component_concentration": None, "state_stickiness": 2, "emissions": Categorical(5, 0.7)}
    settings = defaults.suited_settings(data, None, given)
    assert default_kernel(PhaseHMM.for_data(data, **settings)) is Beam
    assert (settings["state_stickiness"], settings["category_concentration"]) == (2, 0.7)
    assert settings["emissions"] == "categorical"


def test_the_baseline_of_areas_is_a_smoothed_markov_chain():
    train, test = (
        Sequences.from_arrays(np.array(x)[..., None]) for x in ([[0, 1, 1], [0, 1, 0]], [[0, 1, 2]])
    )
    assert scores._markov_chain(train, test, 3) == pytest.approx(np.log(2.5 / 3.5 * 2.5 / 3.5 * 0.5 / 3.5))


def test_simulated_areas_are_as_common_as_the_recorded_ones():
    (histogram,) = checks.predictive_checks(saved_areas()).histograms
    assert histogram.categories == (*AREAS["area"], "outside")
    # A state's share of these 1,680 steps varies by about 0.03 between simulations, and 0.005 in their mean.
    np.testing.assert_allclose(histogram.shares[1:].mean(0), histogram.shares[0], atol=0.03)


def test_a_diagonal_component_is_stored_as_one_and_cannot_collapse_onto_a_slope():
    data = Sequences.from_arrays(np.random.default_rng(0).normal(size=(1, 90, 1)) * [1, 2])
    model = StickyHMM.for_data(data, emissions="diagonal")
    drawn = jax.eval_shape(lambda: model.simulate(jax.random.key(0), data).parameters.gaze)
    stream, points = model.streams["gaze"], np.array(data.gaze)
    assert type(stream.unpack(stream.pack(drawn)).components) is DiagonalComponent
    labels = Labels(state=np.arange(90) // 30, component=np.zeros(90, int))
    assert [diagnostics._collapsed_components(labels, points, diagonal) for diagonal in (False, True)] == [
        3,
        0,
    ]
    points[:30, 1] = 1
    assert diagnostics._collapsed_components(labels, points, True) == 1


def test_a_users_family_is_refused_a_checkpoint_before_it_is_sampled(tmp_path):
    data = align(FIXATIONS, features=["log_duration"])
    with pytest.raises(InputError, match="NarrowNormal, cannot be stored"):
        gazezoo.fit_phases(data, model_settings={"emissions": NarrowNormal()}, checkpoint=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.long
def test_a_users_family_is_fitted_and_tabulated(tmp_path):
    settings = {"emissions": NarrowNormal(), "component_concentration": None}
    options = {"num_chains": 1, "num_sweeps": 200, "num_warmup": 180, "holdout": 0.2, "progress": False}
    fit = gazezoo.fit_phases(
        align(FIXATIONS, features=["log_duration"]), 1, model_settings=settings, **options
    )
    # However finely the states are cut, each holds one kind of fixation.
    kinds = (
        fit.steps.with_columns(FIXATIONS["true_state"])
        .group_by("state")
        .agg(pl.col("true_state").mean(), pl.len())
    )
    assert np.average((kinds["true_state"] - 0.5).abs() + 0.5, weights=kinds["len"]) > 0.95
    assert "Held-out log-likelihood" in repr(fit)
    assert fit.summary["baseline_log_likelihood_per_step"] is None
    assert 'data-plot="predictive_distributions"' in fit_page(fit)
    with pytest.raises(InputError, match="cannot be stored"):
        fit.save(tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.long
def test_the_diagonal_family_runs_from_a_config_to_new_data(phases, tmp_path):
    (tmp_path / "config.toml").write_text("[model]\nemissions = 'diagonal'")
    options = (
        f"--config config.toml --features log_duration,pupil --labels labels.csv --group-by label {HOLDOUT}"
    )
    for length in ("--sweeps 110", "--sweeps 120 --resume"):
        result = phases(f"{options} --warmup 100 --out run {length}")
        assert result.exit_code == 0, result.output
    assert not (tmp_path / "run/group_effects.csv").exists()
    fit = gazezoo.load("run")
    steps = fit.decode(align(FIXATIONS, like=fit.data)).steps
    assert adjusted_rand_score(steps["state"], FIXATIONS["true_state"]) > 0.9
    predict = "predict run --fixations fixations.csv --labels labels.csv --out new.csv"
    assert CliRunner().invoke(app, predict.split()).exit_code == 0
    assert pl.read_csv("new_trials.csv")["group"].to_list() == fit.trials["group"].to_list()


@pytest.mark.parametrize("options", [{}, {"group_by": "participant"}])
def test_for_data_makes_the_model_that_fit_phases_uses(options):
    data = align(FIXATIONS, aois=AREAS, **options)
    model = PhaseHMM.for_data(data)
    assert (type(model.streams["gaze"].emissions), model.streams["gaze"].emissions.num_categories) == (
        Categorical,
        5,
    )
    assert model.streams["gaze"].transition_concentration == (1 if options else 1 / 16)
    settings = defaults.suited_settings(data, None, {})
    assert eqx.tree_equal(model, PhaseHMM.for_data(data, **settings))
    assert type(StickyHMM.for_data(data).streams["gaze"].emissions) is Categorical
    with pytest.raises(InputError, match="Areas of interest need categorical emissions, not gaussian"):
        PhaseHMM.for_data(data, emissions="gaussian")
