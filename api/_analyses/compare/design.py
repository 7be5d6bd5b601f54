"""What is compared: groups or a number, between people or within them, and with which covariates."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from jaxtyping import Bool, Float, Int

from gazezoo._people.measures import numbered
from gazezoo.features._covariates import as_numbers, column_names, covariates
from gazezoo.features._groups import group_trials
from gazezoo.features._read import read_labels
from gazezoo.features._read.account import listed
from gazezoo.features._row_sources import means_by
from gazezoo.models import InputError

_MOST_GROUPS = 12
_SPARE_PEOPLE = 2
Table = Float[np.ndarray, "_units _columns"]


@dataclass(frozen=True)
class Design:
    """A unit is a participant's trials that have one value."""

    column: str
    units: pl.DataFrame
    """participant and value."""
    unit: Int[np.ndarray, " trials"]
    """-1 for a trial that takes no part."""
    groups: list[str]
    """Empty for a number."""
    within: bool
    covariates: pl.DataFrame
    by_trial: "Design | None" = None
    """Within people, the same with each trial as a unit."""

    @cached_property
    def person(self) -> Int[np.ndarray, " units"]:
        return numbered(self.units.select("participant"))[1]

    @cached_property
    def regressors(self) -> Table:
        value = self.units["value"].to_numpy()
        if self.groups:
            return np.asarray(value[:, None] == np.array(self.groups), float)
        return np.asarray(value[:, None] - value.mean(), float)

    @cached_property
    def contrasts(self) -> dict[tuple[str | None, str | None], Float[np.ndarray, " regressors"]]:
        """Each group less each later one, or the slope."""
        each = dict(zip(self.groups, np.eye(len(self.groups)), strict=True))
        pairs = itertools.combinations(self.groups, 2)
        return {(a, b): each[a] - each[b] for a, b in pairs} if self.groups else {(None, None): np.ones(1)}

    def _centred(self, values: Table, rows: Bool[np.ndarray, " units"] | slice) -> Table:
        owner = self.person[rows] * self.within
        return np.asarray(values - means_by(owner, values, owner.max(initial=0) + 1)[owner])

    def nuisance(self, rows: Bool[np.ndarray, " units"] | slice = slice(None)) -> Table:
        """An orthonormal basis of the covariates, apart from the mean or each person's mean."""
        values = self.covariates.to_numpy()[rows] if self.covariates.width else self.regressors[rows, :0]
        size = np.linalg.norm(values - values.mean(0), axis=0)
        return basis(self._centred(values / np.where(size > 0, size, 1), rows))

    def residuals(self, values: Table, rows: Bool[np.ndarray, " units"] | slice = slice(None)) -> Table:
        """Of these rows, less what the means and the covariates explain."""
        centred, nuisance = self._centred(values[rows], rows), self.nuisance(rows)
        return np.asarray(centred - nuisance @ (nuisance.T @ centred))


def basis(columns: Table) -> Table:
    """Columns should have a size near 1."""
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(vectors[:, sizes > 1e-7])


def _is_measurement(given: pl.DataFrame) -> bool:
    """Codes are groups, unless they are too many for that, or most belong to one person alone."""
    sizes = given.drop_nulls().unique()["value"].unique_counts().to_numpy()
    return len(sizes) > _MOST_GROUPS or (len(sizes) > 2 and (sizes < 2).mean() > 0.5)


def _values(given: pl.DataFrame, column: str, as_number: bool | None) -> pl.Series:
    text = given["value"].alias(column)
    numbers = as_numbers(text) if as_number or (as_number is None and _is_measurement(given)) else None
    if as_number and numbers is None:
        raise InputError(
            f"{column!r} cannot be a number: it has {listed(text.drop_nulls().unique().sort())}."
        )
    return text if numbers is None else numbers


def _covariates(rows: pl.DataFrame, names: list[str], labels: pl.DataFrame) -> pl.DataFrame:
    """Codes, and the names of participants and stimuli, are categories whatever they look like."""

    def is_code(name: str) -> bool:
        given = labels.select("participant", value=pl.col(name))
        return name in ("participant", "stimulus") or not _is_measurement(given)

    return covariates(rows, names, [labels], [name for name in names if name in labels and is_code(name)])


def _varying(given: pl.DataFrame, column: str) -> pl.Series | None:
    """The values of those who have several, if any do."""
    varies = pl.col("value").drop_nulls().n_unique().over("participant") > 1
    some = given.filter(varies)["participant"].unique().sort()
    everyone = given.drop_nulls()["participant"].unique()
    if 0 < len(some) < max(2, len(everyone) / 2):
        raise InputError(
            f"Only participant {listed(some)} of {len(everyone)} has more than one {column!r}. To compare "
            "between people, give each one value, spelled alike. To compare within people, leave the others' "
            "blank."
        )
    return given.select(pl.when(varies).then("value")).to_series() if len(some) else None


def _groups(units: pl.DataFrame, column: str) -> list[str]:
    if units["value"].dtype.is_float():
        if units["value"].n_unique() < 2:
            raise InputError(f"Comparing by {column!r} needs participants with different values of it.")
        return []
    in_order = pl.col("value").cast(pl.Float64, strict=False), "value"
    sizes = dict(units["value"].value_counts().sort(in_order).iter_rows())
    if len(sizes) > _MOST_GROUPS:
        raise InputError(
            f"{column!r} has {len(sizes)} values, and at most {_MOST_GROUPS} groups can be compared in pairs."
        )
    if len(sizes) < 2 or min(sizes.values()) < 2:
        found = listed((f"{size} of {name!r}" for name, size in sizes.items()), _MOST_GROUPS) or "none"
        raise InputError(
            f"Comparing by {column!r} needs two groups or more, each with at least two participants who are "
            f"not held out. There are {found}. Identifiers are text, so 007 is not 7."
            + (" If the column is a scale, give --as-number." if len(sizes) > 2 else "")
        )
    return list(sizes)


def plan(
    trials: pl.DataFrame, labels: Any, column: str, adjust: Any = None, as_number: bool | None = None
) -> Design:
    """`trials` are the fit's, with `held_out`. Whatever cannot be compared is refused."""
    labels, names = read_labels(labels), column_names(adjust)
    if column in names:
        raise InputError(f"{column!r} is what is compared, so it cannot be adjusted for.")
    given = trials.select("participant", value=group_trials(trials, column, labels))
    given = given.with_columns(value=pl.when(~trials["held_out"]).then("value"))
    given = given.with_columns(value=_values(given, column, as_number))
    if within := (varying := _varying(given, column)) is not None:
        given = given.with_columns(value=varying)
    units, unit = numbered(given)
    groups, rows = _groups(units, column), trials.select("participant", "trial", "stimulus")
    known = _covariates(rows.filter(unit >= 0), names, labels)

    def design(units: pl.DataFrame, unit: Int[np.ndarray, " trials"], finer: Design | None) -> Design:
        owner = pl.Series(" unit", unit[unit >= 0])
        means = known.group_by(owner).mean().sort(" unit").drop(" unit") if names else known
        return Design(column, units, unit, groups, within, means, finer)

    by_trial = design(*numbered(given.with_columns(rows["trial"])), None) if within else None
    whole = design(units, unit, by_trial)
    _require_room(whole, names)
    return whole


def _require_room(design: Design, names: list[str]) -> None:
    size = np.linalg.norm(design.regressors, axis=0)
    rank = basis(design.residuals(design.regressors / size)).shape[1]
    means = design.person.max() + 1 if design.within else 1
    if names and rank < max(1, len(design.groups) - 1):
        raise InputError(
            f"{design.column!r} follows from {listed(map(repr, names))}, so nothing is left to compare "
            "after the adjustment."
        )
    if rank < len(design.groups) - 1:
        raise InputError(
            f"Some values of {design.column!r} vary within people, and others only between them. Put the "
            "condition and the group into columns of their own, and compare one at a time."
        )
    if len(design.units) < means + design.nuisance().shape[1] + rank + _SPARE_PEOPLE - design.within:
        raise InputError(
            f"There are too few participants to compare by {design.column!r}"
            + (f" and adjust for {listed(map(repr, names))}." if names else ".")
        )
