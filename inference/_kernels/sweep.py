"""A sweep is a tuple of moves. Here are the rule that chooses a kernel's, and the loop that runs any."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from jaxtyping import Array, Bool, PRNGKeyArray

from gazezoo.inference._moves.gibbs import GIBBS_STAGES, gibbs, update_concentrations
from gazezoo.inference._moves.move import Move, MoveFunction, require_suitable
from gazezoo.inference._moves.split_merge import check_allocators, split_merge
from gazezoo.inference._moves.state_split_merge import split_merge_states
from gazezoo.inference._moves.switch import regroup
from gazezoo.inference._moves.topic_split_merge import split_merge_topics
from gazezoo.models import AbstractStream, ChainState, Draw, InputError, SequenceModel, Sequences, States
from gazezoo.models.toolkit.checks import require_choice, require_count
from gazezoo.models.toolkit.metropolis import EXACT, MoveInfo, WarmUp, repeat
from gazezoo.models.toolkit.random import subkey

STATE_MOVES, TOPIC_MOVES = 2, 10
Moves = tuple[Move, ...]
_COSTLY = split_merge, split_merge_states, regroup, split_merge_topics


class Options(NamedTuple):
    """How often a kernel makes each built-in move. By default it makes the weak limit's Gibbs move alone."""

    slice_cap: float = 0.0
    allocators: tuple[str, ...] = ()
    split_merge_rounds: int = 0
    switches: int = 0
    relocations: int = 0
    state_moves: int | None = 0
    """None makes them only where a state has a single component."""
    topic_moves: int = 0
    concentration_steps: int = 1

    def checked(self) -> "Options":
        """Return a user's options for the infinite model as plain values, or raise an `InputError`."""
        if not isinstance(self.slice_cap, int | float) or not 0 < self.slice_cap <= 1:
            raise InputError(f"slice_cap must be above 0 and at most 1, not {self.slice_cap!r}.")
        for name in self._fields[2:]:
            if name != "state_moves" or self.state_moves is not None:
                require_count(name, getattr(self, name), int(name == "concentration_steps"))
        return self._replace(slice_cap=float(self.slice_cap), allocators=check_allocators(self.allocators))


def default_sweep(model: SequenceModel, options: Options) -> Moves:
    """Return the Gibbs move, the streams' `default_moves` that are asked for, and the concentrations."""
    attempts = STATE_MOVES if options.state_moves is None else options.state_moves
    of_components = {"allocators": options.allocators, "rounds": options.split_merge_rounds}
    of_groups = {"switches": options.switches, "relocations": options.relocations}
    built_in: dict[Any, tuple[int, dict[str, Any]]] = {
        split_merge: (options.split_merge_rounds, of_components),
        split_merge_states: (attempts, {"attempts": attempts}),
        regroup: (options.switches + options.relocations, of_groups),
        split_merge_topics: (options.topic_moves, {"attempts": options.topic_moves}),
    }
    offered = {name: model.streams[name].default_moves() for name in sorted(model.streams)}

    def offering(function: MoveFunction) -> list[str]:
        return [name for name, own in offered.items() if function.__name__ in own]

    for name in (name for own in offered.values() for name in own if not callable(name)):
        require_choice("built-in move", name, [function.__name__ for function in built_in])
    moves = [Move(gibbs, stages=GIBBS_STAGES, slice_cap=options.slice_cap, steps=options.concentration_steps)]
    for function, (number, given) in built_in.items():
        names = offering(function) if number else []
        if function is split_merge_states and options.state_moves is None:
            names = [name for name in names if "split_merge" not in offered[name]]
        # Switches may be idle, so long as the kernel's splits of states are not.
        is_needed = function is split_merge or (function is regroup and not offering(split_merge_states))
        if number and not names and is_needed:
            _explain(model, function.__name__)
        moves += [_for_stream(model.streams[name], function, **given) for name in names]
    for name, own in offered.items() if options.slice_cap else ():
        moves += [_for_stream(model.streams[name], function) for function in own if callable(function)]
    return *moves, Move(update_concentrations, name="concentrations", steps=options.concentration_steps)


def _for_stream(stream: AbstractStream, function: MoveFunction, **options: Any) -> Move:
    stages = tuple(map(stream.label, ("switch", "relocate"))) if function is regroup else ()
    return Move(function, name=stream.label(function.__name__), stages=stages, stream=stream.name, **options)


def _explain(model: SequenceModel, move: str) -> None:
    """Refuse a kernel that is asked to move components, if there are states and none of them can."""
    for stream in model.streams.values():
        if isinstance(stream, States):
            require_suitable(stream, move)


def named_apart(moves: Sequence[MoveFunction]) -> Moves:
    """Return the moves, each with names of its own under which its acceptances are counted."""
    every = [move if isinstance(move, Move) else Move(move) for move in moves]
    if [move.repeats for move in every if move.function is gibbs] != [1]:
        raise InputError("A sweep needs the gibbs move, which is kernel.sweep[0], exactly once.")
    # Those that name their stages or their stream are a kernel's own, and keep their names.
    taken: set[str] = set()
    is_added = [not move.stages and "stream" not in dict(move.options) for move in every]
    for at in sorted(range(len(every)), key=is_added.__getitem__):
        move, suffixes = every[at], ("", *(f"_{number}" for number in range(2, len(every) + 2)))
        names = move.name, *move.stages
        suffix = next(end for end in suffixes if not taken & {name + end for name in names})
        stages = tuple(name + suffix for name in move.stages)
        every[at] = Move(
            move.function, name=move.name + suffix, repeats=move.repeats, stages=stages, **dict(move.options)
        )
        taken |= {every[at].name, *stages}
    return tuple(every)


def stages_of(moves: Moves) -> tuple[str, ...]:
    """Return every name under which these moves report, in order."""
    return tuple(name for move in moves for name in move.counted_as)


def is_finite(moves: Moves) -> bool:
    """Return whether these moves sample the weak limit."""
    return any(move.function is gibbs and not dict(move.options)["slice_cap"] for move in moves)


def sweep(
    key: PRNGKeyArray,
    model: SequenceModel,
    state: ChainState,
    data: Sequences,
    moves: Moves,
    warm_up: WarmUp = EXACT,
    is_due: Callable[[int], Bool[Array, ""]] | None = None,
) -> tuple[ChainState, Mapping[str, MoveInfo], Draw]:
    """Return the next state, what each stage reported, and the Gibbs move's draw.

    `is_due` says, from its place in the sweep, whether a split, merge or switch is made. By default all are.
    """
    stages: dict[str, MoveInfo] = {}
    draws = []
    for place, move in enumerate(moves):

        def make(key: PRNGKeyArray, state: ChainState, move: Move = move) -> tuple[ChainState, MoveInfo]:
            return move(key, model, state, data, warm_up)

        own = key if move.function is gibbs else subkey(key, move.name)
        if is_due is None or move.function not in _COSTLY:
            state, info = make(own, state)
        else:  # A loop and not a branch, which `vmap` would always take.
            state, info = repeat(own, make, state, is_due(place).astype("int32"))
        stages.update(zip(move.counted_as, info.stages if move.stages else [info], strict=True))
        draws += [info.draw] if move.function is gibbs and info.draw else []
    return state, stages, draws[0]
