"""Fits whose gaze is one category a step: areas of interest, or the numbers of bare arrays."""

import numpy as np
import polars as pl

from gazezoo._fit.draws import sums_by
from gazezoo._fit.kinds import gaze_family
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import chances, how_many
from gazezoo._fit.tables import row_shares
from gazezoo.models import Categorical

_MOST_NAMED, _ENOUGH, _LEAST = 4, 0.8, 0.05


def category_names(fit: FitResult) -> tuple[str, ...]:
    """Empty for any other fit."""
    if fit._tables.areas is not None:
        return fit._tables.areas.names
    family = gaze_family(fit.model)
    if isinstance(family, Categorical) and fit._tables.features:
        return tuple(map(str, range(family.num_categories)))
    return ()


def state_areas(fit: FitResult) -> pl.DataFrame:
    """A row for each state and each area that it has steps in, commonest first."""
    names = pl.Series(category_names(fit), dtype=pl.String)
    rows = np.flatnonzero(fit._tables.has_gaze & bool(len(names)))
    area = fit._tables.gaze[rows, :1].ravel().astype(int)
    counts = sums_by(area, chances(fit, "state")[rows], len(names)).T if len(rows) else np.zeros((0, 0))
    state, number = np.nonzero(counts)
    table = pl.DataFrame({"state": state + 1, "area": names[number], "n_steps": counts[state, number]})
    table = table.with_columns(share=row_shares(counts)[state, number])
    return table.sort("state", -pl.col("n_steps"), maintain_order=True)


def main_areas(fit: FitResult) -> list[str]:
    """For each state, the few areas that hold most of its steps, as "eyes 60%, mouth 31%"."""
    table, before = state_areas(fit), pl.col("share").cum_sum() - pl.col("share")
    named = ((before < _ENOUGH) & (pl.col("share") >= _LEAST)) | (pl.int_range(pl.len()) == 0)
    each = (table.filter(state=at + 1).filter(named)[:_MOST_NAMED] for at in range(how_many(fit, "state")))
    return [", ".join(f"{area} {share:.0%}" for area, share in own["area", "share"].rows()) for own in each]


def describe_outside(fit: FitResult) -> str | None:
    if (outside := fit.summary.get("n_outside_areas")) is None:
        return None
    total = int(fit._tables.has_gaze.sum())
    if not outside:
        return "Every fixation lies in an area."
    return (
        f'{outside:,} of {total:,} fixations ({outside / total:.1%}) lie in no area, and count as "outside".'
    )
