"""Switch moves: one state becomes two, or two become one. Components move whole."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gazezoo.inference._moves.regrouping import Catalogue, Grouping, attempt_each
from gazezoo.inference._moves.relocate import attempt_relocation
from gazezoo.models import ChainState, SequenceModel, Sequences, States
from gazezoo.models.toolkit.metropolis import MoveInfo, accepts, choose, take
from gazezoo.models.toolkit.numerics import log_gamma_ratio, log_rise
from gazezoo.models.toolkit.random import numbered_keys, subkey, uniform


def log_weight_ratio(stream: States, log_weights: Float[Array, "3"]) -> Float[Array, ""]:
    """Return, for the weights of (A, B, both), the ratio of their priors, times the Jacobian of the split."""
    a, b, both = jnp.unstack(log_weights)
    log_prior, log_jacobian = jnp.log(stream.state_concentration) + both - a - b, both
    return log_prior + log_jacobian


def log_partition_ratio(stream: States, sizes: Int[Array, "2"]) -> Float[Array, ""]:
    """Return the log probability of the urns of components in two states, against one urn for them all."""
    concentration, small, large = stream.component_concentration, sizes.min(), sizes.max()
    return log_gamma_ratio(concentration + large, small) - log_rise(jnp.log(concentration), small)


def _divide(
    key: PRNGKeyArray, catalogue: Catalogue, now: Grouping, pair: Int[Array, "2"]
) -> tuple[Bool[Array, "3 components"], Float[Array, ""]]:
    """Return the components of A, of B and of both, and the log probability of a split that gives them."""
    first, second = now.owner[pair]
    both = (catalogue.sizes > 0) & ((now.owner == first) | (now.owner == second))
    is_first, is_second = jnp.arange(len(both)) == pair[:, None]
    affinity = jax.vmap(jax.vmap(catalogue.stream.emissions.log_affinity, (0, None)), (None, 0))
    to_first, to_second = affinity(catalogue.statistics, take(catalogue.statistics, pair))
    chance_of_b = 0.02 + 0.96 * jax.nn.sigmoid(to_second - to_first)
    drawn = is_second | (~is_first & (catalogue.uniform(key) < chance_of_b))
    in_b = both & jnp.where(first == second, drawn, now.owner == second)
    log_choice = jnp.log(jnp.where(in_b, chance_of_b, 1 - chance_of_b))
    return jnp.stack([both & ~in_b, in_b, both]), jnp.where(
        both & ~is_first & ~is_second, log_choice, 0
    ).sum()


def attempt_switch(catalogue: Catalogue, key: PRNGKeyArray, now: Grouping) -> tuple[Grouping, MoveInfo]:
    """Pick two components. Split their state if they share one, and otherwise join their states.

    Arrays of length 3 run over the states A, B and both. A split knows the last and proposes the
    first two, and a merge the reverse, so one ratio serves the two directions.
    """
    stream, family, occupied = catalogue.stream, catalogue.stream.emissions, catalogue.sizes > 0
    chances = uniform(subkey(key, "choices"), (3,))
    first = catalogue.pick(chances[0], occupied)
    pair = jnp.stack([first, catalogue.pick(chances[1], occupied.at[first].set(False))])
    homes, possible = now.owner[pair], occupied.sum() > 1
    splits = homes[0] == homes[1]
    members, log_division = _divide(subkey(key, "divide"), catalogue, now, pair)
    proposed = jnp.stack([splits, splits, ~splits])

    # The larger side keeps its slot, so that large transition counts cancel cell by cell.
    sizes = jnp.where(members[:2], catalogue.sizes, 0).sum(-1)
    larger, free_states = sizes.argmax(), catalogue.state_sizes(now) == 0
    slots = jnp.where(splits & (jnp.arange(2) != larger), free_states.argmax(), homes)
    slots = jnp.append(slots, slots[larger])

    held = now.log_weights[homes]
    divided = held[0] + jnp.stack([jnp.log(chances[2]), jnp.log1p(-chances[2]), 0.0])
    log_weights = jnp.where(splits, divided, jnp.append(held, jnp.logaddexp(*held)))
    centres, of_centres = jax.vmap(family.offer_centre, (0, None, 0, 0, 0))(
        numbered_keys(subkey(key, "centres"), 3), catalogue.statistics, members, now.centres[slots], proposed
    )

    # Only the proposed states are written. A merge first empties the two slots that it joins.
    written = jnp.where(proposed, slots, len(now.log_weights))
    new = catalogue.group(
        jnp.where(
            members[2], jnp.where(splits, jnp.where(members[1], slots[1], slots[0]), slots[2]), now.owner
        ),
        now.log_weights.at[slots].set(-jnp.inf).at[written].set(log_weights, mode="drop"),
        now.centres.at[written].set(centres, mode="drop"),
    )

    fit_each = jax.vmap(jax.vmap(family.log_centre_fit, (0, None)), (None, 0))
    fits = jnp.where(members, fit_each(catalogue.statistics, centres), 0)
    for_split = (
        log_weight_ratio(stream, log_weights)
        + log_partition_ratio(stream, sizes)
        + (fits[0] + fits[1] - fits[2]).sum()
        + (of_centres[0] + of_centres[1] - of_centres[2])
        - log_division
    )
    log_ratio = jnp.where(splits, for_split, -for_split) + catalogue.log_transition_change(now, new)
    no_room = possible & splits & ~free_states.any()
    possible &= ~no_room
    accepted = possible & accepts(subkey(key, "accept"), log_ratio)
    return choose(accepted, new, now), stream.info(possible, accepted, log_ratio, state=no_room)


def switch(
    key: PRNGKeyArray,
    model: SequenceModel,
    state: ChainState,
    data: Sequences,
    *,
    attempts: int = 1,
    stream: str | None = None,
) -> tuple[ChainState, MoveInfo]:
    """Propose to divide one state's components between two states, or to join two states."""
    state, (info,) = attempt_each(key, model, state, data, stream, [(attempt_switch, attempts)])
    return state, info


def regroup(
    key: PRNGKeyArray,
    model: SequenceModel,
    state: ChainState,
    data: Sequences,
    *,
    switches: int,
    relocations: int,
    stream: str | None = None,
) -> tuple[ChainState, MoveInfo]:
    """Make switches and then relocations, as one move of two stages, since both need the same statistics."""
    state, infos = attempt_each(
        key, model, state, data, stream, [(attempt_switch, switches), (attempt_relocation, relocations)]
    )
    return state, MoveInfo.of_stages(*infos)
