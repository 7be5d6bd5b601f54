"""L1 logistic regression of each class against the rest, on shares or on word counts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import optimize, sparse, special

from gazezoo._analyses.predict.learners.base import BlockLearner
from gazezoo._evaluation.folds import Fold

_STRENGTHS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_STOPPING = {"maxiter": 1000, "ftol": 1e-5, "maxcor": 5}


def _design(blocks: Sequence[Any], mean: Float[np.ndarray, " columns"] | None) -> sparse.csr_array:
    """Return the blocks side by side, less any mean, and then a column for the intercept."""
    columns = blocks if mean is None else [np.hstack(blocks) - mean]
    return sparse.hstack([*map(sparse.csr_array, columns), np.ones((blocks[0].shape[0], 1))], format="csr")


class _Fitted(NamedTuple):
    mean: Float[np.ndarray, " columns"] | None
    weights: Float[np.ndarray, "_columns targets"]
    """Two classes need only the second's."""
    shares: Float[np.ndarray, " classes"]

    def probabilities(self, blocks: Sequence[Any]) -> Float[np.ndarray, "trials classes"]:
        return self.of_design(_design(blocks, self.mean))

    def of_design(self, rows: sparse.csr_array) -> Float[np.ndarray, "trials classes"]:
        found = np.tile(self.shares, (rows.shape[0], 1))
        # The intercepts are shrunk too, so a model without weights would not name the largest class.
        if self.weights[:-1].any():
            chances = special.expit(rows @ self.weights)
            table = (np.hstack([1 - chances, chances]) if chances.shape[1] == 1 else chances).clip(min=1e-300)
            found[:, self.shares > 0] = table / table.sum(1, keepdims=True)
        return found


class Logistic(BlockLearner):
    """The penalty has the best Brier score over the inner folds. Only dense blocks are centred."""

    def fit(self, fold: Fold) -> _Fitted:
        mean = None if sparse.issparse(self.blocks[0]) else np.hstack(self.blocks)[fold.train].mean(0)
        rows = _design(self.blocks, mean)

        def fitted(part: Fold, strength: float) -> tuple[_Fitted, bool]:
            train, present = rows[part.train], np.unique(part.labels)
            targets = present if len(present) > 2 else present[1:]
            fits = [_lasso(train, part.labels == one, strength) for one in targets]
            weights = np.reshape([own for own, _ in fits], (-1, rows.shape[1])).T
            return _Fitted(mean, weights, part.shares()), all(converged for _, converged in fits)

        strength = fold.tune(_STRENGTHS, lambda part, one: fitted(part, one)[0].of_design(rows[part.test]))
        predictor, converged = fitted(fold, strength)
        self.converged.append(converged)
        return predictor


def _lasso(
    rows: sparse.csr_array, is_member: Bool[np.ndarray, " rows"], strength: float
) -> tuple[Float[np.ndarray, " columns"], bool]:
    """Return the weights that minimise the log loss plus their L1 norm / `strength`, and if they converged.

    scikit-learn 1.10 deprecates liblinear, and its successor is many times slower on word counts. With each
    weight written as a positive part less a negative one, the problem is smooth, and L-BFGS-B solves it.
    """
    signed = sparse.diags_array(np.where(is_member, 1.0, -1.0)) @ rows
    design = sparse.hstack([signed, -signed], format="csc")
    # A part stays 0 if all the rows that it would help cannot outweigh its penalty, as with most rare words.
    parts, free = np.zeros(design.shape[1]), np.flatnonzero(strength * design.maximum(0).sum(0) > 1)
    if not len(free):
        return np.zeros(rows.shape[1]), True
    # Common words have counts hundreds of times those of rare ones, so each column is scaled to length 1.
    scales = design[:, free].power(2).sum(0) ** -0.5
    design, penalties = design[:, free] @ sparse.diags_array(scales), scales / strength
    transposed = design.T

    def loss_and_slope(values: Float[np.ndarray, " free"]) -> tuple[float, Float[np.ndarray, " free"]]:
        margins = design @ values
        loss = np.logaddexp(0, -margins).sum() + penalties @ values
        return loss, penalties - transposed @ special.expit(-margins)

    found = optimize.minimize(
        loss_and_slope, parts[free], method="L-BFGS-B", jac=True, bounds=optimize.Bounds(0), options=_STOPPING
    )
    parts[free] = found.x * scales
    return np.subtract(*np.split(parts, 2)), bool(found.nit < _STOPPING["maxiter"])
