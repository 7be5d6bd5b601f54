"""A list in a sentence."""

from collections.abc import Iterable


def listed(parts: Iterable[str]) -> str:
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last
