"""The sentences and the plain table that every classifier's result shares."""

from collections.abc import Mapping, Sequence
from typing import Any

from gazezoo._console import as_table


def with_interval(scores: Mapping[str, Any], name: str, layout: str) -> str:
    """Return a score as text, with its 95% interval. The oldest stored runs have none."""
    if f"{name}_low" not in scores:
        return format(scores[name], layout)
    value, low, high = (format(scores[name + end], layout) for end in ("", "_low", "_high"))
    return f"{value} (95% interval {low} to {high})"


def against_the_majority(scores: Mapping[str, Any], majority: float) -> str:
    """Return a clause that sets the accuracy beside the majority rate."""
    versus = "against" if scores["accuracy"] > majority + 1e-9 else "which is no better than the"
    return (
        f"{with_interval(scores, 'accuracy', '.0%')} were classified correctly, "
        f"{versus} {majority:.0%} from always naming the largest class"
    )


def plain_table(heads: Sequence[str], rows: Sequence[Sequence[Any]], layout: str = "z.3f") -> str:
    """Return aligned columns of text. `layout` is the format of floats, and a missing value is a dash."""

    def cell(value: Any) -> str:
        if value is None or value != value:
            return "-"
        return format(value, layout if isinstance(value, float) else "")

    return as_table([heads, *(map(cell, row) for row in rows)], left=[0])


def number(value: float) -> str:
    """Return three significant figures, or all of the whole part."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
