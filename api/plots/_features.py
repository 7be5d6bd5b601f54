"""What tells the classes apart: the sources' distributions and weights, and the plain measures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gazezoo._evaluation.uncertainty import LEVEL
from gazezoo._evaluation.wording import number
from gazezoo._expertise.differences import DATA_UNIT
from gazezoo._expertise.outcome import ExpertiseResult
from gazezoo._expertise.result import Findings
from gazezoo._fit.draws import tally
from gazezoo._fit.tables import row_shares
from gazezoo.features._histograms import ObserverEvents
from gazezoo.models import InputError
from gazezoo.models.toolkit.checks import require_count
from gazezoo.plots._canvas import FONT_SIZE, FULL_WIDTH, Panels, finish, label, panel, panels
from gazezoo.plots._colours import ALERT, GREY, INK, PALE, STEEL, dashes_of, group_colour
from gazezoo.plots._inputs import require_study
from gazezoo.plots._marks import Style, beside, legend
from gazezoo.plots._text import shorten
from gazezoo.plots._ticks import log_ticks, name_ticks, percent, round_ticks

_BINS = 24


def _around(events: ObserverEvents) -> tuple[np.ndarray, np.ndarray]:
    """Angles along the rims of the sectors, and each observer's share at each."""
    turns = events.values - 0.5 / events.source.num_bins
    sector = np.floor(turns * _BINS + 0.5).astype(int) % _BINS
    shares: np.ndarray = row_shares(tally((len(events.counts), _BINS), events.observers, sector))
    rims: np.ndarray = np.add.outer(np.arange(_BINS), [-0.5, 0, 0.5]).ravel()
    angles, shares = rims * (2 * np.pi / _BINS), np.repeat(shares, 3, axis=1)
    return np.append(angles, angles[-1]), np.column_stack([shares, shares[:, 0]])


def _along(events: ObserverEvents, logarithmic: bool) -> tuple[np.ndarray, np.ndarray]:
    """The bins' centres and each observer's shares. The outer bins hold all that lies beyond."""
    values = np.log(events.values[events.values > 0]) if logarithmic else events.values
    low, high = np.quantile(values, [0.002, 0.998])
    marks = np.linspace(*((low, high) if high > low else (low - 1, high + 1)), 2 * _BINS + 1)
    marks = np.exp(marks) if logarithmic else marks
    return marks[1::2], events.histograms(marks[2:-1:2])


def _label_polar(ax: Any, name: str) -> None:
    sides = ["right", "up", "left", "down"] if name == "direction" else ["0°", "90°", "180°", "270°"]
    rings = [share for share in (0.01, 0.05, 0.1, 0.25, 0.5) if 0.25 < share**0.5 / ax.get_rmax() < 1][-3:]
    ax.set_xticks(np.arange(4) * np.pi / 2, sides)
    ax.set_yticks(np.sqrt(rings), [f"{share:.0%}" for share in rings], fontsize=FONT_SIZE - 2, color=GREY)
    ax.set_rlabel_position(70)
    ax.grid(color=PALE)
    ax.spines["polar"].set_color(PALE)
    label(ax, "Gaze-shift direction" if name == "direction" else name)


def feature_distributions(study: ExpertiseResult, *, unit: str = DATA_UNIT, ax: Panels = None) -> list[Axes]:
    """A panel for each source: each group's mean histogram, and the middle half of its observers.

    An angle gets polar axes, with up as the observer sees it and shares as the sectors' areas.
    `unit` names that of x and y.
    """
    require_study(study, fixations=True)
    cohort, unit = study._cohort, study._unit if unit == DATA_UNIT else unit
    if not cohort.events:
        raise InputError("This figure shows histograms, and none of the study's sources is one.")
    known = {"amplitude": f"Gaze-shift amplitude ({unit})", "duration": "Fixation duration (ms)"}
    titles = known | {"turn": "Change of direction (radians)"}
    polar = [place for place, events in enumerate(cohort.events) if events.source.circular]
    columns = 4 if len(cohort.events) == 4 else 3
    axes = panels(ax, len(cohort.events), (FULL_WIDTH / columns, 3.1), columns, polar)
    styles: list[Style] = [{"color": group_colour(n), "ls": dashes_of(n)} for n in range(len(cohort.classes))]
    for one, events in zip(axes, cohort.events, strict=True):
        name, circular = events.source.name, events.source.circular
        logarithmic = not circular and name in known and events.values[0] >= 0 and events.values[-1] > 0
        places, shares = _around(events) if circular else _along(events, logarithmic)
        power = 0.5 if circular else 1  # A sector's area, not its radius, shows its share.
        for code, style in enumerate(styles):
            if not len(members := shares[(cohort.labels == code) & (events.counts > 0)]):
                continue
            low, high = np.quantile(members, [0.25, 0.75], 0) ** power
            one.fill_between(places, low, high, color=style["color"], alpha=0.2, linewidth=0)
            one.plot(places, members.mean(0) ** power, linewidth=1.4, **style)
        one.set_ylim(bottom=0)
        if circular:
            _label_polar(one, name)
            continue
        percent(one.yaxis)
        if logarithmic:
            one.set(xscale="log", xlim=places[[0, -1]])
            log_ticks(one.xaxis)
        label(one, titles.get(name, name), "Share of events")
    legend(axes[0], [(shorten(name, 16), styles[n]) for n, name in enumerate(cohort.classes)], handlelength=2)
    return finish(axes)


def source_weights(study: Findings, *, ax: Panels = None) -> list[Axes]:
    """Three panels: each source's weight, its AUC alone, and the AUC that is lost without it."""
    require_study(study)
    if (table := study.sources) is None:
        raise InputError("This study searched among histograms, so it has no weights to show.")
    axes, rows = panels(ax, 3, (FULL_WIDTH / 3, 0.9 + 0.26 * len(table))), np.arange(len(table))
    axes[0].barh(rows, table["weight"], 0.62, color=STEEL)
    axes[0].hlines(rows, table["weight_min"], table["weight_max"], color=INK, linewidth=1.2)
    percent(axes[0].xaxis)
    axes[1].plot(table["auc_alone"], rows, "o", color=INK, markersize=4.5)
    axes[1].axvline(0.5, color=GREY, linewidth=0.8)
    axes[1].axvline(study.summary["auc"], color=GREY, linewidth=0.8, linestyle="--")
    axes[2].axvline(0, color=GREY, linewidth=0.8)
    loss, low, high = table["auc_loss", "auc_loss_low", "auc_loss_high"].to_numpy().T
    axes[2].hlines(rows, low, high, color=INK, linewidth=1.2)
    axes[2].plot(loss, rows, "o", color=INK, markersize=4.5)
    titles = "Weight", "AUC alone (dashed: all together)", "AUC lost without it"
    for one, title in zip(axes, titles, strict=True):
        name_ticks(one.yaxis, [shorten(name, 20) if one is axes[0] else "" for name in table["source"]])
        round_ticks(one.xaxis)
        label(one, title)
    return finish(axes)


def largest_differences(study: ExpertiseResult, *, count: int = 10, ax: Axes | None = None) -> Axes:
    """The first rows of `study.differences`, in deviations between people and in their own units."""
    require_study(study, fixations=True)
    if not (rows := study.differences.head(require_count("count", count)).to_dicts()):
        raise InputError("These classes have too few people for any difference to be estimated.")
    ax = panel(ax, (FULL_WIDTH, 0.9 + 0.26 * len(rows)))
    ax.axvline(0, color=GREY, linewidth=0.8)
    for at, row in enumerate(rows):
        colour, marker = (ALERT, "D") if row["p_holm"] <= LEVEL else (INK, "o")
        scale = row["effect_size"] / row["difference"] if row["difference"] else 0
        ax.plot([scale * row["low"], scale * row["high"]], [at, at], color=colour, linewidth=1.4)
        ax.plot(row["effect_size"], at, marker, color=colour, markersize=4.5)
        gap, low, high = (number(row[key]) for key in ("difference", "low", "high"))
        beside(ax, at, f"{gap} {row['unit']} ({low} to {high})")
    pairs = [" minus ".join(shorten(row[side], 12) for side in ("first", "second")) for row in rows]
    name_ticks(ax.yaxis, [f"{shorten(row['measure'], 24)}: {pairs[at]}" for at, row in enumerate(rows)])
    label(ax, "Difference, in standard deviations between people")
    return finish(ax)
