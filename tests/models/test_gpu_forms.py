"""The forms for a GPU equal the plain ones. Without a GPU, Pallas kernels run in its interpreter."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gazezoo.models._messages import Evidence, Slice
from gazezoo.models._numerics import add_at, count, segment_min, segment_sum
from gazezoo.models._paths import sample_paths
from gazezoo.models._timeline import Timeline
from support.gpu import gpu_forms

KEY = jax.random.key(0)


def scattered(size, number=1300):
    """Some values lie in no segment, and they are not numbers."""
    rng = np.random.default_rng(0)
    segment = rng.integers(size + 2, size=number, dtype=np.int32)
    values = np.where(segment[:, None, None] < size, 500 + rng.normal(size=(number, 3, 6)), np.nan)
    exact = np.zeros((size + 2, 3, 6))
    np.add.at(exact, segment, values.astype(np.float32))
    return values.astype(np.float32), segment, exact[:size]


@pytest.mark.parametrize(("size", "fused"), [(5, True), (150, True), (5, False), (5000, False)])
def test_sums_keep_the_digits_of_float32(size, fused):
    values, segment, exact = scattered(size)
    with gpu_forms(fused):
        np.testing.assert_allclose(
            jax.jit(lambda *x: segment_sum(*x, size))(values, segment), exact, rtol=1e-6
        )


def test_sorted_sums_and_their_gradient():
    values, segment, exact = scattered(40)
    order = np.argsort(segment)

    def add(values):
        return add_at(jnp.ones((40, 3, 6)), jnp.asarray(segment[order]), values, is_sorted=True)

    with gpu_forms():
        total, pull = jax.vjp(add, values[order])
        np.testing.assert_allclose(total, 1 + exact, rtol=1e-6)
        (gradient,) = pull(jnp.broadcast_to(jnp.arange(40.0)[:, None, None], total.shape))
    np.testing.assert_array_equal(gradient[:, 0, 0], np.where(segment < 40, segment, 0)[order])


def test_counts_and_minima():
    values, segment, _ = scattered(7)
    with gpu_forms():
        np.testing.assert_array_equal(count((7,), segment - 1), np.bincount(segment)[1:8])
        lowest = segment_min(values[:, 0, 0], segment, 7)
    np.testing.assert_array_equal(lowest, [values[segment == one, 0, 0].min() for one in range(7)])


@pytest.mark.parametrize(
    ("size", "regimes", "sliced"), [(1, 1, False), (3, 1, False), (5, 3, True), (40, 6, True)]
)
def test_the_fused_kernels_draw_the_same_paths(size, regimes, sliced):
    rng, timeline = np.random.default_rng(0), Timeline.of(np.array([70, 1, 30, 12, 45, 0, 20]))
    table = np.log(rng.dirichlet(np.ones(size), (regimes, size + 1)))
    with jax.enable_x64():
        cut = Slice(jnp.log(rng.random(timeline.size) / 3 / size), jnp.log(0.5 / size)) if sliced else None
        evidence = Evidence.by_label(jnp.asarray(rng.normal(size=(size, timeline.size))))
        regime = jnp.asarray(rng.integers(regimes, size=timeline.size), jnp.int32)

        def draw():
            return jax.vmap(lambda key: sample_paths(key, timeline, evidence, table, regime, cut))(
                jax.random.split(KEY)
            )

        plain = jax.jit(lambda: draw())()
        with gpu_forms():
            assert "pallas_call" in str(jax.make_jaxpr(lambda: draw())())
            np.testing.assert_array_equal(jax.jit(lambda: draw())(), plain)


@pytest.mark.parametrize("row", [[0, np.nan], [np.inf, 0], [-np.inf, -np.inf]])
def test_broken_evidence_marks_its_step_and_no_other_sequence(row):
    evidence, timeline = jnp.zeros((9, 2)).at[4].set(jnp.array(row)), Timeline.of(np.full(3, 3), width=1)
    with gpu_forms():
        paths = np.asarray(jax.jit(lambda x: sample_paths(KEY, timeline, x, jnp.zeros((3, 2))))(evidence))
    assert paths[4] == -1
    assert (paths[[0, 1, 2, 6, 7, 8]] >= 0).all()
