"""From out-of-fold predictions to the table of scores."""

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from gazezoo._diagnosis.folds import units_of
from gazezoo._diagnosis.labels import LabelledTrials
from gazezoo._diagnosis.uncertainty import interval, p_better
from gazezoo._expertise.measures import holm

WORD_COUNTS, MAJORITY = "word counts", "majority rate"
Correct = Float[np.ndarray, " trials"]
"""The share of the repeats in which each trial was predicted correctly."""


def always_largest(labels: Int[np.ndarray, " trials"]) -> Correct:
    """Of the whole study, which is a harder mark than each training set's largest class."""
    return np.asarray(labels == np.bincount(labels).argmax(), float)


def score(
    correct: dict[str, Correct],
    labels: Int[np.ndarray, " trials"],
    units: Int[np.ndarray, " trials"],
    seed: int,
) -> pl.DataFrame:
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
    rows = [
        (
            name,
            right.mean(),
            *interval(right, units),
            (np.bincount(labels, right) / np.bincount(labels)).mean(),
            majority.get(name),
            counts.get(name),
        )
        for name, right in correct.items()
    ]
    numbers = "accuracy", "accuracy_low", "accuracy_high", "balanced_accuracy", "p_majority", "p_word_counts"
    return pl.DataFrame(rows, {"features": pl.String, **dict.fromkeys(numbers, pl.Float64)}, orient="row")


def shortcuts(
    target: LabelledTrials, folds: Int[np.ndarray, "repeats trials"], split: str, seed: int
) -> dict[str, dict[str, float]]:
    """How far a classifier would get by recognising the stimulus or the participant, and nothing else.

    Each test trial gets the commonest label of the training trials that share its name. A name that the
    split holds out is no shortcut.
    """
    labels, found = target.labels, {}
    for name in ("stimulus", "participant"):
        if name == split or target.trials[name].has_nulls():
            continue
        owner, correct = units_of(target.trials, name), np.zeros(len(labels))
        for fold in folds:
            for out in fold == np.unique(fold)[:, None]:
                counts = np.tile(
                    np.bincount(labels) / (len(labels) + 1), (owner.max() + 1, 1)
                )  # Breaks ties.
                np.add.at(counts, (owner[~out], labels[~out]), 1)
                correct[out] += counts.argmax(1)[owner[out]] == labels[out]
        gain = correct / len(folds) - always_largest(labels)
        p = p_better(gain, np.arange(len(labels)), seed)
        found[name] = {"accuracy": float(correct.mean() / len(folds)), "p_majority": p}
    return found
