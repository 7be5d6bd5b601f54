"""Metropolis updates of what a stream of states learns."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from gazezoo.models import PartState, Sequences, SharedStates
from gazezoo.models._streams.states.prior import StatePrior
from gazezoo.models.toolkit.concentrations import Target, walk_concentrations
from gazezoo.models.toolkit.dirichlet import Urns, log_weights_prior
from gazezoo.models.toolkit.metropolis import MoveInfo, accepts, choose, repeat
from gazezoo.models.toolkit.numerics import log_rise_change
from gazezoo.models.toolkit.random import normal, subkey, uniform

_STEPS, _STEP_SIZE = 6, 0.8


def _log_jacobian(log_scale: Array, num_centres: Array, num_features: int) -> Array:
    return log_scale * num_centres * num_features


def update_concentrations(
    stream: StatePrior, key: PRNGKeyArray, state: PartState, data: Sequences, steps: int
) -> tuple[SharedStates, dict[str, Array], MoveInfo]:
    """Return the kept parameters and the learned concentrations, after so many steps on each."""
    shared, labels = state.kept, state.labels
    sizes = stream.component_sizes(shared, labels, data)
    moves = stream.counts(labels.phase, labels.state, data, shared.max_states)

    def partition(at: StatePrior) -> Urns | Array:
        if stream.has_finite_mixtures(state.finite):
            return at.finite_urns(sizes)
        here, there = jnp.log(stream.component_concentration), jnp.log(at.component_concentration)
        return (sizes > 0).sum() * there - log_rise_change(here, sizes.sum(-1), there, sizes.sum(-1)).sum()

    targets: dict[str, Target] = {
        "state_concentration": lambda at: log_weights_prior(
            shared.log_weights, at.state_concentration, state.finite
        ),
        "transition_concentration": lambda at: at.urns(moves, shared.log_weights),
        "state_stickiness": lambda at: at.urns(moves, shared.log_weights),
        "component_concentration": partition,
    }
    learned, info = walk_concentrations(key, stream, targets, steps)
    if "mean_precision" not in stream.hyperpriors:
        return shared, learned, info
    (value, centres), own = _update_mean_precision(subkey(key, "mean_precision"), stream, state, data)
    return replace(shared, centres=centres), learned | {"mean_precision": value}, info.add(own)


def _update_mean_precision(
    key: PRNGKeyArray, stream: StatePrior, state: PartState, data: Sequences
) -> tuple[tuple[Array, Array], MoveInfo]:
    """Return the mean precision and the centres, after steps on its log.

    Half of the steps also scale each centre's distance from its components. A centre and a single component
    pin each other down, so with the centres held the precision would only creep.
    """
    shared, (shape, rate) = state.kept, stream.hyperpriors["mean_precision"]
    statistics = stream.statistics(shared, state.labels, data)
    sizes = stream.component_sizes(shared, state.labels, data)
    is_used, in_use = sizes > 0, sizes.any(-1)
    means = jax.vmap(jax.vmap(partial(stream.emissions.starting_centre, key)))(statistics)
    middle = (is_used[..., None] * means).sum(1) / jnp.maximum(is_used.sum(-1, keepdims=True), 1)

    def log_density(value: Array, centres: Array) -> Array:
        """Return that of its log, with the Jacobian. Only the centres' fit and shrinkage depend on it."""
        family = stream.at({"mean_precision": value}).emissions
        fits = jax.vmap(jax.vmap(family.log_centre_fit, (0, None)))(statistics, centres)
        fits -= stream.num_features / 2 * jnp.log1p(sizes / value)
        priors = jnp.where(in_use, jax.vmap(family.log_centre_prior)(centres), 0)
        return jnp.where(is_used, fits, 0).sum() + priors.sum() + shape * jnp.log(value) - rate * value

    def attempt(key: PRNGKeyArray, now: tuple[Array, Array]) -> tuple[Any, MoveInfo]:
        step = _STEP_SIZE * normal(subkey(key, "step"))
        log_scale = jnp.where(uniform(subkey(key, "kind")) < 0.5, -step / 2, 0)
        scaled = now[1] + jnp.expm1(log_scale) * in_use[:, None] * (now[1] - middle)
        new = now[0] * jnp.exp(step), scaled
        before, after = jax.vmap(log_density)(*map(jnp.stack, zip(now, new, strict=True)))
        log_ratio = after - before + _log_jacobian(log_scale, in_use.sum(), stream.num_features)
        accepted = accepts(subkey(key, "accept"), log_ratio)
        return choose(accepted, new, now), MoveInfo.of(True, accepted, log_ratio)

    return repeat(key, attempt, (jnp.asarray(stream.emissions.mean_precision, float), shared.centres), _STEPS)
