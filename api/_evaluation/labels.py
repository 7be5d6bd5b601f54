"""Labels joined to trials, and the checks that they can be predicted."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Int

from gazezoo._evaluation.folds import units_of
from gazezoo.features._groups import name_trials, one_label_each
from gazezoo.features._read.account import counted, listed, no_such_column
from gazezoo.models import InputError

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
    unused: pl.DataFrame
    """Whose the labels are that belong to no trial."""


class Flags(NamedTuple):
    """What a command calls the options that a message names, and the splits that it has."""

    label: str
    split: str
    splits: tuple[str, ...]

    def option(self, split: str) -> str:
        return f'--{self.split} {split} ({self.split.replace("-", "_")}="{split}")'


def label_trials(
    trials: pl.DataFrame, labels: pl.DataFrame, column: str, split: str, flags: Flags
) -> LabelledTrials:
    """Join the labels, and refuse those that cannot be both learned and tested under this split."""
    trials = trials.select(_NAMES).with_row_index("row").sort(_NAMES)
    given = _by_key(labels, column, not trials["stimulus"].has_nulls(), flags)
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
    unused = given.join(trials, keys, "anti").select(keys).sort(keys)
    target = LabelledTrials(labelled, classes.tolist(), codes, unlabelled, unused)
    aside = f" {describe_unlabelled(unlabelled, column)}" if len(unlabelled) else ""
    if problem := _problem_of_classes(target, column) or _problem_of_split(target, column, split, flags):
        raise InputError(problem + aside)
    return target


def describe_unlabelled(unlabelled: pl.DataFrame, column: str) -> str:
    count = counted(len(unlabelled), "trial")
    return f"The prediction leaves out {count} with no {column!r}: {name_trials(unlabelled)}."


def describe_measurement(column: str, classes: list[str], num_lone: int, among: str) -> str | None:
    """A message, if the label's values are too many to be classes. `num_lone` of them occur only once."""
    are_numbers = not pl.Series(classes).str.replace(",", ".").cast(pl.Float64, strict=False).has_nulls()
    if num_lone <= (0 if are_numbers and len(classes) > 5 else max(3, len(classes) / 2)):
        return None
    kind = "a measurement on a continuous scale" if are_numbers else "a measurement or a name"
    return (
        f"{column!r} has {len(classes)} different values in {among}, so it looks like {kind}. "
        "Only classes can be predicted: group its values into a few."
    )


def _by_key(labels: pl.DataFrame, column: str, has_stimuli: bool, flags: Flags) -> pl.DataFrame:
    """The columns that say whose label it is, then the label as text. Blanks are left out."""
    if not isinstance(column, str) or column not in labels.columns:
        raise no_such_column(flags.label, str(column), "the labels", labels.columns)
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
    if measured := describe_measurement(column, classes, len(lone), f"{len(target.labels):,} trials"):
        return measured
    if lone:
        return (
            f"A class of {column!r} with only one trial cannot be both learned and tested: {listed(lone)}. "
            "Check the spelling, merge it with another class, or leave its label blank."
        )
    return None


def _problem_of_split(target: LabelledTrials, column: str, split: str, flags: Flags) -> str | None:
    if split == "random":
        return None
    usable = [name for name in flags.splits if _has_units(target, name) and not _confined(target, name)]
    others = " or ".join(map(flags.option, usable)) or "more data"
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
