"""Why the classes can be told apart: by which sources, by how much, and where on the stimulus."""

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from scipy.ndimage import gaussian_filter

from gazezoo._evaluation.folds import owners_of
from gazezoo._evaluation.shuffles import Shuffler
from gazezoo._evaluation.uncertainty import LEVEL
from gazezoo._expertise.differences import DATA_UNIT
from gazezoo._expertise.outcome import ExpertiseResult
from gazezoo._expertise.result import Findings
from gazezoo.features._histograms import ROW
from gazezoo.models import InputError
from gazezoo.models.toolkit.checks import require_count
from gazezoo.plots._canvas import (
    FONT_SIZE,
    FULL_WIDTH,
    Panels,
    beside,
    finish,
    label,
    number,
    panel,
    panels,
    percent,
)
from gazezoo.plots._colours import ALERT, GREY, INK
from gazezoo.plots._gaze import scene_of
from gazezoo.plots._inputs import require_study
from gazezoo.plots._stimuli import Stimuli
from gazezoo.plots._text import shorten

_CELLS, _SMOOTHING, _SHUFFLES = 48, 1.5, 999


def source_weights(study: Findings, *, ax: Panels = None) -> list[Axes]:
    """Three panels: each source's weight, its AUC alone, and the AUC that is lost without it."""
    require_study(study)
    if (table := study.sources) is None:
        raise InputError("This study searched among histograms, so it has no weights to show.")
    axes, rows = panels(ax, 3, (FULL_WIDTH / 3, 0.9 + 0.26 * len(table))), np.arange(len(table))
    axes[0].barh(rows, table["weight"], 0.62, color="#aab4be")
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
        one.set_yticks(rows, [shorten(name, 20) if one is axes[0] else "" for name in table["source"]])
        one.set_ylim(len(rows) - 0.5, -0.5)
        one.locator_params("x", nbins=5, steps=[1, 2, 5, 10])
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
    names = [
        f"{shorten(r['measure'], 24)}: {shorten(r['first'], 12)} minus {shorten(r['second'], 12)}"
        for r in rows
    ]
    ax.set_yticks(range(len(rows)), names)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    label(ax, "Difference, in standard deviations between people")
    return finish(ax)


def _contrasts(maps: np.ndarray, labels: np.ndarray, code: int) -> np.ndarray:
    """Under each run's labels, the class's mean map less that of the other rows."""
    member = (labels == code).astype(np.float32)
    inside, outside = (side / side.sum(1, keepdims=True).clip(min=1) for side in (member, 1 - member))
    return np.asarray(((inside - outside) * (np.ptp(member, axis=1)[:, None])) @ maps)


def gaze_difference(
    study: ExpertiseResult,
    stimulus: str | None = None,
    *,
    stimuli: Stimuli = None,
    unit: str = DATA_UNIT,
    ax: Panels = None,
) -> list[Axes]:
    """A panel for each class, or one for two: where it looks more than the others do, and where less.

    Outlines enclose differences that fewer than 5% of 999 shuffles reach anywhere in any panel. By default
    all stimuli are pooled. The other arguments are those of `scanpaths`.
    """
    require_study(study, fixations=True)
    scene, cohort = scene_of(study, stimulus, stimuli, unit), study._cohort
    if scene.pixels is not None:
        scene = scene._replace(pixels=np.dstack([scene.pixels.mean(-1).astype(np.uint8)] * 3))
    left, right, bottom, top = scene.extent
    sides = np.array([bottom - top, right - left])
    shape = np.maximum(2, (sides / sides.max() * _CELLS).round().astype(int)).tolist()
    present, row = np.unique(scene.fixations[ROW].to_numpy(), return_inverse=True)
    duration = pl.col("duration_ms")
    share = scene.fixations.select((duration / duration.sum().over(ROW)).fill_nan(0)).to_numpy()[:, 0]
    places = np.column_stack([row, scene.fixations["y"], scene.fixations["x"]])
    bounds = [(0, len(present)), (top, bottom), (left, right)]
    time = np.histogramdd(places, [len(present), *shape], bounds, weights=share)[0]
    maps = gaussian_filter(time.astype(np.float32), (0, _SMOOTHING, _SMOOTHING), mode="constant")
    maps = maps.reshape(len(present), -1) * maps[0].size

    rows, true, rng = cohort.rows[present], cohort.labels[present], np.random.default_rng(study.seed)
    shuffler = Shuffler.of(true, owners_of(rows))
    labels = np.array([true, *(shuffler.shuffled(rng, true) for _ in range(_SHUFFLES))])
    codes = range(1 if len(cohort.classes) == 2 else len(cohort.classes))
    found = np.array([_contrasts(maps, labels, code) for code in codes])
    # Without the addition, a place that one person glanced at would stand out as much as any.
    strength = np.abs(found) / (maps.std(0) + 0.1 * maps.std(0).max() + 1e-9)
    bar = np.sort(strength.max((0, 2)))[-int(LEVEL * (_SHUFFLES + 1)) - 1]

    reach = float(np.abs(found[:, 0]).max()) or 1
    scale = ScalarMappable(Normalize(-reach, reach), colormaps["RdBu_r"])
    axes = panels(ax, len(codes), scene.panel_size(FULL_WIDTH / np.clip(len(codes), 1.8, 3)))
    for code, one in zip(codes, axes, strict=True):
        gap, beyond = found[code, 0].reshape(shape), strength[code, 0].reshape(shape)
        colours = scale.to_rgba(gap)
        colours[..., 3] = (4 * np.abs(gap) / reach).clip(0, 1) * (1 if scene.pixels is None else 0.7)
        one.imshow(colours, extent=scene.extent, interpolation="bilinear", zorder=1)
        if beyond.max() > bar * (1 + 1e-5):
            one.contour(beyond, [bar], colors=INK, linewidths=0.9, extent=scene.extent, origin="upper")
        other = shorten(cohort.classes[1], 14) if len(codes) == 1 else "the others"
        scene.set_up(one, f"{shorten(cohort.classes[code], 14)} minus {other}", code)
    key = axes[-1].figure.colorbar(scale, cax=axes[-1].inset_axes((1.03, 0, 0.035, 1)))
    key.set_label("Time, relative to even looking", fontsize=FONT_SIZE - 1)
    key.ax.tick_params(labelsize=FONT_SIZE - 1)
    return finish(axes)
