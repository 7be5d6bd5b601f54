"""The results of the analyses of a fit: comparisons, strategies and other starts."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from gazezoo._analyses.compare.comparison import GroupComparison, as_groups
from gazezoo._analyses.compare.effects import groups_first, name_measure
from gazezoo._analyses.strategies.strategies import Strategies
from gazezoo._evaluation.uncertainty import LEVEL
from gazezoo._people.names import Measure
from gazezoo.models import InputError
from gazezoo.models.toolkit.checks import require_choice, require_count
from gazezoo.plots._canvas import FONT_SIZE, FULL_WIDTH, Panels, finish, label, panels
from gazezoo.plots._colours import ALERT, GREY, INK, PALE, group_colour, marker_of
from gazezoo.plots._inputs import require
from gazezoo.plots._marks import Style, legend
from gazezoo.plots._text import shorten
from gazezoo.plots._ticks import name_ticks, percent, plain_numbers, round_ticks

_MEASURES = {
    "n_topics": "Topics found",
    "phase_agreement": "Agreement on phases",
    "heldout_log_likelihood_per_step": "Held-out log-likelihood a step",
}


def _by_group(ax: Axes, dots: pl.DataFrame, groups: list[str], at: int, count: int) -> None:
    """Draw one of `count` series, which stand side by side at each group."""
    names, person = np.unique(dots["participant"].to_numpy(), return_inverse=True)
    place, values = dots["x"].cast(pl.Enum(groups)).to_physical().to_numpy(), dots["y"].to_numpy()
    shift, width, order = 0.8 * ((at + 0.5) / count - 0.5), 0.32 / count, np.lexsort((place, person))
    across = place + shift + 0.6 * width * np.random.default_rng(0).uniform(-1, 1, len(names))[person]
    gaps = np.flatnonzero(np.diff(person[order])) + 1
    ax.plot(*(np.insert(x[order], gaps, np.nan) for x in (across, values)), color=PALE, lw=0.7, zorder=1)
    ax.scatter(across, values, 14, [group_colour(at if count > 1 else x) for x in place], alpha=0.8, lw=0)
    shown = np.unique(place)
    means = [values[place == number].mean() for number in shown]
    ax.hlines(means, shown + shift - width, shown + shift + width, color=INK, linewidth=1.6)
    if count > 1:
        ax.plot(shown + shift, means, color=group_colour(at), linewidth=1.8)
    ax.set_xticks(range(len(groups)), [shorten(name, 12) for name in groups], rotation=90 * (len(groups) > 3))
    ax.set_xlim(-0.6, len(groups) - 0.4)


def _draw_effect(ax: Axes, comparison: GroupComparison, row: dict[str, Any]) -> list[str]:
    """Return the names of the series: the combinations of all the term's variables but the one across."""
    levels, table = comparison.summary["levels"], comparison.measures
    *others, last = groups_first(comparison.summary["terms"][row["term"]]["variables"], levels)
    values = {name: table.to_series(at).alias(name) for at, name in enumerate(levels, 1)}
    series = pl.concat_str([as_groups(values[name]) for name in others] or pl.lit(""), separator=" / ")
    dots = table.select("participant", series=series, x=values[last], y=Measure.of(row).column).drop_nulls()
    parts = dots.group_by("series", "participant", "x").mean().sort(pl.all()).partition_by("series")
    for at, own in enumerate(parts):
        if levels[last]:
            _by_group(ax, own, levels[last], at, len(parts))
            continue
        (x, y), colour = own.select("x", "y").to_numpy().T, group_colour(at if others else 3)
        ax.scatter(x, y, 14, colour, alpha=0.8, linewidths=0, rasterized=len(x) > 500)
        ends, centred = np.array([x.min(), x.max()]), x - x.mean()
        slope = centred @ y / (centred @ centred or 1) if others else row["effect"]
        ax.plot(ends, y.mean() + slope * (ends - x.mean()), color=colour if others else INK, linewidth=1.6)
    label(ax, shorten(last, 30) if len(levels) > 1 or not levels[last] else "")
    return [own["series"][0] for own in parts]


def group_effects(
    comparison: GroupComparison, *, term: str | None = None, count: int = 6, ax: Panels = None
) -> list[Axes]:
    """A panel for each of the clearest effects, with a dot for each person and a bar for the dots' mean.

    Within people, a line joins a person's conditions. The line through a number has the effect's slope. An
    interaction has a colour for each group. `term`, such as "group:task", keeps to that one.
    """
    require(comparison, GroupComparison, "a result of compare_groups")
    clearest = comparison.effects.unique(["term", *Measure._fields], keep="first", maintain_order=True)
    if term is not None:
        require_choice("term", term, comparison.summary["terms"])
        clearest = clearest.filter(term=term)
    if not (rows := clearest.head(require_count("count", count)).to_dicts()):
        raise InputError("This figure needs measures that could be tested.")
    axes = panels(ax, len(rows), (FULL_WIDTH / 3, 2.7))
    for one, row in zip(axes, rows, strict=True):
        if len(names := _draw_effect(one, comparison, row)) > 1:
            entries = [(shorten(name, 20), group_colour(at)) for at, name in enumerate(names)]
            legend(one, entries, loc="upper center", bbox_to_anchor=(0.5, -0.24), ncols=2)
        (percent if Measure.of(row).show(0).endswith("%") else round_ticks)(one.yaxis)
        colour = ALERT if row["p_adjusted"] <= LEVEL else INK
        title = f"{shorten(name_measure(row), 44)}\nadjusted p = {row['p_adjusted']:.2g}"
        one.set_title(title, loc="left", fontsize=FONT_SIZE, color=colour)
    return finish(axes)


def strategy_positions(strategies: Strategies, *, ax: Panels = None) -> list[Axes]:
    """Two panels: each person's position with one standard deviation, and each model's held-out gain."""
    require(strategies, Strategies, "a result of find_strategies")
    people, scores = strategies.people.drop_nulls().sort("position"), strategies.scores
    left, right = axes = panels(ax, 2, (FULL_WIDTH / 2, 3.2))
    ranked, entries = people.with_row_index("rank", 1), []
    for (number,), own in sorted(ranked.partition_by("strategy", as_dict=True).items()):
        style: Style = {"color": group_colour(number - 1), "marker": marker_of(number - 1), "ms": 4, "ls": ""}
        left.errorbar(own["position"], own["rank"], xerr=own["position_sd"], elinewidth=0.7, **style)
        entries.append((f"Strategy {number}", style))
    if (count := strategies.summary["n_strategies"]) > 1:
        legend(left, entries, loc="best", ncols=1 + count // 7)
    left.locator_params("y", integer=True)
    label(left, "Position, in standard deviations", "People, in order")
    right.axvline(0, color=GREY, linewidth=0.8)
    rows = range(len(scores))
    right.errorbar(scores["gain"], rows, xerr=scores["standard_error"], fmt="o", color=INK, ms=4.5)
    name_ticks(right.yaxis, scores["model"].to_list())
    label(right, "Gain for a held-out person, with its standard error")
    return finish(axes)


def topic_sensitivity(table: pl.DataFrame, *, ax: Panels = None) -> list[Axes]:
    """The result of `gazezoo.topic_sensitivity`: a panel each for topics, phases and any held-out score."""
    if not isinstance(table, pl.DataFrame) or not {"starting_topics", *_MEASURES} <= set(table.columns):
        raise InputError("This figure shows the table that gazezoo.topic_sensitivity(fit) returns.")
    columns = [name for name in _MEASURES if name in list(_MEASURES)[:2] or table[name].count()]
    axes, starts = panels(ax, len(columns), (FULL_WIDTH / 3, 2.5)), table["starting_topics"].to_list()
    for one, name in zip(axes, columns, strict=True):
        one.plot(starts, table[name].to_numpy(), "o-", color=INK, linewidth=1, markersize=5, clip_on=False)
        one.set_xticks(starts)
        plain_numbers(one.yaxis)
        label(one, "Topics at the start", _MEASURES[name])
    axes[0].set_ylim(bottom=0)
    axes[0].locator_params("y", integer=True)
    axes[1].set_ylim(min(0, *table["phase_agreement"]), 1)
    return finish(axes)
