"""An exact draw of the auxiliaries, for when other kernels have moved the scores without regard to them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from gazezoo.inference._rvm.gibbs import normal_above
from gazezoo.inference._rvm.noise import normal_quantile, open_uniform
from gazezoo.models._rvm.model import RVMData
from gazezoo.models._rvm.probit import log_cdf_and_slope, winning_noise_mode


def fresh_auxiliaries(
    key: PRNGKeyArray, scores: Float[Array, "rows classes"], data: RVMData
) -> Float[Array, "rows classes"]:
    """Draw the labelled class's noise u with the others integrated out, then the others below it.

    The density of u is phi(u) prod_c Phi(u + f_label - f_c). The log of the product is concave, so its
    tangent bounds it, and phi times the tangent's exponential is a unit normal. Taken at the mode, that
    envelope accepts at least 1 / sqrt(classes) of its proposals.
    """
    own = data.labels[:, None] == jnp.arange(scores.shape[1])[None, :]
    own_score = jnp.where(own, scores, 0).sum(1)
    margins = own_score[:, None] - scores

    def log_product(u: Float[Array, " rows"]) -> list[Float[Array, " rows"]]:
        return [jnp.where(own, 0, terms).sum(1) for terms in log_cdf_and_slope(u[:, None] + margins)]

    mode, _ = jax.vmap(winning_noise_mode)(margins, ~own)
    height, slope = log_product(mode)
    winner_key, rival_key = jax.random.split(key)

    def attempt(carry: tuple[Array, Array, Bool[Array, " rows"]]) -> tuple[Array, Array, Array]:
        number, u, pending = carry
        uniform = open_uniform(jax.random.fold_in(winner_key, number), (len(u), 2), u.dtype)
        u = jnp.where(pending, slope + normal_quantile(uniform[:, 0]), u)
        log_ratio = log_product(u)[0] - height - slope * (u - mode)
        # Scores that have overflowed end the loop, and show in the draws.
        return number + 1, u, pending & jnp.isfinite(log_ratio) & (jnp.log(uniform[:, 1]) > log_ratio)

    start = jnp.zeros((), jnp.uint32), mode, data.mask
    top = (own_score + jax.lax.while_loop(lambda carry: carry[2].any(), attempt, start)[1])[:, None]
    rivals = scores - normal_above(open_uniform(rival_key, scores.shape, scores.dtype), scores - top)
    return jnp.where(data.mask[:, None], jnp.where(own, top, rivals), 0)
