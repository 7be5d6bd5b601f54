"""Chains that never overflow: a sweep that needs more room is replayed with it."""

import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from gazezoo.inference._phase.kernels import KernelState, PhaseKernel, advance
from gazezoo.inference._phase.sweep import Draw
from gazezoo.models import Capacity, ChainState, Sequences
from gazezoo.models._dirichlet import widen
from gazezoo.models._errors import InputError
from gazezoo.models._phase.variables import SharedStates

_GROWTH = 1.5
_LARGEST_CAPACITY = 1000


def grow(chain: ChainState, capacity: Capacity) -> ChainState:
    """The same state with free slots appended."""
    gaze, words = chain.gaze, chain.words
    if gaze is not None:
        extra = capacity.states - gaze.max_states
        # A free state's centre is redrawn before use, so any valid one will do.
        centres = jax.tree.map(lambda x: jnp.concatenate([x, jnp.repeat(x[-1:], extra, 0)]), gaze.centres)
        gaze = SharedStates(widen(gaze.log_weights, capacity.states), centres, capacity.components)
    words = jax.tree.map(lambda log_weights: widen(log_weights, capacity.topics), words)
    return replace(chain, gaze=gaze, words=words)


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
    kernel: PhaseKernel, keys: Sequence[PRNGKeyArray], data: Sequences, num_warmup: int
) -> Iterator[tuple[list[KernelState], list[Draw], Capacity]]:
    """Yield every chain's state and draw after each sweep, for as long as the caller asks.

    A sweep that raises an overflow flag is discarded and run again from the same states, with the
    same keys and more slots. Draws are keyed by slot, so the result is that of a run which had the
    room from the start. Chains advance in step and share a capacity, and so one compilation.
    """
    capacity = kernel._capacity
    states = [kernel.init(key, num_warmup, None, (data,), {}) for key in keys]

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
                    raise InputError(state.failure.message())
            yield states, [draw for _, draw in results], capacity
