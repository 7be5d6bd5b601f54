"""The ticks of an axis: names, round numbers and percentages."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from gazezoo.plots._colours import label_colour, readable

Names = Sequence[str | tuple[str, str]]
"""Those of rows or columns, each perhaps with its colour."""


def numbered(kind: str, count: int, noun: str = "") -> list[tuple[str, str]]:
    """Return the name and the colour of each phase or state, for a legend or for ticks."""
    return [(f"{noun.capitalize()} {n}".strip(), label_colour(kind, n)) for n in range(1, count + 1)]


def name_ticks(axis: Axis, names: Names) -> None:
    """Name the whole numbers from 0, which run from the left or from the top."""
    axis.set_ticks(range(len(names)), [name if isinstance(name, str) else name[0] for name in names])
    for text, name in zip(axis.get_ticklabels(), names, strict=True):
        if not isinstance(name, str):
            text.set(color=readable(name[1]), fontweight="bold")
    ends = -0.5, len(names) - 0.5
    axis.axes.set(**{"xlim": ends} if axis is axis.axes.xaxis else {"ylim": ends[::-1]})


def plain_numbers(axis: Axis) -> None:
    axis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axis.set_minor_formatter(NullFormatter())


def log_ticks(axis: Axis) -> None:
    """Round numbers along a logarithmic axis whose limits are set."""
    low, high = axis.get_view_interval()
    decades = math.log10(high / low)
    axis.set_major_locator(LogLocator(subs=(1,) if decades > 2.6 else (1, 3) if decades > 1.8 else (1, 2, 5)))
    axis.set_minor_locator(LogLocator(subs=()))
    plain_numbers(axis)


def round_ticks(axis: Axis, most: int = 5, **options: Any) -> None:
    """Put ticks at round numbers, with at `most` so many intervals."""
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], **options))


def percent(axis: Axis, most: int = 5) -> None:
    """Show shares as round percentages."""
    round_ticks(axis, most)
    axis.set_major_formatter(PercentFormatter(1, decimals=0))
