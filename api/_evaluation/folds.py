"""Folds that keep whole participants or whole stimuli together."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float, Int

SPLITS = {"stimulus": "stimuli", "participant": "participants", "random": "trials"}
"""What each split holds out."""
NUM_FOLDS = 5


class Split(NamedTuple):
    train: Int[np.ndarray, " train"]
    test: Int[np.ndarray, " test"]


def stratified_splits(
    rng: np.random.Generator,
    observers: Int[np.ndarray, " observers"],
    labels: Int[np.ndarray, " everyone"],
    num_folds: int,
) -> list[Split]:
    """Deal each class out from the first fold on, so that equal classes are equal in every training set.

    scikit-learn evens out the sizes of folds instead. That makes the class which a fold has more of the
    minority in its training set, and pushes accuracy below chance where there is no signal.
    """
    fold = np.zeros(len(observers), int)
    for label in np.unique(labels[observers]):
        members = rng.permutation(np.flatnonzero(labels[observers] == label))
        fold[members] = np.arange(len(members)) % num_folds
    splits = (Split(observers[fold != number], observers[fold == number]) for number in range(num_folds))
    return [split for split in splits if len(split.train) and len(split.test)]


def leave_one_out(num_observers: int) -> list[Split]:
    everyone = np.arange(num_observers)
    return [Split(np.delete(everyone, one), everyone[one : one + 1]) for one in range(num_observers)]


def largest_training_counts(
    counts: Int[np.ndarray, " classes"], num_folds: int
) -> Int[np.ndarray, " classes"]:
    """The class counts of the largest training set that `stratified_splits` can return."""
    return np.asarray(counts - counts // num_folds)


def units_of(trials: pl.DataFrame, split: str) -> Int[np.ndarray, " trials"]:
    """Trials with the same number are held out together."""
    if split == "random":
        return np.arange(len(trials))
    return np.asarray(np.unique(trials[split].to_numpy(), return_inverse=True)[1])


def deal(
    rng: np.random.Generator,
    units: Int[np.ndarray, " trials"],
    labels: Int[np.ndarray, " trials"],
    num_folds: int = NUM_FOLDS,
) -> Int[np.ndarray, " trials"]:
    """Each trial's fold, from 0. No fold is empty, so few units make fewer than `num_folds`.

    Units go in random order, each to the fold that has least of its classes, rare classes counting
    most. scikit-learn's StratifiedGroupKFold sorts the units first, so that repeats hardly differ.
    """
    unit = np.unique(units, return_inverse=True)[1]
    shares = np.zeros((unit.max() + 1, labels.max() + 1))
    np.add.at(shares, (unit, labels), 1 / np.bincount(labels)[labels])
    held, sizes = np.zeros((num_folds, shares.shape[1])), np.zeros(num_folds)
    fold, unit_sizes = np.zeros(len(shares), int), np.bincount(unit)
    for one in rng.permutation(len(shares)):
        fold[one] = np.lexsort((sizes, (held @ shares[one]).round(12)))[0]
        held[fold[one]] += shares[one]
        sizes[fold[one]] += unit_sizes[one]
    return np.asarray(fold[unit])


def splits_of(fold: Int[np.ndarray, " trials"]) -> list[Split]:
    return [Split(np.flatnonzero(fold != one), np.flatnonzero(fold == one)) for one in np.unique(fold)]


def belongs_to(owner: Int[np.ndarray, " trials"], labels: Int[np.ndarray, " trials"]) -> bool:
    """Whether all the trials of each owner have one label."""
    return len(np.unique(owner * (int(labels.max()) + 1) + labels)) == len(np.unique(owner))


class Fold(NamedTuple):
    """Rows of the features. Only the training rows' labels are here."""

    train: Int[np.ndarray, " train"]
    test: Int[np.ndarray, " test"]
    labels: Int[np.ndarray, " train"]
    units: Int[np.ndarray, " train"]
    num_classes: int
    seed: int

    def frequencies(self) -> Float[np.ndarray, "test classes"]:
        """The prediction of a classifier that has learned nothing."""
        counts = np.bincount(self.labels, minlength=self.num_classes)
        return np.tile(counts / counts.sum(), (len(self.test), 1))

    def inner(self) -> list[tuple["Fold", Int[np.ndarray, " test"]]]:
        """Folds of the training rows, grouped like the outer ones, each with its test labels."""
        number = deal(np.random.default_rng(self.seed), self.units, self.labels)
        return [
            (
                self._replace(
                    train=self.train[~out],
                    test=self.train[out],
                    labels=self.labels[~out],
                    units=self.units[~out],
                ),
                self.labels[out],
            )
            for out in number == np.unique(number)[:, None]
            if not out.all()
        ]

    def tune(
        self, choices: Sequence[float], predict: Callable[["Fold", float], Float[np.ndarray, "test classes"]]
    ) -> float | None:
        """The first choice with the best Brier score over the inner folds, or None if there are none."""
        inner, identity = self.inner(), np.eye(self.num_classes)

        def brier(choice: float) -> float:
            return float(sum(((predict(part, choice) - identity[truth]) ** 2).sum() for part, truth in inner))

        return min(choices, key=brier) if inner else None
