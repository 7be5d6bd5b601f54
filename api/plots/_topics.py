"""Topics: their words, their phases, and the eye states that go with them."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from gazezoo._fit import summaries
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import Chains, how_many
from gazezoo._fit.tables import row_shares, rows_of
from gazezoo.models import InputError
from gazezoo.models.toolkit.checks import require_count
from gazezoo.plots._canvas import (
    FONT_SIZE,
    FULL_WIDTH,
    Panels,
    beside,
    finish,
    label,
    legend,
    panel,
    panels,
    percent,
)
from gazezoo.plots._colours import GREY, phase_colour, readable, state_colour
from gazezoo.plots._inputs import require_fit
from gazezoo.plots._matrix import colour_ticks, draw_matrix
from gazezoo.plots._text import first_words

_FEWEST_WORDS = 5


def top_words(fit: FitResult) -> dict[int, list[str]]:
    return dict(rows_of(fit.topics, "words").group_by("topic", maintain_order=True).agg("word").iter_rows())


def topic_words(
    fit: FitResult, *, num_words: int = 10, chains: Chains = None, ax: Axes | None = None
) -> Axes:
    """Each topic's likeliest words, and its share of all words, split by phase.

    `chains` is as in `phase_transitions`. The words are those of `fit.topics`.
    """
    require_fit(fit, words=True)
    require_count("num_words", num_words)
    counts, words = summaries.together(fit, "phase", "topic", chains), top_words(fit)
    shares, rows = counts / counts.sum(), np.arange(1, len(words) + 1)
    ax = panel(ax, (FULL_WIDTH, 0.9 + 0.23 * len(rows)))
    for phase, (share, end) in enumerate(zip(shares, shares.cumsum(0), strict=True), 1):
        ax.barh(rows, share, 0.72, left=end - share, color=phase_colour(phase), linewidth=0)
    ax.set_yticks(rows, [str(row) for row in rows])
    ax.set_ylim(len(rows) + 0.6, 0.4)
    for row, likeliest in words.items():
        beside(ax, row, first_words(likeliest[:num_words], 92))
    ax.locator_params("x", nbins=4, steps=[1, 2, 5, 10])
    percent(ax.xaxis)
    label(ax, "Share of all words", "Topic")
    if len(shares) > 1:
        legend(
            ax,
            [(f"Phase {n}", Patch(color=phase_colour(n))) for n in range(1, len(shares) + 1)],
            above=True,
            ncols=3,
        )
    return finish(ax)


def phase_topics(
    fit: FitResult, *, num_topics: int = 8, chains: Chains = None, ax: Panels = None
) -> list[Axes]:
    """A panel for each phase: its largest topics, with their first words, and the share of all the rest.

    `chains` is as in `phase_transitions`.
    """
    require_fit(fit, words=True)
    require_count("num_topics", num_topics)
    shares, words = (
        np.nan_to_num(row_shares(summaries.together(fit, "phase", "topic", chains))),
        top_words(fit),
    )
    largest = [np.argsort(-share, kind="stable")[:num_topics] for share in shares]
    largest = [topics[share[topics] >= 0.005] for topics, share in zip(largest, shares, strict=True)]
    rests = [share.sum() - share[topics].sum() for topics, share in zip(largest, shares, strict=True)]
    height = max(map(len, largest)) + 1
    axes = panels(ax, len(shares), (FULL_WIDTH / 3, 0.9 + 0.36 * height))
    for phase, (one, share, topics, rest) in enumerate(zip(axes, shares, largest, rests, strict=True), 1):
        names = [*(f"{topic}: {first_words(words[topic], 36)}" for topic in topics + 1), "all other topics"]
        colours = [*[phase_colour(phase)] * len(topics), "#bbbbbb"]
        one.barh(np.arange(len(names)) + 0.22, [*share[topics], rest], 0.36, color=colours, linewidth=0)
        for row, name in enumerate(names):
            place: dict[str, Any] = {"transform": one.get_yaxis_transform(), "in_layout": False}
            one.text(0.015, row - 0.02, name, va="bottom", fontsize=FONT_SIZE - 0.5, **place)
        one.set(xlim=(0, 1.05 * max(shares.max(), *rests)), ylim=(height - 0.4, -0.6), yticks=[])
        one.locator_params("x", nbins=5, steps=[1, 2, 5, 10])
        percent(one.xaxis)
        label(one, "Share of the phase's words", "", f"Phase {phase}", readable(phase_colour(phase)))
    return finish(axes)


def state_topics(fit: FitResult, *, chains: Chains = None, ax: Axes | None = None) -> Axes:
    """How much more often a topic is spoken during an eye state than if the two were unrelated.

    A cell is blank where fewer than five words are either seen or expected. `chains` is as in
    `phase_transitions`.
    """
    require_fit(fit, gaze=True, words=True)
    seen, words = summaries.together(fit, "state", "topic", chains).T, top_words(fit)
    if not seen.any():
        raise InputError("No word shares a step with gaze, so no topic goes with an eye state.")
    expected = np.outer(seen.sum(1), seen.sum(0)) / seen.sum()
    ratio = seen / np.where(np.maximum(seen, expected) >= _FEWEST_WORDS, expected, np.nan)
    states = range(1, how_many(fit, "state") + 1)
    ax = panel(ax, (min(FULL_WIDTH, 2.9 + 0.6 * len(states)), 1 + 0.24 * len(words)))
    rows = [f"{first_words(words[topic], 30)} ({topic})" for topic in words]
    shade, colours = np.log2(ratio.clip(1 / 4, 4)), colormaps["PuOr_r"]
    draw_matrix(
        ax, shade, rows, [str(n) for n in states], colours, lambda r, c: f"{ratio[r, c]:.1f}", (-2.6, 2.6)
    )
    colour_ticks(ax, [], [readable(state_colour(n)) for n in states])
    label(ax, "Eye state", "Topic")
    ax.set_title("Words seen ÷ expected", loc="right", fontsize=FONT_SIZE - 0.5, color=GREY)
    return finish(ax)
