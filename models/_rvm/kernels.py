"""Base kernels, and the composite kernel that weighs them.

The functions of feature rows take NumPy or JAX arrays and answer in kind, so that a caller with ever
changing shapes need not compile anything.
"""

from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from gazezoo.models._base.compile import full_precision

Rows = TypeVar("Rows", Array, NDArray[Any])


def column_scales(
    rows: Float[np.ndarray, "rows columns"],
) -> tuple[Float[np.ndarray, " columns"], Float[np.ndarray, " columns"]]:
    """The mean and standard deviation that standardise each column. A constant column gets scale 1."""
    constant = rows.min(0) == rows.max(0)
    mean = np.where(constant, rows[0], rows.mean(0))
    # Dividing by the largest deviation first keeps the squares of very large or small units in range.
    reach = np.where(constant, 1.0, np.abs(rows - mean).max(0))
    spread = np.sqrt((((rows - mean) / reach) ** 2).sum(0) / max(len(rows) - 1, 1))
    return mean, np.where(constant, 1.0, reach * spread)


@full_precision()
def squared_distances(rows: Rows, centers: Rows) -> Rows:
    """|x - z|^2 for every row x and center z."""
    squares = (rows**2).sum(1)[:, None] + (centers**2).sum(1)[None, :]
    distances: Rows = (squares - 2 * rows @ centers.T).clip(min=0)
    return distances


def gaussian_kernel(rows: Rows, centers: Rows, scale: float | None = None) -> Rows:
    """exp(-scale |x - z|^2) for every row x and center z. The default scale is 1 / columns.

    Examples:
        >>> gaussian_kernel(np.array([[0.0, 0.0]]), np.array([[0.0, 0.0], [1.0, 1.0]])).round(3)
        array([[1.   , 0.368]])
    """
    exponent = -(1 / rows.shape[1] if scale is None else scale) * squared_distances(rows, centers)
    gram: Rows = exponent.__array_namespace__().exp(exponent)
    return gram


@full_precision()
def linear_kernel(rows: Rows, centers: Rows) -> Rows:
    """x'z / (|x| |z|) for every row x and center z, and 0 for a zero vector.

    Like the Gaussian kernel it has a unit diagonal, which makes the kernel weights comparable.
    """
    gram: Rows = _unit_rows(rows) @ _unit_rows(centers).T
    return gram


def _unit_rows(rows: Rows) -> Rows:
    squares = (rows**2).sum(1)[:, None]
    unit: Rows = rows / rows.__array_namespace__().where(squares > 0, squares, 1.0) ** 0.5
    return unit


def composite_kernel(
    grams: Float[Array, "sources rows centers"], kernel_weights: Float[Array, " sources"]
) -> Float[Array, "rows centers"]:
    """The weighted sum of the base kernels."""
    total = kernel_weights[0] * grams[0]
    for source in range(1, grams.shape[0]):  # Unrolled, it fuses into one pass over memory.
        total += kernel_weights[source] * grams[source]
    return jnp.asarray(total)
