"""What the prose of a phase study says of its two streams, either of which it may lack."""

from typing import Any

from gazezoo.models import Family, SequenceModel


def _setting(model: SequenceModel, stream: str, name: str) -> Any:
    return getattr(model.streams.get(stream), name, None)


def gaze_family(model: SequenceModel) -> Family | None:
    family: Family | None = _setting(model, "gaze", "emissions")
    return family


def fixed_states(model: SequenceModel) -> int:
    """Return the number of eye states if it was given, and otherwise 0."""
    return int(_setting(model, "gaze", "num_states") or 0)


def has_mixtures(model: SequenceModel) -> bool:
    return bool(_setting(model, "gaze", "mixtures"))


def uses_stimulus(model: SequenceModel) -> bool:
    """Return whether the topics' weights vary by context."""
    return bool(_setting(model, "words", "contexts"))
