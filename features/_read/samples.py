"""A recording's samples, trial by trial: their order, their losses and their fixations."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from jaxtyping import Float

from gazezoo.features._detect import Detector, sampling_period
from gazezoo.features._read.account import counted, listed
from gazezoo.features._read.delimited import LINE
from gazezoo.features._read.geometry import Pair
from gazezoo.features._read.options import IDENTIFIERS
from gazezoo.features._read.recording import keys_of, lose
from gazezoo.features._read.source import Source
from gazezoo.models._errors import InputError

# Trackers that merge two cameras write a few samples late. A longer step back is a new clock.
_LATEST_MS = 100.0
_FARTHEST = 1e7


def usable_samples(samples: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Only samples that have a time, and whole positions or none."""
    timeless = samples.select(pl.col(LINE).filter(~pl.col("time_ms").is_finite().fill_null(False)))[LINE]
    if len(timeless):
        source.warn(f"left out {counted(len(timeless), 'row')} with no time, from line {timeless[0]} on.")
        samples = samples.filter(pl.col("time_ms").is_finite())
    for suffix in ("", "_left", "_right"):
        if f"x{suffix}" in samples.columns:
            is_lost = ~((pl.col(f"x{suffix}").abs() < _FARTHEST) & (pl.col(f"y{suffix}").abs() < _FARTHEST))
            is_marked = pl.col(f"x{suffix}").is_null() & pl.col(f"y{suffix}").is_null()
            if samples.select((is_lost.fill_null(True) & ~is_marked).any()).item():
                samples = lose(samples, is_lost.fill_null(True), suffix)
    return samples


def count_losses(samples: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Each trial's share of lost samples, as `lost`. Warns of trials that have nothing else."""
    keys, account = keys_of(samples), source.account
    account.samples += samples.height
    account.lost_samples += samples["x"].null_count()
    shares = samples.group_by(keys, maintain_order=True).agg(lost=pl.col("x").null_count() / pl.len())
    shares = shares.with_columns(pl.col(keys).cast(pl.String))
    if blind := shares.filter(pl.col("lost") == 1).select(keys).rows():
        names = [" ".join(f"{key} {value!r}" for key, value in zip(keys, row, strict=True)) for row in blind]
        source.warn(f"there is no valid sample for {listed(names)}.")
    return shares


def rate_hz(samples: pl.DataFrame) -> float | None:
    first = next(_stretches(samples.head(100_000)), None)
    period = None if first is None else sampling_period(np.sort(first["time_ms"].to_numpy()))
    return 1000 / period if period else None


def detect(samples: pl.DataFrame, source: Source, detector: Detector, per_degree: Pair) -> pl.DataFrame:
    """Fixations, each with the identifiers and the line of its first sample."""
    carried = [LINE, *keys_of(samples, (*IDENTIFIERS, "eye"))]
    found = []
    for stretch in _stretches(samples):
        stretch = _in_time_order(stretch, source)
        time = _elapsed_ms(stretch)
        fixations = detector(time, stretch["x"].to_numpy(), stretch["y"].to_numpy(), per_degree)
        firsts = np.maximum(time.searchsorted(fixations.onset_ms, side="right") - 1, 0)
        # An onset lies after its sample's time only where several samples share that time.
        delays = pl.Series(fixations.onset_ms - time[firsts])
        found.append(
            stretch[firsts].select(
                *carried,
                (pl.col("time_ms") + delays).alias("onset_ms"),
                pl.Series("duration_ms", fixations.duration_ms.round(6)),
                pl.Series("x", fixations.x),
                pl.Series("y", fixations.y),
                *([pl.col("time_ns").alias("onset_ns")] if "time_ns" in stretch.columns else []),
            )
        )
    if not found:
        empty = (pl.Series(name, [], pl.Float64) for name in ("onset_ms", "duration_ms", "x", "y"))
        return samples.select(carried).clear().with_columns(empty)
    fixations_table = pl.concat(found, rechunk=True)
    # Trials stay whole even where their samples were interleaved.
    return fixations_table.sort(pl.col(LINE).min().over(keys_of(samples)), LINE, maintain_order=True)


def _stretches(samples: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The samples of each participant, trial and stimulus. They are views where the rows are contiguous."""
    keys = keys_of(samples, IDENTIFIERS)
    changes = samples.select(pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in keys))
    starts = changes.to_series().arg_true()
    if samples.select(keys)[starts].is_duplicated().any():
        yield from samples.partition_by(keys, maintain_order=True)
    elif len(starts):
        for start, stop in zip(starts, [*starts[1:], samples.height], strict=True):
            yield samples.slice(start, stop - start)


def _elapsed_ms(stretch: pl.DataFrame) -> Float[np.ndarray, " samples"]:
    exact = "time_ns" in stretch.columns and not stretch["time_ns"].has_nulls()
    time = stretch["time_ns" if exact else "time_ms"].to_numpy()
    elapsed: np.ndarray = (time - time[0]) / 1e6 if exact else time - time[0]
    return elapsed


def _in_time_order(stretch: pl.DataFrame, source: Source) -> pl.DataFrame:
    steps = stretch["time_ms"].diff()
    if not (steps < 0).any():
        return stretch
    # A clock that starts again soon after it began also takes only a short step back.
    restarts = (steps < -_LATEST_MS) | ((steps < 0) & (stretch["time_ms"] == stretch["time_ms"][0]))
    if restarts.any():
        at = restarts.arg_true()[0]
        raise InputError(
            f"{source}, line {stretch[LINE][at]}: time steps back from {stretch['time_ms'][at - 1]:,.1f} to "
            f"{stretch['time_ms'][at]:,.1f} ms within one trial. If a new trial or participant starts "
            "there, name "
            "its column, as in --columns trial=NAME. Otherwise correct the time."
        )
    source.account.note("Some samples were written slightly out of order, and were sorted by time.")
    return stretch.sort("time_ms", maintain_order=True)
