"""Sources of events in a scanpath: gaze shifts, fixation durations, and whatever a user adds."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from gazezoo.models import GazezooWarning, InputError

MAX_PAUSE_MS = 500.0


@dataclass(frozen=True, eq=False)
class EventSource:
    """One measure a fixation, which becomes one histogram an observer.

    `values` is a Polars expression on one observer's fixations. Beside the table's own columns it can use
    `shift_amplitude`, `shift_direction` and `shift_turn`, of the gaze shift that led to the fixation. A null
    is no event. A `circular` source is an angle in radians, and is binned in fixed sectors.

    Examples:
        >>> EventSource("height", pl.col("y"), num_bins=4).name
        'height'
    """

    name: str
    values: pl.Expr
    circular: bool = False
    num_bins: int = 6

    def __post_init__(self) -> None:
        if not isinstance(self.values, pl.Expr):
            raise InputError(f"The source {self.name!r} needs a Polars expression, such as pl.col('pupil').")
        if self.num_bins < 2:
            raise InputError(f"The source {self.name!r} needs at least 2 bins, not {self.num_bins}.")


BUILT_IN = {
    "amplitude": EventSource("amplitude", pl.col("shift_amplitude")),
    "direction": EventSource("direction", pl.col("shift_direction"), circular=True),
    "duration": EventSource("duration", pl.col("duration_ms")),
}
TURN = EventSource("turn", pl.col("shift_turn"))


def resolve_sources(
    sources: Sequence[str | EventSource], fixations: pl.DataFrame, others: Sequence[str] = ()
) -> tuple[EventSource, ...]:
    """A name is a built-in source, or else a numeric column of the fixations.

    A refusal offers `others` too.
    """
    numeric = [name for name, dtype in fixations.schema.items() if dtype.is_numeric()]
    known = {name: EventSource(name, pl.col(name)) for name in numeric} | BUILT_IN
    wanted = [sources] if isinstance(sources, str | EventSource) else list(sources)
    if "duration_ms" not in fixations.columns and "duration" in wanted:
        if len(wanted) == 1:
            raise InputError(
                "The fixations have no durations. Choose other --sources, such as amplitude,direction."
            )
        warnings.warn(
            "The fixations have no durations, so that source is left out.", GazezooWarning, stacklevel=3
        )
        wanted.remove("duration")
    for source in wanted:
        if not isinstance(source, EventSource) and source not in known:
            raise InputError(
                f"There is no source {source!r}. Choose from {', '.join([*BUILT_IN, *others])}, "
                f"or a numeric column of the fixations: {', '.join(numeric)}."
            )
    resolved = tuple(source if isinstance(source, EventSource) else known[source] for source in wanted)
    names = [source.name for source in resolved]
    if not names or len(set(names)) < len(names):
        raise InputError(f"Give at least one source, and each name once, not {names}.")
    return resolved


def with_gaze_shifts(
    fixations: pl.DataFrame, max_pause_ms: float = MAX_PAUSE_MS, within: str | None = None
) -> pl.DataFrame:
    """Add the gaze shift that led to each fixation.

    `shift_direction` is anticlockwise from rightward as the observer sees it, although y points down.
    There is no shift across a change of trial, stimulus or the column `within`. Nor is there one across a
    pause longer than `max_pause_ms` or a clock that starts again, which `after_pause` marks.
    A shift of length zero has no direction. `shift_turn` is the absolute change of direction, from 0 to pi.
    """
    if "x" not in fixations.columns or fixations["x"].has_nulls():
        raise InputError("Gaze shifts need a position for every fixation. Leave out --area-column.")
    trial = [name for name in ("participant", "trial") if name in fixations.columns]
    joined = pl.lit(True)
    for name in set(fixations.columns).intersection(["stimulus", within]):
        joined &= pl.col(name).eq_missing(pl.col(name).shift().over(trial))
    after_pause = pl.lit(False)
    if {"onset_ms", "duration_ms"} <= set(fixations.columns):
        fixations, onset = _in_time_order(fixations, trial), pl.col("onset_ms").cast(pl.Float64)
        pause = onset - (onset + pl.col("duration_ms")).shift().over(trial)
        after_pause = joined & ((pause > max_pause_ms) | (onset.diff().over(trial) < 0)).fill_null(False)
    right, down = (pl.col(axis).cast(pl.Float64).diff().over(trial) for axis in "xy")
    amplitude = pl.when(joined & ~after_pause).then((right**2 + down**2).sqrt())
    return fixations.with_columns(
        shift_amplitude=amplitude,
        shift_direction=pl.when(amplitude > 0).then(pl.arctan2(-down, right)),
        after_pause=after_pause,
    ).with_columns(shift_turn=pl.col("shift_direction").diff().over(trial).cos().arccos().round(12))


def _in_time_order(fixations: pl.DataFrame, trial: Sequence[str]) -> pl.DataFrame:
    """Sort each trial by onset, unless its fixations would then overlap: its clock must have restarted."""
    onset, row = pl.col("onset_ms"), pl.int_range(pl.len())
    apart = onset.sort().diff() >= pl.col("duration_ms").sort_by(onset).shift() / 2
    one_clock = ((onset.null_count() == 0) & apart.all()).over(trial)
    return fixations.sort(*trial, pl.when(one_clock).then(onset).otherwise(row), maintain_order=True)


def events_of(source: EventSource, scanpaths: pl.DataFrame, *kept: str) -> pl.DataFrame:
    """The columns participant, value and those `kept`, one row an event, from `with_gaze_shifts`."""
    try:
        value = source.values.over("participant").cast(pl.Float64).fill_nan(None)
        events = scanpaths.select("participant", *kept, value=value).drop_nulls("value")
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"The source {source.name!r} cannot be computed: {reason}") from error
    infinite = events.filter(pl.col("value").is_infinite())["participant"]
    if len(infinite):
        raise InputError(
            f"The source {source.name!r} is infinite at {len(infinite)} fixations, "
            f"the first of them by participant {infinite[0]}. Make such values null."
        )
    return events
