"""What the families with an inverse-Wishart prior on a covariance share."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from gazezoo.models import _linalg as linalg
from gazezoo.models._linalg import Matrix, Vector
from gazezoo.models._numerics import stirling_remainder


def slow_terms(freedom: ArrayLike, size: Float[Array, "*batch"], dimension: int) -> Float[Array, "*batch"]:
    """The terms of a log marginal that grow only as log(size). They are 0 for no points."""
    axis = jnp.arange(dimension)
    half = (freedom + jnp.append(size, 0))[:, None] / 2
    shifted = half - axis / 2
    logs = half * jnp.log1p(-axis / (2 * half)) - (axis + 1) / 2 * jnp.log(shifted)
    terms = (logs + stirling_remainder(shifted)).sum(-1)
    return (terms[:-1] - terms[-1]).reshape(size.shape)


def divergence(lower: Matrix) -> Float[Array, "*batch"]:
    """trace(M - I) - log det M, from the lower factor of M. It is of second order in M - I."""
    pivots = linalg.diagonal(lower) ** 2
    return (jnp.tril(lower, -1) ** 2).sum((-2, -1)) + (pivots - 1 - jnp.log(pivots)).sum(-1)


def bartlett(squares: Vector, noise: Matrix, whitener: Matrix) -> Matrix:
    """Bartlett's decomposition, ordered so that the precision's root is lower triangular."""
    lower = jnp.tril(noise, -1) + jnp.sqrt(squares)[..., None] * jnp.eye(squares.shape[-1])
    return linalg.product(lower, whitener)


def bartlett_freedom(freedom: Float[Array, "*batch"], dimension: int) -> Vector:
    """The degrees of freedom of the squares."""
    return freedom[..., None] - jnp.arange(dimension)[::-1]
