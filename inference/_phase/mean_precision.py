"""Metropolis updates of `mean_precision`, which says how near a state's centre its components lie."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from gazezoo.inference._metropolis import MoveInfo, accepts, choose, repeat
from gazezoo.models import ChainState, SequenceModel, Sequences
from gazezoo.models._phase.emissions import component_statistics
from gazezoo.models._random import normal, subkey, uniform

_STEPS, _STEP_SIZE = 6, 0.8


def _log_jacobian(log_scale: Array, num_centres: Array, num_features: int) -> Array:
    return log_scale * num_centres * num_features


def update_mean_precision(
    key: PRNGKeyArray, model: SequenceModel, state: ChainState, data: Sequences
) -> tuple[ChainState, MoveInfo]:
    """Steps on its log. Half of them scale each centre's distance from its components to match.

    A centre and a single component pin each other down, so with the centres held it would only creep.
    """
    shared, labels, (shape, rate) = state.gaze, state.labels, model.hyperpriors["mean_precision"]
    assert shared is not None
    statistics = component_statistics(model.emissions, data, labels.state, labels.component, shared.grid)
    sizes = shared.component_sizes(labels, data)
    is_used, in_use = sizes > 0, sizes.any(-1)
    means = jax.vmap(jax.vmap(partial(model.emissions._starting_centre, key)))(statistics)
    middle = (is_used[..., None] * means).sum(1) / jnp.maximum(is_used.sum(-1, keepdims=True), 1)

    def log_density(value: Array, centres: Array) -> Array:
        """Of its log, which takes the Jacobian. Only a Gaussian's centre fit and shrinkage depend on it."""
        family = model._with_concentrations({"mean_precision": value}).emissions
        fits = jax.vmap(jax.vmap(family._log_centre_fit, (0, None)))(statistics, centres)
        fits -= model.num_features / 2 * jnp.log1p(sizes / value)
        priors = jnp.where(in_use, jax.vmap(family._log_centre_prior)(centres), 0)
        return jnp.where(is_used, fits, 0).sum() + priors.sum() + shape * jnp.log(value) - rate * value

    def attempt(key: PRNGKeyArray, now: tuple[Array, Array]) -> tuple[Any, MoveInfo]:
        step = _STEP_SIZE * normal(subkey(key, "step"))
        log_scale = jnp.where(uniform(subkey(key, "kind")) < 0.5, -step / 2, 0)
        scaled = now[1] + jnp.expm1(log_scale) * in_use[:, None] * (now[1] - middle)
        new = now[0] * jnp.exp(step), scaled
        before, after = jax.vmap(log_density)(*map(jnp.stack, zip(now, new, strict=True)))
        log_ratio = after - before + _log_jacobian(log_scale, in_use.sum(), model.num_features)
        accepted = accepts(subkey(key, "accept"), log_ratio)
        return choose(accepted, new, now), MoveInfo.of(True, accepted, log_ratio)

    start = jnp.asarray(model._learned()["mean_precision"], float), shared.centres
    (value, centres), info = repeat(key, attempt, start, _STEPS)
    learned = state.concentrations | {"mean_precision": value}
    return replace(state, gaze=replace(shared, centres=centres), concentrations=learned), info
