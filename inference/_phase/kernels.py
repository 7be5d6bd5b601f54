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
from gazezoo.inference._phase import sweep as sweeps
from gazezoo.inference._phase.kernel_state import KernelState, advance, begin, report_trouble
from gazezoo.inference._phase.restart import adopt, capacity_of
from gazezoo.inference._phase.start import Start
from gazezoo.inference._phase.state_split_merge import can_split_states
from gazezoo.inference._phase.sweep import OwnMove, Plan
from gazezoo.inference._phase.target import Target, find_target, only_argument, refuse_dependents
from gazezoo.models import Capacity, ChainState, SequenceModel
from gazezoo.models._checks import require_count
from gazezoo.models._errors import InputError
from gazezoo.models._phase.sites import latent_names, variables
from gazezoo.models._random import ChainKeys

_HELD_SWEEPS = 100
_BASIC: tuple[Any, ...] = sweeps.gibbs, sweeps.update_concentrations
STATE_MOVES, TOPIC_MOVES = 2, 10
_FEW_TOPICS = Start(topics=12)
"""Splits find the number of topics, and merges seldom do."""


def _planned(moves: Sequence[MoveFunction]) -> Plan:
    """Each move gets a name of its own, under which its acceptances are counted."""
    own = [move for move in moves if isinstance(move, OwnMove)]
    if [move.name for move in own].count(sweeps.gibbs.__name__) != 1:
        raise InputError("A sweep needs the gibbs move, which is kernel.sweep[0], exactly once.")
    taken = [name for move in own for name in move.stages]
    if len(set(taken)) < len(taken):
        raise InputError(
            "Each of a kernel's own moves can stand in a sweep once. For more of one, add a move such as "
            "Move(switch, attempts=5)."
        )
    named: list[Move] = []
    for given in moves:
        move = given if isinstance(given, Move) else Move(given)
        if not isinstance(move, OwnMove):
            names = (move.name, *(f"{move.name}_{number}" for number in range(2, len(taken) + 2)))
            taken.append(next(name for name in names if name not in taken))
            move = Move(move.function, name=taken[-1], repeats=move.repeats, **dict(move.options))
        named.append(move)
    return Plan(tuple(named))


def _suited(options: dict[str, Any], model: Any) -> dict[str, Any]:
    """Less the moves that the model cannot use. A `state_moves` of None is only for single components."""
    is_known, given = isinstance(model, SequenceModel), options["state_moves"]
    state_moves = STATE_MOVES if given is None else given
    if is_known and (
        not can_split_states(model) or (given is None and model.states.component_concentration is not None)
    ):
        state_moves = 0
    return (
        options
        | {"state_moves": state_moves}
        | ({"topic_moves": 0} if is_known and not model.has_words else {})
    )


class PhaseKernel(MCMCKernel):  # type: ignore[misc]
    """What the samplers share. They differ only in the moves of their sweep."""

    sample_field = "z"
    default_fields = ("z", "overflow")

    def __init__(
        self,
        model: SequenceModel | Callable[..., Any],
        options: dict[str, Any],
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
        if not isinstance(extra_moves, list | tuple):
            raise InputError("extra_moves must be a list of moves.")
        options = _suited(options, model)
        self._options, self._is_edited = options, False
        self._plan = plan = _planned([*sweeps.own_moves(**options), *extra_moves])
        self._held_sweeps, self._keep_state = held_sweeps, keep_state
        self._start = start if isinstance(start, Start) else Start()
        self._first = start if isinstance(start, ChainState) else None
        self._is_block = False
        self._sample_fn = self.sample  # tells NumPyro that resuming needs no new `init`
        self._is_plain = isinstance(model, SequenceModel)
        if isinstance(model, SequenceModel):
            self._model, self._capacity = model, self._start._room(model, capacity)
            regroups = bool(plan.options(sweeps.switch_and_relocate))
            if regroups or plan.options(sweeps.split_merge):
                require_mixtures(model, states=regroups)
            if capacity is None and self._first is not None:
                self._capacity = capacity_of(self._first, self._capacity)
            if plan.finite or self._capacity != model._sized(None):
                model = partial(model, capacity=self._capacity, finite=plan.finite)
        elif capacity is not None:
            raise InputError(
                "Inside a NumPyro model the capacity belongs to the call: model(data, capacity=...)."
            )
        if start is None and options["topic_moves"]:
            has_documents = self._is_plain and self._model.topics.by_sequence
            self._start = replace(_FEW_TOPICS, topics_by="sequences" if has_documents else "random")
        self._function = model

    @property
    def sweep(self) -> tuple[Move, ...]:
        """Every move of a sweep, in order. `with_sweep` takes them back, changed as you like."""
        return self._plan.moves

    def with_sweep(self, moves: Sequence[MoveFunction]) -> Self:
        """The same kernel with other moves, which must include its `gibbs` move once.

        Examples:
            >>> import numpy as np
            >>> from gazezoo.inference import Beam, Move, switch
            >>> from gazezoo.models import NestedHMM, Sequences
            >>> kernel = Beam(NestedHMM.for_data(Sequences.from_arrays(np.eye(9, 2)[None])))
            >>> gibbs, concentrations = kernel.sweep
            >>> kernel.with_sweep([Move(switch, attempts=5), gibbs]).sweep
            (Move(switch, attempts=5), Move(gibbs, slice_cap=0.01, steps=3))
        """
        if not isinstance(moves, list | tuple):
            raise InputError("A sweep must be a list of moves, such as [*kernel.sweep, my_move].")
        kernel, plan = copy.copy(self), _planned(moves)
        if plan.finite != self._plan.finite:
            raise InputError("The gibbs move of BlockedGibbs samples another model than the other kernels'.")
        kernel._plan, kernel._sample_fn = plan, kernel.sample
        kernel._is_edited = self._is_edited or plan != self._plan
        return kernel

    @property
    def moves(self) -> tuple[Move, ...]:
        """The `sweep` without its Gibbs steps and concentrations, in a form that `extra_moves` takes."""
        return tuple(Move(x) if isinstance(x, OwnMove) else x for x in self.sweep if x.function not in _BASIC)

    @property
    def model(self) -> Callable[..., Any]:
        """The NumPyro model."""
        return self._function

    def _settings(self) -> dict[str, Any]:
        return {
            **self._options,
            **({"sweep": list(map(repr, self.sweep))} if self._is_edited else {}),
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
        rng_key: ChainKeys,
        num_warmup: int,
        init_params: Any,
        model_args: tuple[Any, ...],
        model_kwargs: dict[str, Any] | None,
    ) -> KernelState:
        """Begin from `init_params` if it is a `ChainState`, and otherwise as `start` says."""
        # `Gibbs` offers its blocks a draw from the prior, which is a poor start.
        init_params = None if self._is_block else init_params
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
        if not self._is_plain:
            refuse_dependents(self._function, model_args, model_kwargs or {})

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
        block._is_block, block._is_plain = True, False
        return block

    def get_constrain_fn(self, model_args: Any, model_kwargs: Any) -> Any:
        return identity

    def postprocess_fn(
        self, model_args: Any, model_kwargs: Any
    ) -> Callable[[dict[str, Any]], dict[str, Any]]:
        return partial(report_trouble, self._plan)

    def get_diagnostics_str(self, state: KernelState) -> str:
        return ", ".join(f"{value} {name[4:]}" for name, value in state.z.items() if name.startswith("num_"))
