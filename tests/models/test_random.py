"""Draws follow their laws, and depend on identity and not on shape.

Distribution tests are Kolmogorov-Smirnov at p > 1e-4, or means within 4.5 standard errors.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from gazezoo.models.toolkit import random
from gazezoo.models.toolkit.dirichlet import draw_rows, draw_tables, draw_weights, pool_empty_weights, widen

KEY = jax.random.key(0)
log_gamma = jax.jit(random.log_gamma)
rows, weights = jax.jit(draw_rows), jax.jit(draw_weights, static_argnames="finite")


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_threefry_gives_the_published_answers(key, counter, expected):
    words = (tuple(jnp.uint32(np.uint32(word)) for word in pair) for pair in (key, counter))
    assert tuple(map(int, random.threefry(*words))) == expected


@pytest.mark.parametrize(
    "draw", [random.uniform, random.normal, lambda key, shape: log_gamma(key, jnp.ones(shape))]
)
def test_an_entry_does_not_depend_on_the_shape(draw):
    small, large = draw(KEY, (2, 3, 1, 4)), draw(KEY, (3, 5, 2, 7))
    np.testing.assert_allclose(small, large[:2, :3, :1, :4], rtol=1e-5)
    assert len(np.unique(large)) == large.size


def test_streams_of_neighbouring_seeds_names_and_attempts_are_unrelated():
    def stream(seed, first, second):
        return random.uniform(random.subkey(random.subkey(jax.random.key(seed), first), second), (2, 2, 5000))

    tags = ["a", "b", 0, 1]
    streams = np.reshape([stream(seed, a, b) for seed in (0, 1) for a in tags for b in tags], (-1, 5000))
    assert np.abs(np.corrcoef(streams) - np.eye(len(streams))).max() < 5 / 5000**0.5


def test_uniforms_and_normals():
    assert stats.kstest(random.uniform(KEY, (100_000,)), "uniform").pvalue > 1e-4
    assert stats.kstest(random.normal(KEY, (100_000,)), "norm").pvalue > 1e-4
    extremes = jnp.array([0, 2**32 - 1], jnp.uint32)
    assert ((random._to_uniform(extremes) > 0) & (random._to_uniform(extremes) < 1)).all()
    assert jnp.isfinite(random._to_normal(extremes)).all()


@pytest.mark.parametrize("shape", [1e-4, 0.3, 1.0, 7.5, 1e6])
def test_log_gamma(shape):
    def p_value(shape_drawn):
        draws = np.asarray(log_gamma(KEY, jnp.full(50_000, shape_drawn, float)), float)
        return stats.kstest(draws, stats.loggamma(shape).cdf).pvalue

    assert p_value(shape) > 1e-4
    assert p_value(shape + 0.1 * min(shape, shape**0.5)) < 1e-4


def test_log_gamma_ends_on_any_input():
    draws = log_gamma(KEY, jnp.array([0.0, 1e-38, jnp.nan]))
    assert np.isfinite(draws[:2]).all()
    assert np.isnan(draws[2])


@given(
    st.lists(st.sampled_from([-np.inf, -1e30, -90.0, -1.0, 0.0, 3.0]), min_size=6, max_size=6),
    st.floats(2**-32, 1),
)
def test_a_categorical_never_picks_a_weight_of_zero(log_weights, chance):
    log_weights = np.array([*log_weights[:3], 0.0, *log_weights[3:]])
    assert np.isfinite(log_weights[jax.jit(random.categorical)(jnp.float32(chance), log_weights)])


counts = st.lists(st.sampled_from([0, 0, 1, 5, 10**6]), min_size=5, max_size=5).map(np.array)
concentrations = st.sampled_from([1e-6, 0.01, 1.0, 50.0])


@given(counts, concentrations, st.integers(0, 99))
def test_weights_are_a_simplex_that_survives_growth(counts, concentration, seed):
    key = jax.random.key(seed)
    small, large = weights(key, counts, concentration), weights(key, np.pad(counts, (0, 4)), concentration)
    for drawn in (
        small,
        large,
        weights(key, counts, concentration, True),
        widen(pool_empty_weights(small, counts > 0), 9),
    ):
        assert special.logsumexp(drawn) == pytest.approx(0, abs=1e-5)
    np.testing.assert_allclose(large[:5], small[:5], rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(special.logsumexp(large[5:]), small[5], rtol=1e-5, atol=1e-5)


@given(counts, st.sampled_from([1e-60, 1e-6, 0.01, 1.0]), st.integers(0, 99))
def test_rows_are_a_simplex_that_survives_growth(counts, base, seed):
    key = jax.random.key(seed)
    small, large = rows(key, np.append(counts + base, 4 * base)), rows(key, np.pad(counts, (0, 4)) + base)
    assert np.isfinite(small).all()
    assert special.logsumexp(small) == pytest.approx(0, abs=1e-5)
    np.testing.assert_allclose(np.exp(large[:5]), np.exp(small[:5]), atol=1e-4)


def test_rows_are_dirichlet():
    shapes = np.array([0.3, 2.0, 0.7, 1.1])
    drawn = np.exp(np.asarray(rows(KEY, jnp.tile(shapes, (20_000, 1))), float))
    for shape, column in zip(shapes, drawn.T, strict=True):
        assert stats.kstest(column, stats.beta(shape, shapes.sum() - shape).cdf).pvalue > 1e-4


def test_the_mean_number_of_tables():
    size, counts = 4000, np.array([0, 1, 6, 0, 20])
    weight, bias = np.array([1, 1e-40, 0.5, 2, 3]), np.array([0, 0, 2.0, 0, 0])
    tables = np.asarray(draw_tables(KEY, jnp.tile(counts, (size, 1)), jnp.asarray(weight), bias, 30 * size))

    def agrees(bias):
        expected = [(x / (x + e + np.arange(n))).sum() for n, x, e in zip(counts, weight, bias, strict=True)]
        return (np.abs(tables.mean(0) - expected) <= 4.5 * tables.std(0) / size**0.5).all()

    assert agrees(bias)
    assert not agrees(0 * bias)
