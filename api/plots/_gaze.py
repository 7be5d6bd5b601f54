"""Where each group looked."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from scipy.ndimage import gaussian_filter

from gazezoo._expertise.differences import DATA_UNIT
from gazezoo._expertise.outcome import ExpertiseResult
from gazezoo.features._histograms import ROW
from gazezoo.features._read.account import listed
from gazezoo.models import InputError
from gazezoo.models.toolkit.checks import require_count
from gazezoo.plots._canvas import FONT_SIZE, FULL_WIDTH, Panels, finish, label, panels
from gazezoo.plots._colours import GREY, PALE, group_colour, readable
from gazezoo.plots._inputs import require_study
from gazezoo.plots._stimuli import Stimuli, backdrop, find_images
from gazezoo.plots._text import name_person, shorten

_CELLS, _SMOOTHING = 160, 0.02


class _Scene(NamedTuple):
    """Some fixations, with the `code` of their class, and the window that shows them."""

    fixations: pl.DataFrame
    extent: tuple[float, float, float, float]
    pixels: np.ndarray | None
    unit: str

    def panel_size(self, width: float) -> tuple[float, float]:
        left, right, bottom, top = self.extent
        return width, 0.85 + (width - 0.6) * float(np.clip((bottom - top) / (right - left), 0.25, 1.3))

    def set_up(self, ax: Axes, title: str, code: int) -> None:
        if self.pixels is not None:
            ax.imshow(self.pixels, extent=self.extent, zorder=0)
        ax.set(xlim=self.extent[:2], ylim=self.extent[2:], aspect="equal")
        ax.spines[:].set(visible=True, color=PALE)
        ax.locator_params(nbins=4)
        label(ax, f"x ({self.unit})", "y", title, readable(group_colour(code)))


def stimulus_names(study: ExpertiseResult) -> list[str]:
    table = study._scanpaths
    return table["stimulus"].drop_nulls().unique().sort().to_list() if "stimulus" in table else []


def _with_codes(study: ExpertiseResult) -> pl.DataFrame:
    table = study._cohort.numbered(study._scanpaths)
    kept = [
        name
        for name in ("participant", "trial", "stimulus", "x", "y", "duration_ms", "shift_amplitude")
        if name in table
    ]
    # Without durations, every fixation is drawn and weighed alike.
    alike = {} if "duration_ms" in table else {"duration_ms": pl.lit(250.0)}
    return table.select(*kept, ROW, **alike, code=pl.Series(study._cohort.labels).gather(table[ROW]))


def stimuli_to_show(study: ExpertiseResult, pictured: Collection[str]) -> list[str]:
    """Those with an image first, and then those seen by the most groups and people."""
    if not stimulus_names(study):
        return []
    groups = (
        _with_codes(study)
        .drop_nulls("stimulus")
        .group_by("stimulus", "code")
        .agg(n=pl.col("participant").n_unique())
    )
    seen = groups.group_by("stimulus").agg(pl.len(), least=pl.col("n").min(), total=pl.col("n").sum())
    order = ~pl.col("stimulus").is_in(list(pictured)), "len", "least", "total", "stimulus"
    return seen.sort(order, descending=[False, True, True, True, False])["stimulus"].to_list()


def scene_of(study: ExpertiseResult, stimulus: str | None, stimuli: Stimuli, unit: str) -> _Scene:
    fixations, names, unit = (
        _with_codes(study),
        stimulus_names(study),
        study._unit if unit == DATA_UNIT else unit,
    )
    if stimulus is not None:
        if (stimulus := str(stimulus)) not in names:
            choices = f"Choose from {listed(names, 10)}." if names else "The fixations name none."
            raise InputError(f"There is no stimulus {stimulus!r}. {choices}")
        fixations = fixations.filter(pl.col("stimulus") == stimulus)
    points = fixations.select("x", "y").to_numpy().astype(float)
    if (image := backdrop(find_images(stimuli, [stimulus]), stimulus, points)) is not None:
        pixels = image.pixels(0, 0, image.width, image.height, most=700)
        unit = "px" if unit == DATA_UNIT and image.width > 1 else unit
        return _Scene(fixations, (0, image.width, image.height, 0), pixels, unit)
    # A few stray fixations must not shrink the rest to a dot.
    low, high = np.quantile(points, [0.002, 0.998], axis=0)
    margin = 0.06 * (max(high - low) or 1)
    (left, top), (right, bottom) = low - margin, high + margin
    return _Scene(fixations, (left, right, bottom, top), None, unit)


def scanpaths(
    study: ExpertiseResult,
    stimulus: str | None = None,
    *,
    stimuli: Stimuli = None,
    num_observers: int = 3,
    unit: str = DATA_UNIT,
    ax: Panels = None,
) -> list[Axes]:
    """A row of panels for each group: some observers' first trial on one stimulus.

    A circle's area shows the fixation's duration, and a black ring marks the first.

    Args:
        stimulus: By default the one that most people of every group saw, among those with an image.
        stimuli: A folder of images named after the stimuli, or a mapping from stimulus to path or array.
        num_observers: The most in a row. They are spread evenly over the group, in order of name.
        unit: The name of the unit of x and y.
    """
    require_study(study, fixations=True)
    require_count("num_observers", num_observers)
    if stimulus is None:
        stimulus = next(iter(stimuli_to_show(study, find_images(stimuli, stimulus_names(study)))), None)
    scene, classes = scene_of(study, stimulus, stimuli, unit), study._cohort.classes
    groups = [
        scene.fixations.filter(code=code)["participant"].unique().sort() for code in range(len(classes))
    ]
    columns = min(num_observers, max(map(len, groups)))
    axes = panels(ax, columns * len(classes), scene.panel_size(FULL_WIDTH / max(columns, 2.5)), columns)
    for at, one in enumerate(axes):
        code, place = divmod(at, columns)
        people, colour = groups[code], group_colour(code)
        if place >= len(people):
            one.set_axis_off()
            if not place:
                one.text(0.5, 0.5, f"No {shorten(classes[code])} saw this stimulus", ha="center", color=GREY)
            continue
        person = people[place * len(people) // min(columns, len(people))]
        path = scene.fixations.filter(participant=person, code=code)
        path = path.filter(pl.col("trial").eq_missing(pl.col("trial").first())) if "trial" in path else path
        x, y, duration = path.select("x", "y", "duration_ms").to_numpy().astype(float).T
        breaks = np.flatnonzero(path["shift_amplitude"].is_null())
        one.plot(
            *(np.insert(v, breaks, np.nan) for v in (x, y)), color=readable(colour), linewidth=0.6, zorder=1
        )
        areas = (duration / 10).clip(2, 300) / (3 if len(x) > 400 else 1)
        style: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.4, "rasterized": len(x) > 300}
        one.scatter(x, y, areas, colour, alpha=0.85, zorder=2, **style)
        one.scatter(x[0], y[0], areas[0] + 20, facecolors="none", edgecolors="black", linewidths=1, zorder=3)
        scene.set_up(one, f"{shorten(classes[code], 16)}: {name_person(person, 16)}", code)
    return finish(axes)


def gaze_density(
    study: ExpertiseResult,
    stimulus: str | None = None,
    *,
    stimuli: Stimuli = None,
    unit: str = DATA_UNIT,
    ax: Panels = None,
) -> list[Axes]:
    """A panel for each group: where its looking time went, on one colour scale. Observers weigh the same.

    By default it pools all stimuli, or if there are images, shows the stimulus that `scanpaths` would. The
    smoothing is Gaussian, with a deviation of 2% of the longer side. The arguments are those of `scanpaths`.
    """
    require_study(study, fixations=True)
    if stimulus is None and (images := find_images(stimuli, stimulus_names(study))):
        stimulus = stimuli_to_show(study, images)[0]
    scene, classes = scene_of(study, stimulus, stimuli, unit), study._cohort.classes
    if scene.pixels is not None:  # In grey, so that all colour is the density's.
        scene = scene._replace(pixels=np.dstack([scene.pixels.mean(-1).astype(np.uint8)] * 3))
    left, right, bottom, top = scene.extent
    sides = np.array([bottom - top, right - left])
    shape = np.maximum(2, (sides / sides.max() * _CELLS).round().astype(int))
    weight = (pl.col("duration_ms") / pl.col("duration_ms").sum().over("participant")).fill_nan(0)
    maps, sizes = [], []
    for code in range(len(classes)):
        group = scene.fixations.filter(code=code).with_columns(weight=weight)
        y, x, weights = group.select("y", "x", "weight").to_numpy().astype(float).T
        time = np.histogram2d(y, x, shape.tolist(), [(top, bottom), (left, right)], weights=weights)[0]
        sizes.append(group["participant"].n_unique())
        maps.append(
            gaussian_filter(time, _SMOOTHING * _CELLS, mode="constant") * time.size / max(1, sizes[-1])
        )
    scale = ScalarMappable(Normalize(0, np.max(maps) or 1), colormaps["magma_r"])
    axes = panels(ax, len(classes), scene.panel_size(FULL_WIDTH / min(3, len(classes))))
    for code, (one, density, size) in enumerate(zip(axes, maps, sizes, strict=True)):
        colours = scale.to_rgba(density)
        colours[..., 3] = (np.asarray(scale.norm(density)) * 6).clip(0, 1) * (
            1 if scene.pixels is None else 0.7
        )
        one.imshow(colours, extent=scene.extent, interpolation="bilinear", zorder=1)
        scene.set_up(one, f"{shorten(classes[code], 20)} (n = {size})", code)
    bar = axes[-1].figure.colorbar(scale, cax=axes[-1].inset_axes((1.03, 0, 0.035, 1)))
    bar.set_label("Time, relative to even looking", fontsize=FONT_SIZE - 1)
    bar.ax.tick_params(labelsize=FONT_SIZE - 1)
    return finish(axes)
