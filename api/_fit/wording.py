"""A list in a sentence, and what a fit's labels and measures are called."""

from collections.abc import Iterable

from gazezoo._fit.kinds import noun_of
from gazezoo._fit.result import FitResult


def listed(parts: Iterable[str]) -> str:
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last


def name_of(fit: FitResult, kind: str) -> str:
    """Return a kind of label in words. A study's states are those of the eyes."""
    return "eye state" if fit.is_study and kind == "state" else noun_of(fit.model, kind)


def plural_of(fit: FitResult, kind: str) -> str:
    return f"{name_of(fit, kind)}s"


def measure_in_words(fit: FitResult, name: str) -> str:
    """Return "eye states' shares" for "state_shares". A parameter keeps its name."""
    kind, _, measure = name.rpartition("_")
    is_of_labels = kind in ("phase", *fit.model.levels()) and measure in ("shares", "transitions", "means")
    return f"{plural_of(fit, kind)}' {measure}" if is_of_labels else name
