"""Finding the few values, such as a recorder's code for a gap, that would set a feature's whole scale."""

import numpy as np
from jaxtyping import Bool, Float, Int

Points = Float[np.ndarray, "n features"]
PerFeature = Float[np.ndarray, " features"]
FEWEST_TO_JUDGE = 20


def _ranked(points: Points, rank: Int[np.ndarray, " features"]) -> PerFeature:
    """Each feature's value of that rank, from 0 for its lowest. NaN comes last."""
    return np.asarray(np.take_along_axis(np.sort(points, 0), rank[None], 0)[0])


def find_outliers(points: Points) -> Bool[np.ndarray, "n features"]:
    """Which values lie far beyond all the others of their feature.

    That is 10 times as far from the middle as all but three of its distinct values, or 100 times as far as
    all but a twentieth of them. So a code counts once however often it occurs, and a rare state, whose values
    vary, is left alone unless it is very far. A median absolute deviation would measure the largest state.
    """
    if len(points) < FEWEST_TO_JUDGE:
        return np.zeros(points.shape, bool)
    distinct = np.sort(np.where(np.isfinite(points), points, np.nan), 0)
    distinct[1:][distinct[1:] == distinct[:-1]] = np.nan
    size = np.isfinite(distinct).sum(0)
    middle = _ranked(distinct, size // 2)
    few, many = (
        -_ranked(-np.abs(distinct - middle), rank)
        for rank in (np.minimum(3, size // 10), np.maximum(1, size // 20))
    )
    return np.asarray((size > 2) & (np.abs(points - middle) > np.minimum(10 * few, 100 * many)))


def without_outliers(points: Points) -> Float[np.ndarray, "kept features"]:
    """The points that have no outlier in any feature, or all points if each has one."""
    is_kept = ~find_outliers(points).any(1)
    return points[is_kept] if is_kept.any() else points


def middle_and_spread(points: Points) -> tuple[PerFeature, PerFeature]:
    """The median and standard deviation of each feature's finite values, less its outliers, or else 0."""
    is_kept = np.isfinite(points) & ~find_outliers(points)
    is_kept, points = is_kept | ~is_kept.any(0), np.where(is_kept, points, 0)
    middle = _ranked(np.where(is_kept, points, np.nan), is_kept.sum(0) // 2)
    return middle, (points - middle).std(0, where=is_kept)
