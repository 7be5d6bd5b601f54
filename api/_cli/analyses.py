"""What `gazezoo phases` does with a fit: its options, what they ask of one another, and their results."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from gazezoo._analyses.compare.comparison import check_comparison, compare_groups
from gazezoo._analyses.predict.evaluate import check_request, predict_labels
from gazezoo._analyses.strategies.strategies import are_linked, check_strategies, find_strategies
from gazezoo._archive import read_archive
from gazezoo._outputs import refuse_inputs
from gazezoo._public.result import Fit
from gazezoo._run_folder import MODEL, files_of_run
from gazezoo.features._groups import group_trials, name_trials
from gazezoo.features._study import Study, encode, tables_of
from gazezoo.features._write import table_as_bytes
from gazezoo.models import InputError

_MOST_PARTS = 50


@dataclass(frozen=True)
class Analyses:
    labels: pl.DataFrame | None
    group_by: str | None
    by: str | None
    compare: str | None
    of_comparison: dict[str, Any]
    predict: str | None
    of_prediction: dict[str, Any]
    strategies: bool
    num_strategies: int | None

    def grouping(self, has_gaze: bool, resumed: Path | None) -> dict[str, Any]:
        """The arguments for `align`. A column of the labels wins over one of the fixations."""
        labels, group_by = self.labels, self.group_by
        if self.of_comparison and not self.compare:
            raise InputError("--adjust and --as-number need --compare COLUMN.")
        if (self.compare or self.strategies) and group_by not in (None, "participant"):
            raise InputError(
                f"--{'compare' if self.compare else 'strategies'} gives each participant their own "
                f"transitions, and --group-by {group_by} gives each group one set. Choose one."
            )
        if self.predict and self.predict == group_by:
            raise InputError(
                f"A fit that is told {group_by!r} by --group-by cannot be tested on predicting it."
            )
        from_labels = labels is not None and group_by != "participant" and group_by in labels.columns
        if labels is not None and not (self.predict or self.compare or self.by or from_labels):
            if group_by in (None, "participant"):
                raise InputError("--labels needs --compare COLUMN, --group-by COLUMN or --predict COLUMN.")
            from_labels = True  # `align` names the columns that there are.
        own = "participant" if (self.compare or self.strategies) and has_gaze else group_by
        if resumed is not None and _finished_without_groups(resumed):
            own = group_by  # Its draws serve as they are.
        return {"group_by": own, "labels": labels if from_labels else None}

    def parts(self, data: Study, tables: list[Any]) -> dict[str | None, Study]:
        """The data of each value of `--by`."""
        if self.by is None:
            return {None: data}
        whole, is_label = tables_of(data), self.labels is not None and self.by in self.labels
        sources = [whole.trials, *(table for table in tables if table is not None)]
        value = group_trials(whole.trials, self.by, self.labels if is_label else None, sources)
        if value.has_nulls():
            without = whole.trials.filter(value.is_null()).select("participant", "trial")
            raise InputError(
                f"--by needs a {self.by!r} for every trial. There is none for {name_trials(without)}."
            )
        if value.n_unique() > _MOST_PARTS:
            raise InputError(
                f"--by makes a fit for each of the {value.n_unique():,} values of {self.by!r}, and at most "
                f"{_MOST_PARTS} are allowed. Give a column that names each trial's layout."
            )
        return {name: encode(whole.select((value == name).to_numpy())) for name in value.unique().sort()}

    def check(self, data: Study, holdout: float | None, holdout_by: str, seed: int) -> None:
        """Raise before the sampling whatever `of_fit` would after it."""
        if self.predict:
            check_request(tables_of(data).trials, self.labels, self.predict, **self.of_prediction)
        if self.compare:
            check_comparison(data, self.labels, self.compare, holdout, holdout_by, seed, **self.of_comparison)

    def jointly(self, parts: dict[str | None, Study]) -> bool:
        """Return whether the parts share their strategies, and raise whatever seeking those would."""
        each = list(map(tables_of, parts.values())) if self.strategies else []
        is_joint = len(each) > 1 and are_linked(each)
        for layouts in [each] if is_joint else zip(each):
            check_strategies(layouts, self.num_strategies)
        return is_joint

    def of_fit(self, fit: Fit, shared: Any = None, lead: Any = None) -> dict[str, Any]:
        """Arguments of `Fit.save`. `shared` are the strategies of several fits."""
        found: dict[str, Any] = {}
        if self.compare:
            found["comparison"] = compare_groups(
                fit, self.labels, self.compare, gaze_lead=lead, **self.of_comparison
            )
        if self.strategies:
            found["strategies"] = shared or find_strategies(fit, self.num_strategies)
        if self.predict:
            found["prediction"] = predict_labels(
                fit, self.labels, self.predict, seed=fit.seed, **self.of_prediction
            )
        return found


def _finished_without_groups(run: Path) -> bool:
    """Return what the saved model says, since a run that was stopped while saving has no summary."""
    try:
        return read_archive(run / MODEL, {"phases": dict})["settings"].get("group_by") is None
    except InputError:
        return False


def folder_of(out: Path, number: int, value: str | None) -> Path:
    """The number keeps apart values that differ only in case or in what a path cannot hold."""
    name = re.sub(r"[^A-Za-z0-9_]+", "-", value or "")[:40]
    return out if value is None else out / f"{number}-{name}".rstrip("-")


def write_overview(out: Path, tables: dict[str, Any], inputs: list[Any]) -> None:
    """Write those of the tables that are not None beside the folders of several fits."""
    files = {name: table_as_bytes(table, name) for name, table in tables.items() if table is not None}
    refuse_inputs([out / name for name in files], inputs)
    files_of_run(out).write(files)


def regions_by_stimulus(fits: dict[str | None, Fit]) -> pl.DataFrame | None:
    """One table of areas for all, if each stimulus belongs to one of the fits and they all have regions."""
    shown = {value: fit.trials.select("stimulus").unique(maintain_order=True) for value, fit in fits.items()}
    every = pl.concat(shown.values())["stimulus"]
    is_shared = every.has_nulls() or every.is_duplicated().any()
    if is_shared or any(fit.regions.is_empty() for fit in fits.values()):
        return None
    return pl.concat(
        shown[value]
        .join(fit.regions, how="cross", maintain_order="left_right")
        .with_columns(area=pl.lit(f"{value}: ") + pl.col("area"))
        for value, fit in fits.items()
    )
