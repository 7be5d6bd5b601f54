"""Split some of a component's steps off as a new state, or merge such a state back.

Two states may look alike and differ only in what comes before and after them. No move that divides
steps by their values can tell those apart.
"""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from gazezoo.inference._moves.move import states_for
from gazezoo.inference._moves.state_allocator import StateDivision, allocate
from gazezoo.inference._moves.switch import log_partition_ratio, log_weight_ratio
from gazezoo.models import ChainState, PartState, SequenceModel, Sequences, States
from gazezoo.models.toolkit.emissions import segment_statistics
from gazezoo.models.toolkit.metropolis import (
    EXACT,
    MoveInfo,
    WarmUp,
    choose,
    propose_split_or_merge,
    repeat,
    take,
)
from gazezoo.models.toolkit.numerics import log_beta
from gazezoo.models.toolkit.random import categorical, numbered_keys, subkey, uniform

_MOST_NARROWINGS = 2
_LARGEST_BONUS, _BONUS_A_STEP = 12.0, 0.5


def _pick_anchors(
    key: PRNGKeyArray, stream: States, data: Sequences, among: Bool[Array, " items"]
) -> tuple[Bool[Array, "2 items"], Bool[Array, " items"]]:
    """Return a step `among` these, any that tends to resemble it, and which steps are nearer that one."""
    every, place = stream.channel(data).items, stream.emissions.proposal_coordinates(stream.rows(data))
    chances = uniform(key, (_MOST_NARROWINGS + 3,))

    def distance_to(marked: Bool[Array, " items"]) -> Float[Array, " items"]:
        there = every.pick(place, marked, jnp.zeros(len(place), jnp.int32), 1)
        return jnp.nansum((place - there) ** 2, -1)

    is_a = every.choose(chances[-1], among)
    to_a = distance_to(is_a)

    def narrow(number: Array, is_b: Array) -> Array:
        return every.choose(chances[number], ~is_a & (to_a <= every.sum(jnp.where(is_b, to_a, 0))))

    times = (chances[-2] * (_MOST_NARROWINGS + 1)).astype(int)
    is_b = lax.fori_loop(0, times, narrow, every.choose(chances[-3], ~is_a))
    return jnp.stack([is_a, is_b]), distance_to(is_b) < to_a


def _divided(
    key: PRNGKeyArray,
    stream: States,
    state: PartState,
    data: Sequences,
    task: StateDivision,
    homes: Int[Array, " 2"],
    kept: Int[Array, ""],
    in_b: Bool[Array, " items"],
) -> tuple[PartState, Float[Array, ""]]:
    """Return the proposed state, and its log ratio but for the allocator's q. Side A is component `kept`.

    As in a switch, arrays of length 3 run over the states A, B and both.
    """
    family, labels, shared = stream.emissions, state.labels, state.kept
    width, splits, in_both = shared.max_components, homes[0] == homes[1], task.state == task.home
    # The home's other components, and then sides A and B. The two together take the place of `kept`.
    part = jnp.where(task.member, width + in_b, jnp.where(in_both, labels.component, width + 2))
    sizes = stream.channel(data).items.count((width + 2,), part)
    statistics = segment_statistics(family, stream.channel(data), data, part, width + 2)
    a, b = take(statistics, width), take(statistics, width + 1)
    statistics = jax.tree.map(lambda x, both: x.at[kept].set(both), statistics, family.combine(a, b))
    is_own = jnp.arange(width + 2) == jnp.stack([width, width + 1, kept])[:, None]
    members = is_own | ((sizes > 0).at[width:].set(False) & jnp.array([[True], [False], [True]]))

    # The larger side keeps its slot, so that large transition counts cancel cell by cell.
    state_sizes = jnp.stack([sizes[:-1].sum(), sizes[-1]])
    larger, is_free = state_sizes.argmax(), jnp.isneginf(shared.log_weights[:-1])
    slots = jnp.where(splits & (jnp.arange(2) != larger), is_free.argmax(), homes)
    slots, proposed = jnp.append(slots, slots[larger]), jnp.stack([splits, splits, ~splits])
    share, held = uniform(subkey(key, "share")), shared.log_weights[homes]
    apart = held[0] + jnp.stack([jnp.log(share), jnp.log1p(-share), 0.0])
    log_weights = jnp.where(splits, apart, jnp.append(held, jnp.logaddexp(*held)))
    centres, of_centres = jax.vmap(family.offer_centre, (0, None, 0, 0, 0))(
        numbered_keys(subkey(key, "centres"), 3), statistics, members, shared.centres[slots], proposed
    )
    written = jnp.where(proposed, slots, len(shared.log_weights))
    moved = replace(
        shared,
        log_weights=shared.log_weights.at[slots].set(-jnp.inf).at[written].set(log_weights, mode="drop"),
        centres=shared.centres.at[written].set(centres, mode="drop"),
    )
    new = labels._replace(
        state=jnp.where(in_both, slots[jnp.where(splits, in_b, 2)], labels.state).astype(jnp.int32),
        component=jnp.where(in_b, kept, labels.component),
    )

    fits = jax.vmap(jax.vmap(family.log_centre_fit, (0, None)), (None, 0))(statistics, centres)
    for_split = (
        log_weight_ratio(stream, log_weights)
        + family.log_split_ratio(a, b, centres[2])
        + jnp.where(members[:2], fits[:2] - fits[2], 0).sum()
        + (of_centres[0] + of_centres[1] - of_centres[2])
    )
    if stream.mixtures:
        partition = log_beta(*jnp.maximum(sizes[-2:], 1)) + log_partition_ratio(stream, state_sizes)
        for_split += jnp.log(stream.component_concentration) + partition
    counts = partial(stream.counts, labels.phase, data=data, size=len(is_free))
    before = stream.urns(counts(labels.state), shared.log_weights)
    of_moves = before.log_change_to(stream.urns(counts(new.state), moved.log_weights))
    return replace(state, labels=new, kept=moved), jnp.where(splits, for_split, -for_split) + of_moves


def _attempt(
    key: PRNGKeyArray,
    state: PartState,
    stream: States,
    data: Sequences,
    explores: ArrayLike,
    leniency: Float[Array, ""],
) -> tuple[PartState, MoveInfo]:
    labels, shared, every = state.labels, state.kept, stream.channel(data).items
    # The exact move reads no label here. A lenient one begins in any state, so that small ones get a turn.
    any_state = categorical(
        uniform(subkey(key, "state")), jnp.where(jnp.isneginf(shared.log_weights[:-1]), -jnp.inf, 0.0)
    )
    among = (leniency == 0) | (labels.state == any_state)
    is_anchor, is_nearer_b = _pick_anchors(subkey(key, "anchors"), stream, data, among)
    homes, components = (
        jax.vmap(every.sum)(jnp.where(is_anchor, x, 0)).astype(jnp.int32)
        for x in (labels.state, labels.component)
    )
    of_anchors = (labels.state == homes[:, None]) & (labels.component == components[:, None])
    splits, in_second = homes[0] == homes[1], every.only_real(labels.state == homes[1], False)
    is_possible = every.any(is_anchor[1]) & jnp.where(
        splits, components[0] == components[1], ~every.any(in_second & ~of_anchors[1])
    )
    no_room = is_possible & splits & ~jnp.isneginf(shared.log_weights[:-1]).any()

    together = jnp.where(in_second, homes[0], labels.state)
    log_weights = shared.log_weights.at[homes].set(-jnp.inf)
    log_weights = log_weights.at[homes[0]].set(
        jnp.logaddexp(*shared.log_weights[homes]) - splits * jnp.log(2)
    )
    member, current = every.only_real(of_anchors.any(0), False), in_second & ~splits
    task = StateDivision(together, homes[0], member, is_anchor, is_nearer_b, labels.phase, log_weights)

    def weigh(in_b: Bool[Array, " items"]) -> tuple[PartState, Array]:
        new, log_ratio = _divided(key, stream, state, data, task, homes, components[0], in_b)
        smaller = jnp.minimum(*jax.vmap(every.sum)(jnp.stack([in_b, member & ~in_b])))
        log_ratio += jnp.where(splits & explores, jnp.minimum(_LARGEST_BONUS, _BONUS_A_STEP * smaller), 0)
        return new, jnp.where(every.any(in_b & is_anchor[1]), log_ratio, -jnp.inf)

    given = stream, task, data, splits, current, jnp.where(splits, 0, leniency)
    divide = partial(allocate, subkey(key, "allocate"), *given)
    is_possible &= ~no_room
    new, accepted, log_ratio = propose_split_or_merge(key, state, is_possible, splits, current, divide, weigh)
    return choose(accepted, new, state), stream.info(is_possible, accepted, log_ratio, state=no_room)


def split_merge_states(
    key: PRNGKeyArray,
    model: SequenceModel,
    state: ChainState,
    data: Sequences,
    *,
    attempts: int = 1,
    stream: str | None = None,
    warm_up: WarmUp = EXACT,
) -> tuple[ChainState, MoveInfo]:
    """Propose to make a new state of some of a component's steps, or to merge such a state back.

    Each attempt picks two steps. If they share a component, it proposes to divide that component's steps
    by their values and by the states before and after them. If the second is in another state, which has
    one component, it proposes to add that state to the first's component.

    The two parts of `warm_up` are not exact, so the kernels use them only early on. While `held`, a split
    into two sizeable parts is forgiven a small loss, since some pay off only once a neighbour has split too.
    A `leniency` of up to 1 forgives a merge that share of the log probability of proposing its reverse. On
    long data no proposal can retrace how two copies of a state share its steps, so the exact move never
    joins them. At 1, a merge is judged by the posterior of the labels alone.
    """
    states = states_for("split_merge_states", model, state, stream)
    leniency = jnp.asarray(warm_up.leniency, float)
    attempt = partial(_attempt, stream=states, data=data, explores=warm_up.held, leniency=leniency)
    own, info = repeat(key, attempt, state.of(states), attempts)
    return state.updated(states, own), info
