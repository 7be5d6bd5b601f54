"""Bytes to text: Unicode by its marks, and Windows code pages by their look."""

import codecs
import re

import charset_normalizer

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CODE_PAGES = ["cp1251", "cp1250", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"]
_CODE_PAGES += ["cp932", "gb18030", "cp949", "cp950"]
# In Western text these are undefined, or symbols that do not stand inside a word.
_NOT_WESTERN = re.compile(rb"[\x81\x8d\x8f\x90\x9d]|[a-z][\xa3\xa5\xaf\xb3\xb9\xbe\xbf][a-z]")


def wide_encoding(start: bytes) -> str | None:
    """UTF-16 or UTF-32, if a file that starts so is in one of them."""
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    even, odd = start[0:512:2], start[1:512:2]
    for zeros, others, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if zeros.count(0) > len(zeros) / 2 and others.count(0) < len(others) / 10:
            return encoding
    return None


def narrow_encoding(data: bytes) -> str:
    """The likeliest encoding of bytes that are not valid UTF-8. It is "utf-8" if they are merely damaged."""
    lines = (line for line in data.splitlines() if not line.isascii())
    sample = b"\n".join(line[:2000] for line, _ in zip(lines, range(500), strict=False))
    text = sample.decode("utf-8", "replace")
    broken = text.count("\ufffd")
    if sum(not character.isascii() for character in text) >= 3 * broken:
        return "utf-8"
    # Statistics mislead on a few accents among ASCII letters, which are nearly always Western.
    high = re.findall(rb"[\x80-\xff]+", sample)
    if sum(len(run) >= 3 for run in high) <= len(high) / 10 and not _NOT_WESTERN.search(sample):
        return "cp1252"
    words = b" ".join(re.findall(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][@-\xff]*", sample))
    best = charset_normalizer.from_bytes(words, cp_isolation=_CODE_PAGES).best()
    return best.encoding if best else "cp1252"
