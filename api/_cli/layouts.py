"""Applying the fits of `--by` to new trials, each to those of its own value."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from gazezoo._load import load
from gazezoo._run_folder import holds_a_run
from gazezoo.features._groups import group_trials, name_trials
from gazezoo.features._read.account import listed
from gazezoo.features._study import Study, encode, encoding_of, tables_of
from gazezoo.models import InputError


def load_layouts(run: Path) -> dict[str, Any]:
    """Return the fits in the folders of a run with `--by`, by their values. Any other run has none."""
    fits = [] if holds_a_run(run) else [load(one) for one in sorted(run.glob("[0-9]*")) if holds_a_run(one)]
    found = [(*fit.settings["by"], fit) for fit in fits if fit.settings.get("by")]
    if len(columns := {column for column, _, _ in found}) > 1:
        raise InputError(f"{run} holds runs by {listed(sorted(columns))}. Give one fit's folder.")
    return {value: fit for _, value, fit in found}


def decode_layouts(
    fits: dict[str, Any], new: Study, sources: list[Any], decode: Callable[..., dict[str, pl.DataFrame]]
) -> dict[str, pl.DataFrame]:
    """Return the tables of `decode` with a column `layout`. The first source that has the column counts."""
    whole, first, parts = tables_of(new), next(iter(fits.values())), {}
    column, given = first.settings["by"][0], [one for one in (*sources, whole.trials) if one is not None]
    value = group_trials(whole.trials, column, None, given)
    if len(strange := whole.trials.filter(~value.is_in([*fits]).fill_null(False))["participant", "trial"]):
        raise InputError(
            f"The run has no fit for the {column} of {name_trials(strange)}, only {listed(fits)}."
        )
    for name in value.unique().sort():
        own, lead = whole.select((value == name).to_numpy()), tables_of(fits[name].data).gaze_lead_ms
        parts[name] = encode(replace(own, gaze_lead_ms=lead), encoding_of(fits[name].data))
    each = [
        {kind: table.with_columns(layout=pl.lit(name)) for kind, table in decode(fits[name], data).items()}
        for name, data in parts.items()
    ]
    tables = {kind: pl.concat((one[kind] for one in each), how="diagonal_relaxed") for kind in each[0]}
    if "strategies" in tables and all(map(first.strategies.belongs_to, fits.values())):
        tables["strategies"] = replace(first.strategies, _fits=fits).place(parts)
    return tables
