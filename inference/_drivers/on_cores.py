"""Chains on one device, each in a thread of its own.

A small data set is padded to round sizes, so that another of about its size runs the same program. The
padding is that of a mesh's devices. It changes no draw, but for the rounding of sums.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import jax
import numpy as np
from jaxtyping import Array, Float

from gazezoo.inference._drivers.devices import num_cores
from gazezoo.inference._drivers.shards import Shards
from gazezoo.inference._kernels.state import KernelState, SweepReadout, advance
from gazezoo.inference._kernels.sweep import Moves
from gazezoo.models import Capacity, Draw, SequenceModel, Sequences
from gazezoo.models._base.compile import in_this_scope, outermost

_Tree = TypeVar("_Tree", KernelState, Draw)


# Beyond so many steps or words, compiling is a small part of a fit, and padding would cost more.
_LARGEST = 2**15
# A chain of small data makes several sweeps before it waits for the others.
_MOST_SWEEPS, _ITEMS_A_TURN = 16, 2**17


def _swept(
    model: SequenceModel, state: KernelState, data: Sequences, moves: Moves
) -> tuple[KernelState, Draw, Float[Array, " readings"]]:
    new, draw = advance(model, state, data, moves)
    return new, draw, SweepReadout.of(new).packed()


_sweep = outermost(_swept, "moves")


def _num_items(data: Sequences) -> int:
    return max(data.num_steps, *(len(x.values) for x in data.channels.values()))


def _may_round(model: SequenceModel, data: Sequences, moves: Moves) -> bool:
    """Return whether the model has only our states and topics. A user's code gets the data as they are."""
    is_safe = all(part.takes_padding for part in model.parts.values()) and all(x.is_built_in for x in moves)
    is_safe &= all(stream.levels() for stream in model.streams.values())
    return is_safe and _num_items(data) <= _LARGEST


class Rounded:
    """A `model` and its `data` as the sweep is given them, which may be as they were."""

    def __init__(self, model: SequenceModel, data: Sequences, moves: Moves) -> None:
        self._model, self._data = self.model, self.data = model, data
        self._shards = Shards(model, data, 1, rounded=True) if _may_round(model, data, moves) else None
        if self._shards is not None:
            # The model has its own numbers of contexts and groups, whatever these data hold.
            part = replace(jax.tree.map(lambda x: x[0], self._shards.data), num_contexts=1, num_groups=1)
            self.data = jax.device_put(part)
            self.model = replace(model.map_streams(lambda x: x.padded()), phases=model.phases.padded())

    def pad(self, state: KernelState) -> KernelState:
        if self._shards is None:
            return state
        labels = jax.device_put(self._shards.split(state.chain.labels))
        return state._replace(chain=replace(state.chain, labels=labels))

    def crop(self, padded: _Tree) -> _Tree:
        """Return a state or a draw without its padding."""
        if self._shards is None:
            return padded
        labels = padded.chain.labels if isinstance(padded, KernelState) else padded.labels
        labels = jax.device_put(self._shards.join(jax.device_get(labels)))
        if isinstance(padded, KernelState):
            return padded._replace(chain=replace(padded.chain, labels=labels))
        parts = {k: x.cropped(padded.parameters.parts[k], self._data) for k, x in self._model.parts.items()}
        return Draw(replace(padded.parameters, parts=parts), labels)


class OnCores:
    """The chains' states are a list."""

    def __init__(self, model: SequenceModel, data: Sequences, moves: Moves) -> None:
        self._given, self._moves = Rounded(model, data, moves), moves
        self._sweeps_a_turn = max(1, min(_MOST_SWEEPS, _ITEMS_A_TURN // _num_items(data)))
        self._is_compiled = False
        # It starts threads only as there is work for them.
        self._pool = ThreadPoolExecutor(num_cores())

    def place(self, states: list[KernelState]) -> list[KernelState]:
        return list(map(self._given.pad, states))

    def advance(
        self, states: list[KernelState], wanted: int | None = None
    ) -> list[tuple[list[KernelState], list[Draw], Float[np.ndarray, "chains readings"]]]:
        """Return the next few sweeps, and no more than are `wanted`."""
        number = min(wanted or _MOST_SWEEPS, self._sweeps_a_turn) if self._is_compiled else 1

        def run(state: KernelState) -> list[tuple[KernelState, Draw, np.ndarray]]:
            made = []
            for _ in range(number):
                state, draw, readings = _sweep(self._given.model, state, self._given.data, self._moves)
                made.append((state, draw, np.asarray(readings)))
            return made

        # Threads that met a new program together would each compile it.
        is_shared, self._is_compiled = self._is_compiled and len(states) > 1, True
        chains = self._pool.map(in_this_scope(run), states) if is_shared else map(run, states)
        sweeps = (zip(*each, strict=True) for each in zip(*chains, strict=True))
        return [(list(new), list(draws), np.stack(readings)) for new, draws, readings in sweeps]

    def grow(self, states: list[KernelState], capacity: Capacity) -> list[KernelState]:
        self._is_compiled = False
        return [state._replace(chain=self._given.model.grow(state.chain, capacity)) for state in states]

    def collect(self, chains: list[_Tree]) -> list[_Tree]:
        return list(map(self._given.crop, chains))

    def close(self) -> None:
        self._pool.shutdown()
