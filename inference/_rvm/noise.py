"""All the randomness of one Gibbs sweep, none of which depends on the state.

Drawn in a few calls it compiles and runs several times faster than a draw in each step. Values are laid
out row by row, so rows of padding at the end change no real row's draws.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfinv
from jaxtyping import Array, Float, PRNGKeyArray

from gazezoo.models._rvm.model import ProbitRVM, RVMData
from gazezoo.models.toolkit.random import log_gamma


class Noise(NamedTuple):
    walk: Float[Array, " sources"]
    """Standard normal."""
    accept: Float[Array, ""]
    """Uniform."""
    auxiliaries: Float[Array, "rows classes"]
    """Uniform."""
    weights: Float[Array, "rows classes"]
    """Standard normal."""
    stretch: Float[Array, ""]
    """Gamma(real rows * classes / 2, 1)."""
    precisions: Float[Array, " rows"]
    """Gamma(precision_shape + classes / 2, 1)."""


def draw_noise(key: PRNGKeyArray, model: ProbitRVM, data: RVMData) -> Noise:
    num_sources, num_rows, _ = data.grams.shape
    dtype, classes = data.grams.dtype, model.num_classes
    uniform_key, gamma_key = jax.random.split(key)
    uniform = open_uniform(uniform_key, (num_sources + 1 + num_rows * 2 * classes,), dtype)
    rows = uniform[num_sources + 1 :].reshape(num_rows, 2, classes)
    shapes = jnp.full(num_rows + 1, model.precision_shape + classes / 2, dtype)
    shapes = shapes.at[0].set(data.mask.sum().astype(dtype) * classes / 2)
    gammas = jnp.exp(log_gamma(gamma_key, shapes)).astype(dtype)
    return Noise(
        walk=normal_quantile(uniform[:num_sources]),
        accept=uniform[num_sources],
        auxiliaries=rows[:, 0],
        weights=normal_quantile(rows[:, 1]),
        stretch=gammas[0],
        precisions=gammas[1:],
    )


def open_uniform(
    key: PRNGKeyArray, shape: tuple[int, ...], dtype: np.dtype[np.floating]
) -> Float[Array, "..."]:
    """JAX draws multiples of eps from [0, 1). Half a step up, they avoid both ends and are symmetric."""
    return jax.random.uniform(key, shape, dtype) + float(np.finfo(dtype).eps) / 2


def normal_quantile(uniform: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return 2**0.5 * erfinv(2 * uniform - 1)
