"""Praat's backslash trigraphs for the letters of European languages."""

import re
import unicodedata

_ACCENTS = dict(
    zip("\"'`^~,<;:!", "\u0308\u0301\u0300\u0302\u0303\u0327\u030c\u0328\u030b\u0307", strict=True)
)
_LETTERS = {"ss": "ß", "ao": "å", "Ao": "Å", "uo": "ů", "Uo": "Ů", "ae": "æ", "Ae": "Æ", "oe": "œ", "Oe": "Œ"}
_LETTERS |= {"o/": "ø", "O/": "Ø", "l/": "ł", "L/": "Ł", "d-": "đ", "D-": "Đ", "!d": "¡", "?d": "¿"}


def _letter(trigraph: re.Match[str]) -> str:
    base, mark = trigraph[1][0], trigraph[1][1]
    composed = unicodedata.normalize("NFC", base + _ACCENTS.get(mark, mark))
    return _LETTERS.get(trigraph[1], composed if len(composed) == 1 else trigraph[0])


def without_trigraphs(label: str) -> str:
    r"""Any other, such as a phonetic symbol, stays as it is typed.

    Examples:
        >>> without_trigraphs(r"\e't\e' gro\ss \sw")
        'été groß \\sw'
    """
    return re.sub(r"\\(\S\S)", _letter, label)
