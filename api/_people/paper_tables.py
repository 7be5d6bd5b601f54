"""A fit's phases, states, transitions and people, as tables that can go into a paper."""

import itertools
import math
import warnings

import numpy as np
import polars as pl

from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import how_many, row_shares
from gazezoo._people import tallies
from gazezoo._people.mean_transitions import draw_mean_transitions
from gazezoo._people.measures import measure
from gazezoo._phases.categories import category_names
from gazezoo._phases.state_names import describe_states

_SAMPLES, _ENDS = 2000, (0.025, 0.975)


def _quantiles(draws: np.ndarray, at: tuple[float, ...]) -> np.ndarray:
    """Over the draws that are not NaN. NumPy's own does that one column at a time."""
    ordered, count = np.sort(draws.reshape(len(draws), -1), 0), np.isfinite(draws).sum(0).ravel()
    places = np.round(np.array(at)[:, None] * (count - 1).clip(min=0)).astype(int)
    return np.take_along_axis(ordered, places, 0)


def phase_times(fit: FitResult) -> pl.DataFrame:
    times, size = tallies.phase_times(fit), how_many(fit, "phase")
    table = fit.trials.select("participant", "trial", "stimulus")[np.repeat(np.arange(len(fit.trials)), size)]
    held, columns = np.repeat(fit.trials["held_out"].to_numpy(), size), dict[str, np.ndarray]()
    for name, draws in (("onset", times.onset), ("length", times.length)):
        middle, low, high = _quantiles(draws, (0.5, *_ENDS)).round(3)
        columns |= {name: middle, f"{name}_low": low, f"{name}_high": high}
    columns["p_occurs"] = np.isfinite(times.onset).mean(0).ravel().round(3)
    return table.with_columns(
        pl.Series("phase", np.tile(np.arange(size) + 1, len(fit.trials))),
        *(
            pl.Series(name, np.where(held & ("_" in name), np.nan, values), nan_to_null=True)
            for name, values in columns.items()
        ),
        unit=pl.lit("s" if times.in_seconds else "steps"),
    )


def _by_person(fit: FitResult, phase: int | None = None) -> np.ndarray:
    """Counts of transitions, as (draws, people, states + 1, states)."""
    people, person = tallies.numbered(fit.trials.select("participant"))
    trial, size = tallies.trial_of_steps(fit), how_many(fit, "state")
    counts = []
    for own, state in zip(*tallies.labelling(fit), strict=True):
        is_counted: bool | np.ndarray = phase is None or own == phase
        owner = np.where(is_counted, person[trial], -1)
        counts.append(tallies.count_transitions(state, trial, owner, len(people), size))
    return np.array(counts, float)


def _shares(rng: np.random.Generator, counts: np.ndarray) -> np.ndarray:
    """Samples of each row's shares, the start's included: the population's, or else one person's own."""
    size = math.ceil(_SAMPLES / len(counts))
    if counts.shape[1] == 1:
        return row_shares(rng.gamma(np.repeat(counts[:, 0], size, 0) + 0.5 / counts.shape[-1]))
    return np.concatenate([draw_mean_transitions(rng, size, one) for one in counts])


def transitions(fit: FitResult) -> pl.DataFrame:
    schema = dict.fromkeys(("phase", "state", "to_state"), pl.Int64)
    rng, phases, parts = np.random.default_rng(fit.seed), how_many(fit, "phase"), []
    wanted = [None, *range(1, phases + 1)] if phases > 1 else [None]
    for phase in wanted if how_many(fit, "state") else ():
        counts = _by_person(fit, phase)
        low, high = _quantiles(_shares(rng, counts), _ENDS)
        each = counts / counts.sum((2, 3), keepdims=True).clip(min=1)  # Every person has the same weight.
        total, (source, target) = counts.sum(1).mean(0), np.indices(counts.shape[2:]).reshape(2, -1)
        is_used = np.repeat(total.sum(1) > 0, total.shape[1])
        ends = row_shares(each.sum((0, 1))).ravel(), low, high
        columns = [[phase] * len(source), source, target + 1, *np.where(is_used, ends, np.nan), total.ravel()]
        parts.append(columns)
    numbers = dict.fromkeys(("probability", "low", "high", "n_transitions"), pl.Float64)
    tables = [pl.DataFrame(part, schema | numbers, orient="col") for part in parts]
    tables = tables or [pl.DataFrame(schema=schema | numbers)]
    return pl.concat(tables).fill_nan(None).with_columns(pl.col(pl.Float64).round(4))


def states(fit: FitResult) -> pl.DataFrame:
    if not how_many(fit, "state"):
        return pl.DataFrame(schema={"state": pl.Int64, "name": pl.String, "share": pl.Float64})
    described, draws, tables = describe_states(fit), tallies.labelling(fit).state, fit._tables
    names = () if category_names(fit) else tables.features
    pairs = list(itertools.combinations_with_replacement(range(len(names)), 2))
    has_gaze, rows = tables.has_gaze, []
    looked, points = draws[:, has_gaze], tables.gaze[has_gaze, : len(names)]
    for state in described["state"]:
        weight = (looked == state).mean(0)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A state may have one step.
            mean = np.average(points, 0, weight + 1e-12)
            covariance = ((points - mean).T * weight) @ (points - mean) / (weight.sum() - 1)
        row = {f"mean_{name}": value for name, value in zip(names, mean, strict=True)}
        rows.append(row | {f"cov_{names[a]}_{names[b]}": covariance[a, b] for a, b in pairs})
    counts = fit.steps["state"].value_counts(name="n_steps")
    medians = [
        pl.col(name).alias(f"median_{name}{unit}")
        for name, unit in (("duration", "_ms"), ("amplitude", ""))
        if name in described and described[name].count() and not category_names(fit)
    ]
    table = (
        described.join(counts, on="state").sort("state").select("state", "name", "share", "n_steps", *medians)
    )
    return table.hstack(pl.DataFrame(rows)) if names else table


def participant_measures(fit: FitResult) -> pl.DataFrame:
    people, person = tallies.numbered(fit.trials.select("participant"))
    trial = tallies.trial_of_steps(fit)
    owners = {
        "n_trials": person,
        "n_heldout_trials": person[fit.trials["held_out"].to_numpy()],
        "n_steps": person[trial],
        "n_words": person[trial[fit._tables.words["at"].to_numpy()]],
    }
    sizes = {name: np.bincount(owner, minlength=len(people)) for name, owner in owners.items()}
    return people.with_columns(**sizes).with_columns(measure(fit, person, len(people)).columns())
