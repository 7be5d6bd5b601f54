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
from gazezoo.inference._phase.rounding import Rounded
from gazezoo.inference._phase.sweep import Draw, Plan
from gazezoo.models import Capacity, SequenceModel, Sequences
from gazezoo.models._compile import compile_ahead, in_this_scope

_Tree = TypeVar("_Tree", KernelState, Draw)


@jax.jit
def _table(readings: list[SweepReadout]) -> Float[Array, "chains readings"]:
    return jnp.stack([one.packed() for one in readings])


class OnCores:
    """The chains' states are a list."""

    def __init__(self, model: SequenceModel, data: Sequences, plan: Plan) -> None:
        self._given, self._plan, self._is_compiled = Rounded(model, data, plan), plan, False
        # It starts threads only as there is work for them.
        self._pool = ThreadPoolExecutor(num_cores())

    def place(self, states: list[KernelState]) -> list[KernelState]:
        return list(map(self._given.pad, states))

    def _sweep(self, state: KernelState) -> tuple[KernelState, Draw]:
        return advance(self._given.model, state, self._given.data, self._plan)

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
        return [state._replace(chain=grow(state.chain, capacity)) for state in states]

    def collect(self, chains: list[_Tree]) -> list[_Tree]:
        return list(map(self._given.crop, chains))

    def close(self) -> None:
        self._pool.shutdown()
