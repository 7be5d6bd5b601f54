"""The axes that a figure is drawn on: the caller's, or new ones."""

import math
from collections.abc import Collection, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from gazezoo.models import InputError
from gazezoo.plots._colours import readable
from gazezoo.plots._text import show_as_typed

Panels = Axes | Sequence[Axes] | np.ndarray | None
"""As many axes as a figure has panels, or one whose place they share."""
FULL_WIDTH = 10.0
FONT_SIZE = 9.0
LETTER_INCHES = 0.6 * FONT_SIZE / 72
IN_PAGE: ContextVar[bool] = ContextVar("in_page", default=False)
"""Set while a report draws. Its figures stay out of pyplot, and the browser finds their fonts."""
_Drawn = TypeVar("_Drawn", Axes, list[Axes])


def _new_figure(size: tuple[float, float]) -> Figure:
    if IN_PAGE.get():
        return Figure(size, layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def _plain(ax: Axes) -> Axes:
    ax.tick_params(labelsize=FONT_SIZE - 0.5, length=3)
    if ax.name != "polar":
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def panel(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"This figure has one panel, so ax must be one Axes, not {type(ax).__name__}.")
    return _plain(_new_figure(size).add_subplot() if ax is None else ax)


def _vacate(ax: Axes) -> tuple[Any, Any]:
    figure, place = ax.figure, ax.get_subplotspec()
    if place is None:
        raise InputError("This figure must replace the axes that it is given, so make them with subplots.")
    ax.remove()
    return figure, place


def panels(
    ax: Panels, count: int, size: tuple[float, float], columns: int = 3, polar: Collection[int] = ()
) -> list[Axes]:
    """`size` is that of one panel. Axes at the places in `polar` are replaced by polar ones."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    if ax is None:
        figure = _new_figure((size[0] * columns, size[1] * rows))
        grid = figure.add_gridspec(rows, columns)
    elif isinstance(ax, Axes) and count > 1:
        figure, place = _vacate(ax)
        grid = place.subgridspec(rows, columns)
    else:
        given = np.array(ax, dtype=object).ravel().tolist()
        if len(given) != count or not all(isinstance(one, Axes) for one in given):
            raise InputError(
                f"This figure has {count} panels. Give ax that many Axes, or one for them to share."
            )
        for at in polar:
            if given[at].name != "polar":
                figure, place = _vacate(given[at])
                given[at] = figure.add_subplot(place, polar=True)
        return [_plain(one) for one in given]
    return [_plain(figure.add_subplot(grid[at], polar=at in polar)) for at in range(count)]


def label(ax: Axes, x: str = "", y: str = "", title: str = "", colour: str = "black") -> None:
    ax.set_xlabel(x, fontsize=FONT_SIZE)
    ax.set_ylabel(y, fontsize=FONT_SIZE)
    if title:
        ax.set_title(title, loc="left", fontsize=FONT_SIZE + 1, fontweight="bold", color=readable(colour))


def finish(drawn: _Drawn) -> _Drawn:
    """Every figure ends here, so that no text of the user's is read as mathematics."""
    axes = drawn if isinstance(drawn, list) else [drawn]
    show_as_typed([text for ax in axes for text in ax.findobj(Text)], find_fonts=not IN_PAGE.get())
    return drawn
