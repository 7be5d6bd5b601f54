"""Slice sampling (Neal 2003) of named arrays under NumPyro priors, one number at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro.distributions import biject_to

from gazezoo.models._base.items import Items
from gazezoo.models.toolkit.metropolis import choose
from gazezoo.models.toolkit.random import subkey, uniform

_PRIOR_DRAWS = 33
# An interval is this many interquartile ranges of the prior. Too wide a one costs only a few halvings.
_WIDTH = 4.0
# By then an interval has shrunk to the rounding of its number, which stays where it is.
_MOST_TRIES = 100


def _quartiles(prior: Any) -> Float[Array, "3 ..."]:
    """Without constraints. They depend on the prior alone, so a step that uses them is still exact."""
    draws = biject_to(prior.support).inv(prior.sample(jax.random.key(0), (_PRIOR_DRAWS,)))
    return jnp.sort(jnp.nan_to_num(draws, posinf=30, neginf=-30), 0)[
        _PRIOR_DRAWS // 4 : -1 : _PRIOR_DRAWS // 4
    ]


def typical(prior: Any) -> Float[Array, "..."]:
    """About the prior's median."""
    return jnp.asarray(biject_to(prior.support)(_quartiles(prior)[1]), float)


def slice_step(
    key: PRNGKeyArray, now: Array, width: Array, weigh: Callable[[Array], tuple[Array, Any]], kept: Any = None
) -> tuple[Array, Any]:
    """Return independent numbers after a step of shrinkage, exact for widths that do not depend on `now`.

    `weigh` gives each number's log density at a new value, less that at its present one, and anything to be
    `kept` with it. A number that runs out of tries stays where it is, which keeps the step reversible.
    """
    log_height = jnp.log(uniform(subkey(key, "height"), now.shape))
    low = now - width * uniform(subkey(key, "place"), now.shape)

    def attempt(carry: Any) -> Any:
        tries, found, best, low, high = carry
        offer = low + (high - low) * uniform(subkey(key, tries), now.shape)
        log_ratio, beside = weigh(offer)
        accepted = ~found & (log_ratio > log_height)
        bounds = jnp.where(offer < now, offer, low), jnp.where(offer < now, high, offer)
        return tries + 1, found | accepted, choose(accepted, (offer, beside), best), *bounds

    start: Any = jnp.int32(0), jnp.zeros(now.shape, bool), (now, kept), low, low + width
    result: tuple[Array, Any] = lax.while_loop(lambda c: (c[0] < _MOST_TRIES) & ~c[1].all(), attempt, start)[
        2
    ]
    return result


def slice_each(
    key: PRNGKeyArray,
    priors: Mapping[str, Any],
    values: dict[str, Array],
    log_terms: Callable[[dict[str, Array]], Float[Array, " steps"]],
    steps: Items,
) -> dict[str, Array]:
    """Update the values that have a prior. Where the density is NaN to begin with, so is the result."""
    maps = {name: biject_to(prior.support) for name, prior in priors.items()}
    start, unravel = ravel_pytree({name: maps[name].inv(values[name]) for name in priors})
    spreads = {name: jnp.diff(_quartiles(prior)[::2], axis=0) for name, prior in priors.items()}
    widths = _WIDTH * jnp.maximum(ravel_pytree(spreads)[0], 1e-6).astype(start.dtype)

    def constrained(point: Array) -> dict[str, Array]:
        return values | {name: maps[name](free) for name, free in unravel(point).items()}

    def score(point: Array) -> tuple[Array, Array]:
        at, log_prior = constrained(point), jnp.zeros(())
        for name, free in unravel(point).items():
            log_prior += (
                priors[name].log_prob(at[name]) + maps[name].log_abs_det_jacobian(free, at[name]).sum()
            )
        return log_prior, log_terms(at)

    def one_number(index: Array, current: tuple[Array, tuple[Array, Array]]) -> Any:
        point, (log_prior, terms) = current

        def weigh(number: Array) -> tuple[Array, Any]:
            there = score(point.at[index].set(number))
            # Step by step, because a difference of two large sums would lose its digits in float32.
            return there[0] - log_prior + steps.sum(there[1] - terms), there

        number, there = slice_step(subkey(key, index), point[index], widths[index], weigh, current[1])
        return point.at[index].set(number), there

    point, (log_prior, terms) = lax.fori_loop(0, len(start), one_number, (start, score(start)))
    return constrained(jnp.where(jnp.isnan(log_prior + steps.sum(terms)), jnp.nan, point))
