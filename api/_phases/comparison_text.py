"""A comparison of groups in plain words."""

import textwrap
from typing import Any, Protocol

import polars as pl

from gazezoo.features._read.account import counted, listed

EXCLUDES_ZERO = (pl.col("low") > 0) | (pl.col("high") < 0)
_SHOWN = 8
_CLAIMS = {"stay": "stays in an eye state more often", "entropy": "moves among the states less predictably"}


class Compared(Protocol):
    @property
    def differences(self) -> pl.DataFrame: ...

    @property
    def summary(self) -> dict[str, Any]: ...


def name_measure(row: dict[str, Any]) -> str:
    if row["measure"] == "transition":
        return f"From state {row['state']} to {row['to_state']}"
    names = {"stay": "Stay probability", "entropy": "Transition entropy, bits"}
    return names.get(row["measure"], f"Share of state {row['state']}")


def overall(comparison: Compared) -> pl.DataFrame:
    return comparison.differences.filter(pl.col("state").is_null())


def notable(comparison: Compared) -> pl.DataFrame:
    """The largest differences in single states and transitions whose intervals exclude 0."""
    found = comparison.differences.filter(pl.col("state").is_not_null() & EXCLUDES_ZERO)
    return found.sort(-pl.col("difference").abs(), maintain_order=True).head(_SHOWN)


def verdict(comparison: Compared) -> str:
    claims = []
    for row in overall(comparison).filter(EXCLUDES_ZERO).iter_rows(named=True):
        more, less = (row["group"], row["other"]) if row["low"] > 0 else (row["other"], row["group"])
        claims.append(f"{more!r} {_CLAIMS[row['measure']]} than {less!r}")
    if not claims:
        return (
            "No evidence that the groups differ in how long they keep a state, or how predictably they move."
        )
    lead = "Across people" if comparison.summary["across_people"] else "Taking each group as one process"
    rest = f"; and {len(claims) - 4} more" if len(claims) > 4 else ""
    return f"{lead}, {'; '.join(claims[:4])}{rest}."


def caveats(comparison: Compared) -> str:
    summary, by_state = comparison.summary, comparison.differences.drop_nulls("state")
    sentences = [
        "Each person counts once, so the 95% posterior intervals allow for differences between people."
        if summary["across_people"]
        else "The 95% posterior intervals treat all of a group's fixations as coming from one process. They "
        "ignore differences between people, and so are too narrow for a claim about new people: for that, "
        "group by participant (--compare COLUMN).",
        f"Of {len(by_state)} intervals for single states and transitions, "
        f"{len(by_state.filter(EXCLUDES_ZERO))} exclude 0. None is adjusted for their number: with no "
        "difference, about one in 20 would.",
    ]
    if left := summary["left_out"]:
        sentences.append(
            f"This leaves out {counted(len(left), 'held-out or unlabelled participant')}: {listed(left)}."
        )
    return " ".join(sentences)


def describe_comparison(comparison: Compared) -> str:
    summary = comparison.summary
    groups = ", ".join(f"{name} ({counted(size, 'participant')})" for name, size in summary["people"].items())
    lines = [f"Groups by {summary['column']}: {groups}.", *textwrap.wrap(verdict(comparison), 100), ""]
    for row in pl.concat([overall(comparison), notable(comparison)]).iter_rows(named=True):
        lines.append(
            f"{name_measure(row):<26}{row['group']} {row['group_mean']:.3f}, {row['other']} "
            f"{row['other_mean']:.3f}: {row['difference']:+.3f} ({row['low']:+.3f} to {row['high']:+.3f})"
        )
    return "\n".join([*lines, "", *textwrap.wrap(caveats(comparison), 100)])
