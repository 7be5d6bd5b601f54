"""The few numbers that the host needs after every sweep, packed so that they travel as one array."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gazezoo.inference._kernels.state import Failure, KernelState, public_sites
from gazezoo.models import Overflow


class SweepReadout(NamedTuple):
    sites: dict[str, Any]
    overflow: Overflow
    failure: Failure

    @classmethod
    def of(cls, state: KernelState) -> "SweepReadout":
        return cls(public_sites(state.z), state.overflow, state.failure)

    def packed(self) -> Float[Array, "*chains readings"]:
        chains = self.failure.block.shape
        return jnp.concatenate(
            [leaf.astype(float).reshape(*chains, -1) for leaf in jax.tree.leaves(self)], -1
        )

    def unpack(self, table: Float[np.ndarray, "chains readings"]) -> "SweepReadout":
        """SweepReadout with the names and types of these, and an entry for each chain."""
        leaves, structure = jax.tree.flatten(self)
        pieces = np.split(table, np.cumsum([leaf.size for leaf in leaves])[:-1], 1)
        columns = (
            x.reshape(-1, *leaf.shape).astype(leaf.dtype) for x, leaf in zip(pieces, leaves, strict=True)
        )
        readings: SweepReadout = jax.tree.unflatten(structure, columns)
        return readings
