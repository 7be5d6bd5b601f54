"""Stimulus images: finding them, reading them, and placing them under gaze."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from PIL import Image, ImageOps

from gazezoo._console import warn
from gazezoo.features._read.account import listed
from gazezoo.models import InputError
from gazezoo.plots._colours import PALE

Stimuli = str | os.PathLike[str] | Mapping[str, Any] | None
"""A folder of images named after the stimuli, or a mapping from stimulus to path or array."""
_SUFFIXES = ".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp"


class Backdrop(NamedTuple):
    """An image with its top left corner at (0, 0), and its size in the units of x and y."""

    image: Image.Image
    width: float
    height: float

    def pixels(self, left: float, top: float, right: float, bottom: float, most: int) -> np.ndarray:
        """A window of it, white beyond the edges and faded, so that marks stand out."""
        across, down = self.image.width / self.width, self.image.height / self.height
        box = left * across, top * down, right * across, bottom * down
        sides = np.array([box[2] - box[0], box[3] - box[1]])
        size = np.maximum(1, np.round(sides * most / sides.max())).astype(int)
        # Shrinking first keeps fine detail, such as text, from turning into noise.
        factor = int(np.clip(sides.max() // most, 1, min(self.image.size)))
        window = self.image.reduce(factor).transform(
            tuple(size.tolist()),
            Image.Transform.EXTENT,
            [side / factor for side in box],
            Image.Resampling.BILINEAR,
            fillcolor="white",
        )
        return np.asarray(np.asarray(window) * 0.5 + 127.5, np.uint8)


def _stem(name: str) -> str:
    path = PureWindowsPath(name)  # It takes either slash.
    return path.stem if path.suffix.lower() in _SUFFIXES else path.name


def _in_folder(folder: Path, names: list[str]) -> dict[str, Any]:
    try:
        files = sorted(file for file in folder.iterdir() if file.suffix.lower() in _SUFFIXES)
    except OSError as error:
        raise InputError(
            f"The stimuli must be a folder of images, but {folder} is not: {error.strerror}."
        ) from error
    if not files:
        raise InputError(f"The folder of stimuli, {folder}, has no images ({', '.join(_SUFFIXES)}).")
    known: dict[tuple[int, str], list[Path]] = {}
    for file in files:
        for key in enumerate((file.name, file.stem, file.stem.casefold())):
            known.setdefault(key, []).append(file)
    found = {}
    for name in names:
        keys = enumerate((PureWindowsPath(name).name, _stem(name), _stem(name).casefold()))
        matches = next((known[key] for key in keys if key in known), [])
        if len(matches) > 1:
            listed = " and ".join(file.name for file in matches)
            raise InputError(f"The stimulus {name!r} could be {listed} in {folder}. Keep only one of them.")
        if matches:
            found[name] = matches[0]
    return found


def find_images(stimuli: Stimuli, names: Iterable[str | None]) -> dict[str, Any]:
    """The path or array of each of these stimuli that has one."""
    wanted = sorted({name for name in names if name is not None})
    if stimuli is None:
        return {}
    if isinstance(stimuli, Mapping):
        given = {str(name): image for name, image in stimuli.items()}
        return {name: given[name] for name in wanted if name in given}
    if not isinstance(stimuli, str | os.PathLike):
        raise InputError(
            "stimuli must be a folder of images, or a mapping from stimulus to path or array, "
            f"not {type(stimuli).__name__}."
        )
    return _in_folder(Path(stimuli), wanted)


def _from_array(name: str, source: Any) -> Image.Image:
    try:
        pixels = np.asarray(source)
    except ValueError:
        pixels = np.zeros(0)
    shaped = pixels.size and (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4)))
    if not shaped or pixels.dtype.kind not in "biuf" or not ((pixels >= 0) & (pixels <= 255)).all():
        raise InputError(
            f"The image of the stimulus {name!r} must be a path, or an array of shape (height, width), "
            "(height, width, 3) or (height, width, 4) with values from 0 to 1 or from 0 to 255."
        )
    are_shares = pixels.dtype.kind in "bf" and pixels.max() <= 1
    return Image.fromarray(np.round(pixels * (255.0 if are_shares else 1.0)).astype(np.uint8))


def read_image(name: str, source: Any) -> Image.Image:
    if isinstance(source, str | os.PathLike):
        try:
            with Image.open(source) as opened:
                image = ImageOps.exif_transpose(opened)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(
                f"The image of the stimulus {name!r}, {source}, cannot be read: {error}"
            ) from error
        if image.mode.startswith("I;16"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    else:
        image = source if isinstance(source, Image.Image) else _from_array(name, source)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def backdrop(images: Mapping[str, Any], name: str | None, gaze: Float[np.ndarray, "n 2"]) -> Backdrop | None:
    """Gaze is in the image's pixels, unless nearly all of it lies within the unit square."""
    if name is None or name not in images:
        return None
    image = read_image(name, images[name])
    in_shares = (np.abs(gaze - 0.5) <= 0.75).all(1).mean() > 0.9
    size = (1, 1) if in_shares else image.size
    if ((gaze >= 0) & (gaze <= size)).all(1).mean() < 0.5:
        warn(
            f"Most fixations on {name!r} lie outside its image of {image.width} by {image.height} pixels. "
            "Give images as the whole screen showed them, at the size in which x and y were recorded."
        )
    return Backdrop(image, *size)


def describe_missing(stimuli: Stimuli, names: Iterable[str | None]) -> str | None:
    wanted = sorted({name for name in names if name is not None})
    found = find_images(stimuli, wanted)
    if stimuli is not None and not wanted:
        return "The data name no stimulus, so the images are not used. Add a stimulus column."
    if stimuli is None or not (missing := [name for name in wanted if name not in found]):
        return None
    return (
        f"{len(missing)} of {len(wanted)} stimuli have no image ({listed(missing, 5)}), so gaze on them is "
        f"drawn on a blank ground. An image is named after its stimulus, as in {_stem(missing[0])}.png."
    )


def check_stimuli(stimuli: Stimuli, names: Iterable[str | None]) -> None:
    """Read every image that a report might draw, and warn of the stimuli that have none."""
    names = list(names)
    for name, source in find_images(stimuli, names).items():
        read_image(name, source)
    if message := describe_missing(stimuli, names):
        warn(message)


class Scene(NamedTuple):
    """A window on a stimulus: its left, right, bottom and top, and the image that fills it, if any does."""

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
