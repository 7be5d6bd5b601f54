"""The results of the analyses of a fit: comparisons, strategies, gaze leads and other starts."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from gazezoo._analyses.compare.comparison import GroupComparison
from gazezoo._analyses.compare.effects import name_measure
from gazezoo._analyses.gaze_lead.lead import GazeLead
from gazezoo._analyses.strategies.strategies import Strategies
from gazezoo._evaluation.uncertainty import LEVEL
from gazezoo._people.measures import Measure
from gazezoo.models import InputError
from gazezoo.models.toolkit.checks import require_count
from gazezoo.plots._canvas import FONT_SIZE, FULL_WIDTH, Panels, finish, label, panel, panels
from gazezoo.plots._colours import ALERT, GREY, INK, PALE, group_colour, marker_of, phase_colour
from gazezoo.plots._inputs import require
from gazezoo.plots._marks import Style, legend
from gazezoo.plots._text import shorten
from gazezoo.plots._ticks import name_ticks, percent, plain_numbers, round_ticks

_MEASURES = {
    "n_topics": "Topics found",
    "phase_agreement": "Agreement on phases",
    "heldout_log_likelihood_per_step": "Held-out log-likelihood a step",
}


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
    require(comparison, GroupComparison, "a result of compare_groups")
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
        (percent if Measure.of(row).show(0).endswith("%") else round_ticks)(one.yaxis)
        colour = ALERT if row["p_adjusted"] <= LEVEL else INK
        title = f"{name_measure(row)}\nadjusted p = {row['p_adjusted']:.2g}"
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


def gaze_lead(lead: GazeLead, *, ax: Axes | None = None) -> Axes:
    """What the area looked at adds to the prediction of a held-out word, at each lead, with 95% intervals."""
    require(lead, GazeLead, "a result of find_gaze_lead")
    ax, (leads, gain, low, high, swapped, _) = panel(ax, (5.6, 3.4)), lead.gains.to_numpy().T
    ax.axhline(0, color=GREY, linewidth=0.8)
    own: Style = {"color": phase_colour(1), "marker": "o", "ms": 4.5}
    other: Style = {"color": GREY, "marker": "s", "ms": 3.5, "ls": "--"}
    ax.errorbar(leads, gain, [gain - low, high - gain], elinewidth=0.9, **own)
    ax.plot(leads, swapped, **other)
    legend(ax, [("The speaker's own gaze", own), ("Another trial's gaze", other)], ncols=2)
    label(ax, "Lead of the look before the word (ms)", "Gain in log-likelihood a word")
    return finish(ax)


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
