"""A comparison of groups in plain words."""

from typing import Any, Protocol

import polars as pl

from gazezoo._console import wrap
from gazezoo._evaluation.uncertainty import LEVEL
from gazezoo._fit.wording import listed as in_words
from gazezoo._people.measures import Measure
from gazezoo.features._read.account import counted, listed

_SHOWN = 8


class Compared(Protocol):
    @property
    def effects(self) -> pl.DataFrame: ...

    @property
    def summary(self) -> dict[str, Any]: ...


def name_measure(row: dict[str, Any]) -> str:
    name = Measure.of(row).name
    return name[0].upper() + name[1:]


def _effect_in_words(row: dict[str, Any], column: str) -> str:
    one = Measure.of(row)
    if row["group"] is None:
        return f"the {one.name} {'rises' if row['effect'] > 0 else 'falls'} with {column}"
    means = [f"{one.show(row[side + '_mean'])} for {row[side]!r}" for side in ("group", "other")]
    return f"the {one.name} is {means[0]} and {means[1]}"


def verdict(comparison: Compared) -> str:
    summary = comparison.summary
    p, column, within = summary["p_groups_differ"], summary["column"], summary["within_people"]
    claim = f"the {'conditions' if within else 'groups'} differ"
    claim = claim if summary["people"] else f"the measures vary with {column}"
    claim += " within people" if within else ""
    if summary["adjusted_for"]:
        claim += f", after adjusting for {in_words(summary['adjusted_for'])}"
    test = f"p = {p:.2g}, in one permutation test over {in_words(list(summary['p_by_family']))}"
    if summary["least_p"] > LEVEL:
        return (
            f"Too few people to tell whether {claim} ({test}): no result could have had a p-value below "
            f"{summary['least_p']:.2g}."
        )
    if p > LEVEL:
        return f"No evidence that {claim} ({test})."
    clear = comparison.effects.filter(pl.col("p_adjusted") <= LEVEL).head(2).to_dicts()
    how = "; ".join(_effect_in_words(row, column) for row in clear)
    how = (
        f"Most clearly, {how}." if clear else "No single measure stands out once their number is allowed for."
    )
    return f"{claim[0].upper()}{claim[1:]} ({test}). {how}"


def who(comparison: Compared) -> str:
    summary = comparison.summary
    groups = ", ".join(f"{name} ({counted(size, 'participant')})" for name, size in summary["people"].items())
    return (
        f"By {summary['column']}: {groups or 'a number, in ' + counted(summary['n_people'], 'participant')}."
    )


def effect_rows(comparison: Compared) -> list[list[str]]:
    """The clearest effects as text, under a row of headings."""
    is_number = not comparison.summary["people"]
    heads = [f"Change for +1 in {comparison.summary['column']}"] if is_number else ["Means", "Difference"]
    rows = [["Measure", *heads, "95% interval", "Adjusted p"]]
    for row in comparison.effects.head(_SHOWN).to_dicts():
        one = Measure.of(row)
        effect, low, high = (
            f"{row[name]:+.3g}" if is_number else one.show(row[name], "+")
            for name in ("effect", "low", "high")
        )
        means = (f"{row[side]}: {one.show(row[side + '_mean'])}" for side in ("group", "other"))
        cells = [] if is_number else [", ".join(means)]
        rows.append([name_measure(row), *cells, effect, f"{low} to {high}", f"{row['p_adjusted']:.2g}"])
    return rows


def caveats(comparison: Compared) -> str:
    summary = comparison.summary
    said = (
        f"Each person counts once. The p-values allow for all {len(comparison.effects)} effects, and the "
        "intervals do not."
    )
    if summary["adjusted_for"] and summary["people"]:
        said += " The means are not adjusted for the covariates."
    why = (
        "held out, unlabelled or in only one condition"
        if summary["within_people"]
        else "held out or unlabelled"
    )
    for name in summary["adjusted_for"]:
        said += (
            f" It takes {name} as {'a number' if name in summary['adjusted_as_numbers'] else 'categories'}."
        )
    if left := summary["left_out"]:
        said += f" This leaves out {counted(len(left), 'participant')} ({why}): {listed(left)}."
    if trials := summary["n_other_trials_left_out"]:
        said += f" Of those who count, it leaves out {counted(trials, 'held-out or unlabelled trial')}."
    return said


def describe_comparison(comparison: Compared) -> str:
    rows = effect_rows(comparison)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n\n".join([wrap(f"{who(comparison)} {verdict(comparison)}"), table, wrap(caveats(comparison))])
