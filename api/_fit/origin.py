"""Measuring features from a point near them, where float32 could not hold them as they are."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from gazezoo.models._base.outliers import middle_and_spread
from gazezoo.models.toolkit.families import part_of_product

# So many standard deviations from 0, float32 still tells apart two thousandths of one.
_FARTHEST = 1e4
_OF_LOCATIONS = "gaussian", "diagonal", "student-t", "autoregressive"
_IN_THE_USERS_UNITS = {"loc_mean", "centre_mean", "point_mean", "input_mean", "intercept"}


def _may_shift(emissions: Any, size: int) -> Bool[np.ndarray, " size"]:
    """For each feature, whether its family and its prior follow the data wherever they lie."""
    own = {"family": emissions} if isinstance(emissions, str) else emissions
    if not isinstance(own, Mapping):
        return np.zeros(size, bool)
    if isinstance(own.get("family"), str):
        return np.full(size, own["family"] in _OF_LOCATIONS and not _IN_THE_USERS_UNITS & own.keys())
    found = np.zeros(size, bool)
    for name, part in own.items():
        family, numbers = part_of_product(name, part, size)
        found[list(numbers)] = _may_shift(family, len(numbers))
    return found


def choose_origin(points: Float[np.ndarray, "n features"], settings: Mapping[str, Any]) -> tuple[float, ...]:
    """A value to subtract from each feature before `for_data` gets these settings, or none if none is far."""
    middle, spread = middle_and_spread(points)
    is_far = np.abs(middle) > _FARTHEST * np.where(spread > 0, spread, 1)
    is_far &= _may_shift(settings.get("emissions", "gaussian"), len(middle)) & ("centre_mean" not in settings)
    return tuple(np.where(is_far, middle, 0).tolist()) if is_far.any() else ()
