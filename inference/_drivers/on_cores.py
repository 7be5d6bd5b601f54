"""Chains on one device, each in a thread of its own.

A small data set is padded to round sizes, so that another of about its size runs the same program. The
padding is that of a mesh's devices. It changes no draw, but for the rounding of sums.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from gazezoo.inference._drivers.devices import num_cores
from gazezoo.inference._drivers.packing import Held, Packed
from gazezoo.inference._drivers.shards import Shards
from gazezoo.inference._kernels.state import KernelState, advance
from gazezoo.inference._kernels.sweep import Moves
from gazezoo.models import Draw, SequenceModel, Sequences
from gazezoo.models._base.compile import in_this_scope, outermost
from gazezoo.models.toolkit.metropolis import take

# Beyond so many steps or words, compiling is a small part of a fit, and padding would cost more.
_LARGEST = 2**15
# A call costs as much as several small sweeps. So it makes so many, or as many as fill these bytes.
_MOST_SWEEPS, _BYTES_A_CALL = 16, 2**23


def _swept(model: SequenceModel, state: KernelState, data: Sequences, wanted: int, moves: Moves) -> Packed:
    """Return a row for each sweep's state and draw. Rows beyond the `wanted` ones are blank."""

    @jax.jit
    def once(state: KernelState) -> tuple[KernelState, Packed]:
        new, draw = advance(model, state.with_key(), data, moves)
        new = new.with_key_data()
        return new, Packed.of((new, draw))

    def record(sweep: Array, carry: tuple[KernelState, Packed]) -> tuple[KernelState, Packed]:
        new, made = once(carry[0])
        write = partial(lax.dynamic_update_index_in_dim, index=sweep, axis=0, allow_negative_indices=False)
        return new, jax.tree.map(write, carry[1], made)

    row = once.eval_shape(state)[1]
    fitting = _BYTES_A_CALL // sum(x.size * x.dtype.itemsize for x in row.flat.values())
    most = max(1, min(_MOST_SWEEPS, fitting))
    blank = jax.tree.map(lambda x: jnp.zeros((most, *x.shape), x.dtype), row)
    rows: Packed = lax.fori_loop(0, jnp.minimum(wanted, most), record, (state, blank))[1]
    return rows


_sweep = outermost(_swept, "moves")


def _may_round(model: SequenceModel, data: Sequences, moves: Moves) -> bool:
    """Return whether the model has only our states and topics. A user's code gets the data as they are."""
    is_safe = all(part.takes_padding for part in model.parts.values()) and all(x.is_built_in for x in moves)
    is_safe &= all(stream.levels() for stream in model.streams.values())
    return is_safe and max(data.num_steps, *(len(x.values) for x in data.channels.values())) <= _LARGEST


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
        return state._replace(chain=replace(state.chain, labels=self._shards.split(state.chain.labels)))

    def crop(self, padded: Any) -> Any:
        """Return a state or a draw without its padding."""
        if self._shards is None:
            return padded
        if isinstance(padded, KernelState):
            labels = self._shards.join(padded.chain.labels)
            return padded._replace(chain=replace(padded.chain, labels=labels))
        parts = {k: x.cropped(padded.parameters.parts[k], self._data) for k, x in self._model.parts.items()}
        return Draw(replace(padded.parameters, parts=parts), self._shards.join(padded.labels))


class OnCores:
    """Between calls, the chains' states are on the host."""

    def __init__(self, model: SequenceModel, data: Sequences, moves: Moves) -> None:
        self._given, self._moves = Rounded(model, data, moves), moves
        self._is_compiled = False
        # It starts threads only as there is work for them.
        self._pool = ThreadPoolExecutor(num_cores())

    def place(self, states: list[KernelState]) -> Held:
        """Return the states as `advance` takes them. Their capacity may be new."""
        self._is_compiled = False
        return partial(list, [self._given.pad(jax.device_get(state.with_key_data())) for state in states])

    def advance(self, chains: Held, wanted: int | None = None) -> list[tuple[Held, Held, Any]]:
        """Return the states, draws and readout of the next few sweeps, and no more than are `wanted`."""
        states, number = chains(), (wanted or _MOST_SWEEPS) if self._is_compiled else 1

        def run(state: KernelState) -> Any:
            return _sweep(self._given.model, state, self._given.data, number, self._moves).unpacked()

        # Threads that met a new program together would each compile it.
        is_shared, self._is_compiled = self._is_compiled and len(states) > 1, True
        made = self._pool.map(in_this_scope(run), states) if is_shared else map(run, states)
        new, draws = zip(*made, strict=True)
        read = jax.tree.map(lambda *x: np.stack(x, 1), *(state.readout() for state in new))
        rows = range(min(number, len(new[0].sweep)))
        return [(partial(take, new, at), partial(take, draws, at), take(read, at)) for at in rows]

    def collect(self, held: Held) -> list[Any]:
        """Return each chain's state or draw on the host, as a copy that keeps no other sweep alive."""
        return [jax.tree.map(np.array, self._given.crop(one)) for one in held()]

    def close(self) -> None:
        self._pool.shutdown()
