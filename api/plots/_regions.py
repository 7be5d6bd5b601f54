"""Regions on the stimulus, and the movement between them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, Polygon

from gazezoo._analyses.compare.comparison import GroupComparison
from gazezoo._analyses.strategies.strategies import Strategies
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import drawn, how_many
from gazezoo._phases.regions import ellipse, has_regions, moves_and_scanpaths, parts, places
from gazezoo.features._read.account import listed
from gazezoo.models import InputError
from gazezoo.plots._canvas import FONT_SIZE, FULL_WIDTH, Panels, finish, label, panels
from gazezoo.plots._colours import INK, ink_on, state_colour
from gazezoo.plots._inputs import only, require_fit
from gazezoo.plots._marks import Style, write
from gazezoo.plots._stimuli import Scene, Stimuli, backdrop, find_images
from gazezoo.plots._text import name_person, shorten

MOST_PEOPLE = 60
_MOST_DOTS, _MOST_ARROWS, _LEAST_SHARE = 3000, 12, 0.02


def _sets(fit: FitResult, fixations: pl.DataFrame, by: Any) -> dict[str, pl.DataFrame]:
    """The fixations of each panel, by its title."""
    if by is None:
        return {"Everyone": fixations}
    if isinstance(by, GroupComparison) and by.belongs_to(fit):
        name = pl.Series(by._of_trials).gather(fixations["sequence"])
    elif isinstance(by, Strategies):
        half = (pl.col("position") < 0).replace_strict([True], ["Low positions"], default="High positions")
        kind = half if by.summary["n_strategies"] == 1 else pl.format("Strategy {}", "strategy")
        people = fixations.join(by.people, on="participant", how="left", maintain_order="left")
        name = people.select(kind).to_series()
    elif by == "participant" if isinstance(by, str) else isinstance(by, Iterable):
        known = fixations["participant"].unique(maintain_order=True).to_list()
        wanted = known[:MOST_PEOPLE] if isinstance(by, str) else list(map(str, by))
        if not wanted or not set(wanted) <= set(known):
            raise InputError(f"Choose participants from {listed(known, 10)}, not {listed(wanted) or 'none'}.")
        return {one: fixations.filter(participant=one) for one in wanted}
    else:
        raise InputError(
            'by is "participant", a list of participants, or a comparison or the strategies of this fit.'
        )
    return {one: fixations.filter(name == one) for one in name.drop_nulls().unique().sort()}


def _arrows(ax: Axes, moves: np.ndarray, centres: dict[int, np.ndarray], size: float) -> None:
    shares = moves / max(moves.sum(), 1)
    for at in np.argsort(-shares, None, kind="stable")[:_MOST_ARROWS]:
        source, target = (number + 1 for number in divmod(int(at), len(moves)))
        if (share := shares.flat[at]) >= _LEAST_SHARE and {source, target} <= centres.keys():
            style: Style = {"arrowstyle": "-|>", "connectionstyle": "arc3,rad=0.2", "color": INK}
            style |= {"shrinkA": 6 * size, "shrinkB": 7 * size, "mutation_scale": 9 * size, "zorder": 4}
            ends = tuple(centres[source]), tuple(centres[target])
            ax.add_patch(FancyArrowPatch(*ends, linewidth=size * (0.3 + 10 * min(share, 0.35)), **style))


def _draw(ax: Axes, fit: FitResult, fixations: pl.DataFrame, title: str, is_small: bool) -> None:
    num_states, rows = how_many(fit, "state"), fixations["row"].to_numpy()
    dots, size = fixations.gather_every(len(fixations) // _MOST_DOTS + 1), 0.7 if is_small else 1.0
    centres: dict[int, np.ndarray] = {}
    colours = np.array([state_colour(number + 1) for number in range(num_states)])[dots["state"] - 1]
    ax.scatter(dots["x"], dots["y"], 4 * size, colours, alpha=0.4, linewidths=0, rasterized=True)
    for (state, _), points in parts(fixations).items():
        colour = state_colour(state)
        ax.add_patch(Polygon(ellipse(points, 48), fc=(colour, 0.1), ec=colour, linewidth=1.4 * size))
        centres.setdefault(state, centre := points.mean(0))
        mark = {"boxstyle": "circle,pad=0.2", "facecolor": colour, "edgecolor": "white", "linewidth": 0.6}
        style: Style = {"size": FONT_SIZE * size, "bbox": mark, "zorder": 5, "clip_on": True}
        write(ax, centre[0], centre[1], state, ink_on(colour), **style)
    states = [own[rows] for own in drawn(fit, "state")]
    moves, paths = moves_and_scanpaths(states, fixations["sequence"].to_numpy().astype(int), num_states)
    _arrows(ax, moves, centres, size)
    lines = [f"{' → '.join(map(str, way))}{'' if way[1:] else ' only'}: {share:.0%}" for way, share in paths]
    if (people := fixations["participant"].n_unique()) > 1:
        title += f" ({people:,} participants)"
    label(ax, ",   ".join(lines[: 1 if is_small else 3]), title=title)


def regions(
    fit: FitResult,
    by: str | Sequence[str] | GroupComparison | Strategies | None = None,
    *,
    stimuli: Stimuli = None,
    stimulus: str | None = None,
    ax: Panels = None,
) -> list[Axes]:
    """The states of a fit to x and y as ellipses of two standard deviations, over each panel's fixations.

    An arrow's width is its share of the moves between regions. Under a panel stand the commonest scanpaths,
    up to the third visit, with their shares of its trials.

    Args:
        by: A panel for each "participant" (the first 60), for each of a list of them, or for each group of a
            result of `compare_groups` or `find_strategies`. By default there is one for everyone.
        stimuli: A folder of images named after the stimuli, or a mapping from stimulus to path or array.
        stimulus: Draw only its trials. By default all trials are drawn, over the commonest one's image.
    """
    require_fit(fit, gaze=True)
    if not has_regions(fit):
        raise InputError('This figure shows regions, which need a fit with features=["x", "y"].')
    fixations = only(places(fit), "stimulus", stimulus)
    shown = fixations.group_by("stimulus").len().sort("len", "stimulus", descending=[True, False])["stimulus"]
    images, points = find_images(stimuli, shown), fixations.select("x", "y").to_numpy()
    image = backdrop(images, next((name for name in shown if name in images), None), points)
    scene = Scene.around(points, image, margin=0.08)

    if not (sets := _sets(fit, fixations, by)):
        raise InputError("Nobody in these groups saw that stimulus.")
    entitle = name_person if isinstance(by, Iterable) else shorten
    columns = len(sets) if len(sets) <= 3 else 2 if len(sets) == 4 else 3 if len(sets) <= 6 else 5
    width = FULL_WIDTH / max(columns, 2)
    axes = panels(ax, len(sets), scene.panel_size(width, frame=(0.3, 0.6)), columns)
    scene.set_up(axes, int(110 * width))
    for one, (title, own) in zip(axes, sets.items(), strict=True):
        _draw(one, fit, own, entitle(title, 20), is_small=columns > 3)
        if len(sets) > 1:
            one.set(xticks=[], yticks=[])
    return finish(axes)
