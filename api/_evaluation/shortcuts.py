"""What can be predicted without looking at a trial: by the largest class, or by knowing whose trial it is."""

from typing import Any

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from gazezoo._evaluation.folds import SPLITS, owners_of
from gazezoo._evaluation.labels import Flags
from gazezoo._evaluation.plan import FoldPlan
from gazezoo._evaluation.uncertainty import LEVEL, p_better

Shortcuts = dict[str, dict[str, float]]


def always_largest(labels: Int[np.ndarray, " trials"]) -> Float[np.ndarray, " trials"]:
    """Of the whole study, which is a harder mark than each training set's largest class."""
    return np.asarray(labels == np.bincount(labels).argmax(), float)


def shortcuts(trials: pl.DataFrame, plan: FoldPlan) -> Shortcuts:
    """How far a classifier would get by recognising the stimulus or the participant, and nothing else.

    Each test trial gets the commonest label of the training trials that share its name. A name that every
    split holds out is no shortcut.
    """
    labels, splits = plan.labels, [(fold.train, fold.test) for fold in plan.folds.values()]
    tested, place = np.unique(np.concatenate([test for _, test in splits]), return_inverse=True)
    found, largest = {}, always_largest(labels[tested])
    for name, owner in owners_of(trials, "stimulus").items():
        if not any(np.isin(owner[test], owner[train]).any() for train, test in splits):
            continue
        right: list[bool] = []
        for train, test in splits:
            counts = np.tile(np.bincount(labels) / (len(labels) + 1), (owner.max() + 1, 1))  # Breaks ties.
            np.add.at(counts, (owner[train], labels[train]), 1)
            guesses: Any = counts.argmax(1).take(owner[test])
            right.extend(guesses == labels[test])
        correct: Any = np.bincount(place, right) / np.bincount(place)
        p = p_better(correct - largest, np.arange(len(correct)), plan.seed)
        found[name] = {"accuracy": float(correct.mean()), "p_majority": p}
    return found


def describe_shortcuts(found: Shortcuts, flags: Flags) -> list[str]:
    return [
        f"Knowing only the {name} gets {one['accuracy']:.0%} right, and this split trains and tests on the "
        f"same {SPLITS[name]}, so a score may show no more than that they can be recognised. "
        f"To rule that out, use {flags.option(name)}."
        for name, one in found.items()
        if one["p_majority"] <= LEVEL
    ]
