"""What sets the eye states apart: their saccades and durations, or the areas that they look at."""

import numpy as np
from matplotlib.axes import Axes

from gazezoo._expertise.differences import DATA_UNIT
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import how_many
from gazezoo._fit.tables import row_shares
from gazezoo._phases import categories
from gazezoo._phases.state_names import describe_states, thresholds
from gazezoo.models import InputError
from gazezoo.plots._canvas import FONT_SIZE, FULL_WIDTH, finish, label, panel
from gazezoo.plots._colours import GREY, ink_on, state_colour
from gazezoo.plots._inputs import require_fit
from gazezoo.plots._marks import Style, draw_matrix, write
from gazezoo.plots._text import shorten, width
from gazezoo.plots._ticks import log_ticks, numbered

_MOST_AREAS = 30


def _mark_sizes(ax: Axes, small: float, large: float) -> None:
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    ax.set(xlim=(min(left, small / 1.8), max(right, large * 1.8)), ylim=(bottom, top * 1.08))
    for name, limit, side in (("small ", small, "right"), (" large", large, "left")):
        ax.axvline(limit, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
        write(ax, limit, 0.96, name, GREY, ha=side, style="italic", transform=ax.get_xaxis_transform())
    log_ticks(ax.xaxis)
    log_ticks(ax.yaxis)


def state_profiles(fit: FitResult, *, unit: str = DATA_UNIT, ax: Axes | None = None) -> Axes:
    """Each state's median saccade amplitude and fixation duration, with their quartiles.

    A fit to bare arrays or to positions shows its first two features. `unit` names that of x and y.
    """
    require_fit(fit, gaze=True)
    states, limits, features = describe_states(fit), thresholds(fit), fit._tables.features
    ax, limits = panel(ax, (5.0, 3.8)), limits if "duration_ms" in fit._tables.steps else None
    if limits is not None:
        x, y, names = "amplitude", "duration", (f"Saccade amplitude ({unit})", "Fixation duration (ms)")
    else:
        x, y, names = "feature_0", "feature_1", (features[0], (*features, "State")[1])
    measures = [
        states.select(name + "_low", name, name + "_high").to_numpy().astype(float)
        if name in states
        else np.tile(states.select("state").to_numpy(), 3)
        for name in (x, y)
    ]
    if limits and min(limits) > 0:
        ax.set(xscale="log", yscale="log")
        measures = [measures[0].clip(min=limits[0] / 100), measures[1].clip(min=1)]
    for state, share, across, up in zip(states["state"], states["share"], *measures, strict=True):
        if np.isfinite(across).all():
            colour = state_colour(state)
            ax.plot(across[::2], [up[1]] * 2, [across[1]] * 2, up[::2], color=colour, linewidth=1.2)
            ax.scatter(across[1], up[1], 150 + 500 * share, colour, edgecolors="white", zorder=3 + state)
            centre: Style = {"va": "center_baseline", "size": FONT_SIZE - 1, "zorder": 3.5 + state}
            write(ax, across[1], up[1], state, ink_on(colour), **centre)
    ax.margins(0.08)
    if limits and min(limits) > 0:
        _mark_sizes(ax, *limits)
    elif y not in states:
        ax.set_yticks(states["state"].to_list())
    label(ax, *names)
    return finish(ax)


def state_areas(fit: FitResult, *, ax: Axes | None = None) -> Axes:
    """The percentage of each state's steps in each area of interest. The 30 most visited are shown."""
    require_fit(fit, gaze=True)
    if not (names := categories.category_names(fit)):
        raise InputError("This figure shows areas of interest, and the fit had none.")
    counts = np.zeros((how_many(fit, "state"), len(names)))
    for state, area, steps in categories.state_areas(fit).select("state", "area", "n_steps").iter_rows():
        counts[state - 1, names.index(area)] = steps
    shown = np.sort(np.argsort(-counts.sum(0), kind="stable")[:_MOST_AREAS])
    shares, columns = row_shares(counts)[:, shown], [shorten(names[at], 18) for at in shown]
    upright = max(map(width, columns)) > 7 or len(columns) > 14
    ax = panel(ax, (min(FULL_WIDTH, max(3.6, 1 + 0.6 * len(shown))), 1 + 0.8 * upright + 0.35 * len(shares)))
    texts = (f"{100 * share:.0f}" if share >= 0.005 else "" for share in shares.flat)
    draw_matrix(ax, shares, texts, (numbered("state", len(shares)), columns))
    ax.tick_params("x", labelrotation=90 * upright)
    label(ax, "Area (% of the state's steps)", "State")
    return finish(ax)
