"""Items sorted into blocks give what they give in their own order."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gazezoo.models._base.blocks import Blocks, _stable_order


@pytest.mark.parametrize(("number", "size"), [(1, 1), (7, 12), (64, 1), (1000, 5), (70_000, 30)])
def test_every_item_has_one_cell_in_a_block_of_its_segment(number, size):
    rng = np.random.default_rng(0)
    segment = rng.choice([*rng.integers(size, size=size), size], number).astype(np.int32)
    segment[0] = size - 1
    values, blocks = rng.integers(1, 9, number), jax.jit(Blocks.of, static_argnums=1)(segment, size)
    item, real, kept = np.asarray(blocks.item), np.asarray(blocks.real), segment < size
    np.testing.assert_array_equal(item[real], np.argsort(segment, stable=True)[: kept.sum()])
    assert (segment[item] == blocks.segment[:, None])[real].all()
    cells = jnp.where(real, blocks.lay_out(jnp.asarray(values)), 0)
    np.testing.assert_array_equal(blocks.sums(cells)[:, 0], np.bincount(segment, values)[:size])
    np.testing.assert_array_equal(blocks.put_back(cells, jnp.zeros(number, int)), values * kept)


def test_more_segments_than_one_key_can_hold():
    segment = np.random.default_rng(0).integers(2**22, size=1000).astype(np.int32)
    np.testing.assert_array_equal(
        _stable_order(jnp.asarray(segment), 2**22), np.argsort(segment, stable=True)
    )


def test_more_room_changes_no_digit_of_a_sum():
    rng = np.random.default_rng(0)
    segment, values = jnp.asarray(rng.integers(5, size=5000)), jnp.asarray(rng.normal(size=5000))

    def sums(size):
        blocks = Blocks.of(segment, size)
        return blocks.sums(jnp.where(blocks.real, blocks.lay_out(values), 0))[:5]

    np.testing.assert_array_equal(sums(5), sums(48))
