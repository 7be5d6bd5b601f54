"""Statistics for arrays of which nothing is known: their entries, their spread, and how they go together."""

from collections.abc import Mapping
from itertools import combinations, product

import numpy as np
from jaxtyping import Float

from gazezoo.inference.testing._harness import Measured

_MOST_ENTRIES = 4
_Units = Float[np.ndarray, "chains _rows _columns"]


def _matched(a: _Units, b: _Units) -> tuple[np.ndarray, np.ndarray]:
    """Averaged along the axes on which their sizes differ.

    Two probabilities that sum to 1 average to mere rounding, in which a prior and a sampler differ.
    """
    axes = tuple(axis for axis in (1, 2) if a.shape[axis] != b.shape[axis])
    return a.mean(axes, keepdims=True).round(5), b.mean(axes, keepdims=True).round(5)


class ArrayStatistics:
    """Each entry is put on the scale that it has in the first batch, and bounded against heavy tails."""

    def __init__(self) -> None:
        self._scales: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def _units(self, name: str, values: np.ndarray) -> _Units:
        values = np.clip(np.asarray(values, float), -1e100, 1e100)
        values = values.reshape(len(values), (*values.shape, 1)[1], -1)
        if name not in self._scales:
            known = np.nan_to_num(values)
            low, middle, high = np.quantile(known, [0.25, 0.5, 0.75], 0)
            # A covariate is the same in every chain, and a label may be so in most.
            varies = high > low
            self._scales[name] = (
                np.where(varies, middle, known.mean()),
                np.where(varies, high - low, known.std() or 1),
            )
        middle, spread = self._scales[name]
        units: _Units = np.arctan((values - middle) / spread)
        return units

    def __call__(self, latent: Mapping[str, np.ndarray], given: Mapping[str, np.ndarray]) -> Measured:
        """Of what a sampler moves, alone and against what is `given`, which may have NaN for missing."""
        moving = {name: self._units(name, x) for name, x in latent.items() if x.size}
        fixed = {name: np.nan_to_num(self._units(name, x)) for name, x in given.items() if x.size}
        found: Measured = {}
        for name, units in moving.items():
            flat, shape = units.reshape(len(units), -1), latent[name].shape[1:]
            found |= {name: flat.mean(1).round(5), f"{name} squared": (flat**2).mean(1)}
            if (size := flat.shape[1]) > 1:
                found[f"{name} by its neighbour"] = (flat[:, 1:] * flat[:, :-1]).mean(1)
                for at in np.linspace(0, size - 1, min(size, _MOST_ENTRIES), dtype=int):
                    entry = f"{name}{[int(index) for index in np.unravel_index(at, shape)]}"
                    found |= {entry: flat[:, at], f"{entry} squared": flat[:, at] ** 2}
        for (name, a), (other, b) in (
            *combinations(moving.items(), 2),
            *product(moving.items(), fixed.items()),
        ):
            found[f"{name} from {other}"] = (np.subtract(*_matched(a, b)) ** 2).mean((1, 2))
            found[f"{name} by the size of {other}"] = np.multiply(*_matched(a, b**2)).mean((1, 2))
        return found
