"""Where each eye state looks."""

import numpy as np
from matplotlib.axes import Axes

from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import how_many
from gazezoo._fit.tables import row_shares
from gazezoo._phases import categories
from gazezoo.models import InputError
from gazezoo.plots._canvas import FULL_WIDTH, finish, label, panel
from gazezoo.plots._colours import readable, shades, state_colour
from gazezoo.plots._inputs import require_fit
from gazezoo.plots._matrix import colour_ticks, draw_matrix
from gazezoo.plots._text import shorten, width

_MOST_AREAS = 30


def state_areas(fit: FitResult, *, ax: Axes | None = None) -> Axes:
    """The percentage of each state's steps in each area of interest. The 30 most visited are shown."""
    require_fit(fit, gaze=True)
    if not (names := categories.category_names(fit)):
        raise InputError("This figure shows areas of interest, and the fit had none.")
    counts = np.zeros((how_many(fit, "state"), len(names)))
    for state, area, steps in categories.state_areas(fit).select("state", "area", "n_steps").iter_rows():
        counts[state - 1, names.index(area)] = steps
    shown = np.sort(np.argsort(-counts.sum(0), kind="stable")[:_MOST_AREAS])
    shares, columns = (
        row_shares(counts)[:, shown],
        [shorten(names[at], 18) for at in shown],
    )
    upright = max(map(width, columns)) > 7 or len(columns) > 14
    ax = panel(ax, (min(FULL_WIDTH, max(3.6, 1 + 0.6 * len(shown))), 1 + 0.8 * upright + 0.35 * len(shares)))

    def write(row: int, column: int) -> str:
        return f"{100 * shares[row, column]:.0f}" if shares[row, column] >= 0.005 else ""

    numbers = range(1, len(shares) + 1)
    draw_matrix(ax, shares, [str(number) for number in numbers], columns, shades("#3d4852"), write)
    colour_ticks(ax, [readable(state_colour(number)) for number in numbers])
    ax.tick_params("x", labelrotation=90 * upright)
    label(ax, "Area (% of the state's steps)", "State")
    return finish(ax)
