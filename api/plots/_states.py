"""What sets the eye states apart."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gazezoo._expertise.differences import DATA_UNIT
from gazezoo._fit.result import FitResult
from gazezoo._phases.state_names import describe_states, thresholds
from gazezoo.plots._canvas import FONT_SIZE, finish, label, log_ticks, panel
from gazezoo.plots._colours import GREY, ink_on, state_colour
from gazezoo.plots._inputs import require_fit


def _mark_sizes(ax: Axes, small: float, large: float) -> None:
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    ax.set(xlim=(min(left, small / 1.8), max(right, large * 1.8)), ylim=(bottom, top * 1.08))
    for name, limit, side in (("small ", small, "right"), (" large", large, "left")):
        ax.axvline(limit, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
        place: dict[str, Any] = {"ha": side, "va": "center", "transform": ax.get_xaxis_transform()}
        ax.text(limit, 0.96, name, fontsize=FONT_SIZE, style="italic", color=GREY, **place)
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
    logarithmic = limits is not None and min(limits) > 0
    if limits is not None and logarithmic:
        ax.set(xscale="log", yscale="log")
        measures = [measures[0].clip(min=limits[0] / 100), measures[1].clip(min=1)]
    for state, share, across, up in zip(states["state"], states["share"], *measures, strict=True):
        if np.isfinite(across).all():
            colour = state_colour(state)
            ax.plot(across[::2], [up[1]] * 2, [across[1]] * 2, up[::2], color=colour, linewidth=1.2)
            ax.scatter(across[1], up[1], 150 + 500 * share, colour, edgecolors="white", zorder=3 + state)
            centre: dict[str, Any] = {"ha": "center", "va": "center_baseline", "zorder": 3.5 + state}
            ax.text(across[1], up[1], str(state), color=ink_on(colour), fontsize=FONT_SIZE - 1, **centre)
    ax.margins(0.08)
    if limits is not None and logarithmic:
        _mark_sizes(ax, *limits)
    elif y not in states:
        ax.set_yticks(states["state"].to_list())
    label(ax, *names)
    return finish(ax)
