"""Accuracy / log loss / vectors of RVMClassifier beside an SVM, with nothing tuned.

python benchmarks/rvm_accuracy.py [MFEAT_NPZ] [--only NAME ...]
"""

import argparse
import time
import warnings

import numpy as np
from sklearn import datasets
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from gazezoo import GazezooWarning, RVMClassifier

METHODS = {
    "mrvm1": {},
    "published": {"variant": "published"},
    "learned": {"learn_scales": True},
    "mrvm2": {"method": "mrvm2"},
    "gibbs": {"method": "gibbs", "num_chains": 1, "num_warmup": 100, "num_samples": 200},
}


def problems(mfeat):
    for name in ("iris", "wine", "breast_cancer"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name, X, y, None, StratifiedKFold(10, shuffle=True, random_state=0)
    if mfeat:
        archive = np.load(mfeat)
        views = [archive[name].astype(float) for name in ("fou", "kar", "pix", "zer")]
        X = np.hstack(views)
        sources = np.split(np.arange(X.shape[1]), np.cumsum([view.shape[1] for view in views[:-1]]))
        splitter = StratifiedShuffleSplit(3, train_size=200, test_size=1800, random_state=0)
        yield "mfeat", X, archive["labels"], sources, splitter


def build(method, sources):
    if method == "svm":
        return make_pipeline(StandardScaler(), CalibratedClassifierCV(SVC(), ensemble=False))
    return RVMClassifier(sources=sources, **METHODS[method])


def vectors(model):
    if isinstance(model, RVMClassifier):
        return len(model.weights_)
    return len(model[-1].calibrated_classifiers_[0].estimator.support_)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mfeat", nargs="?")
    parser.add_argument("--only", nargs="+", default=[*METHODS, "svm"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", GazezooWarning)  # Fits that have not converged are counted instead.
    for method in arguments.only:
        for name, X, y, sources, splitter in problems(arguments.mfeat):
            start, found, unfinished = time.process_time(), [], 0
            for train, test in splitter.split(X, y):
                model = build(method, sources).fit(X[train], y[train])
                unfinished += not getattr(model, "converged_", True)
                p = model.predict_proba(X[test])
                found.append([np.mean(p.argmax(1) == y[test]), log_loss(y[test], p), vectors(model)])
            accuracy, loss, count = np.mean(found, axis=0)
            seconds = time.process_time() - start
            print(
                f"{method:10} {name:14} {accuracy:.3f} / {loss:.3f} / {count:.1f}",
                f"({seconds:.0f} s of CPU, {unfinished} of {len(found)} fits not converged)",
                flush=True,
            )


if __name__ == "__main__":
    main()
