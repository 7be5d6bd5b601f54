"""How well the groups were told apart. Each figure takes a study, or one of its `conditions`."""

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import auc, roc_curve

from gazezoo._evaluation.uncertainty import clopper_pearson
from gazezoo._expertise.result import Findings, held_out
from gazezoo._fit.tables import row_shares
from gazezoo.models import InputError
from gazezoo.models.toolkit.checks import require_count
from gazezoo.plots._canvas import FONT_SIZE, FULL_WIDTH, LETTER_INCHES, Panels, finish, label, panel, panels
from gazezoo.plots._colours import ALERT, GREY, INK, SLATE, STEEL, dashes_of, group_colour, marker_of
from gazezoo.plots._inputs import require_study
from gazezoo.plots._marks import Style, draw_matrix, legend
from gazezoo.plots._text import name_person, shorten, width
from gazezoo.plots._ticks import name_ticks, round_ticks

_SQUARE = 3.25, 3.25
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


def _dots(place: int) -> Style:
    return {"color": group_colour(place), "marker": marker_of(place), "ls": ""}


def confusion_matrix(study: Findings, *, ax: Axes | None = None) -> Axes:
    """How many people of each class were given each class. A tie among k classes counts 1/k for each."""
    require_study(study)
    counts = np.array(study.summary["confusion_matrix"])
    names = [shorten(name, 16) for name in study.summary["classes"]]
    shares, longest = row_shares(counts), max(map(width, names))
    side = max(_SQUARE[0], 0.8 + 0.6 * len(names) + 1.3 * LETTER_INCHES * longest)
    ax = panel(ax, (side, side))
    texts = (f"{round(n, 1):g}\n{share:.0%}" for n, share in zip(counts.flat, shares.flat, strict=True))
    coloured = [(name, group_colour(place)) for place, name in enumerate(names)]
    draw_matrix(ax, shares, texts, (coloured, coloured))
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
        line: Style = {"color": group_colour(place), "ls": dashes_of(place), "linewidth": 1.8}
        ax.plot(false, true, **line)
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
    ax = _unit_square(ax)
    for place in _curves(classes):
        cut = (probabilities[:, place] * num_bins).astype(int).clip(max=num_bins - 1)
        bins = np.unique(cut, return_inverse=True)[1]
        size, hits = np.bincount(bins), np.bincount(bins, truth[:, place])
        given = np.bincount(bins, probabilities[:, place]) / size
        low, high = np.transpose(list(map(clopper_pearson, hits / size, size.astype(float))))
        ax.vlines(given, low, high, color=group_colour(place), linewidth=1, alpha=0.5)
        areas, marker = 12 + 200 * size / size.sum(), marker_of(place)
        ax.scatter(given, hits / size, areas, group_colour(place), marker=marker, clip_on=False, zorder=3)
    legend(ax, [(shorten(classes[place], 16), _dots(place)) for place in _curves(classes)])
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
    ax.hist(null.clip(0, 1), bins, color=STEEL, rwidth=0.92)
    ax.axvline(observed, color=ALERT, linewidth=2)
    key = f"Observed {observed:.2f}, p = {summary['p_permutation']:.2g}"
    legend(ax, [(f"{len(null):,} shuffles", STEEL), (key, {"color": ALERT, "linewidth": 2})], ncols=2)
    ax.set_xlim(0, 1.01)
    round_ticks(ax.yaxis, integer=True)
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
    ax, crowded = panel(ax, (FULL_WIDTH, 3.0)), len(own) > 500
    ax.axhline(1 / len(classes), color=GREY, linewidth=0.8, linestyle="--")
    for place in range(len(classes)):
        members, colour = codes == place, group_colour(place)
        if not crowded:
            ax.vlines(places[members], 1 / len(classes), own[members], color=colour, linewidth=0.8, alpha=0.5)
        faces = np.where(right[members], colour, "#ffffff").tolist()
        style: Style = {"marker": marker_of(place), "edgecolors": colour, "clip_on": False, "zorder": 3}
        ax.scatter(places[members], own[members], 28 if named else 12, faces, rasterized=crowded, **style)
    entries = [(shorten(name, 20), _dots(place)) for place, name in enumerate(classes)]
    entries.append(("not classified correctly", _dots(0) | {"color": GREY, "mfc": "white"}))
    names = [name_person(name, 14) for name in table["participant"].gather(order[:_MOST_NAMED])]
    ax.set_xticks(places if named else [], names if named else [], rotation=90, fontsize=FONT_SIZE - 1.5)
    ax.set(xlim=(-1, places[-1] + 1), ylim=(0, 1))
    legend(ax, entries, ncols=4)
    label(ax, "Trial" if "trial" in table else "Participant", "Probability of own class")
    return finish(ax)


def subset_accuracy(study: Findings, *, ax: Axes | None = None) -> Axes:
    """Held-out accuracy by subset of sources and family of kernels. The best cell is flattered by luck."""
    require_study(study)
    table = study.subsets.pivot("family", index="sources", values="accuracy")
    subsets = ["+".join(shorten(name, 20) for name in subset.split("+")) for subset in table["sources"]]
    ax = panel(ax, (2.9 + LETTER_INCHES * max(map(width, subsets)), 0.8 + 0.28 * len(subsets)))
    values, limits = table.drop("sources").to_numpy(), (study.summary["majority_rate"], 1)
    draw_matrix(ax, values, (f"{x:.0%}" for x in values.flat), (subsets, table.columns[1:]), limits=limits)
    label(ax, "Kernels")
    return finish(ax)


def baselines(study: Findings, *, ax: Panels = None) -> list[Axes]:
    """A panel for accuracy and one for AUC: the study's classifier beside plain ones on the same folds."""
    require_study(study)
    models = [{**study.summary, "model": "this classifier"}, *study.baselines.iter_rows(named=True)]
    axes, rows = panels(ax, 2, (2.9, 2.7)), range(len(models))
    for one, name, title in zip(axes, ("accuracy", "auc"), ("Accuracy", "AUC"), strict=True):
        values = [model[name] for model in models]
        bars = one.barh(rows, values, 0.62, color=[SLATE, *[STEEL] * (len(models) - 1)])
        written = [f"{value:.0%}" if name == "accuracy" else f"{value:.2f}" for value in values]
        one.bar_label(bars, written, padding=3, fontsize=FONT_SIZE, color=INK)
        name_ticks(one.yaxis, [model["model"] if name == "accuracy" else "" for model in models])
        one.set(xlim=(0, 1.2), xticks=[0, 0.5, 1])
        one.spines["bottom"].set_bounds(0, 1)
        one.tick_params("y", length=0)
        label(one, title)
    axes[0].xaxis.set_major_formatter("{x:.0%}")
    return finish(axes)
