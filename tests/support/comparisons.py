"""Whether two runs made the same sweep."""

import jax
import numpy as np


def require_same(ours, theirs, tolerance=1e-9):
    """Whole numbers, labels among them, must be identical."""

    def compare(a, b):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)

    assert ours.number == theirs.number
    jax.tree.map(compare, *((one.sites, one.progress, one.draws) for one in (ours, theirs)))
