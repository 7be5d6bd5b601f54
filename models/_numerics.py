"""Log-space arithmetic that stays accurate in float32."""

import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int


def logsumexp(x: Float[Array, "..."], axis: int | None = -1) -> Float[Array, "..."]:
    """Like SciPy's, but the gradient is 0 and not NaN where every term is -inf."""
    top = lax.stop_gradient(x.max(axis, keepdims=True))
    empty = jnp.isneginf(top)
    total = jnp.exp(x - jnp.where(empty, 0, top)).sum(axis, keepdims=True)
    return jnp.squeeze(top + jnp.log(jnp.where(empty, 1, total)), axis)


def stirling_remainder(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """lgamma(x) less Stirling's approximation, (x - 1/2) log x - x + log(2 pi)/2."""
    large, small = jnp.maximum(x, 10), jnp.minimum(x, 10)
    w = 1 / (large * large)
    series = (1 / 12 + w * (-1 / 360 + w * (1 / 1260 + w * (-1 / 1680 + w / 1188)))) / large
    direct = lax.lgamma(small) - (small - 0.5) * jnp.log(small) + small - math.log(2 * math.pi) / 2
    return jnp.where(x >= 10, series, direct)


def log_gamma_ratio(x: ArrayLike, step: ArrayLike) -> Float[Array, "..."]:
    """lgamma(x + step) - lgamma(x) for step >= 0, accurate when x dwarfs the step."""
    x, step = jnp.asarray(x, float), jnp.asarray(step, float)
    remainder = stirling_remainder(x + step) - stirling_remainder(x)
    return (x - 0.5) * jnp.log1p(step / x) + step * (jnp.log(x + step) - 1) + remainder


def log_beta(a: ArrayLike, b: ArrayLike) -> Float[Array, "..."]:
    """lgamma(a) + lgamma(b) - lgamma(a + b)."""
    small = jnp.minimum(a, b).astype(float)
    return lax.lgamma(small) - log_gamma_ratio(jnp.maximum(a, b), small)


def log_rise(log_x: ArrayLike, n: ArrayLike) -> Float[Array, "..."]:
    """log of x (x + 1) ... (x + n - 1), for an x that may underflow."""
    rest = log_gamma_ratio(jnp.exp(log_x) + 1, jnp.maximum(n, 1) - 1)
    return jnp.where(jnp.asarray(n) > 0, rest + log_x, 0)


def log_rise_change(
    old_log_x: ArrayLike, old_n: Int[Array, "..."], new_log_x: ArrayLike, new_n: Int[Array, "..."]
) -> Float[Array, "..."]:
    """log_rise(new) - log_rise(old), with an error that follows the change and not the counts."""

    def change(old: Array, new: Array, step: Array) -> Array:
        return jnp.sign(step) * log_gamma_ratio(jnp.minimum(old, new), jnp.abs(step))

    old_x, new_x = jnp.exp(old_log_x), jnp.exp(new_log_x)
    old_m, new_m = jnp.maximum(old_n, 1), jnp.maximum(new_n, 1)
    first = jnp.where(new_n > 0, new_log_x, 0) - jnp.where(old_n > 0, old_log_x, 0)
    top = change(old_x + old_m, new_x + new_m, (new_x - old_x) + (new_m - old_m))
    bottom = change(old_x + 1, new_x + 1, new_x - old_x)
    return first + jnp.where((old_m > 1) | (new_m > 1), top - bottom, 0)


def count(shape: tuple[int, ...], *indices: Int[Array, " n"]) -> Int[Array, "..."]:
    """How often each cell of an array is named by the indices."""
    return jnp.zeros(shape, jnp.int32).at[indices].add(1)
