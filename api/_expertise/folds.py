"""Splits of observers. A split never divides one person's trials."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int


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
