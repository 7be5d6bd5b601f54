"""Which chain, and which of its draws, supplies a fit's labels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from gazezoo._fit.scores import pool
from gazezoo.inference import Draw

_DRAWS_COMPARED = 5
Scores = Float[np.ndarray, "chains draws sequences"]


class Representative(NamedTuple):
    chain: int
    draws: list[int]
    """The one that stands for each chain."""


Chooser = Callable[[list[list[Draw]], Scores, list[str]], Representative]
"""From the draws, their scores, and the kinds of label that count."""


def adjusted_rand(first: Int[np.ndarray, " n"], second: Int[np.ndarray, " n"]) -> float:
    """As scikit-learn's, whose checks and sparse tables would take most of a report's time."""
    shape = int(first.max()) + 1, int(second.max()) + 1
    table = np.bincount(np.ravel_multi_index((first, second), shape), minlength=shape[0] * shape[1])
    table = table.reshape(shape)
    both, rows, columns, total = (
        int((counts * (counts - 1)).sum()) for counts in (table, table.sum(1), table.sum(0), table.sum())
    )
    most = (rows + columns) * total - 2 * rows * columns
    return 2 * (both * total - rows * columns) / most if most else 1.0


def best_scoring(chains: list[list[Draw]], scores: Scores, kinds: list[str]) -> Representative:
    """A phase study's rule."""
    return Representative(
        int(np.argmax([pool(chain).sum() for chain in scores])), scores.sum(-1).argmax(1).tolist()
    )


def most_typical(chains: list[list[Draw]], scores: Scores, kinds: list[str]) -> Representative:
    """The draw whose labels agree best with the others', among the chains that have not got stuck.

    The best score would go to a draw with a spare state. So a score only rules out a chain, if all its
    draws lie below all those of the best. Every step is compared, since a spare state may have only one.
    """
    totals = scores.sum(-1)
    is_sound = totals.max(1) >= totals[best_scoring(chains, scores, kinds).chain].min()
    agreement = np.zeros(totals.shape)
    for kind in kinds:
        labels = np.array([[draw.labels[kind] for draw in draws] for draws in chains])
        if labels.any():
            others = np.concatenate(labels[is_sound, :: -(-totals.shape[1] // _DRAWS_COMPARED)])
            for at in np.ndindex(totals.shape):
                agreement[at] += np.mean([adjusted_rand(labels[at], other) for other in others])
    # Equal labels are common where the states are clear, and then the better parameters win.
    draws = np.lexsort((totals, agreement.round(9)))[:, -1]
    peaks = agreement[np.arange(len(chains)), draws].round(9)
    best = int(np.lexsort((agreement.mean(1), peaks, is_sound))[-1])
    # The other chains' most typical draws would flatter their agreement with this one.
    return Representative(best, [int(draw) if chain == best else -1 for chain, draw in enumerate(draws)])
