"""How groups and people differ."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from gazezoo._analyses.compare.comparison import GroupComparison
from gazezoo._analyses.compare.text import name_measure
from gazezoo._analyses.strategies.strategies import Strategies
from gazezoo._evaluation.uncertainty import LEVEL
from gazezoo._people.measures import Measure
from gazezoo.models import InputError
from gazezoo.models.toolkit.checks import require_count
from gazezoo.plots._canvas import FONT_SIZE, FULL_WIDTH, Panels, finish, label, panels, percent
from gazezoo.plots._colours import ALERT, GREY, INK, PALE, group_colour
from gazezoo.plots._text import shorten


def _by_group(ax: Axes, people: pl.DataFrame, groups: list[str], within: bool) -> None:
    names, person = np.unique(people["participant"].to_numpy(), return_inverse=True)
    place, values = np.array([groups.index(name) for name in people["value"]]), people["y"].to_numpy()
    across = place + np.random.default_rng(0).uniform(-0.2, 0.2, len(names))[person]
    if within:
        gaps = np.flatnonzero(np.diff(person)) + 1
        ax.plot(*(np.insert(x, gaps, np.nan) for x in (across, values)), color=PALE, linewidth=0.7, zorder=1)
    for number in np.unique(place).tolist():
        own = place == number
        ax.scatter(across[own], values[own], 14, group_colour(number), alpha=0.8, linewidths=0)
        ax.hlines(values[own].mean(), number - 0.32, number + 0.32, color=INK, linewidth=1.6)
    ax.set_xticks(range(len(groups)), [shorten(name, 12) for name in groups], rotation=90 * (len(groups) > 3))
    ax.set_xlim(-0.6, len(groups) - 0.4)


def group_effects(comparison: GroupComparison, *, count: int = 6, ax: Panels = None) -> list[Axes]:
    """A panel for each of the clearest effects, with a dot for each person and a bar for a group's mean.

    Within people, a line joins a person's conditions. The line through a number has the effect's slope.
    """
    if not isinstance(comparison, GroupComparison):
        raise InputError(f"This figure shows a result of compare_groups, not {type(comparison).__name__}.")
    clearest = comparison.effects.unique(Measure._fields, keep="first", maintain_order=True)
    if not (rows := clearest.head(require_count("count", count)).to_dicts()):
        raise InputError("This figure needs measures that vary between people.")
    axes, summary = panels(ax, len(rows), (FULL_WIDTH / 3, 2.5)), comparison.summary
    for one, row in zip(axes, rows, strict=True):
        people = comparison.measures.select("participant", "value", y=Measure.of(row).column).drop_nulls()
        if summary["people"]:
            _by_group(one, people, list(summary["people"]), summary["within_people"])
        else:
            x, y = people.select("value", "y").to_numpy().T
            one.scatter(x, y, 14, group_colour(3), alpha=0.8, linewidths=0, rasterized=len(x) > 500)
            ends = np.array([x.min(), x.max()])
            one.plot(ends, y.mean() + row["effect"] * (ends - x.mean()), color=INK, linewidth=1.6)
            label(one, shorten(summary["column"], 30))
        if Measure.of(row).show(0).endswith("%"):
            percent(one.yaxis)
        one.locator_params("y", nbins=5, steps=[1, 2, 5, 10])
        colour = ALERT if row["p_adjusted"] <= LEVEL else INK
        title = f"{name_measure(row)}\nadjusted p = {row['p_adjusted']:.2g}"
        one.set_title(title, loc="left", fontsize=FONT_SIZE, color=colour)
    return finish(axes)


def strategy_positions(strategies: Strategies, *, ax: Panels = None) -> list[Axes]:
    """Two panels: each person's position with one standard deviation, and each model's held-out gain."""
    if not isinstance(strategies, Strategies):
        raise InputError(f"This figure shows a result of find_strategies, not {type(strategies).__name__}.")
    people, scores = strategies.people.drop_nulls().sort("position"), strategies.scores
    left, right = axes = panels(ax, 2, (FULL_WIDTH / 2, 3.2))
    for (number,), own in sorted(
        people.with_row_index("rank", 1).partition_by("strategy", as_dict=True).items()
    ):
        style: dict[str, Any] = {
            "color": group_colour(number - 1),
            "marker": "osD^vP"[(number - 1) % 6],
            "markersize": 4,
        }
        left.errorbar(
            own["position"], own["rank"], xerr=own["position_sd"], linestyle="", elinewidth=0.7, **style
        )
    if (count := strategies.summary["n_strategies"]) > 1:
        names = [f"Strategy {number}" for number in people["strategy"].unique().sort()]
        left.legend(left.containers, names, frameon=False, fontsize=FONT_SIZE - 0.5, ncols=1 + count // 7)
    left.locator_params("y", integer=True)
    label(left, "Position, in standard deviations", "People, in order")
    right.axvline(0, color=GREY, linewidth=0.8)
    right.errorbar(
        scores["gain"], range(len(scores)), xerr=scores["standard_error"], fmt="o", color=INK, ms=4.5
    )
    right.set_yticks(range(len(scores)), scores["model"].to_list())
    right.set_ylim(len(scores) - 0.5, -0.5)
    label(right, "Gain for a held-out person, with its standard error")
    return finish(axes)
