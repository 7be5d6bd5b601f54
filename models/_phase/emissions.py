"""An emission family over the whole grid of states and components."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from gazezoo.models._families.family import Family
from gazezoo.models._phase.variables import Labels
from gazezoo.models._random import keys_at, numbered_keys
from gazezoo.models._sequences import Sequences


def segment_statistics(
    family: Family,
    data: Sequences,
    segment: Int[Array, " gaze"],
    size: int,
    weights: Float[Array, " gaze"] | None = None,
) -> Any:
    """The statistics of each segment's points, on all devices together."""
    points = data._all_points
    own = family._gather(data.gaze, points.only_real(segment, size), size, weights)
    return points.merge(own, jax.vmap(family._combine))


def component_statistics(
    family: Family,
    data: Sequences,
    state: Int[Array, " gaze"],
    component: Int[Array, " gaze"],
    grid: tuple[int, int],
) -> Any:
    """With states and components as the first two axes."""
    flat = segment_statistics(family, data, state * grid[1] + component, grid[0] * grid[1])
    return jax.tree.map(lambda x: x.reshape(*grid, *x.shape[1:]), flat)


def no_statistics(family: Family, num_features: int, grid: tuple[int, ...]) -> Any:
    shapes = jax.eval_shape(family.summarise, jnp.zeros((1, num_features)))
    return jax.tree.map(lambda x: jnp.zeros(grid + x.shape, x.dtype), shapes)


def draw_centres(key: PRNGKeyArray, family: Family, size: int) -> Float[Array, "states ..."]:
    """From the prior."""
    return jax.vmap(family._prior_centre)(numbered_keys(key, size)).astype(float)


def draw_components(key: PRNGKeyArray, family: Family, statistics: Any, centres: Array) -> Any:
    """From their posterior around these centres."""
    return jax.vmap(family._draw_each)(numbered_keys(key, len(centres)), statistics, centres)


def draw_centres_and_components(
    key: PRNGKeyArray,
    family: Family,
    statistics: Any,
    occupied: Bool[Array, "states components"],
    centres: Array,
) -> tuple[Array, Any]:
    return jax.vmap(family._draw_state)(numbered_keys(key, len(centres)), statistics, occupied, centres)


def log_marginals(family: Family, statistics: Any, centres: Array) -> Float[Array, "states components"]:
    return jax.vmap(jax.vmap(family._log_marginal, (0, None)))(statistics, centres)


def log_densities(family: Family, component: Any, data: Sequences) -> Float[Array, " gaze"]:
    """Of every point, under one component."""
    return jax.vmap(family.log_density, (None, 0))(component, data.gaze)


def draw_points(
    key: PRNGKeyArray, family: Family, components: Any, labels: Labels, data: Sequences
) -> Float[Array, "gaze features"]:
    chosen = jax.tree.map(lambda x: x[labels.state, labels.component], components)
    keys = keys_at(key, data._gaze_timeline.sequence, data._gaze_timeline.position)
    return jax.vmap(family.simulate)(keys, chosen).astype(float).reshape(data.gaze.shape)
