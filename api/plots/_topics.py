"""Topics: their words, their phases, and the eye states and areas that go with them."""

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps
from matplotlib.axes import Axes

from gazezoo._fit import summaries
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import Chains, how_many
from gazezoo._fit.tables import row_shares, rows_of
from gazezoo._phases import area_topics as pairs
from gazezoo.models import InputError
from gazezoo.models.toolkit.checks import require_count
from gazezoo.plots._canvas import FONT_SIZE, FULL_WIDTH, Panels, finish, label, panel, panels
from gazezoo.plots._colours import GREY, phase_colour, shades
from gazezoo.plots._inputs import require_fit
from gazezoo.plots._marks import Style, beside, draw_matrix, legend
from gazezoo.plots._text import first_words, shorten
from gazezoo.plots._ticks import name_ticks, numbered, percent

_FEWEST_WORDS, _MOST_LINKED = 5, 14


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
    shares, rows = counts / counts.sum(), range(len(words))
    ax = panel(ax, (FULL_WIDTH, 0.9 + 0.23 * len(rows)))
    for phase, (share, end) in enumerate(zip(shares, shares.cumsum(0), strict=True), 1):
        ax.barh(rows, share, 0.72, left=end - share, color=phase_colour(phase), linewidth=0)
    name_ticks(ax.yaxis, list(map(str, words)))
    for row, likeliest in enumerate(words.values()):
        beside(ax, row, first_words(likeliest[:num_words], 92))
    percent(ax.xaxis, 4)
    label(ax, "Share of all words", "Topic")
    if len(shares) > 1:
        legend(ax, numbered("phase", len(shares), "phase"), ncols=3)
    return finish(ax)


def phase_topics(
    fit: FitResult, *, num_topics: int = 8, chains: Chains = None, ax: Panels = None
) -> list[Axes]:
    """A panel for each phase: its largest topics, with their first words, and the share of all the rest.

    `chains` is as in `phase_transitions`.
    """
    require_fit(fit, words=True)
    require_count("num_topics", num_topics)
    shares = np.nan_to_num(row_shares(summaries.together(fit, "phase", "topic", chains)))
    largest = [np.argsort(-share, kind="stable")[:num_topics] for share in shares]
    largest = [topics[share[topics] >= 0.005] for topics, share in zip(largest, shares, strict=True)]
    rests = [share.sum() - share[topics].sum() for topics, share in zip(largest, shares, strict=True)]
    height, words = max(map(len, largest)) + 1, top_words(fit)
    axes = panels(ax, len(shares), (FULL_WIDTH / 3, 0.9 + 0.36 * height))
    for phase, (one, share, topics, rest) in enumerate(zip(axes, shares, largest, rests, strict=True), 1):
        names = [*(f"{topic}: {first_words(words[topic], 36)}" for topic in topics + 1), "all other topics"]
        colours = [*[phase_colour(phase)] * len(topics), "#bbbbbb"]
        one.barh(np.arange(len(names)) + 0.22, [*share[topics], rest], 0.36, color=colours, linewidth=0)
        for row, name in enumerate(names):
            place: Style = {"transform": one.get_yaxis_transform(), "in_layout": False}
            one.text(0.015, row - 0.02, name, va="bottom", fontsize=FONT_SIZE - 0.5, **place)
        one.set(xlim=(0, 1.05 * max(shares.max(), *rests)), ylim=(height - 0.4, -0.6), yticks=[])
        percent(one.xaxis)
        label(one, "Share of the phase's words", "", f"Phase {phase}", phase_colour(phase))
    return finish(axes)


def _lift(seen: Float[np.ndarray, "topics columns"]) -> Float[np.ndarray, "topics columns"]:
    """Return the counts over those that chance would give, or NaN where both are small."""
    expected = np.outer(seen.sum(1), seen.sum(0)) / seen.sum()
    return np.asarray(seen / np.where(np.maximum(seen, expected) >= _FEWEST_WORDS, expected, np.nan))


def _finish_lift(ax: Axes, columns: str) -> Axes:
    label(ax, columns, "Topic")
    ax.set_title("Words seen ÷ expected", loc="right", fontsize=FONT_SIZE - 0.5, color=GREY)
    return finish(ax)


def state_topics(fit: FitResult, *, chains: Chains = None, ax: Axes | None = None) -> Axes:
    """How much more often a topic is spoken during an eye state than if the two were unrelated.

    A cell is blank where fewer than five words are either seen or expected. `chains` is as in
    `phase_transitions`.
    """
    require_fit(fit, gaze=True, words=True)
    seen, words = summaries.together(fit, "state", "topic", chains).T, top_words(fit)
    if not seen.any():
        raise InputError("No word shares a step with gaze, so no topic goes with an eye state.")
    ratio, states = _lift(seen), numbered("state", how_many(fit, "state"))
    ax = panel(ax, (min(FULL_WIDTH, 2.9 + 0.6 * len(states)), 1 + 0.24 * len(words)))
    rows = [f"{first_words(words[topic], 30)} ({topic})" for topic in words]
    shade, texts = np.log2(ratio.clip(1 / 4, 4)), (f"{times:.1f}" for times in ratio.flat)
    draw_matrix(ax, shade, texts, (rows, states), colormaps["PuOr_r"], (-2.6, 2.6))
    return _finish_lift(ax, "Eye state")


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
    ratio, words = _lift(counts)[:_MOST_LINKED, :_MOST_LINKED], dict(table["topic", "top_words"].iter_rows())
    rows = [f"{shorten(words[topic], 34)} ({topic})" for topic in topics[:_MOST_LINKED]]
    columns = [shorten(name, 16) for name in areas[:_MOST_LINKED]]
    ax = panel(ax, (min(FULL_WIDTH, 3.6 + 0.45 * len(columns)), 1.9 + 0.26 * len(rows)))
    texts = (f"{times:.{0 if times >= 10 else 1}f}" for times in ratio.flat)
    draw_matrix(ax, np.log2(ratio.clip(1, 16)), texts, (rows, columns), shades(phase_colour(1)), (0, 4))
    ax.tick_params("x", labelrotation=90)
    return _finish_lift(ax, "Area looked at")
