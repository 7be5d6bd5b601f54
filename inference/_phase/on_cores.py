"""Chains on one device, each in a thread of its own."""

from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gazezoo.inference._cores import num_cores
from gazezoo.inference._phase.kernel_state import KernelState, advance
from gazezoo.inference._phase.readout import SweepReadout
from gazezoo.inference._phase.restart import grow
from gazezoo.inference._phase.sweep import Draw, Plan
from gazezoo.models import Capacity, SequenceModel, Sequences

_Tree = TypeVar("_Tree")


@jax.jit
def _table(readings: list[SweepReadout]) -> Float[Array, "chains readings"]:
    return jnp.stack([one.packed() for one in readings])


class OnCores:
    """The chains' states are a list."""

    def __init__(self, data: Sequences, plan: Plan) -> None:
        self._data, self._plan, self._is_compiled = data, plan, False
        # It starts threads only as there is work for them.
        self._pool = ThreadPoolExecutor(num_cores())

    def place(self, states: list[KernelState]) -> list[KernelState]:
        return states

    def advance(
        self, model: SequenceModel, states: list[KernelState]
    ) -> list[tuple[list[KernelState], list[Draw], Float[np.ndarray, "chains readings"]]]:
        """The next sweep, as a list of one."""
        # Threads do not inherit JAX's scoped settings.
        wide, device = bool(jax.enable_x64.value), jax.default_device.value

        def one(state: KernelState) -> tuple[KernelState, Draw]:
            with jax.enable_x64(wide), jax.default_device(device):
                new, draw = advance(model, state, self._data, self._plan)
            new.sweep.block_until_ready()
            return new, draw

        # The first chain goes alone while the sweep compiles.
        results = [] if self._is_compiled and len(states) > 1 else [one(states[0])]
        results += self._pool.map(one, states[len(results) :])
        self._is_compiled = True
        states, draws = map(list, zip(*results, strict=True))
        return [(states, draws, np.asarray(_table(list(map(SweepReadout.of, states)))))]

    def grow(self, states: list[KernelState], capacity: Capacity) -> list[KernelState]:
        self._is_compiled = False
        return [state._replace(chain=grow(state.chain, capacity)) for state in states]

    def collect(self, chains: list[_Tree]) -> list[_Tree]:
        return chains

    def close(self) -> None:
        self._pool.shutdown()
