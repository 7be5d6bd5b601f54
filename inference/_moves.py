"""A move with its name, options and number of repeats, so that moves can be listed and extended."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from jax import lax
from jaxtyping import Array, PRNGKeyArray

from gazezoo.inference._metropolis import MoveInfo
from gazezoo.models import ChainState, SequenceModel, Sequences
from gazezoo.models._checks import require_count
from gazezoo.models._errors import InputError
from gazezoo.models._phase.variables import forget_empty_slots
from gazezoo.models._random import subkey

MoveFunction = Callable[..., tuple[ChainState, MoveInfo]]


@dataclass(frozen=True, init=False, repr=False)
class Move:
    """`function(key, model, state, data, **options) -> (state, MoveInfo)`, applied so many times.

    It is called as such a function is. Equal moves share a compilation, so options must be hashable.
    The model that it gets has the state's values of the learned concentrations.
    A move may leave a state or topic empty; its weight then joins that of the unoccupied.

    Examples:
        >>> from gazezoo.inference import switch
        >>> Move(switch, repeats=2, attempts=5)
        Move(switch, repeats=2, attempts=5)
    """

    function: MoveFunction
    name: str
    repeats: int
    options: tuple[tuple[str, Any], ...]

    def __init__(
        self, function: MoveFunction, *, name: str | None = None, repeats: int = 1, **options: Any
    ) -> None:
        if not callable(function):
            raise InputError(f"A move is a function of (key, model, state, data), not {function!r}.")
        require_count("repeats", repeats, 0)
        inner = function.func if isinstance(function, partial) else function
        name = name or getattr(inner, "name", None) or getattr(inner, "__name__", type(inner).__name__)
        frozen = tuple((key, tuple(x) if isinstance(x, list) else x) for key, x in sorted(options.items()))
        vars(self).update(function=function, name=name, repeats=repeats, options=frozen)
        try:
            hash(self)
        except TypeError as error:
            raise InputError(f"The move {name} and its options must be hashable: {error}.") from error

    def __call__(
        self, key: PRNGKeyArray, model: SequenceModel, state: ChainState, data: Sequences
    ) -> tuple[ChainState, MoveInfo]:
        def once(index: Array, carry: tuple[ChainState, MoveInfo]) -> tuple[ChainState, MoveInfo]:
            current = model._with_learned(carry[0].concentrations)
            result = self.function(subkey(key, index), current, carry[0], data, **dict(self.options))
            if not (isinstance(result, tuple) and [type(part) for part in result] == [ChainState, MoveInfo]):
                raise InputError(f"The move {self.name} must return (state, MoveInfo), as metropolis does.")
            return forget_empty_slots(result[0], data), carry[1].add(result[1])

        moved: tuple[ChainState, MoveInfo] = lax.fori_loop(0, self.repeats, once, (state, MoveInfo.of()))
        return moved

    def __repr__(self) -> str:
        options = [("repeats", self.repeats)] * (self.repeats != 1) + list(self.options)
        return f"Move({', '.join([self.name, *(f'{key}={value!r}' for key, value in options)])})"
