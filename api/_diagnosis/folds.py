"""Folds that keep whole stimuli or whole participants together."""

import numpy as np
import polars as pl
from jaxtyping import Int

SPLITS = {"stimulus": "stimuli", "participant": "participants", "random": "trials"}
"""What each split holds out."""
NUM_FOLDS = 5


def units_of(trials: pl.DataFrame, split: str) -> Int[np.ndarray, " trials"]:
    """Trials with the same number are held out together."""
    if split == "random":
        return np.arange(len(trials))
    return np.asarray(np.unique(trials[split].to_numpy(), return_inverse=True)[1])


def deal(
    rng: np.random.Generator, units: Int[np.ndarray, " trials"], labels: Int[np.ndarray, " trials"]
) -> Int[np.ndarray, " trials"]:
    """Each trial's fold, from 0. No fold is empty, so few units make fewer than NUM_FOLDS.

    Units go in random order, each to the fold that has least of its classes, rare classes counting
    most. scikit-learn's StratifiedGroupKFold sorts the units first, so that repeats hardly differ.
    """
    unit = np.unique(units, return_inverse=True)[1]
    shares = np.zeros((unit.max() + 1, labels.max() + 1))
    np.add.at(shares, (unit, labels), 1 / np.bincount(labels)[labels])
    held, sizes = np.zeros((NUM_FOLDS, shares.shape[1])), np.zeros(NUM_FOLDS)
    fold, unit_sizes = np.zeros(len(shares), int), np.bincount(unit)
    for one in rng.permutation(len(shares)):
        fold[one] = np.lexsort((sizes, (held @ shares[one]).round(12)))[0]
        held[fold[one]] += shares[one]
        sizes[fold[one]] += unit_sizes[one]
    return np.asarray(fold[unit])
