"""Chains that never overflow: a sweep that needs more room is replayed with it."""

import math
import os
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import NamedTuple

import jax
from jaxtyping import Array, Int, PRNGKeyArray, UInt32

from gazezoo.inference._phase.kernel_state import KernelState, advance
from gazezoo.inference._phase.kernels import PhaseKernel
from gazezoo.inference._phase.restart import capacity_of, grow
from gazezoo.inference._phase.sweep import Draw
from gazezoo.models import Capacity, ChainState, Sequences
from gazezoo.models._errors import InputError

_GROWTH = 1.5
_LARGEST_CAPACITY = 1000


class Progress(NamedTuple):
    """The part of a `KernelState` that a chain needs in order to go on."""

    chain: ChainState
    proposed: dict[str, Int[Array, ""]]
    accepted: dict[str, Int[Array, ""]]
    sweep: Int[Array, ""]
    held_sweeps: Int[Array, ""]
    key_data: UInt32[Array, "2"]

    @classmethod
    def of(cls, state: KernelState) -> "Progress":
        counters = state.proposed, state.accepted, state.sweep, state.held_sweeps
        return cls(state.chain, *counters, jax.random.key_data(state.rng_key))


def _enlarged(capacity: Capacity, axes: set[str]) -> Capacity:
    sizes = {
        axis: math.ceil(size * _GROWTH) if axis in axes else size for axis, size in asdict(capacity).items()
    }
    for axis in axes:
        if sizes[axis] > _LARGEST_CAPACITY:
            raise InputError(
                f"The sampler needs room for more than {getattr(capacity, axis)} {axis}. "
                f"Lower {axis[:-1]}_concentration, or use the blocked sampler, whose size is fixed."
            )
    return Capacity(**sizes)


def run_chains(
    kernel: PhaseKernel,
    keys: Sequence[PRNGKeyArray],
    data: Sequences,
    num_warmup: int,
    earlier: Sequence[Progress] = (),
) -> Generator[tuple[list[KernelState], list[Draw], Capacity], None, None]:
    """Yield every chain's state and draw after each sweep, for as long as the caller asks.

    A sweep that raises an overflow flag is discarded and run again from the same states, with the
    same keys and more slots. Draws are keyed by slot, so the result is that of a run which had the
    room from the start. Chains advance in step and share a capacity, and so one compilation.
    With the `earlier` progress of each, they go on as if they had never stopped.
    """
    capacity = capacity_of(earlier[0].chain, kernel._capacity) if earlier else kernel._capacity
    chains = [jax.device_put(one.chain) for one in earlier] or [None] * len(keys)
    states = [
        kernel.init(key, num_warmup, chain, (data,), {}) for key, chain in zip(keys, chains, strict=True)
    ]
    for index, progress in enumerate(earlier):
        saved = jax.device_put(progress._asdict())
        key = jax.random.wrap_key_data(saved.pop("key_data"), impl="threefry2x32")
        states[index] = states[index]._replace(rng_key=key, **saved)

    # Threads do not inherit JAX's scoped settings.
    wide, device = bool(jax.enable_x64.value), jax.default_device.value

    def one(state: KernelState) -> tuple[KernelState, Draw]:
        with jax.enable_x64(wide), jax.default_device(device):
            result: tuple[KernelState, Draw] = jax.block_until_ready(
                advance(kernel._model, state, data, kernel._plan)
            )
        return result

    with ThreadPoolExecutor(min(len(keys), os.cpu_count() or 1)) as pool:
        compiled = False
        while True:
            # The first chain goes alone while the sweep compiles.
            results = [] if compiled else [one(states[0])]
            results += pool.map(one, states[len(results) :])
            full = {axis for new, _ in results for axis, raised in new.overflow._asdict().items() if raised}
            compiled = not full
            if full:
                capacity = _enlarged(capacity, full)
                states = [state._replace(chain=grow(state.chain, capacity)) for state in states]
                continue
            states = [new for new, _ in results]
            for state in states:
                if int(state.failure.block) >= 0:
                    raise InputError(state.failure.message(kernel._plan))
            yield states, [draw for _, draw in results], capacity
