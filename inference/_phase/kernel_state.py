"""What a kernel carries from sweep to sweep, and the compiled functions that begin and advance it."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from gazezoo.inference._metropolis import choose
from gazezoo.inference._phase.start import Start, initial_state
from gazezoo.inference._phase.start_parts import with_starting_parts
from gazezoo.inference._phase.sweep import Draw, Plan, SweepInfo, WarmUp, make_move, sweep
from gazezoo.models import Capacity, ChainState, SequenceModel, Sequences
from gazezoo.models._compile import compiled
from gazezoo.models._errors import GazezooWarning
from gazezoo.models._phase.sites import part_variables
from gazezoo.models._phase.variables import Overflow, count_in_use
from gazezoo.models._random import subkey

# NumPyro shows a kernel's `postprocess_fn` the sample field alone, so the flags travel in it.
_TROUBLE = "_trouble"


class Failure(NamedTuple):
    """The first sweep, from 1, in which arithmetic failed, and the block. -1 until then."""

    sweep: Int[Array, ""]
    block: Int[Array, ""]

    def message(self, plan: Plan | None = None) -> str:
        return (
            f"The {(plan or Plan()).stages[int(self.block)]} block gave a value that is not finite in sweep "
            f"{int(self.sweep)}. Look for extreme priors, or gaze features far from the priors' scale."
        )


class KernelState(NamedTuple):
    z: dict[str, Any]
    """The sites: `log_density`, the numbers of states, components and topics, and what is learned."""
    chain: ChainState
    overflow: Overflow
    """After warm-up, a flag that is raised stays up."""
    failure: Failure
    proposed: dict[str, Int[Array, ""]]
    """Running totals for each Metropolis block."""
    accepted: dict[str, Int[Array, ""]]
    sweep: Int[Array, ""]
    """How many sweeps are done."""
    held_sweeps: Int[Array, ""]
    lenient_sweeps: Int[Array, ""]
    """Over so many, the leniency towards merges of states falls from 1 to 0."""
    num_warmup: Int[Array, ""]
    rng_key: PRNGKeyArray
    """Not yet used."""


def _sites(
    model: SequenceModel, chain: ChainState, data: Sequences, overflow: Overflow, failure: Failure
) -> dict[str, Any]:
    log_density = model.log_joint(replace(chain, finite=False), data, weights=False)
    return {
        "log_density": log_density,
        **count_in_use(chain, data),
        **chain.concentrations,
        **part_variables(chain),
        _TROUBLE: (overflow, failure),
    }


@compiled("start", "capacity", "plan")
def begin(
    key: PRNGKeyArray,
    model: SequenceModel,
    data: Sequences,
    chain: ChainState | None,
    held_sweeps: int,
    num_warmup: int,
    start: Start,
    capacity: Capacity,
    plan: Plan,
) -> KernelState:
    if chain is None:
        chain = initial_state(subkey(key, "start"), model, data, start, capacity, plan.finite)
        chain = with_starting_parts(subkey(key, "parts"), chain, model, data, start.phases_by != "random")
    overflow, failure = Overflow.of(), Failure(jnp.int32(-1), jnp.int32(-1))
    # The log density is first collected after a sweep.
    sites = _sites(model, chain, data, overflow, failure) | {"log_density": jnp.zeros(())}
    totals = dict.fromkeys(plan.metropolis_stages, jnp.int32(0))
    lenient_sweeps = jnp.int32(jnp.minimum(2 * held_sweeps, num_warmup))
    counters = jnp.int32(0), jnp.int32(held_sweeps), lenient_sweeps, jnp.int32(num_warmup)
    return KernelState(sites, chain, overflow, failure, totals, totals, *counters, key)


@compiled()
def _opening(
    key: PRNGKeyArray, done: Int[Array, ""], held_sweeps: Int[Array, ""], lenient_sweeps: Int[Array, ""]
) -> tuple[PRNGKeyArray, PRNGKeyArray, WarmUp]:
    now, later = jax.random.split(key)
    leniency = jnp.where(done < lenient_sweeps, 1 - done / lenient_sweeps, 0)
    return now, later, WarmUp(done < held_sweeps, leniency)


_make_move = compiled("move")(make_move)


def advance(
    model: SequenceModel, state: KernelState, data: Sequences, plan: Plan
) -> tuple[KernelState, Draw]:
    """One sweep. Each move is a program of its own, so that they can compile side by side."""
    key, next_key, warm_up = _opening(state.rng_key, state.sweep, state.held_sweeps, state.lenient_sweeps)
    chain, info = sweep(key, model, state.chain, data, plan, warm_up, _make_move)
    after = state._replace(z={}, chain=chain, rng_key=next_key)
    return _closing(model, after, data, info, plan), info.draw


@compiled("plan")
def _closing(
    model: SequenceModel, state: KernelState, data: Sequences, info: SweepInfo, plan: Plan
) -> KernelState:
    chain, done = state.chain, state.sweep + 1
    # An overflow in warm-up only changes where the sampling starts.
    overflow = choose(state.sweep > state.num_warmup, state.overflow.union(info.overflow), info.overflow)
    block = info.failed_stage(plan)
    failure = choose((state.failure.block < 0) & (block >= 0), Failure(done, block), state.failure)
    moves = {name: info.moves[name] for name in plan.metropolis_stages if name in info.moves}
    return state._replace(
        z=_sites(model, chain, data, overflow, failure),
        overflow=overflow,
        failure=failure,
        proposed=state.proposed
        | {name: state.proposed[name] + move.proposed for name, move in moves.items()},
        accepted=state.accepted
        | {name: state.accepted[name] + move.accepted for name, move in moves.items()},
        sweep=done,
    )


def public_sites(sites: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in sites.items() if name != _TROUBLE}


def _warn(plan: Plan, overflow: Overflow, failure: Failure, counts: Bool[Array, ""]) -> None:
    for axis, raised in overflow._asdict().items():
        if np.any(raised & counts):
            warnings.warn(
                f"The sampler ran out of room for {axis}, so THESE DRAWS ARE NOT FROM THE MODEL'S POSTERIOR. "
                f"Give it a larger capacity=Capacity({axis}=...), or use run_chains or gazezoo.fit, "
                "which grow it by themselves.",
                GazezooWarning,
                stacklevel=1,
            )
    if failure.block >= 0:
        warnings.warn(failure.message(plan), GazezooWarning, stacklevel=1)


@partial(jax.jit, static_argnames="plan")
def report_trouble(
    plan: Plan, sites: dict[str, Any], counts: Bool[Array, ""] | bool = True
) -> dict[str, Any]:
    """Warn from outside the sweep, which itself never calls the host. An overflow `counts` after warm-up."""
    overflow, failure = sites[_TROUBLE]
    troubled = (jnp.stack(overflow).any() & counts) | (failure.block >= 0)
    lax.cond(
        troubled, lambda: jax.debug.callback(partial(_warn, plan), overflow, failure, counts), lambda: None
    )
    return public_sites(sites)
