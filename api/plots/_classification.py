"""How well the groups were told apart. Each figure takes a study, or one of its `conditions`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import auc, roc_curve

from gazezoo._evaluation.uncertainty import clopper_pearson
from gazezoo._expertise.result import Findings, held_out
from gazezoo._fit.tables import row_shares
from gazezoo.models import InputError
from gazezoo.models.toolkit.checks import require_count
from gazezoo.plots._canvas import (
    FONT_SIZE,
    FULL_WIDTH,
    LETTER_INCHES,
    Panels,
    finish,
    label,
    legend,
    panel,
    panels,
    percent,
)
from gazezoo.plots._colours import ALERT, GREY, INK, group_colour, readable, shades
from gazezoo.plots._inputs import require_study
from gazezoo.plots._matrix import colour_ticks, draw_matrix
from gazezoo.plots._text import name_person, shorten, width

_SQUARE = 3.25, 3.25
_LINES, _MARKERS = ("-", "--", "-.", ":"), "os^Dv<>p"
_SLATE = "#3d4852"
_MOST_NAMED = 70


def _outcomes(study: Findings) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The classes, and for each observer and class: whether it is theirs, and its probability."""
    require_study(study)
    labels, probabilities = held_out(study)
    return list(study.summary["classes"]), np.eye(probabilities.shape[1], dtype=bool)[labels], probabilities


def _unit_square(ax: Axes | None) -> Axes:
    ax = panel(ax, _SQUARE)
    ax.plot([0, 1], [0, 1], color="#bbbbbb", linewidth=0.8, zorder=0)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    return ax


def _curves(classes: list[str]) -> list[int]:
    """With two classes, the second's curve would mirror the first's."""
    return [0] if len(classes) == 2 else list(range(len(classes)))


def confusion_matrix(study: Findings, *, ax: Axes | None = None) -> Axes:
    """How many people of each class were given each class. A tie among k classes counts 1/k for each."""
    require_study(study)
    counts = np.array(study.summary["confusion_matrix"])
    names = [shorten(name, 16) for name in study.summary["classes"]]
    shares, longest = row_shares(counts), max(map(width, names))
    side = max(_SQUARE[0], 0.8 + 0.6 * len(names) + 1.3 * LETTER_INCHES * longest)
    ax = panel(ax, (side, side))

    def write(row: int, column: int) -> str:
        return f"{round(counts[row, column], 1):g}\n{shares[row, column]:.0%}"

    draw_matrix(ax, shares, names, names, shades(_SLATE), write)
    colours = [readable(group_colour(place)) for place in range(len(names))]
    colour_ticks(ax, colours, colours)
    if longest * len(names) > 7 * side:
        for text in ax.get_xticklabels():
            text.set(rotation=35, ha="right", rotation_mode="anchor")
    ax.set_aspect("equal")
    label(ax, "Predicted", "True")
    return finish(ax)


def roc_curves(study: Findings, *, ax: Axes | None = None) -> Axes:
    """Each class against the rest, from the held-out probabilities. Two classes need only one curve."""
    classes, truth, probabilities = _outcomes(study)
    ax, entries = _unit_square(ax), []
    for place in _curves(classes):
        false, true, _ = roc_curve(truth[:, place], probabilities[:, place].round(10))
        (line,) = ax.plot(false, true, _LINES[place % len(_LINES)], color=group_colour(place), linewidth=1.8)
        entries.append((f"{shorten(classes[place], 16)}: AUC {auc(false, true):.2f}", line))
    legend(ax, entries, loc="lower right", handlelength=2)
    label(ax, "False-alarm rate", "Hit rate")
    return finish(ax)


def calibration(study: Findings, *, num_bins: int = 5, ax: Axes | None = None) -> Axes:
    """Of the people given about each probability of a class, the share who belong to it.

    Bins are equally wide. Lines are 95% Clopper-Pearson intervals, and a mark's area shows its people.
    """
    classes, truth, probabilities = _outcomes(study)
    require_count("num_bins", num_bins)
    ax, entries = _unit_square(ax), []
    for place in _curves(classes):
        cut = (probabilities[:, place] * num_bins).astype(int).clip(max=num_bins - 1)
        bins = np.unique(cut, return_inverse=True)[1]
        size, hits = np.bincount(bins), np.bincount(bins, truth[:, place])
        given = np.bincount(bins, probabilities[:, place]) / size
        low, high = np.transpose(list(map(clopper_pearson, hits / size, size.astype(float))))
        colour, marker = group_colour(place), _MARKERS[place % len(_MARKERS)]
        ax.vlines(given, low, high, color=colour, linewidth=1, alpha=0.5)
        ax.scatter(
            given, hits / size, 12 + 200 * size / size.sum(), colour, marker=marker, clip_on=False, zorder=3
        )
        entries.append((shorten(classes[place], 16), Line2D([], [], color=colour, marker=marker, ls="")))
    legend(ax, entries, above=True)
    label(ax, "Probability given", "Share who belong to the class")
    return finish(ax)


def permutation_null(study: Findings, *, ax: Axes | None = None) -> Axes:
    """The test's statistic under shuffled labels, and the observed one."""
    require_study(study)
    null, summary = np.asarray(study.null_scores), study.summary
    if not len(null):
        raise InputError("This study ran no permutations, so it has no null distribution to show.")
    observed, is_auc = summary["observed_statistic"], summary["permutation_statistic"] == "auc"
    ax = panel(ax, (4.0, 2.7))
    bins = np.linspace(0, 1, 26 if len(null) < 200 else 51).tolist()
    ax.hist(null.clip(0, 1), bins, color="#aab4be", rwidth=0.92)
    line = ax.axvline(observed, color=ALERT, linewidth=2)
    key = f"Observed {observed:.2f}, p = {summary['p_permutation']:.2g}"
    legend(ax, [(f"{len(null):,} shuffles", Patch(color="#aab4be")), (key, line)], above=True, ncols=2)
    ax.set_xlim(0, 1.01)
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    label(ax, "AUC in the test" if is_auc else "Best accuracy in the tables", "Shuffles")
    return finish(ax)


def observer_probabilities(study: Findings, *, ax: Axes | None = None) -> Axes:
    """The probability that each observer, held out, got for their own class. Hollow marks are not right.

    Up to 70 observers are named on the axis.
    """
    classes, truth, probabilities = _outcomes(study)
    own, codes, table = probabilities[truth], truth.argmax(1), study.predictions
    order = np.lexsort((-own, codes))
    right = (table["label"] == table["predicted"]).fill_null(False).to_numpy()[order]
    own, codes = own[order], codes[order]
    places, named = np.arange(len(own)) + codes * max(1, len(own) // 40), len(own) <= _MOST_NAMED
    ax, entries = panel(ax, (FULL_WIDTH, 3.0)), []
    ax.axhline(1 / len(classes), color=GREY, linewidth=0.8, linestyle="--")
    for place, name in enumerate(classes):
        members, colour, marker = codes == place, group_colour(place), _MARKERS[place % len(_MARKERS)]
        if len(own) <= 500:
            ax.vlines(places[members], 1 / len(classes), own[members], color=colour, linewidth=0.8, alpha=0.5)
        faces = np.where(right[members], colour, "#ffffff").tolist()
        style: dict[str, Any] = {"marker": marker, "edgecolors": colour, "clip_on": False, "zorder": 3}
        style["rasterized"] = len(own) > 500
        ax.scatter(places[members], own[members], 28 if named else 12, faces, **style)
        entries.append((shorten(name, 20), Line2D([], [], color=colour, marker=marker, ls="")))
    entries.append(("not classified correctly", Line2D([], [], color=GREY, marker="o", mfc="white", ls="")))
    names = [name_person(name, 14) for name in table["participant"].gather(order[:_MOST_NAMED])]
    ax.set_xticks(places if named else [], names if named else [], rotation=90, fontsize=FONT_SIZE - 1.5)
    ax.set(xlim=(-1, places[-1] + 1), ylim=(0, 1))
    legend(ax, entries, above=True, ncols=4)
    label(ax, "Trial" if "trial" in table else "Participant", "Probability of own class")
    return finish(ax)


def subset_accuracy(study: Findings, *, ax: Axes | None = None) -> Axes:
    """Held-out accuracy by subset of sources and family of kernels. The best cell is flattered by luck."""
    require_study(study)
    table = study.subsets.pivot("family", index="sources", values="accuracy")
    subsets, families, values = (
        table["sources"].to_list(),
        table.columns[1:],
        table.drop("sources").to_numpy(),
    )
    subsets = ["+".join(shorten(name, 20) for name in subset.split("+")) for subset in subsets]
    ax = panel(ax, (2.9 + LETTER_INCHES * max(map(width, subsets)), 0.8 + 0.28 * len(subsets)))
    limits = study.summary["majority_rate"], 1
    draw_matrix(ax, values, subsets, families, shades(_SLATE), lambda r, c: f"{values[r, c]:.0%}", limits)
    label(ax, "Kernels")
    return finish(ax)


def baselines(study: Findings, *, ax: Panels = None) -> list[Axes]:
    """A panel for accuracy and one for AUC: the RVM beside plain classifiers on the same folds."""
    require_study(study)
    models = [{**study.summary, "model": "RVM"}, *study.baselines.iter_rows(named=True)]
    axes, rows = panels(ax, 2, (2.9, 2.7)), range(len(models))
    for one, name, title in zip(axes, ("accuracy", "auc"), ("Accuracy", "AUC"), strict=True):
        values = [model[name] for model in models]
        bars = one.barh(rows, values, 0.62, color=[_SLATE, *["#aab4be"] * (len(models) - 1)])
        written = [f"{value:.0%}" if name == "accuracy" else f"{value:.2f}" for value in values]
        one.bar_label(bars, written, padding=3, fontsize=FONT_SIZE, color=INK)
        one.set_yticks(rows, [model["model"] if name == "accuracy" else "" for model in models])
        one.set(xlim=(0, 1.2), ylim=(len(models) - 0.5, -0.5), xticks=[0, 0.5, 1])
        one.spines["bottom"].set_bounds(0, 1)
        one.tick_params("y", length=0)
        label(one, title)
    percent(axes[0].xaxis)
    return finish(axes)
