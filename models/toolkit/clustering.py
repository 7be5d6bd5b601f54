"""First guesses at labels, and statistics of batches of labels that ignore which slot holds what."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo.models._base.linalg import total
from gazezoo.models.toolkit.numerics import count, logsumexp
from gazezoo.models.toolkit.random import subkey, uniform

_KMEANS_ROUNDS, _PSEUDO_COUNT = 20, 0.5


def cluster_events(
    key: PRNGKeyArray,
    owner: Int[Array, " events"],
    outcome: Int[Array, " events"],
    distribution: Int[np.ndarray, " outcomes"],
    shape: tuple[int, int],
    restarts: int,
    rounds: int,
) -> Int[Array, " owners"]:
    """Return each owner's cluster, by the best of several tries of EM. The shape is (owners, clusters).

    Each event is an outcome, and each outcome belongs to one categorical distribution.
    """

    def fit_to(shares: Float[Array, "owners clusters"]) -> Float[Array, "owners clusters"]:
        counts = jax.ops.segment_sum(shares[owner], outcome, len(distribution)) + _PSEUDO_COUNT
        totals = jax.ops.segment_sum(counts, distribution, distribution.max() + 1)
        return jax.ops.segment_sum(jnp.log(counts / totals[distribution])[outcome], owner, shape[0])

    def attempt(number: Array) -> tuple[Array, Array]:
        noise = jnp.log(uniform(subkey(key, number), shape))
        fit = lax.fori_loop(0, rounds, lambda _, fit: fit_to(jax.nn.softmax(fit)), noise)
        return logsumexp(fit).sum(), fit.argmax(-1)

    scores, clusters = lax.map(attempt, jnp.arange(restarts))
    best: Array = clusters[scores.argmax()].astype(jnp.int32)
    return best


def kmeans(key: PRNGKeyArray, points: Float[Array, "n coordinates"], size: int) -> Int[Array, " n"]:
    """Return each point's cluster, by Lloyd's rounds from k-means++ seeds (Arthur and Vassilvitskii 2007).

    NaN counts as the mean. It is written out because it runs under `jit`.
    """
    points = jnp.where(jnp.isnan(points), jnp.nan_to_num(jnp.nanmean(points, 0)), points)

    def add_seed(nearest: Array, uniform_draw: Array) -> tuple[Array, Array]:
        running = jnp.cumsum(jnp.where(jnp.isinf(nearest), 1, nearest))
        seed = points[jnp.minimum(jnp.searchsorted(running, uniform_draw * running[-1]), len(points) - 1)]
        return jnp.minimum(nearest, total((points - seed) ** 2)), seed

    def assign(means: Array) -> Array:
        return total((points[:, None] - means) ** 2).argmin(-1).astype(jnp.int32)

    def refine(_: int, means: Array) -> Array:
        cluster = assign(means)
        sizes = count((size,), cluster)[:, None]
        return jnp.where(sizes > 0, jax.ops.segment_sum(points, cluster, size) / jnp.maximum(sizes, 1), means)

    _, seeds = lax.scan(add_seed, jnp.full(len(points), jnp.inf, float), uniform(key, (size,)))
    return assign(lax.fori_loop(0, _KMEANS_ROUNDS, refine, seeds))


def at_random(uniform_draw: Float[Array, " n"], size: int) -> Int[Array, " n"]:
    """Return one of so many clusters for each uniform draw."""
    return jnp.minimum(uniform_draw * size, size - 1).astype(jnp.int32)


def even_weights(labels: Int[Array, " n"], size: int, closed: bool) -> Float[Array, " size+1"]:
    """Return equal log weights for the slots in use and the rest, or if `closed` for all slots alone."""
    held = jnp.append((count((size,), labels) > 0) | closed, not closed)
    return jnp.where(held, -jnp.log(held.sum().astype(float)), -jnp.inf)


def same(labels: Any) -> Any:
    """Return, for each chain and each pair of items, whether they have one label."""
    return np.triu(labels[:, :, None] == labels[:, None, :], 1)


def distinct(labels: Any) -> Any:
    """Return how many labels each chain uses."""
    return (~same(labels).any(1)).sum(-1)


def pairs(*factors: Any) -> Any:
    """Return each chain's sum, over its pairs of items, of the product of these factors."""
    return np.prod(np.broadcast_arrays(*factors), 0).sum((1, 2))
