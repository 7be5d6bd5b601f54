"""Split a component in two, or merge two, within a state."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo.inference._metropolis import MoveInfo, accepts, require_infinite, take
from gazezoo.inference._phase.allocators import ALLOCATORS, Division
from gazezoo.models import ChainState, PhaseHMM, Sequences
from gazezoo.models._checks import require_choice, require_count
from gazezoo.models._numerics import log_beta
from gazezoo.models._phase.variables import Labels, SharedStates
from gazezoo.models._random import subkey


def _pick_anchors(
    chance: Float[Array, " gaze"], state: Int[Array, " gaze"], size: int
) -> Int[Array, "2 states"]:
    """The two points of each state with the lowest draws: an ordered pair, chosen uniformly."""
    index = jnp.arange(len(chance))

    def lowest(chance: Array) -> Array:
        wins = chance == jax.ops.segment_min(chance, state, size)[state]
        return jnp.minimum(
            jax.ops.segment_min(jnp.where(wins, index, len(index)), state, size), len(index) - 1
        )

    first = lowest(chance)
    return jnp.stack([first, lowest(jnp.where(index == first[state], 2, chance))])


def _round(
    key: PRNGKeyArray,
    model: PhaseHMM,
    shared: SharedStates,
    labels: Labels,
    data: Sequences,
    allocators: Sequence[str],
    which: Int[Array, ""],
) -> tuple[Labels, MoveInfo]:
    """One attempt in every state, since they are independent given the centres.

    log R for a split = log(component concentration) + log Beta(n_A, n_B)
                        + log m(A) + log m(B) - log m(A and B) - log q(A, B)
    """
    state, component, size = labels.state, labels.component, shared.max_states
    sizes = shared.component_sizes(labels)
    active = sizes.sum(-1) >= 2
    anchors = _pick_anchors(data._gaze_timeline.uniform(subkey(key, "anchors")), state, size)
    slot_a, slot_b = component[anchors]
    splits = slot_a == slot_b

    is_a, is_b = jnp.arange(len(state)) == anchors[:, state]
    member = active[state] & ((component == slot_a[state]) | (component == slot_b[state]))
    task = Division(
        state=state,
        member=member,
        anchors=anchors,
        centres=shared.centres,
        free=member & ~is_a & ~is_b,
        forced=is_a | is_b | ~splits[state],
        forced_to_b=jnp.where(splits[state], is_b, component == slot_b[state]),
    )
    branches = [
        partial(ALLOCATORS[name], subkey(key, "allocate"), model.emissions, task, data) for name in allocators
    ]
    in_b, log_proposal = lax.switch(which, branches)

    sides = model.emissions.statistics(
        data.gaze, jnp.where(member, state + size * in_b, 2 * size), 2 * size + 1
    )
    fit = model.emissions.log_split_ratio(
        take(sides, jnp.arange(size)), take(sides, size + jnp.arange(size)), shared.centres
    )
    partition = log_beta(*jnp.maximum(task.sizes(in_b), 1)) - log_proposal
    log_ratio = jnp.log(model.states.component_concentration) + partition + fit
    accepted = active & accepts(subkey(key, "accept"), jnp.where(splits, log_ratio, -log_ratio))

    no_room = accepted & splits & (sizes > 0).all(-1)
    destination = jnp.where(splits, (sizes > 0).argmin(-1), slot_a).astype(jnp.int32)
    component = jnp.where((accepted & ~no_room)[state] & in_b, destination[state], component)
    return labels._replace(component=component), MoveInfo.of(
        active, accepted, log_ratio, components=no_room.any()
    )


def split_merge(
    key: PRNGKeyArray,
    model: PhaseHMM,
    state: ChainState,
    data: Sequences,
    *,
    allocators: Sequence[str] = ("fitted", "random"),
    rounds: int = 1,
) -> tuple[ChainState, MoveInfo]:
    """In every state, propose to split a component or to merge two.

    Each round makes one attempt with each allocator: "fitted" finds splits, "random" merges
    near-duplicates, and "sequential" is the paper's, which scans the points one at a time.
    """
    allocators = check_allocators(allocators)
    require_infinite(state)
    require_count("rounds", rounds, 0)
    model, shared = model._given(state.concentrations), state.gaze
    if shared is None:
        return state, MoveInfo.of()

    def attempt(index: Array, carry: tuple[Labels, MoveInfo]) -> tuple[Labels, MoveInfo]:
        labels, info = _round(
            subkey(key, index), model, shared, carry[0], data, allocators, index % len(allocators)
        )
        return labels, carry[1].add(info)

    labels, info = lax.fori_loop(0, rounds * len(allocators), attempt, (state.labels, MoveInfo.of()))
    return replace(state, labels=labels), info


def check_allocators(allocators: Sequence[str]) -> tuple[str, ...]:
    names = tuple(allocators) if isinstance(allocators, list | tuple) else (str(allocators),)
    require_count("The number of allocators", len(names))
    for name in names:
        require_choice("allocator", name, ALLOCATORS)
    return names
