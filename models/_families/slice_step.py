"""Slice sampling by shrinkage (Neal 2003), for many independent numbers at once."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from gazezoo.models.toolkit.random import subkey, uniform

_MOST_TRIES = 60
Numbers = Float[Array, " n"]


def slice_step(
    key: PRNGKeyArray, now: Numbers, width: Numbers, log_ratio: Callable[[Numbers], Numbers]
) -> Numbers:
    """Exact for any widths that do not depend on `now`. One that is twice too large costs about one more try.

    `log_ratio` gives each number's log density at a new value, less that at its present one. A
    number that runs out of tries stays where it is, which keeps the step reversible.
    """
    log_height = jnp.log(uniform(subkey(key, "height"), now.shape))
    low = now - width * uniform(subkey(key, "place"), now.shape)

    def try_one(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        tries, found, value, low, high = carry
        offer = low + (high - low) * uniform(subkey(key, tries), now.shape)
        accepted = ~found & (log_ratio(offer) > log_height)
        low, high = jnp.where(offer < now, offer, low), jnp.where(offer < now, high, offer)
        return tries + 1, found | accepted, jnp.where(accepted, offer, value), low, high

    start: tuple[Array, ...] = jnp.int32(0), jnp.zeros(now.shape, bool), now, low, low + width
    return lax.while_loop(lambda carry: (carry[0] < _MOST_TRIES) & ~carry[1].all(), try_one, start)[2]
