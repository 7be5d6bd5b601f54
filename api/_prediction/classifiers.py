"""Classifiers of one fold. Each learns and tunes on the training trials, and predicts the others."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import optimize, sparse, special

from gazezoo._evaluation.folds import Fold
from gazezoo._evaluation.kernels import choose_basis, kernels
from gazezoo._evaluation.machine import fit_machine
from gazezoo._expertise.classifier import RVMClassifier
from gazezoo._prediction.features import Shares
from gazezoo.features._row_sources import Source
from gazezoo.models import GazezooWarning

Probabilities = Float[np.ndarray, "test classes"]

_STRENGTHS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_NO_SPREAD = 1e-10
_STOPPING = {"maxiter": 1000, "ftol": 1e-5, "maxcor": 5}


class Outcome(NamedTuple):
    probabilities: Probabilities
    converged: bool = True


def _varying_roots(shares: Shares, fold: Fold) -> list[Float[np.ndarray, "trials _labels"]]:
    roots = [np.sqrt(block) for block in shares.values()]
    return [block for block in roots if block[fold.train].var(0).sum() > _NO_SPREAD]


def rvm(shares: Shares, fold: Fold) -> Outcome:
    """The expertise study's machine, with a source for each kind of share.

    A source is scaled as a whole, since standardising its columns would blow up rare topics.
    """
    if not (roots := _varying_roots(shares, fold)):
        return Outcome(fold.frequencies())
    sources = [Source((x - x[fold.train].mean(0)) / np.sqrt(x[fold.train].var(0).mean())) for x in roots]
    basis = choose_basis(np.random.default_rng(fold.seed), len(fold.train))
    grams = kernels(sources, [source.of(fold.train[basis]) for source in sources])
    machine = fit_machine(grams[:, fold.train], basis, fold.labels, fold.units, fold.num_classes)
    return Outcome(machine.probabilities(grams[:, fold.test]))


def mrvm2(shares: Shares, fold: Fold) -> Outcome:
    """mRVM2, with a Gaussian kernel on the Hellinger distance for each kind of share.

    A kernel's scale is 1 / its source's total variance in training. That is the classifier's "auto",
    without the standardising that would blow up rare topics. There is no penalty to tune.
    """
    roots, probabilities = _varying_roots(shares, fold), fold.frequencies()
    if not roots or len(set(fold.labels)) == 1:
        return Outcome(probabilities)
    rows, ends = np.hstack(roots), np.cumsum([block.shape[1] for block in roots])
    model = RVMClassifier(
        "mrvm2",
        sources=[slice(end - block.shape[1], end) for end, block in zip(ends, roots, strict=True)],
        scale=[1 / block[fold.train].var(0).sum() for block in roots],
        standardize=False,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GazezooWarning)  # Convergence is read from the fit below.
        model.fit(rows[fold.train], fold.labels)
    probabilities[:, model.classes_] = model.predict_proba(rows[fold.test])
    return Outcome(probabilities, model.converged_)


def logistic(shares: Shares, fold: Fold) -> Outcome:
    """L1 logistic regression on the square roots of the shares."""
    roots = np.sqrt(np.hstack(list(shares.values())))
    return tuned_logistic(roots - roots[fold.train].mean(0), fold)


def tuned_logistic(rows: Any, fold: Fold) -> Outcome:
    """With the penalty that has the best Brier score over the inner folds, or C = 1 if there are none."""
    rows = sparse.hstack([sparse.csr_array(rows), np.ones((rows.shape[0], 1))], format="csr")  # An intercept.
    strength = fold.tune(_STRENGTHS, lambda part, one: _one_against_rest(rows, part, one).probabilities)
    return _one_against_rest(rows, fold, 1.0 if strength is None else strength)


def _one_against_rest(rows: sparse.csr_array, fold: Fold, strength: float) -> Outcome:
    probabilities, present = fold.frequencies(), np.unique(fold.labels)
    if len(present) == 1:
        return Outcome(probabilities)
    train, targets = rows[fold.train], present[1:] if len(present) == 2 else present
    weights, converged = zip(*(_lasso(train, fold.labels == one, strength) for one in targets), strict=True)
    # The intercepts are shrunk too, so a model without weights would not name the largest class.
    if np.any(np.array(weights)[:, :-1]):
        chances = special.expit(rows[fold.test] @ np.transpose(weights))
        table = (np.hstack([1 - chances, chances]) if len(present) == 2 else chances).clip(min=1e-300)
        probabilities[:, present] = table / table.sum(1, keepdims=True)
    return Outcome(probabilities, all(converged))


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


CLASSIFIERS: dict[str, Callable[[Shares, Fold], Outcome]] = {"rvm": rvm, "mrvm2": mrvm2, "logistic": logistic}
