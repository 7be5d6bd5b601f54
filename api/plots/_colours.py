"""One colour for each phase, state, group and chain, from palettes made for colour-blind readers."""

from matplotlib.colors import Colormap, LinearSegmentedColormap, to_hex, to_rgb

INK, GREY, PALE, ALERT = "#222222", "#767676", "#dddddd", "#b3400b"
SLATE, STEEL = "#3d4852", "#aab4be"

_OKABE_ITO = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000"
# Paul Tol's muted and bright schemes.
_MUTED = "#332288", "#cc6677", "#88ccee", "#ddcc77", "#117733", "#882255", "#44aa99", "#999933", "#aa4499"
_BRIGHT = "#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#bbbbbb"


def mix(colour: str, other: str, share: float) -> str:
    red, green, blue = (a + share * (b - a) for a, b in zip(to_rgb(colour), to_rgb(other), strict=True))
    return to_hex((red, green, blue))


def _nth(palette: tuple[str, ...], number: int) -> str:
    """Numbers start at 1. Beyond the palette its colours return, paler each time."""
    lap, place = divmod(int(number) - 1, len(palette))
    return mix(palette[place], "white", 1 - 0.5**lap)


def phase_colour(number: int) -> str:
    return _nth(_OKABE_ITO, number)


def state_colour(number: int) -> str:
    return _nth(_MUTED, number)


def label_colour(kind: str, number: int) -> str:
    return phase_colour(number) if kind == "phase" else state_colour(number)


def chain_colour(number: int) -> str:
    return _nth(_BRIGHT, number)


def group_colour(place: int) -> str:
    """By a class's place among the sorted classes, from 0."""
    return _nth(_OKABE_ITO, place + 1)


def marker_of(place: int) -> str:
    """Return the marker of a class or a chain, by its place from 0."""
    return "os^Dv<>p"[place % 8]


def dashes_of(place: int) -> str:
    """Return the style of a class's line, by its place from 0."""
    return ("-", "--", "-.", ":")[place % 4]


def lightness(colour: str) -> float:
    red, green, blue = to_rgb(colour)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def readable(colour: str) -> str:
    """The same hue, dark enough for text on white."""
    return mix(colour, "black", 1 - 0.42 / max(0.42, lightness(colour)))


def ink_on(colour: str) -> str:
    return INK if lightness(colour) > 0.55 else "white"


def shades(colour: str = SLATE) -> Colormap:
    return LinearSegmentedColormap.from_list(colour, ["#f7f7f7", colour])
