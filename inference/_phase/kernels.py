"""The four samplers, as NumPyro kernels."""

import warnings
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray
from numpyro.distributions import Gamma
from numpyro.infer.mcmc import MCMCKernel
from numpyro.util import is_prng_key

from gazezoo.inference._metropolis import choose
from gazezoo.inference._phase.concentrations import STICK_BREAKING
from gazezoo.inference._phase.restart import adopt
from gazezoo.inference._phase.split_merge import check_allocators
from gazezoo.inference._phase.start import Start, initial_state
from gazezoo.inference._phase.sweep import BLOCKS, Draw, Plan, sweep
from gazezoo.models import Capacity, ChainState, PhaseHMM, Sequences
from gazezoo.models._checks import require_count
from gazezoo.models._errors import GazezooWarning, InputError
from gazezoo.models._phase.variables import Overflow
from gazezoo.models._random import subkey

_HELD_SWEEPS = 100
_METROPOLIS_BLOCKS = BLOCKS[3:]
# NumPyro shows a kernel's `postprocess_fn` the sample field alone, so the flags travel in it.
_TROUBLE = "_trouble"


class Failure(NamedTuple):
    """The first sweep, from 1, in which arithmetic failed, and the block. -1 until then."""

    sweep: Int[Array, ""]
    block: Int[Array, ""]

    def message(self) -> str:
        return (
            f"The {BLOCKS[int(self.block)]} block gave a value that is not finite in sweep "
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
    num_warmup: Int[Array, ""]
    rng_key: PRNGKeyArray
    """Not yet used."""


def _sites(
    model: PhaseHMM, chain: ChainState, data: Sequences, overflow: Overflow, failure: Failure
) -> dict[str, Any]:
    sites: dict[str, Any] = {"log_density": model.log_joint(chain, data, weights=False)}
    if chain.gaze is not None:
        occupied = chain.gaze.component_sizes(chain.labels) > 0
        sites |= {"num_states": occupied.any(-1).sum(), "num_components": occupied.sum()}
    if chain.words is not None:
        sites |= {"num_topics": (chain.words.topic_sizes(chain.labels) > 0).sum()}
    return sites | chain.concentrations | {_TROUBLE: (overflow, failure)}


@partial(jax.jit, static_argnames=("start", "capacity", "plan"))
def begin(
    key: PRNGKeyArray,
    model: PhaseHMM,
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
    overflow, failure = Overflow.of(), Failure(jnp.int32(-1), jnp.int32(-1))
    # The sites are first collected after a sweep. Until then they are zeros of the right type.
    blank = jax.eval_shape(_sites, model, chain, data, overflow, failure)
    sites = jax.tree.map(jnp.zeros_like, blank) | chain.concentrations | {_TROUBLE: (overflow, failure)}
    totals = dict.fromkeys(_METROPOLIS_BLOCKS, jnp.int32(0))
    counters = jnp.int32(0), jnp.int32(held_sweeps), jnp.int32(num_warmup)
    return KernelState(sites, chain, overflow, failure, totals, totals, *counters, key)


@partial(jax.jit, static_argnames="plan")
def advance(model: PhaseHMM, state: KernelState, data: Sequences, plan: Plan) -> tuple[KernelState, Draw]:
    (key, next_key), done = jax.random.split(state.rng_key), state.sweep + 1
    chain, info = sweep(key, model, state.chain, data, plan, state.sweep < state.held_sweeps)
    # An overflow in warm-up only changes where the sampling starts.
    overflow = choose(state.sweep > state.num_warmup, state.overflow.union(info.overflow), info.overflow)
    block = info.failed_block
    failure = choose((state.failure.block < 0) & (block >= 0), Failure(done, block), state.failure)
    moves = {name: info.moves[name] for name in _METROPOLIS_BLOCKS if name in info.moves}
    return state._replace(
        z=_sites(model, chain, data, overflow, failure),
        chain=chain,
        overflow=overflow,
        failure=failure,
        proposed=state.proposed
        | {name: state.proposed[name] + move.proposed for name, move in moves.items()},
        accepted=state.accepted
        | {name: state.accepted[name] + move.accepted for name, move in moves.items()},
        sweep=done,
        rng_key=next_key,
    ), info.draw


def public_sites(sites: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in sites.items() if name != _TROUBLE}


def _warn(overflow: Overflow, failure: Failure) -> None:
    for axis, raised in overflow._asdict().items():
        if np.any(raised):
            warnings.warn(
                f"The sampler ran out of room for {axis}, so THESE DRAWS ARE NOT FROM THE MODEL'S POSTERIOR. "
                f"Give the kernel a larger capacity=Capacity({axis}=...), or use gazezoo.fit_phases, which "
                "grows it by itself.",
                GazezooWarning,
                stacklevel=1,
            )
    if failure.block >= 0:
        warnings.warn(failure.message(), GazezooWarning, stacklevel=1)


def _report_trouble(sites: dict[str, Any]) -> dict[str, Any]:
    """Warn from NumPyro's collecting step, so that the sweep itself never calls the host."""
    overflow, failure = sites[_TROUBLE]
    troubled: Bool[Array, ""] = jnp.stack([*overflow, failure.block >= 0]).any()
    lax.cond(troubled, lambda: jax.debug.callback(_warn, overflow, failure), lambda: None)
    return public_sites(sites)


def _data(model_args: tuple[Any, ...], model_kwargs: dict[str, Any] | None) -> Sequences:
    if "_gibbs_sites" in (model_kwargs or {}):
        raise InputError("The phase kernels run by themselves, and cannot be blocks of numpyro.infer.Gibbs.")
    given = [*model_args, *(model_kwargs or {}).values()]
    if len(given) != 1:
        raise InputError("Pass the data, and nothing else, after the key: mcmc.run(key, data).")
    data: Sequences = given[0]
    return data


class PhaseKernel(MCMCKernel):  # type: ignore[misc]
    """What the samplers share. They differ only in their plan for a sweep."""

    sample_field = "z"
    default_fields = ("z", "overflow")

    def __init__(
        self,
        model: PhaseHMM,
        plan: Plan,
        capacity: Capacity | None,
        start: Start | None,
        held_sweeps: int | None,
    ) -> None:
        if not isinstance(model, PhaseHMM):
            raise InputError(f"Expected a PhaseHMM, not {type(model).__name__}. See PhaseHMM.for_data.")
        if held_sweeps is not None:
            require_count("held_sweeps", held_sweeps, 0)
        self._model, self._plan, self._held_sweeps = model, plan, held_sweeps
        self._start = start or Start()
        self._capacity = self._start._room(capacity)
        self._sample_fn = self.sample  # tells NumPyro that resuming needs no new `init`

    def _settings(self) -> dict[str, Any]:
        sizes = {"start": asdict(self._start), "capacity": asdict(self._capacity)}
        return {**asdict(self._plan), "held_sweeps": self._held_sweeps, **sizes}

    def model(self, data: Sequences) -> None:
        """The priors of the learned concentrations as a NumPyro model, which ArviZ traces."""
        for name, (shape, rate) in self._model.hyperpriors.items():
            numpyro.sample(name, Gamma(shape, rate))

    def init(
        self,
        rng_key: PRNGKeyArray,
        num_warmup: int,
        init_params: ChainState | None,
        model_args: tuple[Any, ...],
        model_kwargs: dict[str, Any] | None,
    ) -> KernelState:
        """Begin from `init_params` if it is a `ChainState`, and otherwise as `start` says."""
        held = self._held_sweeps
        if held is None:
            held = min(_HELD_SWEEPS, num_warmup // 2) if init_params is None else 0
        if held > num_warmup:
            raise InputError(f"held_sweeps is {held}, but the warm-up has only {num_warmup} sweeps.")
        if init_params is not None and not isinstance(init_params, ChainState):
            raise InputError("init_params must be a ChainState, such as mcmc.last_state.chain.")
        data = _data(model_args, model_kwargs)
        self._model._check(data)

        def one(key: PRNGKeyArray, chain: ChainState | None) -> KernelState:
            if chain is not None:
                chain = adopt(chain, self._model, data, self._capacity, self._plan.finite)
            state: KernelState = begin(
                key, self._model, data, chain, held, num_warmup, self._start, self._capacity, self._plan
            )
            return state

        return (one if is_prng_key(rng_key) else jax.vmap(one))(rng_key, init_params)

    def sample(
        self, state: KernelState, model_args: tuple[Any, ...], model_kwargs: dict[str, Any] | None
    ) -> KernelState:
        """One sweep."""

        def one(state: KernelState) -> KernelState:
            new: KernelState = advance(self._model, state, _data(model_args, model_kwargs), self._plan)[0]
            return new

        return (one if is_prng_key(state.rng_key) else jax.vmap(one))(state)

    def postprocess_fn(
        self, model_args: Any, model_kwargs: Any
    ) -> Callable[[dict[str, Any]], dict[str, Any]]:
        return _report_trouble

    def get_diagnostics_str(self, state: KernelState) -> str:
        return ", ".join(f"{value} {name[4:]}" for name, value in state.z.items() if name.startswith("num_"))


def _plan(slice_cap: float, allocators: Any = ("fitted",), **counts: int) -> Plan:
    if not isinstance(slice_cap, int | float) or not 0 < slice_cap <= 1:
        raise InputError(f"slice_cap must be above 0 and at most 1, not {slice_cap!r}.")
    for name, value in counts.items():
        require_count(name, value, 0)
    return Plan(float(slice_cap), check_allocators(allocators), **counts)


class SMS(PhaseKernel):
    """The split-merge-switch sampler: beam sweeps, with moves on components and on states.

    >>> import jax, numpy as np
    >>> from numpyro.infer import MCMC
    >>> from gazezoo.models import PhaseHMM, Sequences
    >>> data = Sequences.from_arrays(words=np.random.default_rng(0).integers(0, 9, (4, 30)))
    >>> mcmc = MCMC(SMS(PhaseHMM.for_data(data)), num_warmup=20, num_samples=10, progress_bar=False)
    >>> mcmc.run(jax.random.key(0), data)
    >>> mcmc.get_samples()["num_topics"].shape
    (10,)

    Args:
        model: From `PhaseHMM.for_data`.
        capacity: Array sizes. They cannot grow inside `MCMC.run`, so an overflow gives a warning
            and shows in the extra field `overflow`. By default the start has slots to spare.
        start: How the labels begin.
        held_sweeps: For how much of the warm-up the phases stay at their start, while topics and
            states take shape. By default 100, or half of a shorter warm-up.
        slice_cap: 1 is the classical beam sampler. A small cap mixes better and is as exact.
        allocators: Those of `split_merge`. Each round makes one attempt with each, in every state.
        split_merge_rounds: Rounds in a sweep.
        switches: Attempts in a sweep to split or join states.
        relocations: Attempts in a sweep to move a component to another state.
    """

    def __init__(
        self,
        model: PhaseHMM,
        *,
        capacity: Capacity | None = None,
        start: Start | None = None,
        held_sweeps: int | None = None,
        slice_cap: float = 0.01,
        allocators: tuple[str, ...] = ("fitted", "random"),
        split_merge_rounds: int = 3,
        switches: int = 10,
        relocations: int = 3,
    ) -> None:
        plan = _plan(
            slice_cap,
            allocators,
            split_merge_rounds=split_merge_rounds,
            switches=switches,
            relocations=relocations,
        )
        super().__init__(model, plan, capacity, start, held_sweeps)


class SplitMerge(PhaseKernel):
    """Beam sweeps with split and merge moves on components. The arguments are those of `SMS`."""

    def __init__(
        self,
        model: PhaseHMM,
        *,
        capacity: Capacity | None = None,
        start: Start | None = None,
        held_sweeps: int | None = None,
        slice_cap: float = 0.01,
        allocators: tuple[str, ...] = ("fitted", "random"),
        split_merge_rounds: int = 3,
    ) -> None:
        plan = _plan(slice_cap, allocators, split_merge_rounds=split_merge_rounds)
        super().__init__(model, plan, capacity, start, held_sweeps)


class Beam(PhaseKernel):
    """The beam sampler alone. The arguments are those of `SMS`."""

    def __init__(
        self,
        model: PhaseHMM,
        *,
        capacity: Capacity | None = None,
        start: Start | None = None,
        held_sweeps: int | None = None,
        slice_cap: float = 0.01,
    ) -> None:
        super().__init__(model, _plan(slice_cap), capacity, start, held_sweeps)


class BlockedGibbs(PhaseKernel):
    """Blocked Gibbs for the weak limit: a finite model whose size is the capacity.

    It never overflows. The arguments are those of `SMS`. Its `log_density` is the infinite model's,
    so that the traces of all four samplers can be compared.
    """

    def __init__(
        self,
        model: PhaseHMM,
        *,
        capacity: Capacity | None = None,
        start: Start | None = None,
        held_sweeps: int | None = None,
    ) -> None:
        super().__init__(model, Plan(), capacity, start, held_sweeps)
        if unsupported := [name for name in STICK_BREAKING if name in model.hyperpriors]:
            raise InputError(
                f"The blocked sampler cannot learn {unsupported[0]}. Fix it, or use another sampler."
            )
