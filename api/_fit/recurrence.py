"""What several chains find alike."""

from typing import Any

import numpy as np
from jaxtyping import Float

from gazezoo._fit.consensus import RELIABLE, reliability, spaced
from gazezoo._fit.kinds import pooled_kinds
from gazezoo._fit.labelling import Labeller
from gazezoo.inference import Draw
from gazezoo.models import Channel, SequenceModel

TWINS = 0.8
"""The least cosine between the word counts of two topics that count as one."""


def reliabilities(model: SequenceModel, chains: list[list[Draw]]) -> dict[str, float | None]:
    kinds = [*(["phase"] if model.num_phases > 1 else []), *pooled_kinds(model)]
    each = {kind: np.array([[draw.labels[kind] for draw in spaced(one)] for one in chains]) for kind in kinds}
    found = dict.fromkeys(("phase", "state")) | {kind: reliability(labels) for kind, labels in each.items()}
    return {f"{kind}_reliability": value for kind, value in found.items()}


def lacks_states(summary: dict[str, Any], kind: str = "state") -> bool:
    """Whether the data give no reproducible states. Chains that dispute all of them may agree on just one."""
    found = summary.get(f"{kind}_reliability")
    return found is not None and (found < RELIABLE or summary[f"n_{kind}s"] == 1)


def word_counts(topic: Any, channel: Channel) -> Float[np.ndarray, "topics vocabulary"]:
    """Return how often each topic has each word."""
    topic, words = np.asarray(topic)[np.asarray(channel.word_item)], np.asarray(channel.words)
    counts = np.zeros((topic.max() + 1, max(channel.vocabulary_size, words.max() + 1)))
    np.add.at(counts, (topic, words), 1)
    return counts


def topic_recurrence(labeller: Labeller, others: list[list[Draw]], kind: str) -> Float[np.ndarray, " topics"]:
    """Return, for each topic, the share of the other chains whose last draw has its twin. NaN without any."""
    if not others:
        return np.full(labeller.sizes[kind], np.nan)
    channel = labeller.train.channels[labeller.model.levels()[kind].stream]
    each = (
        word_counts(x, channel)
        for x in (labeller.reference[kind] - 1, *(one[-1].labels[kind] for one in others))
    )
    ours, *theirs = (counts / np.linalg.norm(counts, axis=1, keepdims=True).clip(min=1) for counts in each)
    return np.asarray(np.mean([(ours @ other.T).max(1) >= TWINS for other in theirs], 0))
