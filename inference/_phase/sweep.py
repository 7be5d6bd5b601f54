"""A sweep is a tuple of moves. These are the samplers' own, and the loop that runs any."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from gazezoo.inference._metropolis import MoveInfo
from gazezoo.inference._moves import Move
from gazezoo.inference._phase import concentrations, regrouping
from gazezoo.inference._phase.labels import draw_phases_and_topics
from gazezoo.inference._phase.parameters import draw_checked
from gazezoo.inference._phase.relocate import attempt_relocation
from gazezoo.inference._phase.split_merge import split_merge as split_and_merge
from gazezoo.inference._phase.state_labels import draw_states_and_components
from gazezoo.inference._phase.state_split_merge import can_split_states
from gazezoo.inference._phase.state_split_merge import split_merge_states as split_and_merge_states
from gazezoo.inference._phase.switch import attempt_switch
from gazezoo.inference._phase.topic_split_merge import split_merge_topics as split_and_merge_topics
from gazezoo.models import ChainState, Parameters, SequenceModel, Sequences
from gazezoo.models._phase.variables import Labels, Overflow
from gazezoo.models._random import subkey

_GIBBS_STAGES = "parameters", "phases", "states"
OWN_MOVES = "split_merge", "switch", "relocate", "concentrations"
"""Every kernel counts these, even one that never makes them."""


class Draw(NamedTuple):
    """`parameters`, with the `labels` that were drawn from them before any collapsed move."""

    parameters: Parameters
    labels: Labels


class WarmUp(NamedTuple):
    """How a sweep early in the warm-up departs from the exact one. By default it does not."""

    held: ArrayLike = False
    """Whether the phases stay as they are, and splits of states are favoured."""
    leniency: ArrayLike = 0.0
    """That of `split_merge_states` towards merges."""


EXACT = WarmUp()


class _Turn(NamedTuple):
    """What one of a sampler's own moves is given. The key is the sweep's."""

    key: PRNGKeyArray
    model: SequenceModel
    state: ChainState
    data: Sequences
    warm_up: WarmUp


class _Outcome(NamedTuple):
    state: ChainState
    stages: dict[str, MoveInfo]
    draw: Draw | None = None


def gibbs(turn: _Turn, slice_cap: float, steps: int = 1) -> _Outcome:
    """Draw the parameters and then all labels. A slice cap of 0 means the weak limit, which has no slices."""
    key, model, state, data, warm_up = turn
    stages = {}
    parameters, stages["parameters"] = draw_checked(subkey(key, "parameters"), model, state, data, steps)
    labels, stages["phases"] = draw_phases_and_topics(
        subkey(key, "phases"), model, parameters, state.labels, data, slice_cap, warm_up.held
    )
    if parameters.gaze is not None:
        labels, stages["states"] = draw_states_and_components(
            subkey(key, "states"), model, parameters.gaze, labels, data, slice_cap
        )
    return _Outcome(
        model._collapse(parameters, labels, data, slice_cap == 0), stages, Draw(parameters, labels)
    )


def split_merge(turn: _Turn, **options: Any) -> _Outcome:
    if turn.state.gaze is None:
        return _Outcome(turn.state, {})
    state, info = split_and_merge(
        subkey(turn.key, "split_merge"), turn.model, turn.state, turn.data, **options
    )
    return _Outcome(state, {"split_merge": info})


def switch_and_relocate(turn: _Turn, switches: int, relocations: int) -> _Outcome:
    """As one move, because both need each component's statistics."""
    if turn.state.gaze is None:
        return _Outcome(turn.state, {})
    attempts = [(attempt_switch, switches), (attempt_relocation, relocations)]
    state, infos = regrouping.regroup(
        subkey(turn.key, "regroup"), turn.model, turn.state, turn.data, attempts
    )
    return _Outcome(state, dict(zip(("switch", "relocate"), infos, strict=True)))


def split_merge_states(turn: _Turn, attempts: int) -> _Outcome:
    if not can_split_states(turn.model):
        return _Outcome(turn.state, {})
    key = subkey(turn.key, "split_merge_states")
    held, leniency = turn.warm_up
    state, info = split_and_merge_states(key, *turn[1:4], attempts=attempts, explores=held, leniency=leniency)
    return _Outcome(state, {"split_merge_states": info})


def split_merge_topics(turn: _Turn, attempts: int) -> _Outcome:
    if turn.state.words is None:
        return _Outcome(turn.state, {})
    key = subkey(turn.key, "split_merge_topics")
    state, info = split_and_merge_topics(key, turn.model, turn.state, turn.data, attempts=attempts)
    return _Outcome(state, {"split_merge_topics": info})


def update_concentrations(turn: _Turn, steps: int = 1) -> _Outcome:
    if not turn.model.hyperpriors:
        return _Outcome(turn.state, {})
    key = subkey(turn.key, "concentrations")
    state, info = concentrations.update_concentrations(key, *turn[1:4], steps=steps)
    return _Outcome(state, {"concentrations": info})


_STAGES: dict[Any, tuple[str, ...]] = {
    gibbs: _GIBBS_STAGES,
    split_merge: ("split_merge",),
    switch_and_relocate: ("switch", "relocate"),
    split_merge_states: ("split_merge_states",),
    split_merge_topics: ("split_merge_topics",),
    update_concentrations: ("concentrations",),
}


class OwnMove(Move):
    """One of the functions above. In a sweep it reports stage by stage, and by itself it is a plain move."""

    def __init__(self, function: Any, **options: Any) -> None:
        super().__init__(function, **options)

    @property
    def stages(self) -> tuple[str, ...]:
        return _STAGES[self.function]

    def take_turn(self, turn: _Turn) -> _Outcome:
        function: Any = self.function
        outcome: _Outcome = function(turn, **dict(self.options))
        return outcome

    def __call__(
        self, key: PRNGKeyArray, model: SequenceModel, state: ChainState, data: Sequences
    ) -> tuple[ChainState, MoveInfo]:
        outcome = self.take_turn(_Turn(key, model, state, data, EXACT))
        return outcome.state, reduce(MoveInfo.add, outcome.stages.values(), MoveInfo.of())


def own_moves(
    slice_cap: float,
    allocators: tuple[str, ...],
    split_merge_rounds: int,
    switches: int,
    relocations: int,
    state_moves: int,
    topic_moves: int,
    concentration_steps: int,
) -> list[Move]:
    moves: list[Move] = [OwnMove(gibbs, slice_cap=slice_cap, steps=concentration_steps)]
    if split_merge_rounds:
        moves.append(OwnMove(split_merge, allocators=allocators, rounds=split_merge_rounds))
    if state_moves:
        moves.append(OwnMove(split_merge_states, attempts=state_moves))
    if switches or relocations:
        moves.append(OwnMove(switch_and_relocate, switches=switches, relocations=relocations))
    if topic_moves:
        moves.append(OwnMove(split_merge_topics, attempts=topic_moves))
    return [*moves, OwnMove(update_concentrations, steps=concentration_steps)]


@dataclass(frozen=True)
class Plan:
    """The moves of a sweep, in order. One is `gibbs`, and no two report under one name."""

    moves: tuple[Move, ...] = ()

    def options(self, function: Any) -> dict[str, Any]:
        """Those of one of the samplers' own moves, or none if the sweep lacks it."""
        return next((dict(move.options) for move in self.moves if move.function is function), {})

    @property
    def extra_moves(self) -> tuple[Move, ...]:
        return tuple(move for move in self.moves if not isinstance(move, OwnMove))

    @property
    def metropolis_stages(self) -> tuple[str, ...]:
        each = (move.stages if isinstance(move, OwnMove) else [move.name] for move in self.moves)
        names = [name for stages in each for name in stages if name not in _GIBBS_STAGES]
        return tuple(dict.fromkeys([*OWN_MOVES, *names]))

    @property
    def stages(self) -> tuple[str, ...]:
        return *_GIBBS_STAGES, *self.metropolis_stages

    @property
    def finite(self) -> bool:
        return bool(self.options(gibbs)["slice_cap"] == 0)


class SweepInfo(NamedTuple):
    moves: dict[str, MoveInfo]
    """By stage."""
    draw: Draw

    @property
    def overflow(self) -> Overflow:
        return reduce(Overflow.union, (move.overflow for move in self.moves.values()))

    def failed_stage(self, plan: Plan) -> Int[Array, ""]:
        """The place in `plan.stages` of the first stage whose arithmetic failed, or -1."""
        failed = jnp.stack([self.moves[name].failed if name in self.moves else False for name in plan.stages])
        return jnp.where(failed.any(), failed.argmax(), -1).astype(jnp.int32)


def make_move(
    key: PRNGKeyArray,
    model: SequenceModel,
    state: ChainState,
    data: Sequences,
    warm_up: WarmUp,
    move: Move,
) -> _Outcome:
    if isinstance(move, OwnMove):
        return move.take_turn(_Turn(key, model, state, data, warm_up))
    state, info = move(subkey(key, f"extra {move.name}"), model, state, data)
    return _Outcome(state, {move.name: info})


def sweep(
    key: PRNGKeyArray,
    model: SequenceModel,
    state: ChainState,
    data: Sequences,
    plan: Plan,
    warm_up: WarmUp = EXACT,
    make: Callable[..., _Outcome] = make_move,
) -> tuple[ChainState, SweepInfo]:
    stages: dict[str, MoveInfo] = {}
    draw = None
    need_gaze: tuple[Any, ...] = split_merge, switch_and_relocate
    for move in plan.moves:
        if state.gaze is not None or move.function not in need_gaze:
            outcome = make(key, model, state, data, warm_up, move)
            state, stages, draw = outcome.state, stages | outcome.stages, outcome.draw or draw
    assert draw is not None
    return state, SweepInfo(stages, draw)
