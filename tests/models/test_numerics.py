"""float32 arithmetic against float64 references, at sizes where the plain formulas cancel."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln, multigammaln

from gazezoo.models import PhaseHMM, Sequences
from gazezoo.models._base import linalg
from gazezoo.models._families.gaussian import Moments
from gazezoo.models.toolkit.dirichlet import EvenUrns
from gazezoo.models.toolkit.numerics import (
    log_gamma_ratio,
    log_rise,
    log_rise_change,
    running_sum,
    true_indices,
)
from gazezoo.models.toolkit.random import invert_cdf


def test_log_gamma_ratio():
    x, step = np.meshgrid([1e-4, 0.5, 1, 9.9, 300, 1e6], [0, 0.25, 3, 1000, 1e6])
    np.testing.assert_allclose(log_gamma_ratio(x, step), gammaln(x + step) - gammaln(x), rtol=2e-6, atol=5e-6)
    with jax.enable_x64():
        np.testing.assert_allclose(log_gamma_ratio(x, step), gammaln(x + step) - gammaln(x), 1e-12, 1e-8)


def test_rising_factorials_of_weights_that_underflow():
    np.testing.assert_allclose(log_rise(-500.0, jnp.array([0, 1, 4])), [0, -500, -500 + np.log(6)], rtol=1e-6)
    assert log_rise(-jnp.inf, 0) == 0


def test_a_small_change_in_a_large_count():
    old_n, new_n = np.array([10**6, 0, 7, 10**6]), np.array([10**6 + 3, 2, 0, 10**6])

    def rise(x, n):
        return gammaln(x + n) - gammaln(x)

    change = log_rise_change(np.log(0.5), old_n, np.log(0.25), new_n)
    np.testing.assert_allclose(change, rise(0.25, new_n) - rise(0.5, old_n), atol=2e-5)


@pytest.mark.parametrize("size", [1, 3, 6])
def test_whitener(size):
    factor = np.random.default_rng(0).normal(size=(5, size, size + 3))
    covariance = factor @ factor.mT
    root = np.asarray(jax.jit(linalg.whitener)(covariance), float)
    np.testing.assert_allclose(
        root @ covariance @ root.mT, np.broadcast_to(np.eye(size), root.shape), atol=1e-3
    )
    line = 1e4 * factor[..., :1]
    assert np.isfinite(jax.jit(linalg.whitener)(line @ line.mT + 0.1 * np.eye(size))).all()


def test_large_factors_have_the_librarys_gradient_and_never_reach_it_as_a_batch():
    """Batches hang jaxlib's thread pool when every core has one."""
    factor = jnp.asarray(np.random.default_rng(0).normal(size=(2, 3, 6, 12)))

    def gradient(whitener):
        return jax.jit(jax.grad(lambda x: jnp.sin(jax.vmap(whitener)(x @ x.mT)).sum()))

    def lapack_shapes(function):
        calls = [line for line in function.lower(factor).as_text().splitlines() if "@lapack" in line]
        return {line.rsplit("tensor<", 2)[1 if "potrf" in line else 2].split("f32")[0] for line in calls}

    ours, plain = gradient(linalg.whitener), gradient(lambda x: jnp.linalg.inv(jnp.linalg.cholesky(x)))
    np.testing.assert_allclose(ours(factor), plain(factor), atol=1e-4)
    assert lapack_shapes(ours) == {"6x6x"}
    assert "2x3x6x6x" in lapack_shapes(plain)


def family(size):
    scale = 0.4 * np.eye(size) + 0.1
    data = Sequences.from_arrays(np.zeros((1, 1, size)))
    return PhaseHMM.for_data(data, component_scale=scale, mean_precision=0.7).streams["gaze"].emissions, scale


def moments(points):
    deviation = points - points.mean(0)
    return Moments(
        jnp.asarray(len(points), float), jnp.asarray(points.mean(0)), jnp.asarray(deviation.T @ deviation)
    )


def posterior(points, centre, scale):
    n, size = points.shape
    mean = points.mean(0) if n else centre
    scale = (
        scale
        + (points - mean).T @ (points - mean)
        + 0.7 * n / (0.7 + n) * np.outer(mean - centre, mean - centre)
    )
    return (0.7 * centre + n * mean) / (0.7 + n), 0.7 + n, size + 2 + n, scale


def exact_log_marginal(points, centre, scale):
    (n, size), (_, precision, freedom, new_scale) = points.shape, posterior(points, centre, scale)
    wishart = (size + 2) * np.linalg.slogdet(scale)[1] - freedom * np.linalg.slogdet(new_scale)[1]
    gammas = multigammaln(freedom / 2, size) - multigammaln(size / 2 + 1, size)
    return (size * np.log(0.7 / precision) - n * size * np.log(np.pi) + wishart) / 2 + gammas


@pytest.mark.parametrize("size", [1, 3, 6])
def test_the_marginal_is_a_chain_of_student_t_predictives(size):
    rng, (emissions, scale) = np.random.default_rng(size), family(size)
    points, centre, expected = rng.normal(size=(7, size)), rng.normal(size=size), 0
    for n, point in enumerate(points):
        mean, precision, freedom, new_scale = posterior(points[:n], centre, scale)
        freedom -= size - 1
        expected += stats.multivariate_t(mean, new_scale * (1 + 1 / precision) / freedom, freedom).logpdf(
            point
        )

    @jax.jit
    def log_marginal(points):
        return emissions.log_marginal(emissions.gather_segments(points, jnp.zeros(7, int), 2), centre)

    np.testing.assert_allclose(log_marginal(points), [expected, 0], rtol=2e-5)
    assert exact_log_marginal(points, centre, scale) == pytest.approx(expected)


@pytest.mark.parametrize("sizes", [(1, 1), (40, 9), (3, 10**6), (500_000, 500_000)])
def test_ratios_of_marginals_keep_their_accuracy_at_a_million_points(sizes):
    rng, (emissions, scale) = np.random.default_rng(0), family(3)
    a, b = (2 + rng.normal(size=(n, 3)) @ np.tri(3) for n in sizes)
    centre, other = rng.normal(size=(2, 3))
    of_a, of_b, of_both = (exact_log_marginal(points, centre, scale) for points in (a, b, np.vstack([a, b])))
    ratio = jax.jit(type(emissions).log_split_ratio)(emissions, moments(a), moments(b), centre)
    assert float(ratio) == pytest.approx(of_a + of_b - of_both, abs=5e-3)
    here, there = jax.jit(type(emissions).log_centre_fit)(emissions, moments(b), np.stack([centre, other]))
    assert float(there - here) == pytest.approx(exact_log_marginal(b, other, scale) - of_b, abs=1e-3)


def test_statistics_far_from_the_origin():
    points = (1000 + np.random.default_rng(0).normal(size=(200_000, 3))).astype(np.float32)
    emissions, _ = family(3)
    found = jax.jit(lambda x: emissions.gather_segments(x, jnp.zeros(len(x), int), 1))(points)
    expected = moments(points.astype(float))
    np.testing.assert_allclose(found.mean[0], expected.mean, atol=1e-3)
    np.testing.assert_allclose(found.scatter[0] / len(points), expected.scatter / len(points), atol=1e-3)


@pytest.mark.parametrize(
    "counts", [np.arange(60).reshape(4, 15), np.diag([10**5, 3, 3, 0]), np.zeros((2, 3))]
)
def test_urns_of_one_shape_equal_the_dirichlet_multinomial(counts):
    """The first counts are all distinct, which is the most that their sum allows."""

    def exact(shape):
        total = shape * counts.shape[1]
        cells = gammaln(shape + counts) - gammaln(shape)
        return cells.sum() - (gammaln(total + counts.sum(1)) - gammaln(total)).sum()

    old, new = (
        EvenUrns.of(jnp.int32(counts), int(counts.sum()), jnp.log(shape), counts.shape[-1])
        for shape in (0.1, 0.11)
    )
    assert old.log_probability() == pytest.approx(exact(0.1), rel=1e-5, abs=0.3)
    assert old.log_change_to(new) == pytest.approx(exact(0.11) - exact(0.1), abs=1e-3)


@pytest.mark.parametrize("size", [5, 70])
def test_inverting_a_cdf_never_chooses_a_weight_of_zero(size):
    weights = np.zeros(size, np.float32)
    weights[[1, size - 2]] = 0.1, 0.3
    chance = np.float32([1e-10, 0.249, 0.251, 1 - 2**-24])
    drawn = invert_cdf(jnp.asarray(chance), jnp.tile(weights[:, None], 4))
    np.testing.assert_array_equal(drawn, [1, 1, size - 2, size - 2])


@pytest.mark.parametrize("size", [5, 300])
def test_running_sums_and_places_are_numpys(size):
    flags = np.random.default_rng(0).random((2, size)) < 0.4
    np.testing.assert_array_equal(running_sum(jnp.asarray(flags)), flags.cumsum(-1))
    places = np.flatnonzero(flags[0])
    np.testing.assert_array_equal(true_indices(jnp.asarray(flags[0]), len(places) + 2, -1), [*places, -1, -1])
    np.testing.assert_array_equal(true_indices(jnp.asarray(flags[0]), 1), places[:1])
