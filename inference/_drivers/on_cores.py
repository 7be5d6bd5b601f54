"""Chains on one device, each in a thread of its own."""

from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gazezoo.inference._drivers.cores import num_cores
from gazezoo.inference._drivers.readout import SweepReadout
from gazezoo.inference._drivers.rounding import Rounded
from gazezoo.inference._kernels.state import KernelState, advance
from gazezoo.inference._kernels.sweep import Moves
from gazezoo.models import Capacity, SequenceModel, Sequences
from gazezoo.models._base.compile import compile_ahead, in_this_scope
from gazezoo.models._variables import Draw

_Tree = TypeVar("_Tree", KernelState, Draw)


@jax.jit
def _table(readings: list[SweepReadout]) -> Float[Array, "chains readings"]:
    return jnp.stack([one.packed() for one in readings])


class OnCores:
    """The chains' states are a list."""

    def __init__(self, model: SequenceModel, data: Sequences, moves: Moves) -> None:
        self._given, self._moves, self._is_compiled = Rounded(model, data, moves), moves, False
        # It starts threads only as there is work for them.
        self._pool = ThreadPoolExecutor(num_cores())

    def place(self, states: list[KernelState]) -> list[KernelState]:
        return list(map(self._given.pad, states))

    def _sweep(self, state: KernelState) -> tuple[KernelState, Draw]:
        return advance(self._given.model, state, self._given.data, self._moves)

    def advance(
        self, states: list[KernelState]
    ) -> list[tuple[list[KernelState], list[Draw], Float[np.ndarray, "chains readings"]]]:
        """The next sweep, as a list of one."""
        if not self._is_compiled:
            compile_ahead(lambda: self._sweep(states[0]))
            self._is_compiled = True

        def one(state: KernelState) -> tuple[KernelState, Draw]:
            new, draw = self._sweep(state)
            new.sweep.block_until_ready()
            return new, draw

        results = self._pool.map(in_this_scope(one), states) if len(states) > 1 else map(one, states)
        states, draws = map(list, zip(*results, strict=True))
        return [(states, draws, np.asarray(_table(list(map(SweepReadout.of, states)))))]

    def grow(self, states: list[KernelState], capacity: Capacity) -> list[KernelState]:
        self._is_compiled = False
        return [state._replace(chain=self._given.model.grow(state.chain, capacity)) for state in states]

    def collect(self, chains: list[_Tree]) -> list[_Tree]:
        return list(map(self._given.crop, chains))

    def close(self) -> None:
        self._pool.shutdown()
