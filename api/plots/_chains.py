"""Traces, and how far the chains agree."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gazezoo._fit.kinds import noun_of, topic_kinds
from gazezoo._fit.mixing import agreement_matrix
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import every_chain, how_many, label_kinds, shares_by_draw
from gazezoo.plots._canvas import FULL_WIDTH, Panels, finish, label, legend, panels, percent, plain_numbers
from gazezoo.plots._colours import chain_colour, label_colour, readable, shades
from gazezoo.plots._inputs import require_fit
from gazezoo.plots._matrix import colour_ticks, draw_matrix

_MOST_POINTS = 1000
_MARKERS = "os^Dv<>p"


def _chain_key(ax: Axes, fit: FitResult, markers: bool) -> None:
    entries = []
    for chain in range(1, fit.settings["num_chains"] + 1):
        marker = _MARKERS[(chain - 1) % len(_MARKERS)] if markers else ""
        entries.append(
            (f"Chain {chain}", Line2D([], [], color=chain_colour(chain), marker=marker, markersize=4))
        )
    legend(ax, entries, above=True, ncols=8)


def traces(fit: FitResult, *, concentrations: bool = False, ax: Panels = None) -> list[Axes]:
    """A panel for the log density and for each number of states, components and topics, by sweep.

    The warm-up is shaded, and the log density's first rise is cut off. With `concentrations`, those that
    the model learns get panels too.
    """
    require_fit(fit)
    # A nested level of a fixed size says no more than the level above.
    counts = {f"num_{x.axis}": x.is_open or not x.within for x in fit.model.levels().values()}
    others = sorted(
        fit._run.traces.keys() - {"log_density", *counts, *(() if concentrations else fit.model.hyperpriors)}
    )
    names = ["log_density", *filter(counts.get, counts), *others]
    axes, warmup = panels(ax, len(names), (FULL_WIDTH / 2, 2.1), 2), fit._run.num_warmup
    for one, name in zip(axes, names, strict=True):
        trace = fit._run.traces[name]
        sweeps = np.unique(np.linspace(0, trace.shape[1] - 1, _MOST_POINTS).round().astype(int))
        for chain, values in enumerate(trace, 1):
            # Counts often coincide, so each chain's line is a little thinner than the one under it.
            thickness = 0.9 + name.startswith("num_") * 1.8 * (len(trace) - chain) / len(trace)
            one.plot(sweeps + 1, values[sweeps], color=chain_colour(chain), linewidth=thickness)
        one.axvspan(0, warmup, color="#f0f0f0", linewidth=0, zorder=0)
        one.set_xlim(0, trace.shape[1])
        if name.startswith("num_"):
            one.set_ylim(max(0, trace.min() - 1), trace.max() + 1)
        elif spread := float(np.ptp(late := trace[:, warmup * 3 // 4 :])):
            one.set_ylim(late.min() - 0.3 * spread, late.max() + 0.1 * spread)
        one.yaxis.set_major_locator(MaxNLocator(5, integer=name.startswith("num_"), steps=[1, 2, 5, 10]))
        plain_numbers(one.yaxis)
        label(one, "Sweep", name.replace("num_", "number of ").replace("_", " ").capitalize())
    _chain_key(axes[0], fit, markers=False)
    if (key := axes[0].get_legend()) is not None and len(axes) > 1:
        key.set_in_layout(False)  # It runs on over the next panel, and a blank title keeps its room.
        axes[0].set_title(" \n" * ((fit.settings["num_chains"] - 1) // 8) + " ")
    return finish(axes)


def chain_agreement(fit: FitResult, *, ax: Panels = None) -> list[Axes]:
    """A panel each for phases, states and topics: the adjusted Rand index between the chains' labels.

    The diagonal compares draws of one chain, and so shows how much agreement there is to be had.
    """
    require_fit(fit)
    kinds, chains = label_kinds(fit), [str(n + 1) for n in range(fit.settings["num_chains"])]
    side = max(2.6, 1 + 0.42 * len(chains))
    axes = panels(ax, len(kinds), (side, side - 0.2), max(1, int(FULL_WIDTH // side)))
    for one, kind in zip(axes, kinds, strict=True):
        matrix = agreement_matrix(fit, kind)

        def write(row: int, column: int, matrix: np.ndarray = matrix) -> str:
            return f"{matrix[row, column]:z.2f}"

        draw_matrix(one, matrix, chains, chains, shades("#3d4852"), write)
        label(one, "Chain", "Chain", f"{noun_of(fit.model, kind).capitalize()}s")
    return finish(axes)


def chain_shares(fit: FitResult, *, ax: Panels = None) -> list[Axes]:
    """The share of each phase, state and topic in each chain, after matching labels with the tables'.

    A mark is the mean over a chain's draws, and its line is their range.
    """
    require_fit(fit)
    kinds = label_kinds(fit)
    axes = panels(ax, len(kinds), (FULL_WIDTH, 1.8), 1)
    for one, kind in zip(axes, kinds, strict=True):
        shares = [shares_by_draw(fit, kind, [chain]) for chain in every_chain(fit)]
        names = list(map(str, numbers := range(1, how_many(fit, kind) + 1)))
        step = min(0.6, 0.05 * len(names)) / len(shares)
        for chain, draws in enumerate(shares):
            places, colour = (
                np.arange(len(names)) + step * (chain - (len(shares) - 1) / 2),
                chain_colour(chain + 1),
            )
            one.vlines(places, draws.min(0), draws.max(0), color=colour, linewidth=1)
            one.plot(
                places,
                draws.mean(0),
                _MARKERS[chain % len(_MARKERS)],
                color=colour,
                markersize=4,
                clip_on=False,
            )
        one.set_xticks(range(len(names)), names)
        one.set(xlim=(-0.6, len(names) - 0.4), ylim=(0, None))
        if kind not in topic_kinds(fit.model):
            colour_ticks(one, [], [readable(label_colour(kind, n)) for n in numbers])
        one.locator_params("y", nbins=4, steps=[1, 2, 5, 10])
        percent(one.yaxis)
        label(one, noun_of(fit.model, kind).capitalize(), "Share")
    _chain_key(axes[0], fit, markers=True)
    return finish(axes)
