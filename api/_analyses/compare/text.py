"""The effects of a comparison in plain words."""

from typing import Any

import polars as pl

from gazezoo._people.measures import Measure

_SHOWN = 8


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
