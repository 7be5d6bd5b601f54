"""Posterior predictive checks."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gazezoo._analyses.checks import checks
from gazezoo._expertise.differences import DATA_UNIT
from gazezoo._fit.result import FitResult
from gazezoo.models import InputError
from gazezoo.plots._canvas import (
    FULL_WIDTH,
    Panels,
    beside,
    finish,
    label,
    legend,
    log_ticks,
    number,
    panel,
    panels,
    percent,
    plain_numbers,
)
from gazezoo.plots._colours import ALERT, GREY, INK
from gazezoo.plots._inputs import require_fit
from gazezoo.plots._text import shorten

_SIMULATED = "#9fb4c7"
_MOST_NAMES = 30


def _draw_histogram(ax: Axes, histogram: checks.Histogram, unit: str) -> None:
    edges, observed, simulated = histogram.edges, histogram.shares[0], histogram.shares[1:]
    ax.stairs(simulated.max(0), edges, baseline=simulated.min(0), fill=True, color=_SIMULATED, linewidth=0)
    ax.stairs(observed, edges, baseline=None, color=INK, linewidth=1.1)
    name = histogram.name
    if 0 < len(names := histogram.categories) <= _MOST_NAMES:
        ax.set_xticks(range(len(names)), [shorten(one, 16) for one in names], rotation=90 * (len(names) > 6))
    elif histogram.is_duration:
        ax.set(xscale="log", xlim=edges[[0, -1]])
        log_ticks(ax.xaxis)
        name = "Fixation duration (ms)"
    elif histogram.saccade_scale is not None:
        ax.set_xscale("asinh", linear_width=histogram.saccade_scale)
        near, far = (float(f"{value:.0e}") for value in (histogram.saccade_scale, 0.8 * np.abs(edges).max()))
        ticks = [0, near, far] if far > 4 * near else [0, far]
        ax.set_xticks(sorted({sign * tick + 0 for tick in ticks for sign in (-1, 1)}))
        ax.set_xticks([], minor=True)
        ax.set_xlim(edges[0], edges[-1])
        plain_numbers(ax.xaxis)
        name = f"Saccade along {name.removeprefix('saccade_')} ({unit})"
    ax.set_ylim(bottom=0)
    ax.locator_params("y", nbins=4, steps=[1, 2, 5, 10])
    percent(ax.yaxis)
    label(ax, name, "Share of steps")


def _draw_word_counts(ax: Axes, counts: np.ndarray) -> None:
    ranks = np.unique(np.geomspace(1, counts.shape[1], 150).round().astype(int))
    counts = counts[:, ranks - 1].clip(min=0.7)
    ax.fill_between(ranks, counts[1:].min(0), counts[1:].max(0), color=_SIMULATED, linewidth=0)
    ax.plot(ranks, counts[0], color=INK, linewidth=1.1)
    ax.set(xscale="log", yscale="log")
    log_ticks(ax.xaxis)
    log_ticks(ax.yaxis)
    label(ax, "Words, commonest first", "Times said")


def predictive_distributions(fit: FitResult, *, unit: str = DATA_UNIT, ax: Panels = None) -> list[Axes]:
    """A panel for each gaze feature and one for words: the training data against simulated studies.

    The band is the range of 39 simulated studies. `unit` names that of x and y.
    """
    require_fit(fit)
    found = checks.predictive_checks(fit)
    count = len(found.histograms) + bool(found.word_counts.size)
    columns = 2 if count in (1, 2, 4) else 3
    axes = panels(ax, count, (FULL_WIDTH / columns, 2.4), columns)
    for one, histogram in zip(axes, found.histograms, strict=False):
        _draw_histogram(one, histogram, unit)
    if found.word_counts.size:
        _draw_word_counts(axes[-1], found.word_counts)
    key = [("Observed", Line2D([], [], color=INK)), ("Simulated", Patch(color=_SIMULATED))]
    legend(axes[0], key, above=True)
    return finish(axes)


def predictive_checks(fit: FitResult, *, ax: Axes | None = None) -> Axes:
    """Phases' lengths, order in time and differences between trials, in the data and in simulated studies.

    Each row has its own scale. If the model is right, a row is outside the 39 simulations once in 20 times.
    """
    require_fit(fit)
    statistics = checks.predictive_checks(fit).statistics
    if not statistics:
        raise InputError("These data are too few or too uniform for any of the predictive statistics.")
    ax = panel(ax, (FULL_WIDTH, 0.5 + 0.32 * len(statistics)))
    for row, statistic in enumerate(statistics):
        values = np.append(statistic.simulated, [statistic.observed])
        places = (values - values.min()) / np.ptp(values) if np.ptp(values) else np.full(len(values), 0.5)
        ax.axhline(row, color="#eeeeee", linewidth=0.8, zorder=0)
        ax.plot(places[:-1], np.full(len(places) - 1, row), "|", color=_SIMULATED, markersize=10, mew=1.3)
        ax.plot(
            places[-1], row, "D" if statistic.is_missed else "o", color=ALERT if statistic.is_missed else INK
        )
        low, high = (
            number(round(value, 4)) for value in (statistic.simulated.min(), statistic.simulated.max())
        )
        observed = number(round(statistic.observed, 4))
        beside(ax, row, observed, colour=ALERT if statistic.is_missed else INK)
        beside(ax, row, f"{low} to {high}", 52, GREY)
    ax.set_yticks(range(len(statistics)), [shorten(statistic.name, 70) for statistic in statistics])
    ax.set(xlim=(-0.04, 1.04), ylim=(len(statistics) - 0.5, -0.5), xticks=[])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    key = (("Simulated", "|", _SIMULATED), ("Observed", "o", INK), ("Observed, outside", "D", ALERT))
    legend(
        ax,
        [(name, Line2D([], [], ls="", marker=m, color=c, mew=1.3)) for name, m, c in key],
        above=True,
        ncols=3,
    )
    return finish(ax)
