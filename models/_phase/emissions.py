"""An emission family over the whole grid of states and components."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Key, PRNGKeyArray

from gazezoo.models._checks import is_traced
from gazezoo.models._errors import InputError
from gazezoo.models._families.family import Family, Members
from gazezoo.models._families.inputs import require_covariates, rows_of
from gazezoo.models._phase.variables import Labels
from gazezoo.models._random import keys_at, numbered_keys, subkey
from gazezoo.models._sequences import Sequences
from gazezoo.models._timeline import Timeline

_SETTLING_STEPS = 20


class _WithMembers(NamedTuple):
    """Stands for the statistics of a family that is not conjugate, and so needs the points too."""

    statistics: Any
    members: Members


def rows(family: Family, data: Sequences) -> Float[Array, "gaze row"]:
    """What the family's methods take: each point, followed by its inputs if the family has any."""
    return rows_of(family.inputs(), data)


def check_data(family: Family, data: Sequences) -> None:
    """`family.check`, and what it cannot see or may have left out: covariates, and missing features."""
    if any(map(is_traced, (data.gaze, data.gaze_step, *data.columns.values()))):
        return
    points = np.asarray(data.gaze)
    Family.check(family, points)
    family.check(points)
    require_covariates(family.inputs(), data)


def require_single_components(family: Family, has_mixtures: bool) -> None:
    if has_mixtures and not family.is_conjugate:
        raise InputError(
            f"{type(family).__name__} has no conjugate prior, so a state cannot be a mixture of its "
            "components. Use StickyHMM, InfiniteHMM, or PhaseHMM with component_concentration=None."
        )


def segment_statistics(
    family: Family,
    data: Sequences,
    segment: Int[Array, " gaze"],
    size: int,
    weights: Float[Array, " gaze"] | None = None,
) -> Any:
    """The statistics of each segment's points, on all devices together."""
    points = data._all_points
    own = family._gather(rows(family, data), points.only_real(segment, size), size, weights)
    return points.merge(own, jax.vmap(family._combine))


def _members(family: Family, data: Sequences, state: Int[Array, " gaze"], size: int) -> Members:
    return Members(rows(family, data), state, lambda x: data._all_points.segment_sum(x, state, size))


def component_statistics(
    family: Family,
    data: Sequences,
    state: Int[Array, " gaze"],
    component: Int[Array, " gaze"],
    grid: tuple[int, int],
) -> Any:
    """With states and components as the first two axes. The functions below take them."""
    require_single_components(family, grid[1] > 1)
    flat = segment_statistics(family, data, state * grid[1] + component, grid[0] * grid[1])
    statistics = jax.tree.map(lambda x: x.reshape(*grid, *x.shape[1:]), flat)
    if family.is_conjugate:
        return statistics
    return _WithMembers(statistics, _members(family, data, state, grid[0]))


def no_statistics(family: Family, num_features: int, grid: tuple[int, ...]) -> Any:
    row = jnp.zeros((1, num_features + family.inputs().size(num_features)))
    shapes = jax.eval_shape(partial(Family.summarise, family), row)
    return jax.tree.map(lambda x: jnp.zeros(grid + x.shape, x.dtype), shapes)


def draw_centres(key: PRNGKeyArray, family: Family, size: int) -> Float[Array, "states ..."]:
    """From the prior."""
    return jax.vmap(family._prior_centre)(numbered_keys(key, size)).astype(float)


def starting_centres(
    key: PRNGKeyArray, family: Family, data: Sequences, state: Int[Array, " gaze"], size: int
) -> Float[Array, "states ..."]:
    """Each among its state's points."""
    statistics = family._gather(rows(family, data).astype(float), state, size)
    centres = jax.vmap(family._starting_centre)(numbered_keys(key, size), statistics).astype(float)
    if family.is_conjugate:
        return centres
    members, key = _members(family, data, state, size), subkey(key, "settle")
    settled: Array = lax.fori_loop(
        0, _SETTLING_STEPS, lambda step, now: family._move_centres(subkey(key, step), now, members), centres
    )
    return settled


def draw_components(key: PRNGKeyArray, family: Family, statistics: Any, centres: Array) -> Any:
    """From their posterior around these centres."""
    statistics = statistics.statistics if isinstance(statistics, _WithMembers) else statistics
    return jax.vmap(family._draw_each)(numbered_keys(key, len(centres)), statistics, centres)


def draw_centres_and_components(
    key: PRNGKeyArray,
    family: Family,
    statistics: Any,
    occupied: Bool[Array, "states components"],
    centres: Array,
) -> tuple[Array, Any]:
    if isinstance(statistics, _WithMembers):
        statistics, members = statistics
        centres = family._move_centres(subkey(key, "move"), centres, members)
    return jax.vmap(family._draw_state)(numbered_keys(key, len(centres)), statistics, occupied, centres)


def log_marginals(family: Family, statistics: Any, centres: Array) -> Float[Array, "states components"]:
    if isinstance(statistics, _WithMembers):
        statistics, members = statistics
        rest = members.total(jax.vmap(family._log_unsummarised)(centres[members.state], members.rows))
        return log_marginals(family, statistics, centres) + rest[:, None]
    return jax.vmap(jax.vmap(family._log_marginal, (0, None)))(statistics, centres)


def log_densities(family: Family, component: Any, data: Sequences) -> Float[Array, " gaze"]:
    """Of every point, under one component."""
    return jax.vmap(family.log_density, (None, 0))(component, rows(family, data))


def simulate_points(
    keys: Key[Array, " points"],
    family: Family,
    components: Any,
    timeline: Timeline,
    observed: Float[Array, "n row"],
    keep: Bool[Array, " n"] | None = None,
) -> Float[Array, "n features"]:
    """`draw_points`, given a key and a component for each of the observed rows."""
    lags = family.inputs().lags
    points, inputs = family.inputs().split(observed.astype(float))
    size = lags * points.shape[-1]
    stays = jnp.asarray(keep)[:, None] if keep is not None else jnp.isnan(points) & family.allows_missing

    def one(earlier: Array, here: tuple[Any, ...]) -> tuple[Array, Array]:
        key_data, component, is_first, point, covariates, stays = here
        earlier = jnp.where(is_first, jnp.nan, earlier)
        key = jax.random.wrap_key_data(key_data, impl="threefry2x32")
        drawn = family._simulate(key, component, jnp.concatenate([earlier, covariates]))
        point = jnp.where(stays, point, drawn.reshape(point.shape))
        return jnp.concatenate([point, earlier])[:size], point

    each = jax.random.key_data(keys), components, timeline.is_first, points, inputs[:, size:], stays
    if not lags:
        return jax.vmap(one, (None, 0))(jnp.zeros(0), each)[1]
    return timeline.scan(one, jnp.zeros(size), each)


def draw_points(
    key: PRNGKeyArray,
    family: Family,
    components: Any,
    labels: Labels,
    data: Sequences,
    keep: Bool[Array, " gaze"] | None = None,
) -> Float[Array, "gaze features"]:
    """New points in the order of time, each given the new ones before it.

    Those marked in `keep` stay as they are in the data, and the rest are drawn whole. Without it,
    all are drawn, and features that are missing from the data stay missing.
    """
    timeline = data._gaze_timeline
    chosen = jax.tree.map(lambda x: jnp.asarray(x)[labels.state, labels.component], components)
    keys = keys_at(key, timeline.sequence, timeline.position)
    return simulate_points(keys, family, chosen, timeline, rows(family, data), keep)
