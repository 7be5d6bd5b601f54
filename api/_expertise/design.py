"""How a weighted study splits its rows and shuffles their labels."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from jaxtyping import Int

from gazezoo._evaluation.folds import SPLITS, Split, belongs_to, deal, splits_of, stratified_splits, units_of
from gazezoo._evaluation.shuffles import Shuffler
from gazezoo._expertise.cohort import Cohort
from gazezoo._expertise.cross_validate import OUTER, SHUFFLE, stream
from gazezoo._expertise.settings import Settings
from gazezoo.features._covariates import KEYS
from gazezoo.features._groups import name_trials
from gazezoo.features._read import read_labels
from gazezoo.models import GazezooWarning, InputError

OwnFolds = list[tuple[pl.DataFrame, pl.DataFrame]]
"""For each fold, tables that name its training rows and its test rows."""


def read_folds(given: Any) -> OwnFolds:
    """From a table with a column `fold`, or pairs of a training and a test side."""

    def named(side: Any) -> pl.DataFrame:
        if not hasattr(side, "columns"):
            side = pl.DataFrame({"participant": [str(name) for name in side]}, {"participant": pl.String})
        if not len(side):
            raise InputError("Each fold needs rows to train on and rows to test.")
        return read_labels(side).select(pl.selectors.matches(f"^({'|'.join(KEYS)})$"))

    if hasattr(given, "columns"):
        if "fold" not in (table := read_labels(given)) or table["fold"].has_nulls():
            raise InputError("A table of folds needs a column fold, filled in for every row.")
        tested = (table["fold"] == one for one in table["fold"].unique().sort())
        given = [(table.filter(~rows), table.filter(rows)) for rows in tested]
    pairs = list(given) if isinstance(given, Iterable) else []
    if not pairs or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise InputError(
            "folds must be a number, a table with a column fold, or pairs of (train, test), each side "
            "being a "
            "list of participants or a table of trials."
        )
    return [(named(train), named(test)) for train, test in pairs]


def names_trials(folds: OwnFolds | None) -> bool:
    return any(side.width > 1 for pair in folds or () for side in pair)


def _own_splits(
    cohort: Cohort, folds: OwnFolds, units: Int[np.ndarray, " rows"], holdout_by: str
) -> list[Split]:
    rows, splits = cohort.rows.with_row_index(), []
    for number, sides in enumerate(folds, 1):
        train, test = (
            rows.join(side, [key for key in side.columns if key in rows], "semi")["index"]
            .sort()
            .to_numpy()
            .astype(int)
            for side in sides
        )
        if not len(test) or len(np.unique(units[train])) < 2:
            raise InputError(
                f"Fold {number} names too few of the study's rows: it trains on {len(train)} and tests "
                f"{len(test)}. Folds name participants or trials, such as {name_trials(cohort.rows, 1)}."
            )
        if len(both := np.intersect1d(train, test)):
            raise InputError(f"Fold {number} both trains on and tests {name_trials(cohort.rows[both])}.")
        splits.append(Split(train, test))
    if any(np.isin(units[test], units[train]).any() for train, test in splits):
        message = (
            f"Some of these folds train and test on the same {SPLITS[holdout_by]}, so the scores do not "
            "hold for new ones."
        )
        warnings.warn(message, GazezooWarning, stacklevel=2)
    tested = np.concatenate([test for _, test in splits])
    if missing := [name for code, name in enumerate(cohort.classes) if code not in cohort.labels[tested]]:
        raise InputError(f"No fold tests the class {missing[0]!r}.")
    return splits


@dataclass(frozen=True)
class FoldPlan:
    units: Int[np.ndarray, " rows"]
    """Rows with one number are held out together."""
    repeats: list[list[Split]]
    shuffler: Shuffler
    seed: int

    @classmethod
    def of(cls, cohort: Cohort, settings: Settings, seed: int, own: OwnFolds | None = None) -> Self:
        labels, rows = cohort.labels, cohort.rows
        kinds = dict.fromkeys([settings.holdout_by, "participant", "stimulus"])
        owners = {kind: units_of(rows, kind) for kind in kinds if kind in rows and not rows[kind].has_nulls()}
        units, wanted = owners[settings.holdout_by], settings.folds or 0

        def dealt(rng: np.random.Generator) -> list[Split]:
            """A shuffle must leave alone all that the deal knew of the labels, or the test is not exact."""
            if belongs_to(units, labels):
                theirs = labels[np.unique(units, return_index=True)[1]]
                parts = stratified_splits(
                    rng, np.arange(len(theirs)), theirs, min(wanted, int(np.bincount(theirs).min()))
                )
                return [Split(*(np.flatnonzero(np.isin(units, side)) for side in part)) for part in parts]
            is_others = any(belongs_to(owner, labels) for owner in owners.values())
            return splits_of(deal(rng, units, np.zeros_like(labels) if is_others else labels, wanted))

        if own is None:
            repeats = [dealt(stream(seed, OUTER, 0, repeat)) for repeat in range(settings.repeats)]
        else:
            repeats = [_own_splits(cohort, own, units, settings.holdout_by)]
        return cls(units, repeats, Shuffler.of(labels, owners, repeats[0]), seed)

    def labels(self, true: Int[np.ndarray, " rows"], runs: Iterable[int]) -> Int[np.ndarray, "runs rows"]:
        """Run 0 has the true ones."""
        return np.array(
            [self.shuffler.shuffled(stream(self.seed, SHUFFLE, run), true) if run else true for run in runs],
            np.int16,
        )
