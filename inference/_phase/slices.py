"""The beam sampler's slices. The weak limit has none."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from gazezoo.models._items import Items
from gazezoo.models._messages import Slice


def slice_under(
    every: Items, current: Float[Array, " n"], uniform_draw: Float[Array, " n"], cap: float
) -> Slice | None:
    """The weak limit, with a cap of 0, has none."""
    return Slice.under(every.only_real(current, 0), every.only_real(uniform_draw, 1), cap) if cap else None


def weigh(cut: Slice | None, log_weights: Array) -> Array:
    return log_weights if cut is None else cut.weigh(log_weights)


def overflows(every: Items, cut: Slice | None, log_rest: Array) -> Bool[Array, ""]:
    return jnp.array(False) if cut is None else every.any(cut.reaches(log_rest))
