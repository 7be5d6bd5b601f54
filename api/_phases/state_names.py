"""Each eye state's fixations and saccades, and the name that a fixed rule gives it."""

import polars as pl

from gazezoo._fit.result import FitResult
from gazezoo._phases.categories import category_names, main_areas

LONG_SACCADE, LONG_FIXATION = 1.5, 1.1
"""Times the study's median."""
RULE = (
    f"A state is switching if its median saccade is more than {LONG_SACCADE:g} times the study's. "
    f"Otherwise it is concentration if its median fixation lasts more than {LONG_FIXATION:g} times the "
    "study's, and clutter if not."
)


def gaze_steps(fit: FitResult) -> pl.DataFrame:
    """The steps with a state: their row, labels, `feature_<n>`, and `duration` and `amplitude` if known."""
    tables = fit._tables
    columns = {f"feature_{number}": column for number, column in enumerate(tables.gaze.T)}
    steps = (
        fit.steps.select("state", "component", "phase").with_row_index("row").hstack(pl.DataFrame(columns))
    )
    if "duration_ms" in tables.steps:
        amplitude = (pl.col("saccade_x") ** 2 + pl.col("saccade_y") ** 2).sqrt()
        measures = tables.steps.select(duration="duration_ms", amplitude=amplitude)
        steps = steps.hstack(measures.cast(pl.Float64))
    return steps.drop_nulls("state")


def describe_states(fit: FitResult) -> pl.DataFrame:
    """A row a state: its `share` of steps, `components`, `name`, and each measure's median and quartiles.

    A state of areas is named by its main ones. Otherwise
    the name is null where there are no durations or saccades, as in a fit to bare arrays.
    """
    steps = gaze_steps(fit)
    measures = pl.exclude("row", "state", "component", "phase")
    states = steps.group_by("state").agg(
        measures.median(),
        measures.quantile(0.25, "linear").name.suffix("_low"),
        measures.quantile(0.75, "linear").name.suffix("_high"),
        share=pl.len() / len(steps),
        components=pl.col("component").n_unique(),
    )
    if category_names(fit):
        return states.sort("state").with_columns(name=pl.Series(main_areas(fit)))
    name = pl.lit(None, pl.String)
    if (limits := thresholds(fit)) is not None:
        name = (
            pl.when(pl.col("amplitude") > limits[0])
            .then(pl.lit("switching"))
            .when(pl.col("amplitude").is_null())
            .then(None)
            .when(pl.col("duration") > limits[1])
            .then(pl.lit("concentration"))
            .otherwise(pl.lit("clutter"))
        )
    return states.with_columns(name=name).sort("state")


def thresholds(fit: FitResult) -> tuple[float, float] | None:
    """The amplitude and the duration at which a state's name changes."""
    steps = gaze_steps(fit)
    if "amplitude" not in steps or not steps["amplitude"].count():
        return None
    amplitude, duration = steps.select(pl.col("amplitude", "duration").median()).row(0)
    return LONG_SACCADE * amplitude, LONG_FIXATION * duration
