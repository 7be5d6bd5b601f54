"""The families' densities against scipy's, their simulation, and what they refuse."""

import json
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro import distributions, handlers
from scipy import stats

from gazezoo import InputError
from gazezoo.inference import SMS, SplitMerge
from gazezoo.models import (
    Autoregressive,
    Capacity,
    Categorical,
    DPMixture,
    Family,
    Gaussian,
    Inputs,
    NestedHMM,
    NumPyroFamily,
    PhaseHMM,
    Poisson,
    Product,
    Sequences,
    StickyHMM,
    StudentT,
    VonMises,
)
from gazezoo.models._families.autoregressive import Dynamics
from gazezoo.models._families.poisson import Rates
from gazezoo.models.toolkit import emissions
from gazezoo.models.toolkit.families import describe_family

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
POINTS, LIGHT = RNG.normal(size=(2, 9, 2)).cumsum(1), RNG.normal(size=(2, 9, 1))
WALK = Sequences.from_arrays(POINTS, columns={"light": LIGHT})
COUNTS = Sequences.from_arrays(np.array([[[0.0, 1], [2, 3], [1, 0]]]))
GAPS = Sequences.from_arrays(np.array([[[0.0, 1], [2, np.nan], [np.nan, 0]]]), allow_missing=True)
STANDARD = distributions.Normal(0.0, 1.0)
NAMES = "gaussian", "diagonal", "categorical", "autoregressive", "poisson", "student-t", "von-mises"


def rows_of(family, data):
    return emissions.rows(family, data.channels["gaze"], data)


def family_of(data, **settings):
    return StickyHMM.for_data(data, **settings).streams["gaze"].emissions


def new_points(family, component, data):
    """All from one component."""
    each = jax.tree.map(lambda x: jnp.broadcast_to(x, (len(data.gaze), *x.shape)), component)
    return jax.jit(emissions.draw_points)(KEY, family, each, data.channels["gaze"], data).values


def densities(family, component, data):
    return np.asarray(jax.jit(jax.vmap(family.log_density, (None, 0)))(component, rows_of(family, data)))


def marginal(family, rows):
    return float(jax.jit(lambda x: family.log_marginal(family.summarise(x)))(jnp.asarray(rows, float)))


def test_autoregressive_densities_are_scipys_and_no_sequence_reads_another():
    family = Autoregressive.for_data(WALK, order=2, covariates=["light"])
    inputs = np.concatenate([POINTS[:, 1:-1], POINTS[:, :-2], LIGHT[:, 2:]], -1)
    first = stats.norm.logpdf(POINTS[:, :2], family.point_mean, np.sqrt(family.first_variance)).sum(-1)
    one = jax.jit(lambda rows: family.draw(KEY, family.summarise(rows)))(rows_of(family, WALK))
    coefficients, intercept, root = jax.device_get(one)
    noise = stats.multivariate_normal(intercept, np.linalg.inv(root.T @ root))
    later = noise.logpdf(POINTS[:, 2:] - inputs @ coefficients.T)
    np.testing.assert_allclose(densities(family, one, WALK), np.hstack([first, later]).ravel(), atol=1e-3)

    # Bayes' rule at no weights and a unit covariance gives the marginal.
    prior = jax.tree.map(lambda x: np.asarray(x, float), family)
    centred = inputs.reshape(-1, 5) - prior.input_mean
    x = np.c_[centred @ prior.input_whitener.T, np.ones(14)]
    y = POINTS[:, 2:].reshape(-1, 2) - prior.point_mean - centred @ prior.coefficient_mean.T
    spread = np.linalg.inv(np.eye(6) + x.T @ x)
    weights = spread @ x.T @ y

    def log_law(freedom, scale, mean, rows):
        of_weights = stats.matrix_normal.logpdf(np.zeros((6, 2)), mean, rows)
        return stats.invwishart.logpdf(np.eye(2), freedom, scale) + of_weights

    expected = (
        stats.norm.logpdf(y).sum() + first.sum() + log_law(4, prior.noise_scale, 0 * weights, np.eye(6))
    )
    expected -= log_law(18, prior.noise_scale + y.T @ (y - x @ weights), weights, spread)
    assert marginal(family, rows_of(family, WALK)) == pytest.approx(expected, abs=2e-3)


def test_poisson_densities_are_scipys_for_small_and_large_counts():
    family, rate = Poisson(jnp.array([0.7, 30.0]), jnp.array([0.5, 3e-4])), np.array([0.8, 1e5])
    counts = np.random.default_rng(0).poisson(rate, (12, 2))
    found = densities(family, Rates(jnp.asarray(rate)), Sequences.from_arrays([counts]))
    np.testing.assert_allclose(found, stats.poisson.logpmf(counts, rate).sum(1), atol=1e-3)
    shape = np.asarray(family.prior_shape) + counts.cumsum(0) - counts
    seen = np.asarray(family.prior_rate) + np.arange(12)[:, None]
    expected = stats.nbinom.logpmf(counts, shape, seen / (seen + 1)).sum()
    assert marginal(family, counts) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("family", "component", "law"),
    [
        (
            StudentT.for_data(WALK),
            {"loc": [1, -1], "scale": [2, 0.3], "df": 3},
            stats.t(3, [1, -1], [2, 0.3]),
        ),
        (VonMises.for_data(WALK), {"loc": [3, 0], "concentration": [9, 1]}, stats.vonmises([9, 1], [3, 0])),
        (
            NumPyroFamily.of(distributions.Laplace, loc=STANDARD.expand([2])),
            {"loc": [1, 2]},
            stats.laplace([1, 2]),
        ),
    ],
    ids=["t", "von Mises", "Laplace"],
)
def test_numpyro_densities_are_scipys(family, component, law):
    points = np.angle(np.exp(1j * POINTS))
    component = {name: jnp.asarray(value, float) for name, value in component.items()}
    found = densities(family, component, Sequences.from_arrays(points))
    np.testing.assert_allclose(found, law.logpdf(points).sum(-1).ravel(), atol=1e-4)


def test_a_product_counts_the_parts_that_are_present():
    one = Poisson(jnp.ones(1), jnp.ones(1))
    family = Product(late=(one, 0), early=(one, 1))
    found = densities(family, {"late": Rates(jnp.array([2.0])), "early": Rates(jnp.array([0.5]))}, GAPS)
    np.testing.assert_allclose(found, np.nansum(stats.poisson.logpmf(GAPS.gaze, [2, 0.5]), 1), atol=1e-5)
    assert marginal(family, GAPS.gaze) == pytest.approx(marginal(one, [[0], [2]]) + marginal(one, [[1], [0]]))
    replica = new_points(family, dict.fromkeys(family.parts, Rates(jnp.ones(1))), GAPS)
    np.testing.assert_array_equal(np.isnan(replica), np.isnan(GAPS.gaze))


def test_simulation_follows_its_own_points_and_not_the_data():
    like = Sequences.from_arrays(np.random.default_rng(0).normal(size=(50, 100, 1)))
    one = Dynamics(jnp.array([[0.9, -0.5]]), jnp.ones(1), jnp.full((1, 1), 2.0))
    x = np.asarray(new_points(Autoregressive.for_data(like, order=2), one, like)).reshape(50, 100)
    noise = x[:, 2:] - 0.9 * x[:, 1:-1] + 0.5 * x[:, :-2]
    assert stats.kstest(noise.ravel(), stats.norm(1, 0.5).cdf).pvalue > 1e-3
    assert stats.kstest(x[:, :2].ravel(), stats.norm().cdf).pvalue > 1e-3


@pytest.mark.long
def test_a_split_of_a_million_points_keeps_its_accuracy_in_float32():
    data = Sequences.from_arrays([1e3 + np.random.default_rng(0).poisson(9, (40, 1)).cumsum(0)])

    def ratios(family, rows):
        a, b = (jax.tree.map(lambda x: 25_000 * x, family.summarise(rows)) for _ in range(2))
        plain = 2 * family.log_marginal(a) - family.log_marginal(family.combine(a, b))
        return family.log_split_ratio(a, b, jnp.zeros(0)), plain

    for family in (Autoregressive.for_data(data), Poisson.for_data(data)):
        given = family, rows_of(family, data)
        with jax.enable_x64():
            exact = float(jax.jit(ratios)(*jax.tree.map(lambda x: np.asarray(x, float), given))[1])
        assert float(jax.jit(ratios)(*given)[0]) == pytest.approx(exact, abs=0.02)


PARTS = {"a": ({"family": "autoregressive", "order": 2}, 0), "b": ("student-t", [1])}


@pytest.mark.parametrize("kind", [*NAMES[3:], PARTS], ids=[*NAMES[3:], "product"])
def test_a_family_is_rebuilt_from_its_stored_settings(kind):
    family = family_of(COUNTS, emissions=kind)
    stored = json.loads(json.dumps(describe_family(family), default=lambda x: np.asarray(x).tolist()))
    rebuilt = family_of(COUNTS.with_values(gaze=COUNTS.gaze // 2), **stored)
    assert jax.tree.all(jax.tree.map(np.array_equal, family, rebuilt))


@pytest.mark.long
def test_every_part_of_a_product_has_sites_with_the_labels_summed_out():
    model = StickyHMM.for_data(COUNTS, emissions=PARTS | {"b": ("poisson", 1)})
    sites = handlers.trace(handlers.seed(model.summed_out, 0)).get_trace(COUNTS, Capacity(states=3))
    assert (sites["a.coefficients"]["value"].shape, sites["b.rates"]["value"].shape) == (
        (3, 1, 1, 2),
        (3, 1, 1),
    )
    assert np.isfinite(sites["sequences"]["fn"].log_factor)


class Wrapped(Family):
    inner: Gaussian

    def statistics(self, point):
        return self.inner.statistics(point)

    def summarise(self, points):
        return self.inner.summarise(points)

    def log_marginal(self, statistics):
        return self.inner.log_marginal(statistics)

    def draw(self, key, statistics):
        return self.inner.draw(key, statistics)

    def log_density(self, component, point):
        return self.inner.log_density(component, point)

    def simulate(self, key, component):
        return self.inner.simulate(key, component)


class Combined(Wrapped):
    def combine(self, a, b):
        return self.inner.combine(a, b)


class Averaged(Poisson):
    def summarise(self, points):
        return jax.tree.map(lambda x: x / len(points), super().summarise(points))


def test_a_wrapped_gaussian_is_refused_until_it_combines_and_then_finds_the_means():
    state = np.arange(200) // 100
    data = Sequences.from_arrays([(5 + 5 * state + np.random.default_rng(0).normal(size=200))[:, None]])
    inner = family_of(data)
    for family in (Wrapped(inner), Product(only=(Wrapped(inner), 0))):
        with pytest.raises(InputError, match=r"Wrapped uses a Gaussian's statistics.*combine"):
            StickyHMM.for_data(data, emissions=family)
    family = family_of(data, emissions=Combined(inner))

    @jax.jit
    def means(state):
        statistics = emissions.component_statistics(
            family, data.channels["gaze"], data, state, 0 * state, (2, 1)
        )
        return emissions.draw_components(KEY, family, statistics, jnp.zeros((2, 0))).mean

    np.testing.assert_allclose(means(state).ravel(), [5, 10], atol=0.45)  # Three standard errors.


def test_a_subclass_loses_the_shortcuts_that_would_pass_its_methods_by():
    class Tempered(Gaussian):
        def log_marginal(self, statistics, centre=None):
            return super().log_marginal(statistics, centre) / 2

    @jax.jit
    def ratio(family):
        a, b = family.summarise(WALK.gaze[:9]), family.summarise(WALK.gaze[9:])
        return family.log_split_ratio(a, b, jnp.zeros(2))

    plain = family_of(WALK)
    assert float(ratio(Tempered(**vars(plain)))) == pytest.approx(float(ratio(plain)) / 2, rel=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_only_a_product_takes_missing_features(name):
    gaps = GAPS.with_values(gaze=GAPS.gaze[:, :1]) if name == "categorical" else GAPS
    with pytest.raises(InputError, match=r"lack some of their features \(NaN\).*Use a Product"):
        StickyHMM.for_data(gaps, emissions=name)
    assert list(family_of(GAPS, emissions={"a": (name, 0), "b": (name, 1)}).parts) == ["a", "b"]


def sticky(kind, data=WALK, **settings):
    return partial(StickyHMM.for_data, data, emissions=kind, **settings)


def autoregressive(**settings):
    return sticky({"family": "autoregressive", **settings})


def single(kernel):
    return lambda: kernel(PhaseHMM.for_data(WALK, emissions="student-t", component_concentration=None))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: NestedHMM.for_data(WALK, emissions="student-t"), "no conjugate prior.*StickyHMM"),
        (lambda: DPMixture.for_data(WALK, emissions=PARTS), "no conjugate prior"),
        (single(SMS), "no conjugate prior.* Use the beam or the blocked"),
        (single(SplitMerge), "no conjugate prior.* Use the beam or the blocked"),
        (sticky("poisson"), "whole numbers from 0"),
        (sticky("von-mises", Sequences.from_arrays(90 * POINTS)), "radians from -pi to pi"),
        (sticky(Poisson), "an instance"),
        (sticky(Poisson.for_data(COUNTS), Sequences.from_arrays(np.ones((1, 3, 1)))), "2 features"),
        (sticky(Averaged.for_data(COUNTS), COUNTS), "Averaged's summarise gives something else"),
        (sticky("autoregressive", mean_precision=1.0), "not a setting of autoregressive"),
        (autoregressive(order=0), "order of 0 needs covariates"),
        (autoregressive(order=-1), "order"),
        (autoregressive(lags=2), "lags"),
        (autoregressive(covariates=["dark"]), "column 'dark'"),
        (autoregressive(noise_scale=-1.0), "noise_scale"),
        (autoregressive(degrees_of_freedom=1), "above 1"),
        (sticky({"a": ("gaussian", 0)}), "1 features, and the data 2"),
        (sticky({"a": ("gaussian", [0, 1]), "b": ("gaussian", 1)}), "exactly one part"),
        (sticky({"a": ("gaussian", [0, 2])}), "feature 2"),
        (sticky({"a": ("gaussian", 0), "b": ("poisson", 1)}), "In the part b: Poisson"),
        (sticky({"a": ("gaussian", [0, 1])}, GAPS), "lacks only some of its features at 2 steps"),
        (lambda: Product(a=Categorical(2)), "must be a pair"),
        (lambda: Inputs(columns=["light"]), "map each name"),
        (lambda: NumPyroFamily.of(STANDARD, loc=STANDARD), "distribution's class"),
        (lambda: NumPyroFamily.of(distributions.Normal, loc=1.0), "prior of loc"),
        (sticky(NumPyroFamily.of(distributions.Normal, mean=STANDARD)), "priors of mean do not fit"),
        (
            sticky(NumPyroFamily.of(distributions.Exponential, rate=distributions.HalfNormal(np.ones(2)))),
            "support",
        ),
    ],
)
def test_what_a_family_cannot_do_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
