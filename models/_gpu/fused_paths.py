"""The filter and the backward draw of `_paths`, each as one Pallas kernel in which a program walks a lane.

As a scan, every step of time costs several launches. Here the message stays in registers.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton
from jaxtyping import Array, Bool, Float, Int

from gazezoo.models import _gpu as gpu


def _along(time: int, read: Callable[[Array], Any], step: Callable[..., Array], carry: Array) -> None:
    """A loop that reads each turn's inputs a turn ahead, so that it never waits for memory."""

    def turn(at: Array, both: tuple[Array, Any]) -> tuple[Array, Any]:
        ahead = read(jnp.minimum(at + 1, time - 1))
        return step(at, both[0], *both[1]), ahead

    lax.fori_loop(jnp.int32(0), jnp.int32(time), turn, (carry, read(jnp.int32(0))))


def walk(
    likelihood: Float[Array, "lanes time k"],
    table: Float[Array, "regimes k+1 k"],
    is_first: Bool[Array, "lanes time"],
    regime: Int[Array, "lanes time"],
    height: Float[Array, "lanes time"],
    uniform_draw: Float[Array, "lanes time"],
    cap: Float[Array, ""],
    floor: float,
) -> Int[Array, "lanes time"]:
    """Labels, with -1 where a message is not a number. A height and a cap of 0 are no slice."""
    lanes, time, size = likelihood.shape
    dtype, room = likelihood.dtype, max(2, pl.next_power_of_2(size))
    table = jnp.pad(table.astype(dtype), [(0, 0), (0, room - size), (0, room - size)])
    # One number tells both things, since a first step's regime is needed only for the start row.
    into = jnp.where(is_first, ~regime, regime).astype(jnp.int32)
    shared = into, height.astype(dtype), cap.astype(dtype)[None]

    def weigh(weights: Array, height: Array, cap: Array) -> Array:
        return jnp.where(weights >= height, jnp.maximum(weights, cap), 0) + floor

    def row_of(array: Any, lane: Array, at: Array) -> Array:
        slot = jnp.arange(room, dtype=jnp.int32)
        row: Array = triton.load(array.at[lane, at, slot], mask=slot < size, other=0)
        return row

    def forward(likelihood: Any, starts: Any, moves: Any, into: Any, height: Any, cap: Any, out: Any) -> None:
        lane, cap, slot = pl.program_id(0), cap[0], jnp.arange(room, dtype=jnp.int32)

        def advance(at: Array, message: Array, likelihood: Array, into: Array, height: Array) -> Array:
            regime = jnp.where(into < 0, -1 - into, into)
            predicted = (message[:, None] * weigh(moves[regime], height, cap)).sum(0)
            message = likelihood * jnp.where(into < 0, weigh(starts[regime], height, cap), predicted)
            message *= 1 / message.sum()
            triton.store(out.at[lane, at, slot], message, mask=slot < size)
            return message

        def read(at: Array) -> tuple[Array, ...]:
            return row_of(likelihood, lane, at), into[lane, at], height[lane, at]

        _along(time, read, advance, jnp.zeros(room, dtype))

    def backward(
        messages: Any, columns: Any, uniform_draw: Any, into: Any, height: Any, cap: Any, out: Any
    ) -> None:
        lane, cap, slot = pl.program_id(0), cap[0], jnp.arange(room, dtype=jnp.int32)

        def retreat(turn: Array, following: Array, *here: Array) -> Array:
            message, uniform_draw, onward, height = here
            column = weigh(columns[jnp.maximum(onward, 0), jnp.maximum(following, 0)], height, cap)
            weights = message * jnp.where((onward < 0) | (turn == 0), 1, column)
            # A parallel running sum may step up by rounding at a weight of 0.
            running = jnp.where(weights > 0, jnp.cumsum(weights), -1)
            total = running.max()
            label = jnp.where(running >= uniform_draw * total, slot, size).min()
            label = jnp.where(total > 0, label, -1)
            out[lane, time - 1 - turn] = label
            return label

        def read(turn: Array) -> tuple[Array, ...]:
            at, later = time - 1 - turn, jnp.minimum(time - turn, time - 1)
            return row_of(messages, lane, at), uniform_draw[lane, at], into[lane, later], height[lane, later]

        _along(time, read, retreat, jnp.int32(0))

    def call(kernel: Callable[..., None], like: Array, warps: int, *arrays: Array) -> Array:
        result: Array = pl.pallas_call(
            kernel,
            jax.ShapeDtypeStruct(like.shape, like.dtype),
            grid=(lanes,),
            compiler_params=triton.CompilerParams(num_warps=warps, num_stages=1),
            interpret=not gpu.is_present(),
        )(*arrays, *shared)
        return result

    warps = int(np.clip(room * room // 1024, 1, 16))
    messages = call(forward, likelihood, warps, likelihood, table[:, 0], table[:, 1:])
    return call(backward, into, 1, messages, table[:, 1:].mT, uniform_draw.astype(dtype))
