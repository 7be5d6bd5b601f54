"""Predicting each word from smoothed counts of the words in its context, with its own unit left out."""

import numpy as np
from jaxtyping import Float, Int

Codes = Int[np.ndarray, " words"]
Chances = Float[np.ndarray, " words"]
_WEIGHTS = np.append(np.inf, np.logspace(5.5, -0.5, 13)).astype(np.float32)


def joined(first: Codes, second: Codes) -> Codes:
    """A number for each pair that occurs."""
    return np.asarray(np.unique(first.astype(np.int64) * (second.max() + 1) + second, return_inverse=True)[1])


class CountTables:
    """A unit is whatever is held out whole: a trial, a participant or a stimulus."""

    def __init__(self, word: Codes, unit: Codes) -> None:
        self._word, self._unit = word, unit

    def _in_other_units(self, code: Codes) -> Chances:
        own = joined(code, self._unit)
        return np.asarray(np.bincount(code)[code] - np.bincount(own)[own], np.float32)

    def unigram(self) -> Chances:
        total = self._in_other_units(np.zeros_like(self._word))
        return np.asarray((self._in_other_units(self._word) + 1) / (total + self._word.max() + 1), np.float32)

    def given(self, context: Codes, base: Chances) -> Chances:
        """The context's own counts, with `base` worth as many words as scores best."""
        same, total = self._in_other_units(joined(context, self._word)), self._in_other_units(context)
        each = (base + (same - base * total) / (total + weight) for weight in _WEIGHTS)
        return np.asarray(max(each, key=lambda chances: np.log(chances).sum(dtype=float)))
