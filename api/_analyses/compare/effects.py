"""The size of each effect, with an interval that allows for differences between people, and its wording."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from jaxtyping import Float
from scipy import stats

from gazezoo._analyses.compare.design import Design
from gazezoo._analyses.compare.permutation import Tested
from gazezoo._people.measures import Measure

_SCHEMA: dict[str, Any] = {
    "measure": pl.String,
    **dict.fromkeys(Measure._fields[1:], pl.Int64),
    **dict.fromkeys(("group", "other"), pl.String),
    **dict.fromkeys(("group_mean", "other_mean", "effect", "low", "high", "p_adjusted"), pl.Float64),
    "n_people": pl.Int64,
}
_SHOWN = 8


def _estimates(design: Design, values: Float[np.ndarray, " units"]) -> Iterator[tuple[Any, ...] | None]:
    """For each contrast, by least squares on those who have the measure.

    The variance is the sandwich over people, which for two groups gives Welch's and within people the paired
    one. The degrees of freedom are one less than the people's effective number.
    """
    rows = np.isfinite(values)
    raw, person = design.regressors[rows], design.person[rows]
    x, y = design.residuals(design.regressors, rows), design.residuals(values[:, None], rows)[:, 0]
    inverse = np.linalg.pinv(x * (np.abs(x).max() > 1e-9 * np.abs(raw).max()), 1e-7)
    left = y - x @ (inverse @ y)
    leverage = 1 / len(y) + (design.nuisance(rows) ** 2).sum(1) + (x * inverse.T).sum(1)
    for contrast in design.contrasts.values():
        weights = contrast @ inverse
        share = np.bincount(person, weights**2)
        counts = share > 1e-9 * share.max()
        is_possible = np.allclose(weights @ x, contrast, atol=1e-6) and counts.sum() > 1 and np.ptp(y) > 1e-9
        if not is_possible or (not design.within and (leverage[counts[person]] > 1 - 1e-6).any()):
            yield None
            continue
        inflation = counts.sum() / (counts.sum() - 1) if design.within else 1 / (1 - leverage).clip(min=1e-6)
        error = np.linalg.norm(np.bincount(person, weights * left * np.sqrt(inflation)))
        reach = error * stats.t.isf(0.025, max(1, share.sum() ** 2 / (share**2).sum() - 1))
        sides = (raw[:, (contrast == sign).argmax()] > 0 for sign in (1, -1))
        means = [values[rows][side].mean() for side in sides] if design.groups else [None, None]
        yield *means, (effect := weights @ y), effect - reach, effect + reach, int(counts.sum())


def effect_table(
    design: Design, single: dict[Measure, Float[np.ndarray, " units"]], tested: Tested
) -> pl.DataFrame:
    """With the clearest first. An effect that too few people give evidence of has no row."""
    rows: list[Any] = []
    for column, (one, values) in enumerate(single.items()):
        each = zip(design.contrasts, _estimates(design, values), strict=True)
        for at, (pair, found) in enumerate(each if np.isfinite(values).any() else ()):
            p, strength = tested.p_of_effects[at, column], tested.strength[at, column].round(9)
            if found:
                rows.append(((p, -strength), *one, *pair, *found[:-1], p, found[-1]))
    return pl.DataFrame([row[1:] for row in sorted(rows, key=lambda row: row[0])], _SCHEMA, orient="row")


def name_measure(row: dict[str, Any]) -> str:
    name = Measure.of(row).name
    return name[0].upper() + name[1:]


def effect_in_words(row: dict[str, Any], column: str) -> str:
    one = Measure.of(row)
    if row["group"] is None:
        return f"the {one.name} {'rises' if row['effect'] > 0 else 'falls'} with {column}"
    means = [f"{one.show(row[side + '_mean'])} for {row[side]!r}" for side in ("group", "other")]
    return f"the {one.name} is {means[0]} and {means[1]}"


def effect_rows(effects: pl.DataFrame, column: str, is_number: bool) -> list[list[str]]:
    """The clearest effects as text, under a row of headings."""
    heads = [f"Change for +1 in {column}"] if is_number else ["Means", "Difference"]
    rows = [["Measure", *heads, "95% interval", "Adjusted p"]]
    for row in effects.head(_SHOWN).to_dicts():
        one = Measure.of(row)
        sizes = (row[name] for name in ("effect", "low", "high"))
        effect, low, high = (f"{x:+.3g}" if is_number else one.show(x, "+") for x in sizes)
        means = (f"{row[side]}: {one.show(row[side + '_mean'])}" for side in ("group", "other"))
        cells = [] if is_number else [", ".join(means)]
        rows.append([name_measure(row), *cells, effect, f"{low} to {high}", f"{row['p_adjusted']:.2g}"])
    return rows
