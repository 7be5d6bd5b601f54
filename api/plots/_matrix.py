"""A matrix as shaded cells with their values written in."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, to_hex

from gazezoo.plots._canvas import FONT_SIZE
from gazezoo.plots._colours import ink_on


def draw_matrix(
    ax: Axes,
    values: Float[np.ndarray, "rows columns"],
    rows: Sequence[str],
    columns: Sequence[str],
    colours: Colormap,
    write: Callable[[int, int], str],
    limits: tuple[float, float] = (0, 1),
    font_size: float = FONT_SIZE,
) -> None:
    """Cells are centred on whole numbers, with row 0 on top. NaN stays blank."""
    low, high = limits
    across, down = np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5
    cells = np.ma.masked_invalid(values)
    ax.pcolormesh(across, down, cells, cmap=colours, vmin=low, vmax=high, edgecolors="white", linewidth=0.8)
    for row, column in np.argwhere(np.isfinite(values)).tolist():
        if text := write(row, column):
            ink = ink_on(to_hex(colours((values[row, column] - low) / (high - low))))
            ax.text(
                column, row, text, ha="center", va="center", fontsize=font_size, color=ink, in_layout=False
            )
    ax.set_xticks(range(len(columns)), columns)
    ax.set_yticks(range(len(rows)), rows)
    ax.set_ylim(down[-1], down[0])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def colour_ticks(ax: Axes, rows: Sequence[str], columns: Sequence[str] = ()) -> None:
    """Write the first tick labels of each axis in these colours."""
    for texts, colours in ((ax.get_yticklabels(), rows), (ax.get_xticklabels(), columns)):
        for text, colour in zip(texts, colours, strict=False):
            text.set(color=colour, fontweight="bold")
