"""Labels joined to trials or to people, and the checks that they can be predicted."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Int

from gazezoo._evaluation.folds import owners_of, units_by_class
from gazezoo.features._covariates import KEYS
from gazezoo.features._groups import name_trials, one_label_each
from gazezoo.features._read.account import counted, listed, no_such_column
from gazezoo.models import InputError


class LabelledRows(NamedTuple):
    """The rows that have a label, in the order of their names, so that file order changes nothing."""

    rows: pl.DataFrame
    """participant, for trials also trial and stimulus, `label` as text, and `row`, the place among all."""
    classes: list[str]
    labels: Int[np.ndarray, " rows"]
    unlabelled: pl.DataFrame
    """The participant and any trial of the others."""
    unused: pl.DataFrame
    """Whose the labels are that belong to no row."""
    left_out: dict[str, str]
    """The reason for each of those two kinds, by name."""


class Flags(NamedTuple):
    """What a command calls the options that a message names, and the splits that it has."""

    label: str
    split: str
    splits: tuple[str, ...]

    def option(self, split: str) -> str:
        return f'--{self.split} {split} ({self.split.replace("-", "_")}="{split}")'


def label_rows(
    rows: pl.DataFrame,
    labels: pl.DataFrame,
    column: str,
    split: str,
    flags: Flags,
    lost: Mapping[str, str] = {},
) -> LabelledRows:
    """Return the labelled rows, unless their classes cannot be both learned and tested under this split.

    The rows are trials if they have that column, and otherwise people. `lost` has the reason for any who
    were taken from them.
    """
    names = [key for key in KEYS if key in rows]
    rows, by_trial = rows.select(names).with_row_index("row").sort(names), "trial" in rows
    given = _by_key(labels, column, rows, flags)
    keys = given.columns[:-1]
    joined = rows.join(given, on=keys, how="left", maintain_order="left")
    labelled, unlabelled = joined.drop_nulls("label"), joined.filter(pl.col("label").is_null())[names[:2]]
    if labelled.is_empty() and not lost:
        raise InputError(
            f"No {names[:2][-1]} has a {column!r}. The data have {name_trials(rows[keys], 3)}; the labels "
            f"have {name_trials(given[keys], 3)}. Identifiers are text, so 007 is not 7."
        )
    classes, codes = np.unique(labelled["label"].to_numpy(), return_inverse=True)
    unused = given.join(rows, keys, "anti").select(keys).sort(keys)
    left_out = {
        name_trials(table[at]) if by_trial else table[at, 0]: reason
        for table, reason in ((unlabelled, "no label"), (unused, "no fixations"))
        for at in range(len(table))
    }
    target = LabelledRows(labelled, classes.tolist(), codes, unlabelled, unused, left_out | dict(lost))
    problem = _problem_of_classes(target, column, names[:2])
    if problem := problem or _problem_of_split(target, column, split, flags):
        raise InputError(f"{problem} {describe_left_out(target.left_out)}".strip())
    return target


def describe_left_out(left_out: Mapping[str, str], most: int = 10, where: str = "") -> str:
    """Return a sentence that names those who are left out by their reasons, or nothing if nobody is."""
    reasons = {why: [name for name in left_out if left_out[name] == why] for why in left_out.values()}
    each = [f"{len(names)} with {reason} ({listed(names, most)})" for reason, names in reasons.items()]
    return f"Left out{where}: {'; '.join(each)}." if each else ""


def describe_unlabelled(unlabelled: pl.DataFrame, column: str) -> str:
    count = counted(len(unlabelled), "trial")
    return f"The prediction leaves out {count} with no {column!r}: {name_trials(unlabelled)}."


def _problem_of_classes(target: LabelledRows, column: str, names: list[str]) -> str | None:
    rows, classes, codes = target.rows[names], target.classes, target.labels
    row, many = ("trial", "trials") if "trial" in rows else ("member", "people")
    if not classes:
        return "Nobody is left to study."
    if len(classes) == 1:
        return f"{column!r} has only one class, {classes[0]!r}. A prediction needs two or more."
    lone = np.flatnonzero(np.bincount(codes)[codes] == 1).tolist()
    are_numbers = not pl.Series(classes).str.replace(",", ".").cast(pl.Float64, strict=False).has_nulls()
    if len(lone) > (0 if are_numbers and len(classes) > 5 else max(3, len(classes) / 2)):
        kind = "a measurement on a continuous scale" if are_numbers else "a measurement or a name"
        return (
            f"{column!r} has {len(classes)} different values in {len(rows):,} {many}, so it looks like "
            f"{kind}. Only classes can be predicted: group its values into a few."
        )
    if lone:
        named = listed(f"{classes[codes[at]]!r} ({name_trials(rows[at])})" for at in lone)
        return (
            f"A class of {column!r} with only one {row} cannot be both learned and tested: {named}. "
            "Check the spelling, merge it with another class, or leave its label blank."
        )
    return None


def _by_key(labels: pl.DataFrame, column: str, rows: pl.DataFrame, flags: Flags) -> pl.DataFrame:
    """The columns that say whose label it is, then the label as text. Blanks are left out."""
    if not isinstance(column, str) or column not in labels.columns:
        raise no_such_column(flags.label, str(column), "the labels", labels.columns)
    usable = {"trial", *owners_of(rows)}.intersection(rows.columns, labels.columns)
    keys = [key for key in KEYS if key in usable][:2]
    remedy = "Keep one row for each." if "trial" in keys else "Add a trial column to label each trial."
    if "trial" not in rows:
        remedy = "To classify trials, the labels need a column trial or stimulus, and no --rows participant."
    refusal = "There is more than one {column!r} for {whose} ({values}). "
    given = one_label_each(labels, keys, column, refusal + remedy)
    if given.is_empty():
        raise InputError(f"The column {column!r} of the labels is blank in every row.")
    return given


def _problem_of_split(target: LabelledRows, column: str, split: str, flags: Flags) -> str | None:
    confined: dict[str, list[str]] = {
        name: [repr(target.classes[at]) for at in np.flatnonzero(units_by_class(target.labels, units) == 1)]
        for name, units in owners_of(target.rows).items()
    } | {"random": []}
    usable = [name for name in flags.splits if confined.get(name) == []]
    others = " or ".join(map(flags.option, usable)) or "more data"
    if split not in confined:
        missing = target.rows[split].null_count()
        return (
            f"The prediction holds out whole stimuli, and {missing:,} of the {len(target.labels):,} labelled "
            f"trials name no stimulus. Add a stimulus column to the fixations or words, or use {others}."
        )
    if not (lone := confined[split]):
        return None
    if target.rows[split].n_unique() == 1:
        return f"The prediction holds out one {split} or more, and there is only one. Use {others}."
    return (
        f"A class of {column!r} that only one {split} has cannot be learned while that {split} is held "
        f"out: {listed(lone)}. Merge it with another class, leave its label blank, or use {others}."
    )
