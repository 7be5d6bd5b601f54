"""A move with its name, options and number of repeats, so that moves can be listed and extended."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from gazezoo.models import ChainState, InputError, SequenceModel, Sequences, States
from gazezoo.models.toolkit.checks import require_count
from gazezoo.models.toolkit.metropolis import EXACT, MoveInfo, WarmUp, repeat, require_infinite

MoveFunction = Callable[..., tuple[ChainState, MoveInfo]]


@dataclass(frozen=True, init=False, repr=False)
class Move:
    """`function(key, model, state, data, **options) -> (state, MoveInfo)`, applied so many times.

    It is called as such a function is. Equal moves share a compilation, so options must be hashable.
    The model that it gets has the state's values of the learned concentrations.
    A move may leave a state or topic empty; its weight then joins that of the unoccupied.
    A function with the argument `warm_up` is also told how the sweep departs from the exact one.

    Examples:
        >>> from gazezoo.inference import switch
        >>> Move(switch, repeats=2, attempts=5, stream="left")
        Move(switch, repeats=2, attempts=5, stream='left')

    Args:
        name: Under which its proposals are counted. By default the function's.
        stages: Names under which to count the `stages` of its `MoveInfo` instead.
        **options: For the function. A built-in one takes `stream`, where the model has several that suit it.
    """

    function: MoveFunction
    name: str
    repeats: int
    stages: tuple[str, ...]
    options: tuple[tuple[str, Any], ...]

    def __init__(
        self,
        function: MoveFunction,
        *,
        name: str | None = None,
        repeats: int = 1,
        stages: tuple[str, ...] = (),
        **options: Any,
    ) -> None:
        if not callable(function):
            raise InputError(f"A move is a function of (key, model, state, data), not {function!r}.")
        require_count("repeats", repeats, 0)
        inner = function.func if isinstance(function, partial) else function
        name = name or getattr(inner, "name", None) or getattr(inner, "__name__", type(inner).__name__)
        frozen = tuple((key, tuple(x) if isinstance(x, list) else x) for key, x in sorted(options.items()))
        vars(self).update(function=function, name=name, repeats=repeats, stages=tuple(stages), options=frozen)
        try:
            hash(self)
        except TypeError as error:
            raise InputError(f"The move {name} and its options must be hashable: {error}.") from error

    @property
    def counted_as(self) -> tuple[str, ...]:
        return self.stages or (self.name,)

    @property
    def is_built_in(self) -> bool:
        """Such a move sums only through `Items`, and leaves no weight in an empty slot."""
        return inspect.isfunction(self.function) and self.function.__module__.startswith(f"{__package__}.")

    def __call__(
        self,
        key: PRNGKeyArray,
        model: SequenceModel,
        state: ChainState,
        data: Sequences,
        warm_up: WarmUp = EXACT,
    ) -> tuple[ChainState, MoveInfo]:
        extra = {"warm_up": warm_up} if "warm_up" in inspect.signature(self.function).parameters else {}

        def once(key: PRNGKeyArray, state: ChainState) -> tuple[ChainState, MoveInfo]:
            result = self.function(
                key, model.at(state.concentrations), state, data, **extra | dict(self.options)
            )
            if not (isinstance(result, tuple) and [type(part) for part in result] == [ChainState, MoveInfo]):
                raise InputError(f"The move {self.name} must return (state, MoveInfo), as metropolis does.")
            if self.is_built_in:
                return result
            # It may have returned labels or weights of a wider type, which no loop could carry.
            new = jax.tree.map(lambda x, old: jnp.asarray(x, jnp.result_type(old)), result[0], state)
            return model.forget_empty_slots(new, data), result[1]

        return once(key, state) if self.repeats == 1 else repeat(key, once, state, self.repeats)

    def __repr__(self) -> str:
        options = [*([] if self.repeats == 1 else [("repeats", self.repeats)]), *self.options]
        return f"Move({', '.join([self.name, *(f'{key}={value!r}' for key, value in options)])})"


def require_suitable(stream: States, move: str) -> None:
    """Raise an `InputError` that gives the reason, unless this is among the stream's `default_moves`."""
    if move in stream.default_moves():
        return
    if move == "split_merge_states":
        raise InputError("To split states, a stream needs an open number of them and a conjugate family.")
    reason, remedy = "one state", "SplitMerge"
    if stream.num_states is not None:
        reason, remedy = "a fixed number of states and components", "the beam or the blocked sampler"
    elif not stream.emissions.is_conjugate:
        reason = f"a {type(stream.emissions).__name__}, with no conjugate prior"
        remedy = "the beam or the blocked sampler"
    elif not stream.mixtures:
        reason, remedy = "one component a state", "the beam or the blocked sampler, or states with mixtures"
    raise InputError(
        f"The stream {stream.name} has {reason}, so this sampler has nothing to split, merge or switch. "
        f"Use {remedy}."
    )


def states_for(move: str, model: SequenceModel, state: ChainState, name: str | None) -> States:
    """Return the stream that a move works on, at the state's concentrations."""
    require_infinite(state)
    stream: States = model.at(state.concentrations).stream(name, States)
    require_suitable(stream, move)
    return stream
