"""From out-of-fold predictions to the table of scores."""

import numpy as np
import polars as pl
from jaxtyping import Float

from gazezoo._evaluation.measures import holm
from gazezoo._evaluation.shapes import Codes
from gazezoo._evaluation.shortcuts import always_largest
from gazezoo._evaluation.uncertainty import interval, p_better

WORD_COUNTS, MAJORITY = "word counts", "majority rate"
Correct = Float[np.ndarray, " rows"]
"""The share of the repeats in which each trial was predicted correctly."""


def score(correct: dict[str, Correct], labels: Codes, units: Codes, seed: int) -> pl.DataFrame:
    """The p-values of the rows of shares are adjusted, by Holm's method, for there being several."""
    shares = [name for name in correct if name != WORD_COUNTS]
    correct = correct | {MAJORITY: always_largest(labels)}

    def against(baseline: str, names: list[str]) -> dict[str, float]:
        if baseline not in correct:
            return {}
        found = [p_better(correct[name] - correct[baseline], units, seed) for name in names]
        return dict(zip(names, holm(np.array(found)).tolist(), strict=True))

    majority, counts = against(MAJORITY, shares), against(WORD_COUNTS, shares)
    if WORD_COUNTS in correct:
        majority |= against(MAJORITY, [WORD_COUNTS])
    balanced = {name: (np.bincount(labels, x) / np.bincount(labels)).mean() for name, x in correct.items()}
    rows = [
        (name, right.mean(), *interval(right, units), balanced[name], majority.get(name), counts.get(name))
        for name, right in correct.items()
    ]
    numbers = "accuracy", "accuracy_low", "accuracy_high", "balanced_accuracy", "p_majority", "p_word_counts"
    return pl.DataFrame(rows, {"features": pl.String, **dict.fromkeys(numbers, pl.Float64)}, orient="row")
