"""The histogram search as Boccignone et al. (2014) ran it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Int

from gazezoo._evaluation.folds import Fold
from gazezoo._evaluation.learner import Outcome, Task
from gazezoo._evaluation.measures import votes
from gazezoo._evaluation.plan import by_repeat
from gazezoo._expertise.learners.search import HistogramSearch, PerCandidate, Pool
from gazezoo.inference._rvm.methods import Method
from gazezoo.inference._rvm.mrvm1 import TOLERANCE

_GRID = [2.0 ** (half / 2) for half in range(-30, 7)]
# Widest kernel first, under either reading of the grid.
_SCALES = {"gamma": _GRID, "width": [1 / (2 * width**2) for width in reversed(_GRID)]}


class PaperProtocol(HistogramSearch):
    """Inner accuracy picks one scale of the paper's grid. The claim is the best cell of the table."""

    def _scales(self, num_bins: int) -> list[float]:
        return _SCALES[self.settings.search]

    def _headline(self, everything: tuple[int, ...]) -> Pool:
        return self.cells[everything, "mixed"]

    def _pools(self, task: Task) -> list[Pool]:
        return [self.headline, *self.cells.values()]

    def method(self) -> Method:
        return replace(super().method(), num_slots=8, published=True, tolerance=TOLERANCE)

    def weigh(self, correct: PerCandidate, log_loss: PerCandidate) -> PerCandidate:
        """Return 1 for the most accurate candidate. Ties go to the least log loss, and then to the first."""
        return np.asarray(np.eye(len(correct))[np.lexsort((log_loss.round(9), -correct.round(9)))[0]])

    def statistics(
        self, labels: Int[np.ndarray, "runs rows"], folds: Sequence[Fold], outcomes: Sequence[Outcome]
    ) -> list[float]:
        """Return the best accuracy among the cells of the one run."""
        cells = by_repeat(folds, [outcome.predictions[1 : 1 + len(self.cells)] for outcome in outcomes])
        return [float(votes(cells)[:, :, np.arange(labels.shape[1]), labels[0]].mean((1, 2)).max())]
