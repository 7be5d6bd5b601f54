"""Float32 sums by segment, as a product with a one-hot matrix that is never stored. A Pallas kernel."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton
from jaxtyping import Array, Float, Int

from gazezoo.models import _gpu as gpu

_ROWS, _TURNS, _COLUMNS, _MOST_SEGMENTS = 128, 4, 16, 128


def by_product(
    values: Float[Array, "n columns"], segment: Int[Array, " n"], size: int
) -> Float[Array, "size columns"]:
    """Each program sums one bucket of rows, for one tile of the result. The buckets are then added."""
    number, width = values.shape
    tile = min(_MOST_SEGMENTS, max(16, pl.next_power_of_2(size)))
    turns = _TURNS * pl.cdiv(size, tile)
    grid = pl.cdiv(number, turns * _ROWS), pl.cdiv(size, tile), pl.cdiv(width, _COLUMNS)

    def kernel(values: Any, segment: Any, sums: Any) -> None:
        bucket, down, across = map(pl.program_id, range(3))
        own = down * tile + jnp.arange(tile, dtype=jnp.int32)
        column = across * _COLUMNS + jnp.arange(_COLUMNS, dtype=jnp.int32)

        def add(turn: Array, total: Array) -> Array:
            row = (bucket * turns + turn) * _ROWS + jnp.arange(_ROWS, dtype=jnp.int32)
            label = triton.load(segment.at[row], mask=row < number, other=size)
            wanted = (column < width)[None, :] & (row < number)[:, None]
            left = triton.load(values.at[column[None, :], row[:, None]], mask=wanted, other=0)
            left = jnp.where((label < size)[:, None], left, 0)
            one_hot = (own[:, None] == label[None, :]).astype(jnp.float32).astype(jnp.bfloat16)
            # Tensor cores take 8 bits of a number at a time, and three such pieces hold a float32 exactly.
            for _ in range(3):
                piece = left.astype(jnp.bfloat16)
                total += jnp.dot(one_hot, piece, precision="default", preferred_element_type=jnp.float32)
                left -= piece.astype(jnp.float32)
            return total

        total = lax.fori_loop(jnp.int32(0), jnp.int32(turns), add, jnp.zeros((tile, _COLUMNS), jnp.float32))
        inside = (own < size)[:, None] & (column < width)[None, :]
        triton.store(sums.at[bucket, own[:, None], column[None, :]], total, mask=inside)

    buckets: Array = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((grid[0], size, width), jnp.float32),
        grid=grid,
        compiler_params=triton.CompilerParams(num_warps=2 if tile <= 32 else 4, num_stages=2),
        interpret=not gpu.is_present(),
        name="segment_sum",
    )(values.T, segment.astype(jnp.int32))
    return buckets.sum(0)
