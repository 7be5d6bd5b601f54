"""Split a component in two, or merge two, within a state."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from gazezoo.inference._metropolis import MoveInfo, accepts, require_mixtures, take
from gazezoo.inference._phase.allocators import ALLOCATORS, Division
from gazezoo.models import ChainState, SequenceModel, Sequences
from gazezoo.models._checks import require_choice, require_count
from gazezoo.models._numerics import log_beta
from gazezoo.models._phase.emissions import rows, segment_statistics
from gazezoo.models._phase.variables import Labels, SharedStates
from gazezoo.models._random import subkey


def _pick_anchors(
    key: PRNGKeyArray, state: Int[Array, " gaze"], size: int, data: Sequences
) -> Bool[Array, "2 gaze"]:
    """The two points of each state with the lowest draws: an ordered pair, chosen uniformly."""
    every, uniform_draw = data._all_points, data._gaze_timeline.uniform(key)
    index = jnp.arange(len(uniform_draw)) + (0 if data._shard is None else data._shard.first_point)

    def lowest(uniform_draw: Array) -> Array:
        wins = uniform_draw == every.segment_min(uniform_draw, state, size)[state]
        first = every.segment_min(index, jnp.where(wins, state, size), size)
        return every.only_real(index == first[state], False)

    is_a = lowest(uniform_draw)
    return jnp.stack([is_a, lowest(jnp.where(is_a, 2, uniform_draw))])


def _round(
    key: PRNGKeyArray,
    model: SequenceModel,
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
    sizes = shared.component_sizes(labels, data)
    active = sizes.sum(-1) >= 2
    is_anchor = _pick_anchors(subkey(key, "anchors"), state, size, data)

    def at_anchors(values: Array) -> Array:
        return jax.vmap(lambda marked: data._all_points.pick(values, marked, state, size))(is_anchor)

    (is_a, is_b), (slot_a, slot_b) = is_anchor, at_anchors(component)
    splits = slot_a == slot_b
    member = active[state] & ((component == slot_a[state]) | (component == slot_b[state]))
    task = Division(
        state=state,
        member=member,
        anchors=at_anchors(rows(model.emissions, data)),
        centres=shared.centres,
        free=member & ~is_a & ~is_b,
        forced=is_a | is_b | ~splits[state],
        forced_to_b=jnp.where(splits[state], is_b, component == slot_b[state]),
    )
    branches = [
        partial(ALLOCATORS[name], subkey(key, "allocate"), model.emissions, task, data) for name in allocators
    ]
    in_b, log_proposal = lax.switch(which, branches)

    sides = segment_statistics(
        model.emissions, data, jnp.where(member, state + size * in_b, 2 * size), 2 * size
    )
    fit = jax.vmap(model.emissions._log_split_ratio)(
        take(sides, slice(size)), take(sides, slice(size, None)), shared.centres
    )
    partition = log_beta(*jnp.maximum(task.sizes(in_b, data), 1)) - log_proposal
    log_ratio = jnp.log(model.states.mixture_concentration()) + partition + fit
    accepted = active & accepts(subkey(key, "accept"), jnp.where(splits, log_ratio, -log_ratio))

    no_room = accepted & splits & (sizes > 0).all(-1)
    destination = jnp.where(splits, (sizes > 0).argmin(-1), slot_a).astype(jnp.int32)
    component = jnp.where((accepted & ~no_room)[state] & in_b, destination[state], component)
    return labels._replace(component=component), MoveInfo.of(
        active, accepted, log_ratio, components=no_room.any()
    )


def split_merge(
    key: PRNGKeyArray,
    model: SequenceModel,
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
    require_mixtures(model, state)
    require_count("rounds", rounds, 0)
    model, shared = model._with_learned(state.concentrations), state.gaze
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
