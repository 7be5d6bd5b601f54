"""Users' words and identifiers, drawn as they were typed."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from functools import cache
from types import MappingProxyType

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from gazezoo._console import warn

_LAST_RESORT = "Last Resort"
"""Matplotlib's font of placeholder boxes, which claims every character."""
NUMBERS: ContextVar[Mapping[str, str]] = ContextVar("numbers", default=MappingProxyType({}))
"""While a report draws, the number that stands for each participant."""
CONCEAL: ContextVar[Callable[[str], str]] = ContextVar("conceal", default=str)
"""While a report draws, what takes their names out of any other text."""


@cache
def _characters(path: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(path).get_charmap())
    except (OSError, RuntimeError):  # Listed, but since removed or unreadable.
        return frozenset()


def _families_for(missing: set[int]) -> tuple[list[str], set[int]]:
    """Installed families that have these characters, and the characters that none has."""
    fonts = [font for font in font_manager.fontManager.ttflist if font.style == "normal"]
    fonts.sort(key=lambda f: (f.name.startswith(_LAST_RESORT), "Sans" not in f.name, f.weight != 400, f.name))
    families: list[str] = []
    for font in fonts:
        if not missing:
            break
        if font.name.startswith(_LAST_RESORT):
            return [*families, font.name], missing
        if found := missing & _characters(font.fname):
            families, missing = [*families, font.name], missing - found
    return families, missing


def show_as_typed(texts: Iterable[Text], find_fonts: bool) -> None:
    lacking: set[int] = set()
    for text in texts:
        text.set_parse_math(False)
        text.set_usetex(False)
        if find_fonts and not text.get_text().isascii():
            own = _characters(font_manager.findfont(text.get_fontproperties()))
            families, missing = _families_for(set(map(ord, text.get_text().replace("\n", ""))) - own)
            text.set_fontfamily([*text.get_fontfamily(), *families])
            lacking |= missing
    if lacking:
        some = "".join(map(chr, sorted(lacking)[:10]))
        warn(
            f"Matplotlib knows no font with the characters {some}, so it draws boxes. Install one, such as "
            "Noto Sans for that script, and delete the font list in matplotlib.get_cachedir(). The report "
            "is not affected."
        )


def width(text: str) -> int:
    """In Latin letters. An East Asian character is as wide as two."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text)


def name_person(participant: str, most: int) -> str:
    """Return what a figure calls a participant: their name, or in a report their number."""
    return NUMBERS.get().get(participant) or shorten(participant, most)


def shorten(text: str, most: int = 28) -> str:
    """Cut the middle out of a name that would squeeze the figure."""
    if width(text := CONCEAL.get()(text)) <= most:
        return text
    half = max(2, most * len(text) // width(text) // 2)
    return f"{text[:half]}…{text[1 - half :]}"


def first_words(words: Iterable[str], room: int) -> str:
    """As many whole words as fit, and at least one."""
    line = ""
    for word in words:
        longer = f"{line}, {word}" if line else shorten(word, min(room, 40))
        if line and width(longer) > room:
            break
        line = longer
    return line
