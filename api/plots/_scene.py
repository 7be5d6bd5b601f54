"""A window on a stimulus, for every figure that draws gaze where it fell."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes

from gazezoo.plots._colours import PALE
from gazezoo.plots._stimuli import Backdrop


class Scene(NamedTuple):
    """The window's left, right, bottom and top, and the image that fills it, if there is one."""

    extent: tuple[float, float, float, float]
    image: Backdrop | None

    @classmethod
    def around(cls, points: Float[np.ndarray, "n 2"], image: Backdrop | None, margin: float = 0.06) -> Self:
        """Return the window on the whole image, or else on all but a few stray points."""
        low, high = np.quantile(points, [0.002, 0.998], axis=0)
        margin *= max(high - low) or 1
        (left, top), (right, bottom) = ((0, 0), image[1:]) if image else (low - margin, high + margin)
        return cls((left, right, bottom, top), image)

    @property
    def sides(self) -> Float[np.ndarray, "2"]:
        """Its height and width."""
        left, right, bottom, top = self.extent
        return np.array([bottom - top, right - left], float)

    def panel_size(self, width: float, frame: tuple[float, float] = (0.6, 0.85)) -> tuple[float, float]:
        """Return the size of a panel that shows it, and whose labels take the width and height in `frame`."""
        return width, frame[1] + (width - frame[0]) * float(np.clip(np.divide(*self.sides), 0.25, 1.3))

    def set_up(self, axes: list[Axes], most_pixels: int = 700, grey: bool = False) -> None:
        """Make these axes show it."""
        pixels = self.image.pixels(0, 0, *self.image[1:], most_pixels) if self.image else None
        if pixels is not None and grey:
            pixels = np.dstack([pixels.mean(-1).astype(np.uint8)] * 3)
        for ax in axes:
            if pixels is not None:
                ax.imshow(pixels, extent=self.extent, zorder=0)
            ax.set(xlim=self.extent[:2], ylim=self.extent[2:], aspect="equal")
            ax.spines[:].set(visible=True, color=PALE)
            ax.locator_params(nbins=4)
