"""Posterior predictive checks: the data beside studies simulated from the fit."""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Float, Int

from gazezoo._fit.result import FitResult
from gazezoo._phases.categories import category_names
from gazezoo._phases.replicates import Replicates, replicate
from gazezoo.features._study import encoding_of

_BINS = 40
_RANKS = 1000


class Statistic(NamedTuple):
    name: str
    observed: float
    simulated: Float[np.ndarray, " replicates"]
    is_of_lengths: bool = False

    @property
    def is_missed(self) -> bool:
        return not self.simulated.min() - 1e-9 <= self.observed <= self.simulated.max() + 1e-9


class Histogram(NamedTuple):
    """Bins are even on the model's scale, and the outer ones open. The first row is what was observed."""

    name: str
    edges: Float[np.ndarray, " bins+1"]
    """In the units of the tables."""
    shares: Float[np.ndarray, "1+replicates bins"]
    is_duration: bool
    saccade_scale: float | None
    """For a saccade, the amplitude beyond which the model's scale turns logarithmic."""
    categories: tuple[str, ...] = ()
    """Of areas, each bin's name."""


class Checks(NamedTuple):
    statistics: list[Statistic]
    histograms: list[Histogram]
    word_counts: Int[np.ndarray, "1+replicates ranks"]
    """How often the commonest word is said, the second commonest, and so on."""
    num_trials: int


_KNOWN: WeakKeyDictionary[FitResult, Checks] = WeakKeyDictionary()


def _explained(values: Float[np.ndarray, " n"], group: Int[np.ndarray, " n"]) -> float:
    """The share of the variance that lies between groups."""
    centred = values - values.mean()
    between = (np.bincount(group, centred) ** 2 / np.bincount(group).clip(min=1)).sum()
    return float(between / (centred**2).sum()) if np.ptp(values) else np.nan


def _correlation(first: Float[np.ndarray, " n"], second: Float[np.ndarray, " n"]) -> float:
    is_defined = len(first) > 2 and np.ptp(first) and np.ptp(second)
    return float(np.corrcoef(first, second)[0, 1]) if is_defined else np.nan


def _of_areas(
    area: Int[np.ndarray, "stacks gaze"], trial: Int[np.ndarray, " gaze"]
) -> Iterator[tuple[str, list[float]]]:
    if len(at := np.flatnonzero(trial[1:] == trial[:-1]) + 1):
        yield (
            "Share of steps in the area of the step before",
            (area[:, at] == area[:, at - 1]).mean(1).tolist(),
        )
    if len(at := np.flatnonzero(trial[2:] == trial[:-2]) + 2):
        back = (area[:, at] == area[:, at - 2]) & (area[:, at] != area[:, at - 1])
        yield "Share of steps that return to the area just left", back.mean(1).tolist()
    visits = trial.astype(np.int64) * (area.max() + 1) + area
    yield "Different areas in a trial", [_distinct(one) / _distinct(trial) for one in visits]


def _of_lengths(found: Replicates) -> Iterator[tuple[str, list[float]]]:
    trial = np.unique(found.step_trial, return_inverse=True)[1]
    for phase in range(found.phase.max() + 1) if found.phase.any() else ():
        inside = found.phase == phase
        yield f"Share of steps in phase {phase + 1}", inside.mean(1).tolist()
        places = inside @ found.step_position / np.where(inside.any(1), inside.sum(1), np.nan)
        yield f"Mean place of phase {phase + 1} in a trial", places.tolist()
        if trial.any():
            spreads = [(np.bincount(trial, one) / np.bincount(trial)).std() for one in inside]
            yield f"Spread of phase {phase + 1}'s share between trials", spreads


def _statistics(
    found: Replicates, features: tuple[str, ...], has_areas: bool = False
) -> Iterator[tuple[str, list[float]]]:
    """What the model is not fitted to directly: order in time, and how trials differ."""
    if len(trial := found.gaze_trial) and has_areas:
        yield from _of_areas(found.gaze[..., 0].astype(int), trial)
    elif len(trial):
        later = np.flatnonzero(np.diff(trial) == 0) + 1
        for name, stack in zip(features, np.moveaxis(found.gaze, -1, 0), strict=True):
            yield (
                f"{name}: correlation with the step before",
                [_correlation(v[later], v[later - 1]) for v in stack],
            )
            if np.ptp(trial):
                yield f"{name}: share of variance between trials", [_explained(v, trial) for v in stack]
    if len(trial := found.word_trial):
        later, size = np.flatnonzero(np.diff(trial) == 0) + 1, int(found.words.max()) + 1
        trials, pair = len(np.unique(trial)), found.words[:, later].astype(np.int64) * size
        yield (
            "Different words in a trial",
            [_distinct(trial.astype(np.int64) * size + w) / trials for w in found.words],
        )
        if len(later):
            pairs = pair + found.words[:, later - 1]
            yield "Share of word pairs said before", [1 - _distinct(one) / len(later) for one in pairs]
        yield (
            "How well a word tells its place in the trial",
            [_explained(found.word_position, w) for w in found.words],
        )


def _distinct(values: Int[np.ndarray, " n"]) -> int:
    return int(np.count_nonzero(np.diff(np.sort(values)))) + 1


def is_log_duration(fit: FitResult, feature: int) -> bool:
    """A user's own column can have the built-in feature's name, and another unit."""
    tables = fit._tables
    if tables.features[feature] != "log_duration" or "duration_ms" not in tables.steps:
        return False
    durations = tables.steps["duration_ms"].to_numpy()[tables.has_gaze].clip(min=1)
    return bool(abs(np.median(tables.gaze[tables.has_gaze, feature] - np.log(durations))) < 0.1)


def _histograms(fit: FitResult, found: Replicates) -> Iterator[Histogram]:
    scaler = encoding_of(fit.data).scaler
    if scaler is None or not len(found.gaze_trial):
        return
    if names := category_names(fit):
        counts = np.array([np.bincount(v, minlength=len(names)) for v in found.gaze[..., 0].astype(int)])
        yield Histogram("Area", np.arange(len(names) + 1) - 0.5, counts / counts[0].sum(), False, None, names)
        return
    for feature, stack in enumerate(np.moveaxis(found.gaze, -1, 0)):
        low, high = np.quantile(stack[:2], [0.001, 0.999])
        edges = np.linspace(low - 1e-6, high + 1e-6, _BINS + 1)
        shares = np.array(
            [np.bincount(np.searchsorted(edges[1:-1], v), minlength=_BINS) / len(v) for v in stack]
        )
        edges = edges * scaler.scale[feature] + scaler.mean[feature]
        name, duration = scaler.names[feature], is_log_duration(fit, feature)
        if scaler.is_saccade[feature]:
            yield Histogram(name, np.sinh(edges) * scaler.amplitude, shares, False, scaler.amplitude)
        else:
            yield Histogram(name, np.exp(edges) if duration else edges, shares, duration, None)


def predictive_checks(fit: FitResult) -> Checks:
    """A statistic that the data leave undefined, such as a constant's correlation, is left out."""
    if fit not in _KNOWN:
        found = replicate(fit)
        others = _statistics(found, fit._tables.features, bool(category_names(fit)))
        statistics = [
            Statistic(name, values[0], np.array(values[1:]), is_of_lengths)
            for is_of_lengths, kind in ((True, _of_lengths(found)), (False, others))
            for name, values in kind
            if np.isfinite(values).all()
        ]
        counts = [np.bincount(words, minlength=fit.data.vocabulary_size) for words in found.words]
        ranked = -np.sort(-np.array(counts))[:, : min(_RANKS, np.count_nonzero(counts[0]))]
        _KNOWN[fit] = Checks(statistics, list(_histograms(fit, found)), ranked, found.num_trials)
    return _KNOWN[fit]
