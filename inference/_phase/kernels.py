"""A sweep as a NumPyro kernel, alone or as a block of `numpyro.infer.Gibbs`."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray
from numpyro.infer.mcmc import MCMCKernel
from numpyro.util import identity, is_prng_key

from gazezoo.inference._metropolis import require_mixtures
from gazezoo.inference._moves import Move, MoveFunction
from gazezoo.inference._phase.kernel_state import KernelState, advance, begin, report_trouble
from gazezoo.inference._phase.relocate import relocate
from gazezoo.inference._phase.restart import adopt, capacity_of
from gazezoo.inference._phase.split_merge import split_merge
from gazezoo.inference._phase.start import Start
from gazezoo.inference._phase.sweep import Plan
from gazezoo.inference._phase.switch import switch
from gazezoo.inference._phase.target import Target, find_target, only_argument
from gazezoo.models import Capacity, ChainState, SequenceModel
from gazezoo.models._checks import require_count
from gazezoo.models._errors import InputError
from gazezoo.models._phase.sites import latent_names, sample_concentrations, variables

_HELD_SWEEPS = 100


def _named_apart(moves: Sequence[MoveFunction], plan: Plan) -> tuple[Move, ...]:
    """Each with a name of its own, under which its acceptances are counted."""
    if not isinstance(moves, list | tuple):
        raise InputError("extra_moves must be a list of moves.")
    idle = ["split_merge"] * (not plan.split_merge_rounds) + ["switch", "relocate"] * (
        not plan.switches + plan.relocations
    )
    taken, named = [name for name in plan.blocks if name not in idle], []
    for given in moves:
        move = given if isinstance(given, Move) else Move(given)
        names = (move.name, *(f"{move.name}_{number}" for number in range(2, len(taken) + 2)))
        taken.append(next(name for name in names if name not in taken))
        named.append(Move(move.function, name=taken[-1], repeats=move.repeats, **dict(move.options)))
    return tuple(named)


class PhaseKernel(MCMCKernel):  # type: ignore[misc]
    """What the samplers share. They differ only in their plan for a sweep."""

    sample_field = "z"
    default_fields = ("z", "overflow")

    def __init__(
        self,
        model: SequenceModel | Callable[..., Any],
        plan: Plan,
        capacity: Capacity | None,
        start: Start | ChainState | None,
        held_sweeps: int | None,
        extra_moves: Sequence[MoveFunction],
        keep_state: bool,
    ) -> None:
        if not callable(model) or isinstance(model, type):
            raise InputError(
                "Expected a model, such as PhaseHMM.for_data(data), or a NumPyro model that calls one, "
                f"not {model!r}."
            )
        if not isinstance(start, Start | ChainState | None):
            raise InputError(f"start must be a Start or a ChainState, not {start!r}.")
        if held_sweeps is not None:
            require_count("held_sweeps", held_sweeps, 0)
        self._plan = replace(plan, extra_moves=_named_apart(extra_moves, plan))
        self._held_sweeps, self._keep_state = held_sweeps, keep_state
        self._start = start if isinstance(start, Start) else Start()
        self._first = start if isinstance(start, ChainState) else None
        self._is_block = self._ran_alone = False
        self._sample_fn = self.sample  # tells NumPyro that resuming needs no new `init`
        self._is_plain = isinstance(model, SequenceModel)
        if isinstance(model, SequenceModel):
            self._model, self._capacity = model, self._start._room(model, capacity)
            if plan.split_merge_rounds or plan.switches + plan.relocations:
                require_mixtures(model, states=plan.switches + plan.relocations > 0)
            if capacity is None and self._first is not None:
                self._capacity = capacity_of(self._first, self._capacity)
            if plan.finite or self._capacity != model._sized(None):
                model = partial(model, capacity=self._capacity, finite=plan.finite)
        elif capacity is not None:
            raise InputError(
                "Inside a NumPyro model the capacity belongs to the call: model(data, capacity=...)."
            )
        self._function = model

    @property
    def moves(self) -> tuple[Move, ...]:
        """The moves on labels that follow the Gibbs steps of each sweep."""
        plan = self._plan
        own = (
            (
                Move(split_merge, allocators=plan.allocators, rounds=plan.split_merge_rounds),
                plan.split_merge_rounds,
            ),
            (Move(switch, attempts=plan.switches), plan.switches),
            (Move(relocate, attempts=plan.relocations), plan.relocations),
        )
        return *(move for move, count in own if count), *plan.extra_moves

    @property
    def model(self) -> Callable[..., Any]:
        """The NumPyro model. After a run that kept no labels, just the part that has draws.

        ArviZ replays the model on the draws, and fails if a site is missing from them.
        """
        return self._concentrations if self._ran_alone and not self._keep_state else self._function

    def _concentrations(self, *args: Any, **kwargs: Any) -> None:
        sample_concentrations(self._target(args, kwargs).model)

    def _settings(self) -> dict[str, Any]:
        plan = {name: value for name, value in vars(self._plan).items() if name != "extra_moves"}
        return {
            **plan,
            "held_sweeps": self._held_sweeps,
            "start": asdict(self._start),
            "capacity": asdict(self._capacity),
        }

    def _target(self, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Target:
        if self._is_plain:
            return Target(self._model, only_argument(args, kwargs or {}), self._capacity, {})
        return find_target(self._function, args, kwargs or {}, self._plan.finite)

    def _with_sites(self, state: KernelState, target: Target) -> KernelState:
        if not self._is_block and not self._keep_state:
            return state
        values, names = variables(state.chain), latent_names(target.model, state.chain, target.data)
        sites = {
            target.site_names.get(name, name): values[name] for name in (*names, *state.chain.concentrations)
        }
        return state._replace(z=state.z | sites)

    def init(
        self,
        rng_key: PRNGKeyArray,
        num_warmup: int,
        init_params: Any,
        model_args: tuple[Any, ...],
        model_kwargs: dict[str, Any] | None,
    ) -> KernelState:
        """Begin from `init_params` if it is a `ChainState`, and otherwise as `start` says."""
        # `Gibbs` offers its blocks a draw from the prior, which is a poor start.
        init_params, self._ran_alone = (None, False) if self._is_block else (init_params, True)
        if init_params is not None and not isinstance(init_params, ChainState):
            raise InputError("init_params must be a ChainState, such as mcmc.last_state.chain.")
        held = self._held_sweeps
        if held is None:
            held = min(_HELD_SWEEPS, num_warmup // 2) if init_params is None and self._first is None else 0
        if held > num_warmup:
            raise InputError(f"held_sweeps is {held}, but the warm-up has only {num_warmup} sweeps.")
        target = self._target(model_args, model_kwargs)
        model, data, capacity = target.model, target.data, target.model._sized(target.capacity)
        model._check(data, whole=True)

        def one(key: PRNGKeyArray, chain: ChainState | None) -> KernelState:
            if (chain := self._first if chain is None else chain) is not None:
                chain = adopt(chain, model, data, capacity, self._plan.finite)
            state = begin(key, model, data, chain, held, num_warmup, self._start, capacity, self._plan)
            return self._with_sites(state, target)

        return (one if is_prng_key(rng_key) else jax.vmap(one))(rng_key, init_params)

    def sample(
        self, state: KernelState, model_args: tuple[Any, ...], model_kwargs: dict[str, Any] | None
    ) -> KernelState:
        """One sweep."""
        target = self._target(model_args, model_kwargs)

        def one(state: KernelState) -> KernelState:
            new = advance(target.model, state, target.data, self._plan)[0]
            if self._is_block:  # `Gibbs` never calls a block's `postprocess_fn`.
                report_trouble(self._plan, new.z, jnp.greater(new.sweep, new.num_warmup))
            return self._with_sites(new, target)

        return (one if is_prng_key(state.rng_key) else jax.vmap(one))(state)

    def refresh(self, state: KernelState, model_args: Any, model_kwargs: Any) -> KernelState:
        """A sweep keeps nothing that depends on the other blocks."""
        return state

    def wrap_model(self, wrapper: Callable[[Any], Any]) -> Self:
        block = copy.copy(self)
        block._function, block._sample_fn = wrapper(self._function), block.sample
        block._is_block, block._is_plain, block._ran_alone = True, False, False
        return block

    def get_constrain_fn(self, model_args: Any, model_kwargs: Any) -> Any:
        return identity

    def postprocess_fn(
        self, model_args: Any, model_kwargs: Any
    ) -> Callable[[dict[str, Any]], dict[str, Any]]:
        return partial(report_trouble, self._plan)

    def get_diagnostics_str(self, state: KernelState) -> str:
        return ", ".join(f"{value} {name[4:]}" for name, value in state.z.items() if name.startswith("num_"))
