"""One sweep of each sampler, as a short list of named blocks."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from gazezoo.inference._metropolis import MoveInfo
from gazezoo.inference._moves import Move
from gazezoo.inference._phase.concentrations import update_concentrations
from gazezoo.inference._phase.labels import draw_phases_and_topics
from gazezoo.inference._phase.parameters import draw_checked
from gazezoo.inference._phase.regrouping import regroup
from gazezoo.inference._phase.relocate import attempt_relocation
from gazezoo.inference._phase.split_merge import split_merge
from gazezoo.inference._phase.state_labels import draw_states_and_components
from gazezoo.inference._phase.switch import attempt_switch
from gazezoo.models import ChainState, Parameters, SequenceModel, Sequences
from gazezoo.models._phase.variables import Labels, Overflow, collapse
from gazezoo.models._random import subkey

_GIBBS_BLOCKS = "parameters", "phases", "states"
OWN_MOVES = "split_merge", "switch", "relocate", "concentrations"


@dataclass(frozen=True)
class Plan:
    """What a sweep does. A slice cap of 0 means the weak limit, which has no slices."""

    slice_cap: float = 0.0
    allocators: tuple[str, ...] = ()
    split_merge_rounds: int = 0
    switches: int = 0
    relocations: int = 0
    extra_moves: tuple[Move, ...] = ()

    @property
    def metropolis_blocks(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*OWN_MOVES, *(move.name for move in self.extra_moves)]))

    @property
    def blocks(self) -> tuple[str, ...]:
        return *_GIBBS_BLOCKS, *self.metropolis_blocks

    @property
    def finite(self) -> bool:
        return self.slice_cap == 0


class Draw(NamedTuple):
    """Parameters with the labels that were drawn from them, before any collapsed move."""

    parameters: Parameters
    labels: Labels


class SweepInfo(NamedTuple):
    moves: dict[str, MoveInfo]
    """By block."""
    draw: Draw

    @property
    def overflow(self) -> Overflow:
        return reduce(Overflow.union, (move.overflow for move in self.moves.values()))

    def failed_block(self, plan: Plan) -> Int[Array, ""]:
        """The place in `plan.blocks` of the first block whose arithmetic failed, or -1."""
        failed = jnp.stack([self.moves[name].failed if name in self.moves else False for name in plan.blocks])
        return jnp.where(failed.any(), failed.argmax(), -1).astype(jnp.int32)


def sweep(
    key: PRNGKeyArray,
    model: SequenceModel,
    state: ChainState,
    data: Sequences,
    plan: Plan,
    hold_phases: ArrayLike = False,
) -> tuple[ChainState, SweepInfo]:
    moves = {}
    parameters, moves["parameters"] = draw_checked(subkey(key, "parameters"), model, state, data)
    labels, moves["phases"] = draw_phases_and_topics(
        subkey(key, "phases"), model, parameters, state.labels, data, plan.slice_cap, hold_phases
    )
    if parameters.gaze is not None:
        labels, moves["states"] = draw_states_and_components(
            subkey(key, "states"), model, parameters.gaze, labels, data, plan.slice_cap
        )
    state = collapse(parameters, labels, data, plan.finite)

    if state.gaze is not None and plan.split_merge_rounds:
        state, moves["split_merge"] = split_merge(
            subkey(key, "split_merge"),
            model,
            state,
            data,
            allocators=plan.allocators,
            rounds=plan.split_merge_rounds,
        )
    if state.gaze is not None and plan.switches + plan.relocations:
        attempts = [(attempt_switch, plan.switches), (attempt_relocation, plan.relocations)]
        state, (moves["switch"], moves["relocate"]) = regroup(
            subkey(key, "regroup"), model, state, data, attempts
        )
    if model.hyperpriors:
        state, moves["concentrations"] = update_concentrations(
            subkey(key, "concentrations"), model, state, data
        )
    for move in plan.extra_moves:
        state, moves[move.name] = move(subkey(key, f"extra {move.name}"), model, state, data)
    return state, SweepInfo(moves, Draw(parameters, labels))
