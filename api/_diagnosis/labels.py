"""Labels joined to trials, and every check of a prediction that needs no fit."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from jaxtyping import Int

from gazezoo._diagnosis.classifiers import CLASSIFIERS
from gazezoo._diagnosis.folds import SPLITS, units_of
from gazezoo._expertise.cohort import no_such_column
from gazezoo.features import read_labels
from gazezoo.features._groups import name_trials, one_label_each
from gazezoo.features._read.account import counted, listed
from gazezoo.models._checks import require_choice
from gazezoo.models._errors import GazezooWarning, InputError

_NAMES = ["participant", "trial", "stimulus"]


@dataclass(frozen=True)
class LabelledTrials:
    """The trials that have a label, in the order of their names, so that file order changes nothing."""

    trials: pl.DataFrame
    """participant, trial, stimulus, `label` as text, and `row`, the place among all the trials."""
    classes: list[str]
    labels: Int[np.ndarray, " trials"]
    unlabelled: pl.DataFrame
    """The participant and trial of the others."""
    num_unused_labels: int
    """Labels that belong to no trial."""


def check_request(
    trials: pl.DataFrame, labels: Any, column: str, split: str = "stimulus", classifier: str = "rvm"
) -> LabelledTrials:
    """Raise whatever `predict_labels` would for these trials, and warn of those without a label."""
    require_choice("split", split, SPLITS)
    require_choice("classifier", classifier, CLASSIFIERS)
    trials = trials.select(_NAMES).with_row_index("row").sort("participant", "trial")
    given = _by_key(read_labels(labels), column, not trials["stimulus"].has_nulls())
    keys = given.columns[:-1]
    joined = trials.join(given, on=keys, how="left", maintain_order="left")
    labelled = joined.drop_nulls("label")
    if labelled.is_empty():
        raise InputError(
            f"No trial has a {column!r}. The data have {name_trials(trials.select(keys), 3)}; the labels "
            f"have {name_trials(given.select(keys), 3)}. Identifiers are text, so 007 is not 7."
        )
    classes, codes = np.unique(labelled["label"].to_numpy(), return_inverse=True)
    unlabelled = joined.filter(pl.col("label").is_null()).select("participant", "trial")
    target = LabelledTrials(
        labelled, classes.tolist(), codes, unlabelled, len(given.join(trials, keys, "anti"))
    )
    aside = f" {describe_unlabelled(unlabelled, column)}" if len(unlabelled) else ""
    if problem := _problem_of_classes(target, column) or _problem_of_split(target, column, split):
        raise InputError(problem + aside)
    if aside:
        warnings.warn(aside.strip(), GazezooWarning, stacklevel=3)
    return target


def describe_unlabelled(unlabelled: pl.DataFrame, column: str) -> str:
    count = counted(len(unlabelled), "trial")
    return f"The prediction leaves out {count} with no {column!r}: {name_trials(unlabelled)}."


def option(split: str) -> str:
    return f'--split {split} (split="{split}")'


def _by_key(labels: pl.DataFrame, column: str, has_stimuli: bool) -> pl.DataFrame:
    """The columns that say whose label it is, then the label as text. Blanks are left out."""
    if not isinstance(column, str) or column not in labels.columns:
        raise no_such_column("--predict", str(column), "the labels", labels.columns)
    finer = [key for key in ("trial", "stimulus")[: 1 + has_stimuli] if key in labels.columns]
    keys = ["participant", *finer[:1]]
    remedy = "Keep one row for each." if "trial" in keys else "Add a trial column to label each trial."
    given = one_label_each(labels, keys, column, "There is more than one {column!r} for {whose}. " + remedy)
    if given.is_empty():
        raise InputError(f"The column {column!r} of the labels is blank in every row.")
    return given


def _problem_of_classes(target: LabelledTrials, column: str) -> str | None:
    classes, lone = target.classes, _confined(target, "random")
    if len(classes) == 1:
        return f"{column!r} has only one class, {classes[0]!r}. A prediction needs two or more."
    if len(lone) > max(3, len(classes) / 2):
        return (
            f"{column!r} has {len(classes)} different values in {len(target.labels)} trials, so it looks "
            "like a measurement or a name. Only classes can be predicted: group its values into a few."
        )
    if lone:
        return (
            f"A class of {column!r} with only one trial cannot be both learned and tested: {listed(lone)}. "
            "Check the spelling, merge it with another class, or leave its label blank."
        )
    return None


def _problem_of_split(target: LabelledTrials, column: str, split: str) -> str | None:
    if split == "random":
        return None
    usable = [name for name in SPLITS if _has_units(target, name) and not _confined(target, name)]
    others = " or ".join(map(option, usable))
    if not _has_units(target, split):
        missing = target.trials[split].null_count()
        return (
            f"The prediction holds out whole stimuli, and {missing:,} of the {len(target.labels):,} labelled "
            f"trials name no stimulus. Add a stimulus column to the fixations or words, or use {others}."
        )
    if target.trials[split].n_unique() == 1:
        return f"The prediction holds out one {split} or more, and there is only one. Use {others}."
    if confined := _confined(target, split):
        return (
            f"A class of {column!r} that only one {split} has cannot be learned while that {split} is held "
            f"out: {listed(confined)}. Merge it with another class, leave its label blank, or use {others}."
        )
    return None


def _has_units(target: LabelledTrials, split: str) -> bool:
    return split == "random" or not target.trials[split].has_nulls()


def _confined(target: LabelledTrials, split: str) -> list[str]:
    """The classes that lie within one of the units that the split holds out."""
    pairs = np.unique(np.column_stack([target.labels, units_of(target.trials, split)]), axis=0)
    return [repr(target.classes[at]) for at in np.flatnonzero(np.bincount(pairs[:, 0]) == 1)]
