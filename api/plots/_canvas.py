"""The axes that a figure is drawn on: the caller's, or new ones."""

import math
from collections.abc import Collection, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from gazezoo.models import InputError
from gazezoo.plots._text import show_as_typed, width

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


def label(ax: Axes, x: str = "", y: str = "", title: str = "", colour: str | None = None) -> None:
    ax.set_xlabel(x, fontsize=FONT_SIZE)
    ax.set_ylabel(y, fontsize=FONT_SIZE)
    if title:
        ax.set_title(title, loc="left", fontsize=FONT_SIZE + 1, fontweight="bold", color=colour or "black")


def beside(ax: Axes, y: float, text: str, points: float = 8, colour: str = "black") -> None:
    """Write to the right of the axes, at a distance that does not change with their width."""
    place: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
    ax.annotate(text, (1, y), (points, 0), va="center", fontsize=FONT_SIZE, color=colour, **place)


def legend(ax: Axes, entries: Sequence[tuple[str, Artist]], above: bool = False, **options: Any) -> None:
    """Above the axes, it has as many columns as fit their width, unless `ncols` is given."""
    if above:
        column = 0.4 + LETTER_INCHES * max(width(name) for name, _ in entries)
        columns = max(1, int(1.15 * ax.bbox.width / ax.figure.dpi / column))
        place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
        options = place | {"ncols": columns} | options
    handles = [handle for _, handle in entries]
    options = {
        "frameon": False,
        "fontsize": FONT_SIZE - 0.5,
        "handlelength": 1.3,
        "columnspacing": 1.2,
    } | options
    made = ax.legend(handles, ["-"] * len(handles), **options)
    # Given to `legend` itself, a name that begins with an underscore may be dropped.
    for text, (name, _) in zip(made.get_texts(), entries, strict=True):
        text.set_text(name)


def number(value: float) -> str:
    """Three significant figures, or all of the whole part."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def plain_numbers(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def log_ticks(axis: Axis) -> None:
    """Round numbers along a logarithmic axis whose limits are set."""
    low, high = axis.get_view_interval()
    decades = math.log10(high / low)
    axis.set_major_locator(LogLocator(subs=(1,) if decades > 2.6 else (1, 3) if decades > 1.8 else (1, 2, 5)))
    axis.set_minor_locator(LogLocator(subs=()))
    plain_numbers(axis)


def percent(axis: Axis) -> None:
    axis.set_major_formatter(PercentFormatter(1, decimals=0))


def finish(drawn: _Drawn) -> _Drawn:
    """Every figure ends here, so that no text of the user's is read as mathematics."""
    axes = drawn if isinstance(drawn, list) else [drawn]
    show_as_typed([text for ax in axes for text in ax.findobj(Text)], find_fonts=not IN_PAGE.get())
    return drawn
