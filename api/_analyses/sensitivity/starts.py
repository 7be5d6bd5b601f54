"""The table of `topic_sensitivity` as a section."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from gazezoo._analyses.section import Section
from gazezoo._console import as_table

_NEAR = 0.1
"""Two numbers of topics meet if they differ by at most this share, rounded."""


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Section):
    key, title, leads = "sensitivity", "The starting number of topics", False
    stems: ClassVar = {"sensitivity": "table"}

    table: pl.DataFrame

    @property
    def verdict(self) -> str:
        starts, ends = self.table["starting_topics", "n_topics"].to_numpy().T
        gaps = np.abs(np.subtract.outer(ends[starts < ends], ends[starts > ends]))
        if (gaps <= np.round(_NEAR * ends[starts > ends])).any():
            return "Fits from fewer and from more topics end alike."
        return "Fits from fewer and from more topics were not seen to end alike."

    def __repr__(self) -> str:
        rows = [["Starting topics", "Topics found", "Agreement on phases", "Held-out score of a step"]]
        for start, found, agreement, score in self.table.iter_rows():
            rows.append([start, found, f"{agreement:.2f}", "no holdout" if score is None else f"{score:.3f}"])
        return f"{as_table(rows)}\n\n{self.verdict}"
