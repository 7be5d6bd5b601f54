"""One labelling from many draws, whose slots need no matching.

It minimises a bound on the mean variation of information from the draws (Wade and Ghahramani 2018).
"""

import itertools

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from gazezoo._fit.draws import tally

RELIABLE, SURE = 0.5, 0.8
_MOST_HALVINGS, _MOST_COMPARED = 3, 100_000
_ROUNDS, _SETTLED, _FEWEST_STEPS = 12, 0.002, 10
Draws = Int[np.ndarray, "draws n"]


def adjusted_rand(first: Int[np.ndarray, " n"], second: Int[np.ndarray, " n"]) -> float:
    """Return scikit-learn's index, without its checks and sparse tables, which take most of its time."""
    table = tally((int(first.max()) + 1, int(second.max()) + 1), first, second)
    both, rows, columns, total = (
        int((counts * (counts - 1)).sum()) for counts in (table, table.sum(1), table.sum(0), table.sum())
    )
    most = (rows + columns) * total - 2 * rows * columns
    return 2 * (both * total - rows * columns) / most if most else 1.0


def _one_hot(draws: Draws, size: int) -> csr_array:
    """A row for each step, and a column for each slot of each draw."""
    columns = (draws + size * np.arange(len(draws))[:, None]).T.ravel()
    starts = np.arange(0, len(columns) + 1, len(draws))
    return csr_array((np.ones(len(columns)), columns, starts), (draws.shape[1], len(draws) * size))


class Overlap:
    """How many steps each slot of each draw shares with each label of a consensus. Labels count from 0."""

    def __init__(self, draws: Draws, labels: Int[np.ndarray, " n"]) -> None:
        shape = int(draws.max()) + 1, int(labels.max()) + 1
        self.counts = np.stack([tally(shape, draw, labels) for draw in draws])

    def scores(self, draws: Draws) -> Float[np.ndarray, "n labels"]:
        """How well each label suits steps that have these slots, which may be new steps."""
        number, slots, labels = self.counts.shape
        shared = _one_hot(draws, slots) @ np.log(self.counts + 0.5).reshape(-1, labels)
        return np.asarray(2 / number * shared - np.log(self.counts[0].sum(0) + 0.5))

    def certainty(self, draws: Draws, labels: Int[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        """The share of draws in which most steps of each step's slot have its label."""
        return np.asarray((np.take_along_axis(self.counts.argmax(-1), draws, 1) == labels).mean(0))


def _by_size(labels: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """Return them numbered from 0, largest first, and equal ones by first appearance."""
    _, first, place, sizes = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    return np.asarray(np.lexsort((first, -sizes)).argsort()[place])


def _descend(draws: Draws, labels: Int[np.ndarray, " n"]) -> tuple[float, Int[np.ndarray, " n"]]:
    for _ in range(_ROUNDS):
        scores = Overlap(draws, labels).scores(draws)
        changed, labels = (scores.argmax(1) != labels).mean(), _by_size(scores.argmax(1))
        if changed < _SETTLED:
            break
    return float(scores.max(1).sum()), labels


def consensus(draws: Draws, least_share: float = 0.01) -> Int[np.ndarray, " n"]:
    """Labels from 0, largest first. One under the least share goes, unless the draws are sure of it."""
    draws = np.array(list(map(_by_size, draws)))
    labels = max((_descend(draws, draws[at]) for at in (0, -1)), key=lambda found: found[0])[1]
    overlap, sizes = Overlap(draws, labels), np.bincount(labels)
    certainty = np.bincount(labels, overlap.certainty(draws, labels))
    is_sure = (certainty >= SURE * sizes) & (sizes >= _FEWEST_STEPS)
    is_kept = (sizes >= min(least_share * len(labels), float(sizes[0]))) | is_sure
    next_best = np.where(is_kept, overlap.scores(draws), -np.inf).argmax(1)
    return _by_size(np.where(is_kept[labels], labels, next_best))


def reliability(chains: Int[np.ndarray, "chains draws n"]) -> float | None:
    """The adjusted Rand index between the consensus of half the chains and that of the other half.

    It is the mean over a few ways of halving them. Of large data, evenly spaced steps are compared.
    """
    number, _, size = chains.shape
    if number < 2 or not size:
        return None
    chains, values = chains[..., :: size // _MOST_COMPARED + 1], []
    for others in itertools.islice(itertools.combinations(range(1, number), number // 2), _MOST_HALVINGS):
        is_other = np.isin(np.arange(number), others)
        halves = (consensus(np.concatenate(chains[half])) for half in (is_other, ~is_other))
        values.append(adjusted_rand(*halves))
    return float(np.mean(values))
