"""Classifiers of one fold. Each learns and tunes on the training trials, and predicts the others."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from gazezoo._diagnosis.features import Shares
from gazezoo._evaluation.folds import Fold
from gazezoo._evaluation.kernels import choose_basis, kernels
from gazezoo._evaluation.machine import fit_machine
from gazezoo._expertise.classifier import RVMClassifier
from gazezoo.features._row_sources import Source
from gazezoo.models._errors import GazezooWarning

Probabilities = Float[np.ndarray, "test classes"]

_STRENGTHS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_NO_SPREAD = 1e-10
_MAX_ITERATIONS = 1000
# scikit-learn 1.8 replaced `penalty` with `l1_ratio`.
_L1 = {"penalty": "l1"} if LogisticRegression().get_params().get("penalty") == "l2" else {"l1_ratio": 1}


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
    strength = fold.tune(_STRENGTHS, lambda part, one: _one_against_rest(rows, part, one).probabilities)
    return _one_against_rest(rows, fold, 1.0 if strength is None else strength)


def _one_against_rest(rows: Any, fold: Fold, strength: float) -> Outcome:
    probabilities, present = fold.frequencies(), np.unique(fold.labels)
    if len(present) == 1:
        return Outcome(probabilities)
    model = LogisticRegression(
        C=strength, solver="liblinear", tol=1e-3, max_iter=_MAX_ITERATIONS, random_state=fold.seed, **_L1
    )
    train, test = rows[fold.train], rows[fold.test]
    chances, converged, learned = [], True, False
    for label in present[1:] if len(present) == 2 else present:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # It is read from n_iter_.
            model.fit(train, fold.labels == label)
        chances.append(model.predict_proba(test)[:, 1])
        converged &= bool(model.n_iter_.max() < _MAX_ITERATIONS)
        learned |= bool(model.coef_.any())
    # liblinear shrinks the intercepts too, so a model without weights would not name the largest class.
    if learned:
        table = np.column_stack([1 - chances[0], *chances] if len(present) == 2 else chances).clip(min=1e-300)
        probabilities[:, present] = table / table.sum(1, keepdims=True)
    return Outcome(probabilities, converged)


CLASSIFIERS: dict[str, Callable[[Shares, Fold], Outcome]] = {"rvm": rvm, "mrvm2": mrvm2, "logistic": logistic}
