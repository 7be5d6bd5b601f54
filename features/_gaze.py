"""The gaze features of the phase model: measuring them on fixations, and scaling them."""

import json
import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from jaxtyping import Float

from gazezoo.models import GazezooWarning, InputError
from gazezoo.models._base.outliers import without_outliers
from gazezoo.models.toolkit.checks import require_choice

DEFAULT_FEATURES = "log_duration", "saccade_x", "saccade_y"
_SHORTEST_MS = 10


def default_features(fixations: pl.DataFrame) -> tuple[str, ...]:
    if "duration_ms" in fixations or "log_duration" in fixations:
        return DEFAULT_FEATURES
    message = "The fixations have no durations, so the gaze features are only saccade_x and saccade_y."
    warnings.warn(message, GazezooWarning, stacklevel=3)
    return DEFAULT_FEATURES[1:]


def duration_grid(durations: Float[np.ndarray, " n"]) -> float | None:
    """The step of the clock that durations lie on, if it is 2 ms or more.

    On a grid, the durations' characteristic function falls away from 1 and comes back at the
    tracker's rate. This holds when the grid is rounded, as in 17, 33, 50.
    """
    resolution, size = 0.25, 2**18
    usable = durations[durations < 2000]
    if len(usable) < 30:
        return None
    histogram = np.bincount(np.rint(usable / resolution).astype(int))
    frequency = np.fft.rfftfreq(size, resolution)
    strength = np.abs(np.fft.rfft(histogram, size))[frequency < 0.51] / len(usable)
    back = (strength > 0.8) & np.logical_or.accumulate(strength < 0.3)
    if not back.any():
        return None
    first = back.argmax()
    return float(1 / frequency[first + strength[first : first + first // 2].argmax()])


def _jitter(fixations: pl.DataFrame, seed: int) -> Float[np.ndarray, " fixations"]:
    """Keyed by the trial's name, so that it does not depend on which other trials are in the table."""
    trials = fixations.group_by("participant", "trial", maintain_order=True).len()
    streams = (([seed, zlib.crc32(json.dumps(names).encode())], size) for *names, size in trials.iter_rows())
    return np.concatenate([np.random.default_rng(key).uniform(-0.5, 0.5, size) for key, size in streams])


def measure(
    fixations: pl.DataFrame, names: Sequence[str], grid: float | None, seed: int
) -> tuple[Float[np.ndarray, "fixations features"], tuple[bool, ...]]:
    """Unscaled features of fixations in time order, and which of them are saccades.

    A trial's first fixation has no incoming saccade, and gets NaN there. A column of the table
    wins over a built-in feature of the same name.
    """
    if not names or len(set(names)) < len(names):
        raise InputError(f"Name at least one gaze feature, and each only once, not {list(names)}.")
    own = [name for name in fixations.columns if not name.startswith("_")]
    columns, is_first = [], fixations["_sequence"].is_first_distinct().to_numpy()
    for name in names:
        require_choice("gaze feature", name, [*DEFAULT_FEATURES, *own])
        if name in own:
            columns.append(_own_column(fixations, name))
        elif name == "log_duration":
            if "duration_ms" not in fixations:
                raise InputError(
                    "The fixations have no durations, so leave log_duration out of the features."
                )
            durations = fixations["duration_ms"].to_numpy()
            # Components would collapse onto the values of a coarse clock, and score falsely well.
            durations = durations + grid * _jitter(fixations, seed) if grid else durations
            columns.append(np.log(np.maximum(durations, _SHORTEST_MS)))
        else:
            position = fixations[name.removeprefix("saccade_")].to_numpy()
            columns.append(np.where(is_first, np.nan, np.diff(position, prepend=0)))
    is_saccade = tuple(name.startswith("saccade_") and name not in own for name in names)
    return np.column_stack(columns), is_saccade


def _own_column(fixations: pl.DataFrame, name: str) -> Float[np.ndarray, " fixations"]:
    values = fixations[name].cast(pl.Float64, strict=False).to_numpy()
    bad = np.flatnonzero(~np.isfinite(values))
    if len(bad):
        row = fixations.row(int(bad[0]), named=True)
        shown = "empty" if row[name] is None else repr(row[name])
        raise InputError(
            f"The feature {name!r} must be a finite number, but it is {shown} in row {row['_row']} of the "
            f"fixations (participant {row['participant']}, trial {row['trial']}; {len(bad)} such rows)."
        )
    return values


@dataclass(frozen=True)
class GazeScaler:
    """Saccades become asinh(step / median amplitude). Every feature is then standardised.

    Outliers play no part in the mean and scale.
    """

    names: tuple[str, ...]
    is_saccade: tuple[bool, ...]
    amplitude: float
    mean: Float[np.ndarray, " features"]
    scale: Float[np.ndarray, " features"]

    @classmethod
    def identity(cls, names: tuple[str, ...]) -> Self:
        return cls(names, (False,) * len(names), 1, np.zeros(len(names)), np.ones(len(names)))

    @classmethod
    def fit(
        cls, raw: Float[np.ndarray, "n features"], names: tuple[str, ...], is_saccade: tuple[bool, ...]
    ) -> Self:
        if not len(raw):
            raise InputError(
                "No trial has a second fixation, so there is no saccade to model. "
                "Check the trial column, or choose features without saccades, such as log_duration."
            )
        amplitudes = np.linalg.norm(raw[:, list(is_saccade)], axis=1)
        amplitude = float(np.median(amplitudes) or amplitudes.mean() or 1)
        values = cls(names, is_saccade, amplitude, np.zeros(len(names)), np.ones(len(names))).transform(raw)
        values = without_outliers(values)
        return cls(
            names, is_saccade, amplitude, values.mean(0), np.where(np.ptp(values, 0) > 0, values.std(0), 1)
        )

    def transform(self, raw: Float[np.ndarray, "n features"]) -> Float[np.ndarray, "n features"]:
        scaled: np.ndarray = (
            np.where(self.is_saccade, np.arcsinh(raw / self.amplitude), raw) - self.mean
        ) / self.scale
        return scaled
