"""Each eye state's fixations and saccades, and the name of Zheng et al. (2020) that fits it, if any does."""

import math
from typing import Any

import numpy as np
import polars as pl
from jaxtyping import Float

from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import chances
from gazezoo._phases.categories import category_names, main_areas
from gazezoo._phases.regions import has_regions

_SMALL, _LARGE = 0.25, 0.75
"""Times the root mean square of the study's saccades."""
_DIRECTED, _RETURNING, _NEAR = 0.4, 0.5, 0.3
RULE = (
    "A state is concentration if its saccades are small and have no direction of their own, and clutter if "
    "they are large and have none. It is switching if they are not small and most undo the one before or are "
    "undone by the next. Any other state, such as reading along a line, has no name."
)


def _saccade_measures(steps: pl.DataFrame) -> pl.DataFrame:
    """With directions as unit vectors, and with their angles doubled, which makes opposite ones equal."""
    x, y = pl.col("saccade_x"), pl.col("saccade_y")
    amplitude = (x**2 + y**2).sqrt()
    angle = pl.when(amplitude > 0).then(pl.arctan2(y, x))

    def undoes(other_x: pl.Expr, other_y: pl.Expr) -> pl.Expr:
        return (((x + other_x) ** 2 + (y + other_y) ** 2).sqrt() < _NEAR * amplitude).over("sequence")

    before = undoes(x.shift().forward_fill(), y.shift().forward_fill())
    after = undoes(x.shift(-1).backward_fill(), y.shift(-1).backward_fill())
    return steps.select(
        duration=pl.col("duration_ms") if "duration_ms" in steps else pl.lit(None),
        amplitude=amplitude,
        _right=angle.cos(),
        _down=angle.sin(),
        _level=(2 * angle).cos(),
        _slanting=(2 * angle).sin(),
        _returns=pl.when(amplitude.is_not_null()).then(before.fill_null(False) | after.fill_null(False)),
    ).cast(pl.Float64)


def gaze_steps(fit: FitResult) -> pl.DataFrame:
    """The steps with a state: their row, labels, `feature_<n>`, and `duration` and `amplitude` if known."""
    tables = fit._tables
    columns = {f"feature_{number}": column for number, column in enumerate(tables.gaze.T)}
    steps = fit.steps.select("state", "component", "phase", **columns).with_row_index("row")
    if "saccade_x" in tables.steps and not has_regions(fit):
        steps = steps.hstack(_saccade_measures(tables.steps))
    return steps.drop_nulls("state")


def _name_and_direction(state: dict[str, Any], small: float, large: float) -> tuple[str | None, str | None]:
    """Up and down are those of a screen, on which y grows downwards."""
    amplitude = state["amplitude"]
    right, down, level, slanting = (state[name] or 0 for name in ("_right", "_down", "_level", "_slanting"))
    if amplitude is None:
        return None, None
    if math.hypot(right, down) >= _DIRECTED:
        turns = round(math.atan2(down, right) / (math.pi / 2))
        direction = ("rightward", "downward", "leftward", "upward")[turns % 4]
    elif math.hypot(level, slanting) >= _DIRECTED:
        direction = "diagonal" if abs(slanting) > abs(level) else "horizontal" if level > 0 else "vertical"
    else:
        direction = None
    if amplitude > small and state["_returns"] >= _RETURNING:
        return "switching", direction
    if amplitude <= small and math.hypot(right, down) < _DIRECTED:
        return "concentration", direction
    return "clutter" if amplitude >= large and direction is None else None, direction


def _describe(steps: pl.DataFrame, number: int, weights: Float[np.ndarray, " steps"]) -> dict[str, Any]:
    """Return a state's measures, with each step weighted by its probability of being in the state."""
    components = steps.filter(state=number)["component"].n_unique()
    found = {"state": number, "share": weights.mean(), "components": components}
    for column in steps.drop("row", "state", "component", "phase"):
        values, names = column.to_numpy(), [column.name + end for end in ("_low", "", "_high")]
        if not (known := ~np.isnan(values) & (weights > 0)).any():
            found |= dict.fromkeys(names)
        elif column.name.startswith("_"):
            found |= dict.fromkeys(names) | {column.name: np.average(values[known], weights=weights[known])}
        else:
            quartiles = np.quantile(
                values[known], [0.25, 0.5, 0.75], weights=weights[known], method="inverted_cdf"
            )
            found |= zip(names, quartiles.tolist(), strict=True)
    return found


def describe_states(fit: FitResult) -> pl.DataFrame:
    """A row a state: its `share` of steps, `components`, `name`, and each measure's median and quartiles.

    A state of areas is named by its main ones. With saccades, there is also their `direction` or null.
    """
    steps = gaze_steps(fit)
    weights = chances(fit, "state")[steps["row"]].T
    states = pl.DataFrame([_describe(steps, number, own) for number, own in enumerate(weights, 1)])
    if category_names(fit):
        return states.with_columns(name=pl.Series(main_areas(fit)))
    if (limits := thresholds(fit)) is None:
        return states.with_columns(name=pl.lit(None, pl.String))
    rows = [_name_and_direction(state, *limits) for state in states.iter_rows(named=True)]
    return states.hstack(pl.DataFrame(rows, {"name": pl.String, "direction": pl.String}, orient="row"))


def thresholds(fit: FitResult) -> tuple[float, float] | None:
    """The amplitudes up to which a saccade is small, and from which it is large."""
    steps = gaze_steps(fit)
    if "amplitude" not in steps or not steps["amplitude"].count():
        return None
    typical = steps.select((pl.col("amplitude") ** 2).mean().sqrt()).item()
    return _SMALL * typical, _LARGE * typical
