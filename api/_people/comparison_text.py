"""A comparison of groups in plain words."""

from typing import Any, Protocol

import polars as pl

from gazezoo._console import wrap
from gazezoo._evaluation.uncertainty import LEVEL
from gazezoo._fit.wording import listed as in_words
from gazezoo._people.measures import Measure
from gazezoo.features._read.account import counted, listed

EXCLUDES_ZERO = (pl.col("low") > 0) | (pl.col("high") < 0)
_SHOWN = 8
_CLAIMS = {"stay": "stays in an eye state more often", "entropy": "moves among the states less predictably"}


class Compared(Protocol):
    @property
    def differences(self) -> pl.DataFrame: ...

    @property
    def effects(self) -> pl.DataFrame: ...

    @property
    def summary(self) -> dict[str, Any]: ...


def name_measure(row: dict[str, Any]) -> str:
    name = Measure.of(row).name
    return name[0].upper() + name[1:]


def overall(comparison: Compared) -> pl.DataFrame:
    return comparison.differences.filter(pl.col("state").is_null())


def notable(comparison: Compared) -> pl.DataFrame:
    """The largest differences in single states and transitions whose intervals exclude 0."""
    found = comparison.differences.filter(pl.col("state").is_not_null() & EXCLUDES_ZERO)
    return found.sort(-pl.col("difference").abs(), maintain_order=True).head(_SHOWN)


def _of_processes(comparison: Compared) -> str:
    claims = []
    for row in overall(comparison).filter(EXCLUDES_ZERO).iter_rows(named=True):
        more, less = (row["group"], row["other"]) if row["low"] > 0 else (row["other"], row["group"])
        claims.append(f"{more!r} {_CLAIMS[row['measure']]} than {less!r}")
    if not claims:
        return (
            "No evidence that the groups differ in how long they keep a state, or how predictably they move."
        )
    rest = f"; and {len(claims) - 4} more" if len(claims) > 4 else ""
    return f"Taking each group as one process, {'; '.join(claims[:4])}{rest}."


def _effect_in_words(row: dict[str, Any], column: str) -> str:
    one = Measure.of(row)
    if row["group"] is None:
        return f"the {one.name} {'rises' if row['effect'] > 0 else 'falls'} with {column}"
    means = [f"{one.show(row[side + '_mean'])} for {row[side]!r}" for side in ("group", "other")]
    return f"the {one.name} is {means[0]} and {means[1]}"


def verdict(comparison: Compared) -> str:
    summary = comparison.summary
    if (p := summary.get("p_groups_differ")) is None:
        return _of_processes(comparison)
    column, within = summary["column"], summary["within_people"]
    claim = f"the {'conditions' if within else 'groups'} differ"
    claim = claim if summary["people"] else f"the measures vary with {column}"
    claim += " within people" * within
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
    summary, by_state = comparison.summary, comparison.differences.drop_nulls("state")
    if summary["across_people"]:
        said = (
            f"Each person counts once. The p-values allow for all {len(comparison.effects)} effects, and the "
            "intervals do not."
        ) + " The means are not adjusted for the covariates." * bool(
            summary["adjusted_for"] and summary["people"]
        )
    else:
        said = (
            "The 95% posterior intervals treat all of a group's fixations as coming from one process. They "
            "ignore differences between people, and so are too narrow for a claim about new people: "
            f"for that, use --compare COLUMN. Of {len(by_state)} intervals for single states and "
            f"transitions, {len(by_state.filter(EXCLUDES_ZERO))} exclude 0. None is adjusted for their "
            "number: with no difference, about one in 20 would."
        )
    why = (
        "held out, unlabelled or in only one condition"
        if summary.get("within_people")
        else "held out or unlabelled"
    )
    for name in summary.get("adjusted_for", ()):
        said += (
            f" It takes {name} as {'a number' if name in summary['adjusted_as_numbers'] else 'categories'}."
        )
    if left := summary["left_out"]:
        said += f" This leaves out {counted(len(left), 'participant')} ({why}): {listed(left)}."
    if trials := summary.get("n_other_trials_left_out"):
        said += f" Of those who count, it leaves out {counted(trials, 'held-out or unlabelled trial')}."
    return said


def describe_comparison(comparison: Compared) -> str:
    lines = [wrap(f"{who(comparison)} {verdict(comparison)}"), ""]
    if comparison.summary["across_people"]:
        rows = effect_rows(comparison)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    else:
        lines += [
            f"{name_measure(row):<30}{row['group']} {row['group_mean']:.3f}, {row['other']} "
            f"{row['other_mean']:.3f}: {row['difference']:+.3f} ({row['low']:+.3f} to {row['high']:+.3f})"
            for row in pl.concat([overall(comparison), notable(comparison)]).iter_rows(named=True)
        ]
    return "\n".join([*lines, "", wrap(caveats(comparison))])
