"""What the classifiers of a label have in common."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from gazezoo._evaluation.folds import Fold
from gazezoo._evaluation.learner import Learner, Outcome, Task, Tick

Block = Float[np.ndarray, "_trials _labels"]
_NO_SPREAD = 1e-10


class Frequencies(NamedTuple):
    """The predictor that has learned nothing but the classes' shares of the training trials."""

    shares: Float[np.ndarray, " classes"]

    def probabilities(self, blocks: Sequence[Any]) -> Float[np.ndarray, "trials classes"]:
        return np.tile(self.shares, (blocks[0].shape[0], 1))


class BlockLearner(Learner):
    """Its trials are the rows of some matrices, such as one for each kind of share. So are its predictor's.

    Attributes:
        converged: For each fit so far that iterates, whether it stopped by itself.
    """

    def __init__(self, blocks: Sequence[Any]) -> None:
        self.blocks = blocks
        self.converged: list[bool] = []

    def varying(self, fold: Fold) -> dict[int, Block]:
        """Return the training rows of each block that varies among them, by the block's place."""
        each = enumerate(block[fold.train] for block in self.blocks)
        return {at: rows for at, rows in each if rows.var(0).sum() > _NO_SPREAD}

    def evaluate(self, tasks: Sequence[Task], labels_of: Any, tick: Tick) -> list[Outcome]:
        (fold,) = (task.fold for task in tasks)
        found = self.fit(fold).probabilities([block[fold.test] for block in self.blocks])
        tick(1)
        return [Outcome(found[None])]
