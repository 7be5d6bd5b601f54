"""Whether new rows are like enough to a study's own for its classifier to apply."""

import numpy as np
import polars as pl

from gazezoo._console import warn
from gazezoo._expertise.differences import plain_measures
from gazezoo.features._groups import name_trials
from gazezoo.features._quality import far_outside
from gazezoo.features._row_sources import Scanpaths
from gazezoo.models import InputError

_SCALES = {"amplitude": "x and y", "fixation duration": "durations"}
_WRONG_UNIT = 4.0


def cautions(known: Scanpaths, new: Scanpaths, rows: pl.DataFrame, uses_place: bool) -> pl.Series:
    """A reason to doubt each new row, or null. Data that seem to be in other units are refused."""
    theirs, ours = plain_measures(known), plain_measures(new)
    counts = [np.bincount(paths.row, minlength=paths.num_rows) for paths in (known, new)]
    reasons = {"too few fixations": counts[1] < max(3, counts[0].min() / 2)}
    for name in (*_SCALES, *("xy" if uses_place else "")):
        if name not in theirs or name not in ours or not theirs[name].count() or not ours[name].count():
            continue
        before, now = theirs[name].drop_nulls().to_numpy(), ours[name].to_numpy()
        (low, high), typical = np.quantile(before, [0.01, 0.99]), np.nanmedian(now)
        if name in _SCALES and len(new.row) >= 10 and not low / _WRONG_UNIT <= typical <= high * _WRONG_UNIT:
            raise InputError(
                f"The new data have a typical {name} of {typical:.3g}, and the study's lie between {low:.3g} "
                f"and {high:.3g}. Give {_SCALES[name]} in the units that the study had."
            )
        reasons[f"{name} far outside the study's"] = far_outside(before, now, name in _SCALES)
    if uses_place:
        unseen = ~np.isin(np.array(new.stimulus, str), np.array(known.stimulus, str))
        reasons["no stimulus that the study had"] = np.bincount(new.viewer, ~unseen) == 0
    for reason, has in reasons.items():
        if has.any():
            whose = name_trials(rows.filter(has).select(rows.columns[:2]))
            warn(f"Do not trust the class of {whose}: {reason}.")
    each = [
        "; ".join(reason for reason, has in reasons.items() if has[row]) or None for row in range(len(rows))
    ]
    return pl.Series("caution", each, pl.String)
