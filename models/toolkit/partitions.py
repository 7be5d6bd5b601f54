"""Statistics of batches of labels that ignore which slot holds what. The testing kit watches them."""

from typing import Any

import numpy as np


def same(labels: Any) -> Any:
    """Return, for each chain and each pair of items, whether they have one label."""
    return np.triu(labels[:, :, None] == labels[:, None, :], 1)


def distinct(labels: Any) -> Any:
    """Return how many labels each chain uses."""
    return (~same(labels).any(1)).sum(-1)


def pairs(*factors: Any) -> Any:
    """Return each chain's sum, over its pairs of items, of the product of these factors."""
    return np.prod(np.broadcast_arrays(*factors), 0).sum((1, 2))
