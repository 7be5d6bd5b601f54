"""Metropolis steps on the weights of many regressions at once, proposed by Newton's method (Gamerman 1997).

A step passes over the data once, however many weights there are. With many points, its proposal is nearly
the posterior itself. Far from the mode a plain Newton proposal would never be accepted, since the way back
is too unlikely. So the step is damped, and the proposal has the tails of Student's t.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo.models._base import linalg
from gazezoo.models.toolkit.metropolis import choose
from gazezoo.models.toolkit.random import normal, subkey, uniform

_STEPS = 2


def newton_steps(
    key: PRNGKeyArray,
    weights: Float[Array, "blocks ..."],
    log_fit: Callable[[Array, Any], Float[Array, ""]],
    points: Any,
    block: Int[Array, " n"],
    total: Callable[[Array], Array],
) -> Float[Array, "blocks ..."]:
    """Return the weights after exact steps on their posterior. Their prior is standard normal.

    Args:
        weights: Of each block. One without points is drawn from the prior.
        log_fit: A point's log-likelihood, which must be concave, from its block's weights and the point.
        points: A pytree whose arrays have the points as their first axis.
        block: That of each point.
        total: It sums an array of the points' terms by block.
    """
    now = weights.reshape(len(weights), -1)
    freedom, identity = 2 * (size := now.shape[1]) + 8, jnp.eye(size)

    def fit(own: Array, point: Any) -> Array:
        return log_fit(own.reshape(weights.shape[1:]), point)

    def log_proposal(deviation: Array, lower: Array) -> Array:
        distance = linalg.squared_length(lower.mT, deviation)
        return linalg.half_log_det(lower) - (freedom + size) / 2 * jnp.log1p(distance / freedom)

    def step(carry: Any, drawn: tuple[Array, Array]) -> tuple[Any, None]:
        (old, aim, lower, inverse), old_fits = carry
        jump = drawn[0][:, :size] * lax.rsqrt((drawn[0][:, size:] ** 2).mean(1, keepdims=True))
        new = aim + linalg.apply(inverse.mT, jump)
        fits, slopes = jax.vmap(jax.value_and_grad(fit))(new[block], points)
        new_lower = linalg.cholesky(identity - total(jax.vmap(jax.hessian(fit))(new[block], points)))
        new_inverse = linalg.invert_lower(new_lower)
        ahead = linalg.apply(new_inverse.mT, linalg.apply(new_inverse, total(slopes) - new))
        new_aim = new + ahead / (1 + jnp.linalg.norm(ahead, axis=1, keepdims=True))
        # Each point's change is summed, and not its density, which float32 could not do.
        log_ratio = total(fits - old_fits) + (old**2 - new**2).sum(1) / 2
        log_ratio += log_proposal(old - new_aim, new_lower) - log_proposal(new - aim, lower)
        accepted = jnp.isneginf(drawn[1]) | (drawn[1] < log_ratio)
        kept = choose(accepted, (new, new_aim, new_lower, new_inverse), carry[0])
        return (kept, jnp.where(accepted[block], fits, old_fits)), None

    # A first step goes nowhere and is always accepted, so that the pass over the data compiles once.
    noise = normal(subkey(key, "noise"), (_STEPS + 1, len(now), size + freedom))
    log_uniform = jnp.log(uniform(subkey(key, "accept"), noise.shape[:2])).at[0].set(-jnp.inf)
    still = jnp.zeros((len(now), size, size))
    start = (now, now, still + identity, still), jnp.zeros(len(block))
    moved = lax.scan(step, start, (noise, log_uniform))[0][0][0]
    return choose(total(jnp.ones(len(block))) > 0, moved, noise[0, :, :size]).reshape(weights.shape)
