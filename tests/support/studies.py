"""Small arrays with plain structure, for tests of the machinery around a sweep."""

import numpy as np

from gazezoo.models import Sequences


def small_study(seed=0, gaze=True, words=True, lengths=(1, 7, 20, 12)):
    """Three blobs of gaze, and words that change halfway through each sequence."""
    rng = np.random.default_rng(seed)
    looked = [4.0 * rng.integers(3, size=(n, 1)) + rng.normal(size=(n, 2)) for n in lengths]
    spoken = [4 * (np.arange(n) >= n / 2) + rng.integers(4, size=n) for n in lengths]
    return Sequences.from_arrays(
        looked if gaze else None,
        spoken if words else None,
        context=np.arange(len(lengths)) % 2,
        vocabulary_size=8 if words else None,
    )
