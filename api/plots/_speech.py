"""How words follow gaze."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from gazezoo._analyses.gaze_lead.lead import GazeLead
from gazezoo._fit.result import FitResult
from gazezoo._phases import area_topics as pairs
from gazezoo.models import InputError
from gazezoo.plots._canvas import FONT_SIZE, FULL_WIDTH, finish, label, legend, panel
from gazezoo.plots._colours import GREY, phase_colour, shades
from gazezoo.plots._inputs import require_fit
from gazezoo.plots._matrix import draw_matrix
from gazezoo.plots._text import shorten

_SHOWN, _FEWEST_WORDS = 14, 5


def gaze_lead(lead: GazeLead, *, ax: Axes | None = None) -> Axes:
    """What the area looked at adds to the prediction of a held-out word, at each lead, with 95% intervals."""
    if not isinstance(lead, GazeLead):
        raise InputError(f"This figure shows a result of find_gaze_lead, not {type(lead).__name__}.")
    ax, (leads, gain, low, high, swapped, _) = panel(ax, (5.6, 3.4)), lead.gains.to_numpy().T
    ax.axhline(0, color=GREY, linewidth=0.8)
    own = ax.errorbar(
        leads, gain, [gain - low, high - gain], fmt="o-", color=phase_colour(1), ms=4.5, elinewidth=0.9
    )
    (other,) = ax.plot(leads, swapped, "s--", color=GREY, markersize=3.5)
    legend(
        ax, [("The speaker's own gaze", own.lines[0]), ("Another trial's gaze", other)], above=True, ncols=2
    )
    label(ax, "Lead of the look before the word (ms)", "Gain in log-likelihood a word")
    return finish(ax)


def area_topics(fit: FitResult, *, ax: Axes | None = None) -> Axes:
    """How much more often than by chance a topic is spoken after a look at an area.

    It has the 14 areas and topics with the strongest links. A cell is blank where fewer than five words are
    either seen or expected.
    """
    require_fit(fit, words=True)
    if (table := pairs.area_topics(fit)).is_empty():
        raise InputError("This figure needs a fit with a gaze lead, from align(..., gaze_lead_ms=...).")
    areas, topics = (table[name].unique(maintain_order=True).to_list() for name in ("area", "topic"))
    counts = np.zeros((len(topics), len(areas)))
    for area, topic, size in table.select("area", "topic", "n_words").iter_rows():
        counts[topics.index(topic), areas.index(area)] = size
    expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    ratio = (counts / np.where(np.maximum(counts, expected) >= _FEWEST_WORDS, expected, np.nan))[
        :_SHOWN, :_SHOWN
    ]
    words = dict(table.select("topic", pl.col("top_words")).iter_rows())
    rows = [f"{shorten(words[topic], 34)} ({topic})" for topic in topics[:_SHOWN]]
    ax = panel(ax, (min(FULL_WIDTH, 3.6 + 0.45 * ratio.shape[1]), 1.9 + 0.26 * len(rows)))

    def write(row: int, column: int) -> str:
        return f"{ratio[row, column]:.{0 if ratio[row, column] >= 10 else 1}f}"

    names, shade = [shorten(name, 16) for name in areas[:_SHOWN]], np.log2(ratio.clip(1, 16))
    draw_matrix(ax, shade, rows, names, shades(phase_colour(1)), write, (0, 4))
    ax.tick_params("x", labelrotation=90)
    label(ax, "Area looked at", "Topic")
    ax.set_title("Words seen ÷ expected", loc="right", fontsize=FONT_SIZE - 0.5, color=GREY)
    return finish(ax)
