"""The distributions that the classifier sees, by group."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gazezoo._expertise.differences import DATA_UNIT
from gazezoo._expertise.outcome import ExpertiseResult
from gazezoo._fit.draws import tally
from gazezoo._fit.tables import row_shares
from gazezoo.features._histograms import ObserverEvents
from gazezoo.models import InputError
from gazezoo.plots._canvas import (
    FONT_SIZE,
    FULL_WIDTH,
    Panels,
    finish,
    label,
    legend,
    log_ticks,
    panels,
    percent,
)
from gazezoo.plots._colours import GREY, PALE, group_colour
from gazezoo.plots._inputs import require_study
from gazezoo.plots._text import shorten

_BINS = 24
_LINES = "-", "--", "-.", ":"


def _around(events: ObserverEvents) -> tuple[np.ndarray, np.ndarray]:
    """Angles along the rims of the sectors, and each observer's share at each."""
    turns = events.values - 0.5 / events.source.num_bins
    sector = np.floor(turns * _BINS + 0.5).astype(int) % _BINS
    shares = row_shares(tally((len(events.counts), _BINS), events.observers, sector))
    angles = (np.arange(_BINS)[:, None] + [-0.5, 0, 0.5]).ravel() * 2 * np.pi / _BINS
    shares = np.repeat(shares, 3, axis=1)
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
    styles = [{"color": group_colour(n), "ls": _LINES[n % len(_LINES)]} for n in range(len(cohort.classes))]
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
            one.plot(places, members.mean(0) ** power, color=style["color"], ls=style["ls"], linewidth=1.4)
        one.set_ylim(bottom=0)
        if circular:
            _label_polar(one, name)
            continue
        one.locator_params("y", nbins=5, steps=[1, 2, 5, 10])
        percent(one.yaxis)
        if logarithmic:
            one.set(xscale="log", xlim=places[[0, -1]])
            log_ticks(one.xaxis)
        label(one, titles.get(name, name), "Share of events")
    key = [
        (shorten(name, 16), Line2D([], [], color=s["color"], ls=s["ls"]))
        for name, s in zip(cohort.classes, styles, strict=True)
    ]
    legend(axes[0], key, above=True, handlelength=2)
    return finish(axes)
