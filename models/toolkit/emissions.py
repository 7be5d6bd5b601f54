"""An emission family over the whole grid of states and components."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gazezoo.models import Channel, InputError, Sequences
from gazezoo.models._base.compile import traced_once
from gazezoo.models._families.family import Family, Members
from gazezoo.models._families.inputs import rows_of
from gazezoo.models.toolkit.checks import is_traced
from gazezoo.models.toolkit.random import keys_at, numbered_keys, subkey

_SETTLING_STEPS = 20
ONE_AHEAD = -1
"""As `known`, it has every point drawn given the data's own earlier points, and not the new ones."""


class _WithMembers(NamedTuple):
    """Stands for the statistics of a family that is not conjugate, and so needs the points too."""

    statistics: Any
    members: Members


def rows(family: Family, channel: Channel, data: Sequences) -> Float[Array, "items row"]:
    """Return what the family's methods take: each point, followed by its inputs if the family has any."""
    return rows_of(family.inputs(), channel, data)


def check_points(family: Family, channel: Channel, data: Sequences) -> None:
    """Raise the errors of `family.check`, and those of covariates and missing features."""
    if any(is_traced(leaf) for one in data.channels.values() for leaf in (one.values, one.step)):
        return
    Family.check(family, np.asarray(channel.values))
    family.check(np.asarray(channel.values))
    rows(family, channel, data)
    for name in family.inputs().columns:
        if gaps := np.isnan(np.asarray(data.column(name))[np.asarray(channel.step)]).any(1).sum():
            raise InputError(
                f"The emissions read the column {name!r}, which is missing at {gaps} steps with values. "
                "Fill it in, or leave those steps out: of the gaze by has_gaze, and of a column by NaN."
            )


def segment_statistics(
    family: Family, channel: Channel, data: Sequences, segment: Int[Array, " items"], size: int
) -> Any:
    """Return the statistics of each segment's points, on all devices together."""
    own = family.gather_segments(rows(family, channel, data), channel.items.only_real(segment, size), size)
    return channel.items.merge(own, jax.vmap(family.combine))


def _members(family: Family, channel: Channel, data: Sequences, state: Array, size: int) -> Members:
    return Members(rows(family, channel, data), state, lambda x: channel.items.segment_sum(x, state, size))


def component_statistics(
    family: Family,
    channel: Channel,
    data: Sequences,
    state: Int[Array, " items"],
    component: Int[Array, " items"] | int,
    grid: tuple[int, int],
) -> Any:
    """Return the statistics with states and components as their first two axes, as the rest take them."""
    flat = segment_statistics(family, channel, data, state * grid[1] + component, grid[0] * grid[1])
    statistics = jax.tree.map(lambda x: x.reshape(*grid, *x.shape[1:]), flat)
    if family.is_conjugate:
        return statistics
    return _WithMembers(statistics, _members(family, channel, data, state, grid[0]))


def no_statistics(family: Family, num_features: int, grid: tuple[int, ...]) -> Any:
    """Return the statistics of a grid of components without points."""
    row = jnp.zeros((1, num_features + family.inputs().size(num_features)))
    shapes = jax.eval_shape(partial(Family.summarise, family), row)
    return jax.tree.map(lambda x: jnp.zeros(grid + x.shape, x.dtype), shapes)


@traced_once
def _one_component(family: Family, statistics: Any, key: PRNGKeyArray) -> Any:
    return family.draw_around(key, statistics, family.draw_centre(key))


def component_structure(family: Family, num_features: int) -> Any:
    """Return one component as a pytree of shapes."""
    return jax.eval_shape(
        lambda: _one_component(family, no_statistics(family, num_features, ()), jax.random.key(0))
    )


def draw_centres(key: PRNGKeyArray, family: Family, size: int) -> Float[Array, "states ..."]:
    """Return so many centres from the prior."""
    return jax.vmap(family.draw_centre)(numbered_keys(key, size)).astype(float)


def starting_centres(
    key: PRNGKeyArray,
    family: Family,
    channel: Channel,
    data: Sequences,
    state: Int[Array, " items"],
    size: int,
) -> Float[Array, "states ..."]:
    """Return a centre for each state, among its points."""
    statistics = family.gather_segments(rows(family, channel, data).astype(float), state, size)
    centres = jax.vmap(family.starting_centre)(numbered_keys(key, size), statistics).astype(float)
    if family.is_conjugate:
        return centres
    members, key = _members(family, channel, data, state, size), subkey(key, "settle")
    settled: Array = lax.fori_loop(
        0, _SETTLING_STEPS, lambda step, now: family.move_centres(subkey(key, step), now, members), centres
    )
    return settled


def draw_components(key: PRNGKeyArray, family: Family, statistics: Any, centres: Array) -> Any:
    """Return the components, from their posterior around these centres."""
    statistics = statistics.statistics if isinstance(statistics, _WithMembers) else statistics
    return jax.vmap(family.draw_slots)(numbered_keys(key, len(centres)), statistics, centres)


def draw_centres_and_components(
    key: PRNGKeyArray,
    family: Family,
    statistics: Any,
    occupied: Bool[Array, "states components"],
    centres: Array,
) -> tuple[Array, Any]:
    """Return the next centres and components, by one step on their posterior."""
    if isinstance(statistics, _WithMembers):
        statistics, members = statistics
        centres = family.move_centres(subkey(key, "move"), centres, members)
    return jax.vmap(family.draw_state)(numbered_keys(key, len(centres)), statistics, occupied, centres)


def log_marginals(family: Family, statistics: Any, centres: Array) -> Float[Array, "states components"]:
    """Return the log probability of each component's points, with its parameters integrated out."""
    if isinstance(statistics, _WithMembers):
        statistics, members = statistics
        rest = members.total(jax.vmap(family.log_unsummarised)(centres[members.state], members.rows))
        return log_marginals(family, statistics, centres) + rest[:, None]
    return jax.vmap(jax.vmap(family.log_marginal_around, (0, None)))(statistics, centres)


def draw_points(
    key: PRNGKeyArray, family: Family, components: Any, channel: Channel, data: Sequences, known: int = 0
) -> Channel:
    """Return the channel with new points, each from its own component and given the new ones before it.

    The first `known` stay as they are, and features that are missing from the data stay missing.
    """
    lags, timeline = 0 if known == ONE_AHEAD else family.inputs().lags, channel.timeline
    points, inputs = family.inputs().split(rows(family, channel, data).astype(float))
    keys, size = keys_at(key, timeline.sequence, timeline.position), lags * points.shape[-1]
    stays = (jnp.arange(channel.size) < known)[:, None] | (jnp.isnan(points) & family.allows_missing)

    def one(earlier: Array, here: tuple[Any, ...]) -> tuple[Array, Array]:
        key_data, component, is_first, point, covariates, stays = here
        earlier = jnp.where(is_first, jnp.nan, earlier)
        key = jax.random.wrap_key_data(key_data, impl="threefry2x32")
        drawn = family.simulate_given(key, component, jnp.concatenate([earlier, covariates]))
        point = jnp.where(stays, point, drawn.reshape(point.shape))
        return jnp.concatenate([point, earlier])[:size], point

    each = jax.random.key_data(keys), components, timeline.is_first, points, inputs[:, size:], stays
    drawn = (
        timeline.scan(one, jnp.zeros(size), each) if lags else jax.vmap(one, (None, 0))(jnp.zeros(0), each)[1]
    )
    return replace(channel, values=drawn)
