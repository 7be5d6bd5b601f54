"""Relocation: one component moves to another existing state."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo.inference._moves.regrouping import Catalogue, Grouping, attempt_each
from gazezoo.models import ChainState, SequenceModel, Sequences
from gazezoo.models.toolkit.metropolis import MoveInfo, accepts, choose, take
from gazezoo.models.toolkit.numerics import log_gamma_ratio, logsumexp
from gazezoo.models.toolkit.random import categorical, subkey, uniform


def _log_fit_ratio(
    fits: Float[Array, " states"], source: Int[Array, ""], target: Int[Array, ""]
) -> Float[Array, ""]:
    """The change in fit cancels against the proposal, and leaves only its two normalisers."""
    return logsumexp(fits.at[source].set(-jnp.inf)) - logsumexp(fits.at[target].set(-jnp.inf))


def attempt_relocation(catalogue: Catalogue, key: PRNGKeyArray, now: Grouping) -> tuple[Grouping, MoveInfo]:
    """Offer a component to another state, in proportion to how well that state's centre fits it."""
    stream, chances = catalogue.stream, uniform(subkey(key, "choices"), (2,))
    component = catalogue.pick(chances[0], catalogue.sizes > 0)
    source, size, state_sizes = now.owner[component], catalogue.sizes[component], catalogue.state_sizes(now)
    possible = (state_sizes[source] > size) & ((state_sizes > 0).sum() > 1)

    fits = jax.vmap(stream.emissions.log_centre_fit, (None, 0))(
        take(catalogue.statistics, component), now.centres
    )
    fits = jnp.where(state_sizes > 0, fits, -jnp.inf)
    target = categorical(chances[1], fits.at[source].set(-jnp.inf))
    new = catalogue.group(now.owner.at[component].set(target), now.log_weights, now.centres)

    others = jnp.stack([state_sizes[source] - size, state_sizes[target]])
    leaves, joins = log_gamma_ratio(stream.component_concentration + others, size)
    log_ratio = (
        catalogue.log_transition_change(now, new) + leaves - joins + _log_fit_ratio(fits, source, target)
    )
    accepted = possible & accepts(subkey(key, "accept"), log_ratio)
    return choose(accepted, new, now), stream.info(possible, accepted, log_ratio)


def relocate(
    key: PRNGKeyArray,
    model: SequenceModel,
    state: ChainState,
    data: Sequences,
    *,
    attempts: int = 1,
    stream: str | None = None,
) -> tuple[ChainState, MoveInfo]:
    """Propose to move one component to another state. The move is its own reverse."""
    state, (info,) = attempt_each(key, model, state, data, stream, [(attempt_relocation, attempts)])
    return state, info
