"""Sums by segment that repeat to the last digit, and counts that do not queue.

A GPU scatters by atomic updates. Floats are then added in a new order each time, and all the updates of
one cell wait for each other.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Shaped

from gazezoo.models import _gpu as gpu

_MOST_COPIES, _CELLS_OF_COPIES = 256, 2**16
_MOST_COMPARED = 4096


def _in_copies(segment: Int[Array, " n"], size: int) -> tuple[Int[Array, " n"], int]:
    """Neighbours go to different copies of the cells. A segment beyond `size` stays beyond them all."""
    copies = max(1, min(_MOST_COPIES, _CELLS_OF_COPIES // size, len(segment) // 256))
    copy = jnp.arange(len(segment), dtype=segment.dtype) % copies
    return jnp.where((segment >= 0) & (segment < size), copy * size + segment, -1), copies


def count(segment: Int[Array, " n"], size: int) -> Int[Array, " size"]:
    cell, copies = _in_copies(segment, size)
    counts = jax.ops.segment_sum(jnp.ones(len(cell), jnp.int32), cell, copies * size)
    return counts.reshape(copies, size).sum(0, dtype=jnp.int32)


def segment_min(values: Shaped[Array, " n"], segment: Int[Array, " n"], size: int) -> Shaped[Array, " size"]:
    cell, copies = _in_copies(segment, size)
    return jax.ops.segment_min(values, cell, copies * size).reshape(copies, size).min(0)


def _by_comparison(values: Float[Array, "n columns"], segment: Int[Array, " n"], size: int) -> Array:
    """Every value is offered to every segment, in one fused reduction.

    It has a single output. With one for each column, it can need more shared memory than a GPU has.
    """
    values, segment = lax.optimization_barrier((values, segment))
    is_own = segment[:, None, None] == jnp.arange(size)
    return jnp.where(is_own, values[..., None], 0).sum(0).T


def _by_runs(values: Float[Array, "n columns"], segment: Int[Array, " n"], size: int) -> Array:
    """For sorted segments. Sums reach twice as far each turn, until a run's first row holds all of it."""
    row = jnp.arange(len(segment))

    def continues(reach: Array) -> Array:
        return (row + reach < len(row)) & (segment[row + reach] == segment)

    def double(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        reach, sums = carry
        return 2 * reach, sums + jnp.where(continues(reach)[:, None], sums[row + reach], 0)

    _, sums = lax.while_loop(lambda carry: continues(carry[0]).any(), double, (jnp.int32(1), values))
    opens = ((row == 0) | (segment != jnp.roll(segment, 1))) & (segment >= 0)
    blank = jnp.zeros((size, values.shape[1]), values.dtype)
    return blank.at[jnp.where(opens, segment, size)].set(sums, mode="drop")


@partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def segment_sum(
    values: Float[Array, "n ..."], segment: Int[Array, " n"], size: int, is_sorted: bool
) -> Float[Array, "size ..."]:
    shape = size, *values.shape[1:]
    if not values.size:
        return jnp.zeros(shape, values.dtype)
    table = values.reshape(len(values), math.prod(shape[1:]))
    if is_sorted:
        sums = _by_runs(table, segment, size)
    elif size > _MOST_COMPARED:
        order = jnp.argsort(segment, stable=True)
        sums = _by_runs(table[order], segment[order], size)
    elif values.dtype == jnp.float32 and gpu.can_fuse():
        from gazezoo.models._gpu.fused_sums import by_product

        sums = by_product(table, segment, size)
    else:
        sums = _by_comparison(table, segment, size)
    return sums.reshape(shape)


@segment_sum.defjvp
def _tangent(
    size: int, is_sorted: bool, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    """Reversed, this scatter is a gather, so gradients repeat too."""
    return segment_sum(*primals, size, is_sorted), jax.ops.segment_sum(tangents[0], primals[1], size)
