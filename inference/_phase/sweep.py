"""One sweep of each sampler, as a short list of named blocks."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from gazezoo.inference._metropolis import MoveInfo
from gazezoo.inference._phase.concentrations import update_concentrations
from gazezoo.inference._phase.labels import draw_phases_and_topics, draw_states_and_components
from gazezoo.inference._phase.parameters import draw_parameters
from gazezoo.inference._phase.regrouping import regroup
from gazezoo.inference._phase.relocate import attempt_relocation
from gazezoo.inference._phase.split_merge import split_merge
from gazezoo.inference._phase.switch import attempt_switch
from gazezoo.models import ChainState, Parameters, PhaseHMM, Sequences
from gazezoo.models._phase.variables import Labels, Overflow, collapse
from gazezoo.models._random import subkey

BLOCKS = "parameters", "phases", "states", "split_merge", "switch", "relocate", "concentrations"


@dataclass(frozen=True)
class Plan:
    """What a sweep does. A slice cap of 0 means the weak limit, which has no slices."""

    slice_cap: float = 0.0
    allocators: tuple[str, ...] = ()
    split_merge_rounds: int = 0
    switches: int = 0
    relocations: int = 0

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

    @property
    def failed_block(self) -> Int[Array, ""]:
        """The place in BLOCKS of the first block whose arithmetic failed, or -1."""
        failed = jnp.stack([self.moves[name].failed if name in self.moves else False for name in BLOCKS])
        return jnp.where(failed.any(), failed.argmax(), -1).astype(jnp.int32)


def sweep(
    key: PRNGKeyArray,
    model: PhaseHMM,
    state: ChainState,
    data: Sequences,
    plan: Plan,
    hold_phases: ArrayLike = False,
) -> tuple[ChainState, SweepInfo]:
    moves = {}
    parameters = draw_parameters(subkey(key, "parameters"), model, state, data)
    broken = jnp.stack([jnp.isnan(leaf).any() for leaf in jax.tree.leaves(parameters)]).any()
    moves["parameters"] = MoveInfo.of()._replace(failed=broken)
    labels, moves["phases"] = draw_phases_and_topics(
        subkey(key, "phases"), model, parameters, state.labels, data, plan.slice_cap, hold_phases
    )
    if parameters.gaze is not None:
        labels, moves["states"] = draw_states_and_components(
            subkey(key, "states"), model, parameters.gaze, labels, data, plan.slice_cap
        )
    state = collapse(parameters, labels, plan.finite)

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
    return state, SweepInfo(moves, Draw(parameters, labels))
