"""How groups differ in their movement among the eye states."""

import polars as pl
from matplotlib.axes import Axes

from gazezoo._phases.comparison import GroupComparison
from gazezoo._phases.comparison_text import name_measure
from gazezoo.models._errors import InputError
from gazezoo.plots._canvas import FULL_WIDTH, Panels, finish, label, panels
from gazezoo.plots._colours import ALERT, GREY, INK
from gazezoo.plots._text import shorten

_MOST_STATES, _MOST_PAIRS = 6, 6


def group_differences(comparison: GroupComparison, *, ax: Panels = None) -> list[Axes]:
    """A panel for each pair of groups (at most six): differences with their 95% posterior intervals.

    The rows are the overall measures, and then the six largest states' shares and stay probabilities.
    """
    if not isinstance(comparison, GroupComparison):
        raise InputError(f"This figure shows a result of compare_groups, not {type(comparison).__name__}.")
    state = pl.col("state")
    shown = state.is_null() | ((state <= _MOST_STATES) & (pl.col("to_state").fill_null(state) == state))
    pairs = comparison.differences.filter(shown).partition_by("group", "other", maintain_order=True)
    if not (pairs := pairs[:_MOST_PAIRS]):
        raise InputError("These groups have too few transitions for any difference to be estimated.")
    axes = panels(ax, len(pairs), (FULL_WIDTH / 2, 0.9 + 0.26 * max(map(len, pairs))), 2)
    for one, pair in zip(axes, pairs, strict=True):
        rows = pair.to_dicts()
        one.axvline(0, color=GREY, linewidth=0.8)
        for at, row in enumerate(rows):
            colour, marker = (INK, "o") if row["low"] <= 0 <= row["high"] else (ALERT, "D")
            one.plot([row["low"], row["high"]], [at, at], color=colour, linewidth=1.4)
            one.plot(row["difference"], at, marker, color=colour, markersize=4.5)
        one.set_yticks(range(len(rows)), [name_measure(row) for row in rows])
        one.set_ylim(len(rows) - 0.5, -0.5)
        one.locator_params("x", nbins=6)
        label(one, f"{shorten(pair['group'][0], 18)} minus {shorten(pair['other'][0], 18)}")
    return finish(axes)
