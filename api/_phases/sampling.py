"""Running the chains, and keeping only what the results need."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray, Shaped

from gazezoo.inference._phase.chains import run_chains
from gazezoo.inference._phase.kernels import KernelState, PhaseKernel, public_sites
from gazezoo.inference._phase.sweep import Draw
from gazezoo.models import Capacity, Sequences


class Run(NamedTuple):
    draws: list[list[Draw]]
    """For each chain, a fixed number of them, so that memory does not grow with the sweeps."""
    traces: dict[str, Shaped[np.ndarray, "chains sweeps"]]
    """Warm-up included."""
    num_warmup: int
    states: list[KernelState]
    capacity: Capacity


def sample(
    kernel: PhaseKernel,
    keys: Sequence[PRNGKeyArray],
    data: Sequences,
    num_sweeps: int,
    num_warmup: int,
    num_draws: int,
    update: Callable[[int, int], None],
) -> Run:
    stride = max(1, (num_sweeps - num_warmup) // num_draws)
    kept = range(num_sweeps - 1, num_warmup - 1, -stride)[:num_draws]
    draws: list[list[Draw]] = [[] for _ in keys]
    traces: dict[str, np.ndarray] = {}
    chains = run_chains(kernel, keys, data, num_warmup)
    update(0, num_sweeps)
    for sweep in range(num_sweeps):
        states, latest, capacity = next(chains)
        for chain, (state, draw) in enumerate(zip(states, latest, strict=True)):
            for name, value in jax.device_get(public_sites(state.z)).items():
                if name not in traces:
                    traces[name] = np.zeros((len(keys), num_sweeps), value.dtype)
                traces[name][chain, sweep] = value
            if sweep in kept:
                draws[chain].append(draw)
        update(sweep + 1, num_sweeps)
    chains.close()
    return Run(draws, traces, num_warmup, states, capacity)
