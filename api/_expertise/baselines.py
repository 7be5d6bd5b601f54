"""Plain classifiers on the same folds and features, so that the user sees when they do as well."""

import itertools
from collections.abc import Sequence

import numpy as np
import polars as pl
import sklearn
from jaxtyping import Float, Int
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from gazezoo._evaluation import measures
from gazezoo._evaluation.folds import Fold, Split
from gazezoo._expertise.fitter import Fitter

# The SVM's cost and its kernel's scale times the number of columns. Of equals the first wins.
_SVM_GRID = list(itertools.product([1.0, 10.0, 100.0, 0.1], [1.0, 1 / 4, 1 / 16, 4.0]))
_STRENGTHS, _COSTS = (0.1, 1.0, 10.0, 100.0), (1.0, 10.0, 100.0, 0.1)
_MOST_SVM_ROWS = 5000


def kernel_baselines(
    linear: Float[np.ndarray, "rows columns"],
    gaussian: Float[np.ndarray, "rows _columns"],
    fold: Fold,
    basis: Int[np.ndarray, " basis"],
) -> Float[np.ndarray, "2 test classes"]:
    """Logistic regression's probabilities and an SVM's margins, each tuned on inner folds of the basis rows.

    The columns are those of a `Spectrum` of the sources' mean kernel, with the training rows first.
    """
    count = len(fold.train)
    whole = fold._replace(train=np.arange(count), test=count + np.arange(len(fold.test)))

    def part(rows: Int[np.ndarray, " some"]) -> Fold:
        return whole._replace(train=rows, labels=whole.labels[rows], units=whole.units[rows])

    def logistic(own: Fold, strength: float) -> Float[np.ndarray, "_test classes"]:
        found = own.frequencies()
        if np.ptp(own.labels) and linear.size:
            # Weighing every row by C is the same as setting C, whose name depends on scikit-learn's version.
            weights = np.full(len(own.train), strength)
            model = LogisticRegression(max_iter=1000).fit(linear[own.train], own.labels, weights)
            found[:, model.classes_] = model.predict_proba(linear[own.test])
        return found

    def svm(own: Fold, cost: float) -> Float[np.ndarray, "_test classes"]:
        found, known = np.where(own.frequencies() > 0, 0.0, -1e3), gaussian[own.train]
        if np.ptp(own.labels):
            model = SVC(C=cost, kernel="precomputed").fit(known @ known.T, own.labels)
            margins = model.decision_function(gaussian[own.test] @ known.T)
            found[:, model.classes_] = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
        return found

    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        strength = part(basis).tune(_STRENGTHS, logistic) or 1.0
        cost = part(basis).tune(_COSTS, lambda own, cost: measures.votes(svm(own, cost))) or 1.0
        most = np.sort(np.random.default_rng(fold.seed).permutation(count)[:_MOST_SVM_ROWS])
        return np.array([logistic(whole, strength), svm(part(most), cost)])


def baseline_scores(
    fitter: Fitter,
    train: Int[np.ndarray, " train"],
    inner: Sequence[Split],
    labels: Int[np.ndarray, " observers"],
) -> Float[np.ndarray, "2 observers classes"]:
    """For everyone: logistic regression's probabilities, and the margins of an SVM tuned on `inner`."""
    correct = np.zeros(len(_SVM_GRID))
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        for split in inner:
            if len(set(labels[split.train])) > 1:
                rows = np.hstack(list(fitter.features(split.train)))
                fits = (_svm(rows[split.train], labels[split.train], *setting) for setting in _SVM_GRID)
                correct += [(fit.predict(rows[split.test]) == labels[split.test]).sum() for fit in fits]
        rows = np.hstack(list(fitter.features(train)))
        margins = _svm(rows[train], labels[train], *_SVM_GRID[correct.argmax()]).decision_function(rows)
        logistic = LogisticRegression(max_iter=1000).fit(rows[train], labels[train]).predict_proba(rows)
    return np.array([logistic, np.stack([-margins, margins], axis=1) if margins.ndim == 1 else margins])


def _svm(
    rows: Float[np.ndarray, "rows columns"], labels: Int[np.ndarray, " rows"], cost: float, scale: float
) -> SVC:
    return SVC(C=cost, gamma=scale / rows.shape[1], random_state=0).fit(rows, labels)


def baseline_table(
    labels: Int[np.ndarray, " observers"], scores: Float[np.ndarray, "2 observers classes"], paper: bool
) -> pl.DataFrame:
    """The majority rule answers with the classes' shares. An SVM gives no probabilities, so no log loss."""
    shares = np.tile(np.bincount(labels) / len(labels), (len(labels), 1))
    majority = {
        **measures.summarize(labels, shares, paper),
        "d_prime": 0.0 if shares.shape[1] == 2 else np.nan,
    }
    rows = [
        {"model": "majority class", **majority, "log_loss": measures.log_loss(labels, shares)},
        {
            "model": "logistic regression",
            **measures.summarize(labels, scores[0], paper),
            "log_loss": measures.log_loss(labels, scores[0]),
        },
        {"model": "tuned SVM", **measures.summarize(labels, scores[1], paper), "log_loss": np.nan},
    ]
    return pl.DataFrame(rows).fill_nan(None)
