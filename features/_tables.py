"""A study as aligned tables."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from jaxtyping import Bool, Float

from gazezoo.features._areas import Areas


@dataclass(frozen=True)
class Tables:
    """A study in steps, before any scaling."""

    trials: pl.DataFrame
    """participant, trial, stimulus and with `group_by` the group, one row for each sequence."""
    steps: pl.DataFrame
    """sequence, onset_ms, and the fixation_row or word_row that the step stands for."""
    words: pl.DataFrame
    """word, word_row, `at`, the row of its step, and from format 3 onset_ms."""
    gaze: Float[np.ndarray, "steps features"]
    """NaN where a step has none."""
    features: tuple[str, ...]
    is_saccade: tuple[bool, ...]
    step: str
    topic_per: str
    duration_grid_ms: float | None
    areas: Areas | None = None
    """With them, the one feature is the number of the fixation's area."""
    group_by: str | None = None
    gaze_lead_ms: float | None = None
    """With it, a word's context is the area that was looked at so long before."""
    conditions: pl.DataFrame | None = None
    """The trials, with the columns of the fixations and words that have one value in each."""
    quality: pl.DataFrame | None = None
    """A row for each participant who was read, whether or not they are in the study."""

    @property
    def has_gaze(self) -> Bool[np.ndarray, " steps"]:
        present: np.ndarray = ~np.isnan(self.gaze).any(1) & bool(self.features)
        return present

    @property
    def contexts(self) -> list[tuple[str, ...]]:
        """A trial's stimulus, or the trial itself where it has none."""
        rows = self.trials.select("participant", "trial", "stimulus").iter_rows()
        return [row[:2] if row[2] is None else row[2:] for row in rows]

    @property
    def num_outside(self) -> int:
        """Fixations in no area of interest."""
        return 0 if self.areas is None else int((self.gaze == len(self.areas.names) - 1).sum())

    def ungrouped(self) -> "Tables":
        return replace(self, trials=self.trials.drop("group", strict=False), group_by=None)

    def select(self, wanted: Bool[np.ndarray, " sequences"]) -> "Tables":
        sequence, at = self.steps["sequence"].to_numpy(), self.words["at"].to_numpy()
        kept = wanted[sequence]
        return replace(
            self,
            trials=self.trials.filter(wanted),
            steps=self.steps.with_columns(sequence=(np.cumsum(wanted) - 1)[sequence]).filter(kept),
            words=self.words.with_columns(at=(np.cumsum(kept) - 1)[at]).filter(kept[at]),
            gaze=self.gaze[kept],
        )
