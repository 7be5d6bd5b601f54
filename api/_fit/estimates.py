"""Aligned draws as a table of estimates, and as ArviZ's data."""

from typing import Any

import numpy as np
import polars as pl

from gazezoo._arviz import inference_data
from gazezoo._fit import scores
from gazezoo._fit.diagnostics import split_r_hat
from gazezoo._fit.draws import whole
from gazezoo._fit.kinds import main_levels
from gazezoo._fit.quantities import Quantity
from gazezoo._fit.result import FitResult
from gazezoo.features._study import encoding_of

_LABELS = "group", "phase", "to_phase", "state", "to_state", "component", "topic", "word", "entry", "feature"
_NUMBERS = "estimate", "low", "high", "r_hat", "found_in"


def _rows(quantity: Quantity, groups: tuple[str, ...]) -> pl.DataFrame:
    shape = quantity.values.shape[2:]
    values = quantity.values.reshape(*quantity.values.shape[:2], -1)
    found = (~np.isnan(values)).mean((0, 1))
    kept = np.flatnonzero(found)
    values, places = values[..., kept], np.indices(shape).reshape(len(shape), len(found))[:, kept]
    axes = [*quantity.axes, *[None] * (len(shape) - len(quantity.axes))]
    columns: dict[str, Any] = {axis: at + 1 for axis, at in zip(axes, places, strict=True) if axis}
    if "group" in columns:
        columns["group"] = pl.Series(groups).gather(columns["group"] - 1)
    if quantity.words is not None:
        columns["word"] = quantity.words.ravel()[kept].tolist()
    elif None in axes:
        entries = places[[axis is None for axis in axes]].T + 1
        columns["entry"] = [",".join(map(str, entry)) for entry in entries]
        named = [np.array(own)[at] for axis, at in enumerate(places) if (own := quantity.entry_names(axis))]
        if named:
            columns["feature"] = list(map(",".join, zip(*named, strict=True)))
    pooled = values.reshape(-1, len(kept))
    with np.errstate(invalid="ignore"):
        low, high = np.nanquantile(pooled, [0.025, 0.975], 0)
        numbers = np.nanmean(pooled, 0), low, high, split_r_hat(values), found[kept]
    table = pl.DataFrame(columns | dict(zip(_NUMBERS, numbers, strict=True)), nan_to_null=True)
    return table.with_columns(parameter=pl.lit(quantity.name))


def estimate_table(fit: FitResult, quantities: list[Quantity]) -> pl.DataFrame:
    """It has those columns of labels that some parameter needs."""
    groups = encoding_of(fit.data).groups
    empty = pl.DataFrame(schema={"parameter": pl.String} | dict.fromkeys(_NUMBERS, pl.Float64))
    tables = [_rows(one, groups) for one in quantities if one.values.size]
    table = pl.concat([empty, *tables], how="diagonal")
    labels = [name for name in _LABELS if name in table]
    return table.select("parameter", *labels, pl.exclude("parameter", *labels, *_NUMBERS), *_NUMBERS)


def _dimension(quantity: Quantity, axis: str | None) -> str:
    """Return an axis under the whole model's name for its level, as in "to_left_state"."""
    levels = quantity.part.levels() if quantity.part else ()
    own = {f"{way}{level.noun}": f"{way}{level.name}" for level in levels for way in ("", "to_")}
    return own.get(axis or "", axis or "")


def to_arviz(fit: FitResult, quantities: list[Quantity]) -> Any:
    """ArviZ's diagnostics cannot take NaN, so it gets only the states and topics that every draw has."""
    run, coords = fit._run, {"sequence": np.arange(fit.data.num_sequences) + 1}
    for one in (one for one in quantities if one.axes and one.values.ndim == 2 + len(one.axes)):
        if (kind := _dimension(one, one.axes[-1])) in main_levels(fit.model):
            is_whole = ~np.isnan(one.values).any(tuple(range(one.values.ndim - 1)))
            coords[kind] = coords[f"to_{kind}"] = np.flatnonzero(is_whole) + 1
    chains, rng = fit._alignment.estimated, np.random.default_rng(fit.seed)
    kept = np.ix_(chains, np.array(run.sweeps_drawn) - 1)
    posterior, dims = {name: trace[kept] for name, trace in run.traces.items()}, {"data": ["sequence"]}
    entry_names = {}
    for one in quantities:
        name, axes, values, words, *_ = one
        names = [*axes, *[None] * (values.ndim - 2 - len(axes))]
        own = [_dimension(one, axis) or f"{name}_entry_{at}" for at, axis in enumerate(names, 1)]
        for at, axis in enumerate(own, 2):
            values = np.take(values, coords.setdefault(axis, np.arange(values.shape[at]) + 1) - 1, at)
            entry_names[axis] = one.entry_names(at - 2)
        if words is None and values.size and np.isfinite(values).all() and "component" not in axes:
            # A variable cannot share its name with an axis.
            name = f"{name}_value" if name in _LABELS else name
            posterior[name], dims[name] = values, own
    coords |= {axis: np.array(own) for axis, own in entry_names.items() if own}
    draws = ((whole(fit.model, draw, fit.data, rng) for draw in run.draws[chain]) for chain in chains)
    each = np.array([scores.of_draws(fit.model, own, fit.data) for own in draws])
    return inference_data(
        {"posterior": posterior, "log_likelihood": {"data": each}}, coords=coords, dims=dims
    )
