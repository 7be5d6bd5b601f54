"""Which encoding some bytes are in."""

import codecs
import re

import chardet

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CODE_PAGES = [*(f"cp125{n}" for n in range(8)), "cp932", "gb18030", "cp949", "big5hkscs"]
# A table's few accented names say little, and the Western page is the commonest.
_PRIOR = {"Windows-1252": 3}


def detect_encoding(data: bytes) -> str:
    """Unicode, or one of the code pages in which Windows saves text."""
    found = chardet.detect_all(data, ignore_threshold=True, include_encodings=_UNICODE + _CODE_PAGES)
    best = max(found, key=lambda one: one["confidence"] * _PRIOR.get(one["encoding"] or "", 1))
    return codecs.lookup(best["encoding"] or "utf-8").name


def telling_words(data: bytes) -> bytes:
    """Each word with a letter beyond ASCII, once. A table's numbers and repeated names would drown them."""
    return b" ".join(dict.fromkeys(word for word in re.split(rb"[\s,;]", data) if not word.isascii()))
