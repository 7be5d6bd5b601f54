"""What many figures draw alike: text, legends and shaded matrices."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, to_hex
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gazezoo.plots._canvas import FONT_SIZE, LETTER_INCHES
from gazezoo.plots._colours import ink_on, shades
from gazezoo.plots._text import width
from gazezoo.plots._ticks import Names, name_ticks

Style = dict[str, Any]
"""Properties of an artist."""


def write(ax: Axes, x: float, y: float, text: object, colour: str = "black", **style: Any) -> None:
    """Write text, by default centred on its place."""
    ax.text(x, y, str(text), **{"ha": "center", "va": "center", "size": FONT_SIZE, "color": colour, **style})


def beside(ax: Axes, y: float, text: str, points: float = 8, colour: str = "black") -> None:
    """Write to the right of the axes, at a distance that does not change with their width."""
    place: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
    ax.annotate(text, (1, y), (points, 0), va="center", fontsize=FONT_SIZE, color=colour, **place)


def legend(ax: Axes, entries: Sequence[tuple[str, str | Style]], **options: Any) -> None:
    """Name each patch's colour or line's style: without `loc` above the axes, in the columns that fit."""
    if "loc" not in options:
        column = 0.4 + LETTER_INCHES * max(width(name) for name, _ in entries)
        options.setdefault("ncols", max(1, int(1.15 * ax.bbox.width / ax.figure.dpi / column)))
        options |= {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
    handles = [Patch(color=key) if isinstance(key, str) else Line2D([], [], **key) for _, key in entries]
    usual: Style = {"frameon": False, "fontsize": FONT_SIZE - 0.5, "handlelength": 1.3, "columnspacing": 1.2}
    made = ax.legend(handles, ["-"] * len(handles), **usual | options)
    # Given to `legend` itself, a name that begins with an underscore may be dropped.
    for text, (name, _) in zip(made.get_texts(), entries, strict=True):
        text.set_text(name)


def draw_matrix(
    ax: Axes,
    values: Float[np.ndarray, "rows columns"],
    texts: Iterable[str],
    names: tuple[Names, Names],
    colours: Colormap | None = None,
    limits: tuple[float, float] = (0, 1),
    size: float = FONT_SIZE,
) -> None:
    """Shade each cell and write its text, row by row, unless it is NaN. Rows' `names` come first."""
    (low, high), colours = limits, colours or shades()
    down, across = (np.arange(count + 1) - 0.5 for count in values.shape)
    ax.pcolormesh(across, down, values, cmap=colours, vmin=low, vmax=high, edgecolors="white", linewidth=0.8)
    for ((row, column), value), text in zip(np.ndenumerate(values), texts, strict=True):
        if text and np.isfinite(value):
            ink = ink_on(to_hex(colours((value - low) / (high - low))))
            write(ax, column, row, text, ink, size=size, in_layout=False)
    name_ticks(ax.yaxis, names[0])
    name_ticks(ax.xaxis, names[1])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
