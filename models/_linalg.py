"""Batches of small positive-definite matrices.

LAPACK's Cholesky returns NaN once rounding makes a matrix indefinite, which collinear points do
in float32. This one floors its pivots, and needs no library call for each 3 x 3 matrix.
"""

import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Matrix = Float[Array, "*batch d d"]
Vector = Float[Array, "*batch d"]


def outer(a: Vector, b: Vector) -> Matrix:
    return a[..., :, None] * b[..., None, :]


def apply(matrix: Matrix, vector: Vector) -> Vector:
    return (matrix * vector[..., None, :]).sum(-1)


def product(a: Matrix, b: Matrix) -> Matrix:
    return (a[..., :, :, None] * b[..., None, :, :]).sum(-2)


def diagonal(matrix: Matrix) -> Vector:
    return jnp.diagonal(matrix, axis1=-2, axis2=-1)


def cholesky(matrix: Matrix) -> Matrix:
    """The lower factor."""
    size = matrix.shape[-1]
    index = jnp.arange(size)
    floor = jnp.finfo(matrix.dtype).eps * diagonal(matrix)

    def eliminate(j: Array, work: Matrix) -> Matrix:
        pivot = jnp.maximum(work[..., j, j], floor[..., j])[..., None]
        column = jnp.where(index == j, pivot, jnp.where(index > j, work[..., j], 0)) * lax.rsqrt(pivot)
        return jnp.where(index == j, column[..., None], work - (index > j) * outer(column, column))

    return jnp.tril(lax.fori_loop(0, size, eliminate, matrix))


def invert_lower(lower: Matrix) -> Matrix:
    size = lower.shape[-1]
    index = jnp.arange(size)

    def eliminate(j: Array, work: Matrix) -> Matrix:
        row = work[..., j, :] / lower[..., j, j][..., None]
        below = jnp.where(index > j, lower[..., j], 0)
        return jnp.where(index[:, None] == j, row[..., None, :], work - outer(below, row))

    identity = jnp.broadcast_to(jnp.eye(size, dtype=lower.dtype), lower.shape)
    inverse: Matrix = lax.fori_loop(0, size, eliminate, identity)
    return inverse


def whitener(covariance: Matrix) -> Matrix:
    """The lower-triangular W with W' W equal to the inverse of the covariance."""
    return invert_lower(cholesky(covariance))


def half_log_det(triangle: Matrix) -> Float[Array, "*batch"]:
    """Half the log-determinant of the triangle times its transpose."""
    return jnp.log(diagonal(triangle)).sum(-1)


def log_normal(deviation: Vector, root: Matrix) -> Float[Array, "*batch"]:
    """The Gaussian log density whose precision is root' root, for a triangular root."""
    constant = deviation.shape[-1] * math.log(2 * math.pi) / 2
    return half_log_det(root) - constant - (apply(root, deviation) ** 2).sum(-1) / 2
