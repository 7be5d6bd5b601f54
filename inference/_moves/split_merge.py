"""Split a component in two, or merge two, within a state."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gazezoo.inference._moves.component_allocators import ALLOCATORS, Division, Points
from gazezoo.inference._moves.move import states_for
from gazezoo.models import ChainState, SequenceModel, Sequences, States
from gazezoo.models.toolkit.checks import require_choice, require_count
from gazezoo.models.toolkit.metropolis import MoveInfo, accepts, repeat, take
from gazezoo.models.toolkit.numerics import log_beta
from gazezoo.models.toolkit.random import subkey


class _Partition(NamedTuple):
    """What the move changes."""

    component: Int[Array, "blocks width"]
    sizes: Int[Array, "states components"]


class _Anchors(NamedTuple):
    marked: Bool[Array, "2 blocks width"]
    rows: Float[Array, "2 states row"]
    slots: Int[Array, "2 states"]


def _pick_anchors(key: PRNGKeyArray, points: Points, component: Int[Array, "blocks width"]) -> _Anchors:
    """Return the two points of each state with the lowest draws: an ordered pair, chosen uniformly."""
    blocks, every, size = points.blocks, points.every, len(points.blocks.sizes)
    block, column = jnp.indices(component.shape, sparse=True)

    def lowest(draws: Array, _: None) -> tuple[Array, tuple[Array, ...]]:
        least = draws.min(1)
        # A CPU does not vectorise `argmin`.
        best = block[:, 0], jnp.where(draws == least[:, None], column, column.size).min(1)
        wins = (least == every.segment_min(least, blocks.segment, size)[blocks.segment]) & (least < 1)
        index = blocks.item[best] + (0 if every.first is None else every.first)
        wins &= index == every.segment_min(index, jnp.where(wins, blocks.segment, size), size)[blocks.segment]
        marked = wins[:, None] & (column == best[1][:, None])
        row, slot = (
            every.pick(x, wins, blocks.segment, size) for x in (points.rows[:, *best].T, component[best])
        )
        return jnp.where(marked, 2, draws), (marked, row, slot)

    return _Anchors(*lax.scan(lowest, jnp.where(blocks.real, points.uniform(key), 2), length=2)[1])


def _round(
    key: PRNGKeyArray,
    stream: States,
    centres: Array,
    points: Points,
    now: _Partition,
    allocators: Sequence[str],
    which: Int[Array, ""],
) -> tuple[_Partition, MoveInfo]:
    """One attempt in every state, since they are independent given the centres.

    log R for a split = log(component concentration) + log Beta(n_A, n_B)
                        + log m(A) + log m(B) - log m(A and B) - log q(A, B)
    """
    (component, sizes), spread, family = now, points.blocks.spread, stream.emissions
    active, slot = sizes.sum(-1) >= 2, jnp.arange(sizes.shape[1])
    (is_a, is_b), anchors, (slot_a, slot_b) = _pick_anchors(subkey(key, "anchors"), points, component)
    splits = slot_a == slot_b
    is_chosen = (component == spread(slot_a)) | (component == spread(slot_b))
    member = points.blocks.real & spread(active) & is_chosen
    task = Division(
        member=member,
        anchors=anchors,
        centres=centres,
        free=member & ~is_a & ~is_b,
        forced=is_a | is_b | ~spread(splits),
        forced_to_b=jnp.where(spread(splits), is_b, component == spread(slot_b)),
        size=points.sum(member.astype(jnp.int32)),
    )
    branches = [
        partial(ALLOCATORS[name], subkey(key, "allocate"), family, task, points) for name in allocators
    ]
    in_b, log_proposal = lax.switch(which, branches)

    sides, of_sides = points.statistics(family, task.weights(in_b.astype(float))), task.sizes(in_b, points)
    fit = jax.vmap(family.log_split_ratio)(take(sides, 0), take(sides, 1), centres)
    partition = log_beta(*jnp.maximum(of_sides, 1)) - log_proposal
    log_ratio = jnp.log(stream.component_concentration) + partition + fit
    accepted = active & accepts(subkey(key, "accept"), jnp.where(splits, log_ratio, -log_ratio))

    no_room = accepted & splits & (sizes > 0).all(-1)
    moves = accepted & ~no_room
    destination = jnp.where(splits, (sizes > 0).argmin(-1), slot_a).astype(jnp.int32)
    moved = jnp.where(moves, of_sides[1], 0)[:, None]
    new = _Partition(
        jnp.where(spread(moves) & in_b, spread(destination), component),
        sizes + moved * (slot == destination[:, None]) - moved * (slot == slot_b[:, None]),
    )
    return new, stream.info(active, accepted, log_ratio, component=no_room.any())


def split_merge(
    key: PRNGKeyArray,
    model: SequenceModel,
    state: ChainState,
    data: Sequences,
    *,
    allocators: Sequence[str] = ("fitted", "random"),
    rounds: int = 1,
    stream: str | None = None,
) -> tuple[ChainState, MoveInfo]:
    """In every state, propose to split a component or to merge two.

    Each round makes one attempt with each allocator: "fitted" finds splits, "random" merges
    near-duplicates, and "sequential" is the paper's, which scans the points one at a time.
    """
    allocators = check_allocators(allocators)
    states = states_for("split_merge", model, state, stream)
    own = state.of(states)
    points = Points.of(states, own.labels.state, own.kept.max_states, data)

    def attempt(
        key: PRNGKeyArray, carry: tuple[_Partition, Array]
    ) -> tuple[tuple[_Partition, Array], MoveInfo]:
        new, info = _round(key, states, own.kept.centres, points, carry[0], allocators, carry[1])
        return (new, (carry[1] + 1) % len(allocators)), info

    now = _Partition(
        points.blocks.lay_out(own.labels.component), states.component_sizes(own.kept, own.labels, data)
    )
    (now, _), info = repeat(
        key, attempt, (now, jnp.int32(0)), require_count("rounds", rounds, 0) * len(allocators)
    )
    labels = own.labels._replace(component=points.blocks.put_back(now.component, own.labels.component))
    return state.updated(states, replace(own, labels=labels)), info


def check_allocators(allocators: Sequence[str]) -> tuple[str, ...]:
    names = tuple(allocators) if isinstance(allocators, list | tuple) else (str(allocators),)
    require_count("The number of allocators", len(names))
    for name in names:
        require_choice("allocator", name, ALLOCATORS)
    return names
