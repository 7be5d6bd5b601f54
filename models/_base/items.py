"""Sums over items that may be spread over devices. Nothing else in a sweep crosses between them."""

from collections.abc import Callable
from functools import reduce
from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Shaped

from gazezoo.models.toolkit.numerics import any_of, computed_once, count, running_sum, segment_sum

_Tree = TypeVar("_Tree")


class Items(eqx.Module):
    """The steps of a data set, or the items or words of a channel. Sum over them only through this.

    Attributes:
        size: No fewer than there are on all devices together.
        real: False for the padding, which gives arrays a shape that others share.
        axis: The mesh axis that they are spread over.
        first: How many are on earlier devices.
    """

    size: int = eqx.field(static=True)
    real: Bool[Array, " n"] | None = None
    axis: str | None = eqx.field(static=True, default=None)
    first: Int[Array, ""] | None = None

    def only_real(self, values: Shaped[Array, "n ..."], otherwise: float) -> Shaped[Array, "n ..."]:
        """Return the values, with `otherwise` at the padding."""
        if self.real is None:
            return values
        return jnp.where(jnp.expand_dims(self.real, range(1, values.ndim)), values, otherwise)

    def total(self, part: Array) -> Array:
        """Return the sum of every device's part."""
        return part if self.axis is None else lax.psum(part, self.axis)

    def count(self, shape: tuple[int, ...], *indices: Int[Array, " n"]) -> Int[Array, "..."]:
        """Return how often the indices name each cell. A first index that is too high drops out."""
        later = (self.only_real(index, 0) for index in indices[1:])
        return self.total(count(shape, self.only_real(indices[0], shape[0]), *later))

    def sum(self, values: Shaped[Array, " n"]) -> Shaped[Array, ""]:
        return self.total(self.only_real(values, 0).sum())

    def any(self, flags: Bool[Array, " n"]) -> Bool[Array, ""]:
        return self.total(any_of(self.only_real(flags, False)).astype(jnp.int32)) > 0

    def segment_sum(self, values: Shaped[Array, "n ..."], segment: Int[Array, " n"], size: int) -> Array:
        return self.total(segment_sum(values, self.only_real(segment, size), size))

    def segment_min(self, values: Shaped[Array, " n"], segment: Int[Array, " n"], size: int) -> Array:
        part = jax.ops.segment_min(values, self.only_real(segment, size), size)
        return part if self.axis is None else lax.pmin(part, self.axis)

    def pick(
        self, values: Shaped[Array, "n ..."], marked: Bool[Array, " n"], segment: Int[Array, " n"], size: int
    ) -> Shaped[Array, "size ..."]:
        """The value of the one marked item of each segment, or 0 where there is none."""
        place = jax.ops.segment_max(jnp.arange(len(values)), jnp.where(marked, segment, size), size)
        return self.total(values.at[jnp.where(place < 0, len(values), place)].get(mode="fill", fill_value=0))

    def choose(self, uniform_draw: Float[Array, ""], among: Bool[Array, " n"]) -> Bool[Array, " n"]:
        """Marks one of these items at random, the same however they are spread."""
        among = self.only_real(among, False)
        rank = running_sum(computed_once(among))  # Or XLA would sum constant flags while it compiles.
        total = self.total(rank[-1])
        if self.axis is not None:
            sizes = lax.all_gather(rank[-1], self.axis)
            rank += (jnp.cumsum(sizes) - sizes)[lax.axis_index(self.axis)]
        return among & (rank == jnp.minimum((uniform_draw * total).astype(int) + 1, total))

    def merge(self, part: _Tree, combine: Callable[[_Tree, _Tree], _Tree]) -> _Tree:
        """Combine every device's part, in the same order on all."""
        if self.axis is None:
            return part
        parts = lax.all_gather(part, self.axis)
        each = (jax.tree.map(lambda x, i=i: x[i], parts) for i in range(lax.axis_size(self.axis)))
        merged: _Tree = reduce(combine, each)
        return merged
