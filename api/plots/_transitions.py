"""Transition matrices of phases and of eye states."""

import numpy as np
from matplotlib.axes import Axes

from gazezoo._fit import summaries
from gazezoo._fit.kinds import pooled_kinds
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import Chains, how_many
from gazezoo._fit.tables import row_shares
from gazezoo.models.toolkit.checks import require_choice
from gazezoo.plots._canvas import FONT_SIZE, FULL_WIDTH, Panels, finish, label, panel, panels
from gazezoo.plots._colours import phase_colour, readable, shades, state_colour
from gazezoo.plots._inputs import require_fit
from gazezoo.plots._matrix import colour_ticks, draw_matrix

_FEWEST_TRANSITIONS = 5


def _share(value: float) -> str:
    if 0 < value < 0.0005 or 0.9995 <= value < 1:
        return "<0.1%" if value < 0.5 else ">99.9%"
    return f"{value:.0%}" if value in (0, 1) else f"{value:.1%}"


def phase_transitions(fit: FitResult, *, chains: Chains = None, ax: Axes | None = None) -> Axes:
    """Which phase a trial starts in, and which follows each phase from one step to the next.

    Args:
        chains: The chains, from 1, whose aligned draws are averaged. By default, those of the tables.
    """
    require_fit(fit)
    shares = row_shares(summaries.transitions(fit, "phase", chains).sum(0))
    numbers = range(1, shares.shape[1] + 1)
    ax = panel(ax, (max(3.6, 1 + 0.6 * len(numbers)), max(3.0, 1 + 0.35 * len(numbers))))
    names, colours = [str(n) for n in numbers], [readable(phase_colour(n)) for n in numbers]
    draw_matrix(ax, shares, ["start", *names], names, shades("#3d4852"), lambda r, c: _share(shares[r, c]))
    colour_ticks(ax, ["black", *colours], colours)
    label(ax, "To phase", "From phase")
    return finish(ax)


def state_transitions(
    fit: FitResult, *, of: str = "state", chains: Chains = None, ax: Panels = None
) -> list[Axes]:
    """A panel for each phase: the percentage of steps that go from each eye state to each other.

    They are those of `fit.transitions`, but a row with fewer than five transitions is blank. `chains` is as
    in `phase_transitions`, and `of` may name another stream's states, such as "left_state".
    """
    require_fit(fit, gaze=of == "state")
    require_choice("label to show", of, pooled_kinds(fit.model))
    counts, size = summaries.transitions(fit, of, chains)[:, 1:], how_many(fit, of)
    counts = counts.sum(0, keepdims=True) if fit.summary.get("phases_found") is False else counts
    shares = row_shares(np.where(counts.sum(-1, keepdims=True) >= _FEWEST_TRANSITIONS, counts, 0))
    names, side = [str(n) for n in range(1, size + 1)], min(FULL_WIDTH, max(3.1, 1 + 0.27 * size))
    axes = panels(ax, len(counts), (side, side - 0.1), int(FULL_WIDTH // side))
    colours = [readable(state_colour(n)) for n in range(1, size + 1)]
    for phase, (one, matrix) in enumerate(zip(axes, shares, strict=True), 1):

        def write(row: int, column: int, matrix: np.ndarray = matrix) -> str:
            return f"{100 * matrix[row, column]:.0f}" if size <= 6 or matrix[row, column] >= 0.005 else ""

        small = FONT_SIZE - (size > 6) * 1.5
        draw_matrix(one, matrix, names, names, shades(phase_colour(phase)), write, font_size=small)
        colour_ticks(one, colours, colours)
        title = f"Phase {phase}" if len(axes) > 1 else ""
        label(one, "To state (% of the row)", "From state", title, readable(phase_colour(phase)))
    return finish(axes)
