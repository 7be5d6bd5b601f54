"""The kinds of label that a fit reports, and what they are called."""

from typing import Any

import numpy as np

from gazezoo._fit.clusters import is_mixture
from gazezoo.models import Family, Level, SequenceModel


class ByKind(dict[str, Any]):
    """An array for each kind of label. That of a kind which the model or the data lack is empty."""

    def __missing__(self, kind: str) -> np.ndarray:
        return np.zeros(0, int)


def gaze_family(model: SequenceModel) -> Family | None:
    """Return the emissions of the stream `gaze`, if the model has one with states."""
    return getattr(model.streams.get("gaze"), "emissions", None)


def main_levels(model: SequenceModel) -> dict[str, Level]:
    """Return the levels that are in no other, such as states and topics, by name."""
    return {name: level for name, level in model.levels().items() if level.within is None}


def nested_levels(model: SequenceModel) -> dict[str, str]:
    """Return the name of each other level, with that of the level that it is within."""
    return {k: model.streams[x.stream].label(x.within) for k, x in model.levels().items() if x.within}


def pooled_kinds(model: SequenceModel) -> list[str]:
    """Return those of which chains can form a consensus. Many words suit several topics, so those cannot."""
    return [name for name, x in main_levels(model).items() if not model.streams[x.stream].observes_words]


def markov_kinds(model: SequenceModel) -> list[str]:
    """Return the states that follow one another in time, which a mixture's clusters do not."""
    levels = model.levels()
    return [kind for kind in pooled_kinds(model) if not is_mixture(model.streams[levels[kind].stream])]


def topic_kinds(model: SequenceModel) -> list[str]:
    return [name for name in main_levels(model) if name not in pooled_kinds(model)]


def noun_of(model: SequenceModel, kind: str) -> str:
    """Return a kind in words, such as "state", "cluster" or "left state"."""
    if (level := model.levels().get(kind)) is None:
        return kind
    stream = model.streams[level.stream]
    noun = "cluster" if is_mixture(stream) else level.noun
    return noun if kind == level.noun else f"{stream.name} {noun}"


def uses_stimulus(model: SequenceModel) -> bool:
    """Return whether the topics' weights vary by context."""
    return bool(getattr(model.streams.get("words"), "contexts", False))
