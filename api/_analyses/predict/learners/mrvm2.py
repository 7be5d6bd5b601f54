"""mRVM2, with a Gaussian kernel for each kind of share. On their roots, its distance is Hellinger's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from gazezoo._analyses.predict.learners.base import Block, BlockLearner, Frequencies
from gazezoo._evaluation.folds import Fold
from gazezoo._expertise.classifier import RVMClassifier


class _QuietClassifier(RVMClassifier):
    def _warn(self) -> None:
        """Leave convergence to the verdict. Folds run in threads, where no filter of warnings is safe."""


class _Fitted(NamedTuple):
    used: list[int]
    model: RVMClassifier
    num_classes: int

    def probabilities(self, blocks: Sequence[Block]) -> Float[np.ndarray, "trials classes"]:
        found: Any = self.model.predict_proba(np.hstack([blocks[at] for at in self.used]))
        places: np.ndarray = np.eye(self.num_classes).take(self.model.classes_, 0)
        return np.asarray(found @ places)


class SparseRVM(BlockLearner):
    """A kernel's scale is 1 / its source's total variance in training. There is no penalty to tune.

    That is the classifier's "auto", without the standardising that would blow up rare topics.
    """

    def fit(self, fold: Fold) -> _Fitted | Frequencies:
        if not (blocks := self.varying(fold)) or not np.ptp(fold.labels):
            return Frequencies(fold.shares())
        ends = np.cumsum([rows.shape[1] for rows in blocks.values()])
        model = _QuietClassifier(
            "mrvm2",
            sources=np.split(np.arange(ends[-1]), ends[:-1]),
            scale=[1 / rows.var(0).sum() for rows in blocks.values()],
            standardize=False,
        )
        self.converged.append(model.fit(np.hstack(list(blocks.values())), fold.labels).converged_)
        return _Fitted(list(blocks), model, fold.num_classes)
