"""From a study's tables to its cohort, and to one for each condition, with a warning of whatever is lost."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from gazezoo._evaluation.folds import SPLITS, belongs_to, units_of
from gazezoo._expertise.cohort import Cohort, describe_left_out, gather, gather_trials, label_by_participant
from gazezoo._expertise.own_tables import features_of
from gazezoo._expertise.settings import Settings
from gazezoo._expertise.sources import Chosen, require_distinct, unavailable
from gazezoo.features._covariates import KEYS, covariates
from gazezoo.features._read.account import no_such_column
from gazezoo.models import GazezooWarning, InputError

_SMALL_CLASS = 5


@dataclass(frozen=True)
class Enrolment:
    labels: pl.DataFrame
    column: str
    chosen: Chosen
    tables: dict[str, pl.DataFrame]
    dropped: dict[str, str]
    """The reason for each column that those tables have lost."""
    adjust: list[str]
    settings: Settings

    def cohort(self, scanpaths: pl.DataFrame) -> Cohort:
        (histograms, others), holdout_by = self.chosen, self.settings.holdout_by
        if self.column in self.adjust:
            raise InputError(f"{self.column!r} is what is predicted, so it cannot be adjusted for.")
        if self.settings.rows == "trial":
            cohort = gather_trials(scanpaths, self.labels, histograms, self.column, holdout_by)
        else:
            cohort = gather(
                scanpaths, label_by_participant(self.labels, self.column), histograms, self.column
            )
        lacking = unavailable(others, cohort.numbered(scanpaths), holdout_by)
        lacking |= {one.source.name: "it has no events" for one in cohort.events if not len(one.values)}
        cohort = replace(
            cohort,
            events=[one for one in cohort.events if one.source.name not in lacking],
            others=[name for name in others if name not in lacking],
            unavailable=lacking | self.dropped,
            tables=features_of(cohort.rows, self.tables),
            covariates=covariates(cohort.rows, self.adjust, [self.labels, scanpaths])
            if self.adjust
            else None,
        )
        if not cohort.source_names:
            reasons = "; ".join(f"{name}, since {why}" for name, why in lacking.items())
            raise InputError(f"The data can give none of these sources: {reasons}.")
        require_distinct(cohort.source_names)
        return cohort

    def by_condition(
        self, scanpaths: pl.DataFrame, by: str, whole: Cohort
    ) -> tuple[dict[str, tuple[Cohort, pl.DataFrame]], dict[str, str]]:
        """Each condition's cohort and fixations, and the reason for each condition that has none."""
        scanpaths = whole.numbered(scanpaths)
        if blank := scanpaths[by].null_count():
            _warn(f"{blank} fixations have no {by!r}. They count only in the overall result.")
        parts, skipped = {}, {}
        for (value,), part in sorted(scanpaths.drop_nulls(by).partition_by(by, as_dict=True).items()):
            known = whole.rows if whole.trials is None else part
            keys = [key for key in KEYS if key in self.labels and key in known]
            try:
                parts[str(value)] = (
                    replace(self, labels=self.labels.join(known, keys, "semi")).cohort(part),
                    part,
                )
            except InputError as error:
                skipped[str(value)] = str(error)
        if not parts:
            reason = next((f" For {name}: {why}" for name, why in skipped.items()), "")
            raise InputError(
                f"No value of {by!r} has enough people in each class for a study of its own.{reason}"
            )
        for name, (cohort, _) in parts.items():
            if cohort.left_out:
                _warn(f"Left out where {by} is {name}: {describe_left_out(cohort.left_out)}.")
        for name, reason in skipped.items():
            _warn(f"No study where {by} is {name}. {reason}")
        return parts, skipped


def with_conditions(fixations: pl.DataFrame, labels: pl.DataFrame, by: str | None) -> pl.DataFrame:
    """Bring the column `by` over from the labels, if only they have it."""
    if by is None or by in fixations.columns:
        return fixations
    if by not in labels.columns:
        columns = list(dict.fromkeys([*fixations.columns, *labels.columns]))
        raise no_such_column("--by", by, "the fixations or the labels", columns)
    keys = [name for name in ("participant", "trial") if name in labels.columns and name in fixations.columns]
    conditions = labels.select(*keys, by).unique()
    if conditions.select(keys).is_duplicated().any():
        raise InputError(f"The labels give more than one {by!r} for the same {' and '.join(keys)}.")
    return fixations.join(conditions, on=keys, how="left", maintain_order="left")


def warn_of_limits(
    cohort: Cohort, scanpaths: pl.DataFrame, max_pause_ms: float, folds: int | None, holdout_by: str
) -> None:
    if cohort.left_out:
        _warn(f"Left out: {describe_left_out(cohort.left_out)}.")
    units = units_of(cohort.rows, holdout_by)
    counts = np.bincount(np.unique(np.column_stack([cohort.labels, units]), axis=0)[:, 0])
    members = "members" if cohort.trials is None else SPLITS[holdout_by]
    if counts.min() < _SMALL_CLASS:
        name = cohort.classes[counts.argmin()]
        _warn(f"The class {name!r} has only {counts.min()} {members}, so every figure is very uncertain.")
    if folds is not None and folds > counts.min() and belongs_to(units, cohort.labels):
        _warn(f"Every fold needs a member of each class, so there are {counts.min()} folds, not {folds}.")
    gaps = int(scanpaths["after_pause"].sum())
    if gaps > 0.1 * len(scanpaths):
        _warn(
            f"{gaps} of {len(scanpaths)} fixations start over {max_pause_ms:g} ms after the last ended, "
            "or before it began, so no gaze shift leads to them. Check that onsets and durations are in "
            "milliseconds and that trials are marked, or allow longer pauses."
        )


def _warn(message: str) -> None:
    warnings.warn(message, GazezooWarning, stacklevel=4)
