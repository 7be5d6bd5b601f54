"""Who is in a study: its rows, their fixations and labels, and a list of everyone who was left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from jaxtyping import Int

from gazezoo._evaluation.labels import Flags
from gazezoo.features._histograms import ROW, ObserverEvents
from gazezoo.features._row_sources import Scanpaths
from gazezoo.features._scanpath_events import EventSource
from gazezoo.models import InputError

FLAGS = Flags("--label", "holdout-by", ("participant", "stimulus"))
MOST_ROWS = 50_000


@dataclass(frozen=True)
class RowData:
    """All that is known of some people or trials, before anything is learned from them.

    Attributes:
        rows: Each one's participant, and a trial's trial and stimulus. They are in the order of their names,
            so that the order of files changes no result.
        fixations: With their gaze shifts. Those of no row are ignored.
        histograms: The sources that are histograms.
        others: The names of the other built-in sources.
        tables: The user's own features of each row.
    """

    rows: pl.DataFrame
    fixations: pl.DataFrame
    histograms: Sequence[EventSource]
    others: Sequence[str]
    tables: dict[str, pl.DataFrame]

    def __post_init__(self) -> None:
        if len(self.rows) > MOST_ROWS:
            raise InputError(
                f"There are {len(self.rows):,} rows to classify, and the limit is {MOST_ROWS:,}. "
                "Take a sample."
            )

    @property
    def trials(self) -> pl.DataFrame | None:
        """The rows, if they are trials."""
        return self.rows if "trial" in self.rows else None

    @property
    def source_names(self) -> list[str]:
        return [*(source.name for source in self.histograms), *self.others, *self.tables]

    @cached_property
    def paths(self) -> Scanpaths:
        return Scanpaths(self.numbered, len(self.rows), self.trials is not None)

    @cached_property
    def events(self) -> list[ObserverEvents]:
        return [ObserverEvents(source, self.numbered, len(self.rows)) for source in self.histograms]

    @cached_property
    def numbered(self) -> pl.DataFrame:
        """The rows' fixations, each with its row's number."""
        return numbered(self.fixations, self.rows)


@dataclass(frozen=True)
class Cohort(RowData):
    """The rows of a study, with their labels."""

    classes: list[str]
    labels: Int[np.ndarray, " observers"]
    left_out: dict[str, str]
    """The reason, by participant or trial."""
    unavailable: dict[str, str]
    """The reason, by source."""
    covariates: pl.DataFrame | None


def _keys(scanpaths: pl.DataFrame) -> list[pl.Expr]:
    """Without a trial column, a person's looking at one stimulus is a trial."""
    stimulus = pl.col("stimulus") if "stimulus" in scanpaths else pl.lit(None, pl.String)
    trial = pl.col("trial") if "trial" in scanpaths else stimulus
    return [pl.col("participant"), trial.alias("trial"), stimulus.alias("stimulus")]


def rows_in(scanpaths: pl.DataFrame, by_trial: bool) -> pl.DataFrame:
    return scanpaths.select(_keys(scanpaths)[: 3 if by_trial else 1]).unique().sort(pl.all())


def numbered(scanpaths: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """The fixations of these rows, each with its row's number."""
    keys = scanpaths.select(_keys(scanpaths)[: rows.width])
    found = keys.join(rows.with_row_index(ROW), rows.columns, "left", nulls_equal=True, maintain_order="left")
    return scanpaths.with_columns(found[ROW]).drop_nulls(ROW)
