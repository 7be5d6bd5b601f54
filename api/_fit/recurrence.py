"""What several chains find alike."""

from typing import Any

import numpy as np
from jaxtyping import Float

from gazezoo._fit.consensus import RELIABLE, reliability, spaced
from gazezoo._fit.labelling import Labeller
from gazezoo.inference._kernels.sweep import Draw
from gazezoo.models import Sequences

TWINS = 0.8
"""The least cosine between the word counts of two topics that count as one."""


def reliabilities(chains: list[list[Draw]], num_phases: int) -> dict[str, float | None]:
    def of(kind: str) -> float | None:
        return reliability(np.array([[getattr(draw.labels, kind) for draw in spaced(one)] for one in chains]))

    return {"phase_reliability": of("phase") if num_phases > 1 else None, "state_reliability": of("state")}


def lacks_states(summary: dict[str, Any]) -> bool:
    """Whether the data give no reproducible states. Chains that dispute all of them may agree on just one."""
    found = summary.get("state_reliability")
    return found is not None and (found < RELIABLE or summary["n_states"] == 1)


def _directions(topic: np.ndarray, data: Sequences) -> Float[np.ndarray, "topics vocabulary"]:
    counts = np.zeros((topic.max() + 1, data.vocabulary_size))
    np.add.at(counts, (topic[np.asarray(data.word_phrase)], np.asarray(data.words)), 1)
    return np.asarray(counts / np.linalg.norm(counts, axis=1, keepdims=True).clip(min=1))


def topic_recurrence(labeller: Labeller, others: list[list[Draw]]) -> Float[np.ndarray, " topics"]:
    """For each topic, the share of the other chains whose last draw has its twin. NaN without any."""
    size = labeller.sizes["topic"]
    if not size or not others:
        return np.full(size, np.nan)
    ours = _directions(np.asarray(labeller.reference.topic) - 1, labeller.train)
    theirs = (_directions(np.asarray(chain[-1].labels.topic), labeller.train) for chain in others)
    return np.asarray(np.mean([(ours @ other.T).max(1) >= TWINS for other in theirs], 0))
