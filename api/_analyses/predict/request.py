"""Every check of a prediction that needs no fit."""

import warnings
from typing import Any

import polars as pl

from gazezoo._analyses.predict.learners.base import BlockLearner
from gazezoo._analyses.predict.learners.logistic import Logistic
from gazezoo._analyses.predict.learners.mrvm2 import SparseRVM
from gazezoo._analyses.predict.learners.rvm import WeightedBlocks
from gazezoo._evaluation.folds import SPLITS
from gazezoo._evaluation.labels import Flags, LabelledRows, describe_unlabelled, label_rows
from gazezoo.features import read_labels
from gazezoo.models import GazezooWarning
from gazezoo.models.toolkit.checks import require_choice

CLASSIFIERS: dict[str, type[BlockLearner]] = {"rvm": WeightedBlocks, "mrvm2": SparseRVM, "logistic": Logistic}
FLAGS = Flags("--predict", "split", tuple(SPLITS))


def check_request(
    trials: pl.DataFrame, labels: Any, column: str, split: str = "stimulus", classifier: str = "rvm"
) -> LabelledRows:
    """Raise whatever `predict_labels` would for these trials, and warn of those without a label."""
    require_choice("split", split, SPLITS)
    require_choice("classifier", classifier, CLASSIFIERS)
    target = label_rows(trials, read_labels(labels), column, split, FLAGS)
    if len(target.unlabelled):
        warnings.warn(describe_unlabelled(target.unlabelled, column), GazezooWarning, stacklevel=3)
    return target
