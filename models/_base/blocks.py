"""Items sorted by segment into blocks of one width, so that sums by segment need no scatter of the items."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, Shaped

from gazezoo.models.toolkit.numerics import count, segment_sum

_NARROWEST, _WIDEST, _FEWEST = 8, 256, 256


def _stable_order(segment: Int[Array, " n"], size: int) -> Int[Array, " n"]:
    """`argsort`. A CPU sorts one array of whole numbers five times as fast as two."""
    number = len(segment)
    if (size + 1) * number > np.iinfo(segment.dtype).max:
        return jnp.argsort(segment, stable=True)
    return lax.sort(segment * number + jnp.arange(number, dtype=segment.dtype), is_stable=False) % number


class Blocks(NamedTuple):
    """A block holds items of one segment, in their order. Each segment's last block ends in padding."""

    item: Int[Array, "blocks width"]
    """The item in each cell. Padding names some other item, so that what is computed there is finite."""
    real: Bool[Array, "blocks width"]
    segment: Int[Array, " blocks"]
    sizes: Int[Array, " size"]

    @classmethod
    def of(cls, segment: Int[Array, " n"], size: int) -> "Blocks":
        """Items of segment `size` are left out. The width ignores `size`, and so no sum changes with it."""
        width = min(max(_NARROWEST, 1 << (len(segment) // _FEWEST).bit_length() >> 1), _WIDEST)
        sizes = count((size,), segment)
        needed = (sizes + width - 1) // width
        (ends, block_ends) = jnp.cumsum(jnp.stack([sizes, needed]), 1)
        block = jnp.arange(len(segment) // width + size)
        owner = (block[:, None] >= block_ends[:-1]).sum(1, dtype=jnp.int32)
        first = (ends - sizes - (block_ends - needed) * width)[owner] + block * width
        rank = first[:, None] + jnp.arange(width)
        item = _stable_order(segment, size).at[rank].get(mode="clip")
        return cls(item, rank < ends[owner, None], owner, sizes)

    def lay_out(self, values: Shaped[Array, "n *rest"]) -> Shaped[Array, "*rest blocks width"]:
        return jnp.moveaxis(values, 0, -1).at[..., self.item].get(mode="promise_in_bounds")

    def put_back(
        self, cells: Shaped[Array, "blocks width"], into: Shaped[Array, " n"]
    ) -> Shaped[Array, " n"]:
        return into.at[jnp.where(self.real, self.item, len(into))].set(cells, mode="drop")

    def spread(self, by_segment: Shaped[Array, " size"]) -> Shaped[Array, "blocks 1"]:
        return by_segment[self.segment, None]

    def sums(self, *terms: Shaped[Array, "blocks width"]) -> Shaped[Array, "size terms"]:
        """Of each term by segment, on this device. The terms must be 0 in the padding.

        One reduction takes them all, because XLA then works them out inside its loop and stores none.
        """

        def add(a: Sequence[Array], b: Sequence[Array]) -> list[Array]:
            return list(map(lax.add, a, b))

        zeros = [np.zeros((), term.dtype) for term in terms]
        by_block = jnp.stack(lax.reduce(list(terms), zeros, add, [1]), -1)
        return segment_sum(by_block, self.segment, len(self.sizes))
