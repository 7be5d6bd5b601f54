"""Running a NumPyro kernel from the state that its `init` gave."""

from typing import Any

import jax
from numpyro.infer.mcmc import MCMCKernel

from gazezoo.inference._kernels.state import KernelState
from gazezoo.inference.testing._harness import Events


def run(
    kernel: MCMCKernel, state: Any, args: tuple[Any, ...], kwargs: dict[str, Any], steps: int
) -> tuple[Any, Events]:
    """The last state, and what a kernel of ours within it has counted."""
    state = jax.lax.fori_loop(0, steps, lambda _, state: kernel.sample(state, args, kwargs), state)
    for own in jax.tree.leaves(state, lambda node: isinstance(node, KernelState)):
        if isinstance(own, KernelState):
            return state, Events(own.proposed, own.accepted, own.overflow.anywhere(), own.failure.block >= 0)
    return state, Events({}, {}, False, False)
