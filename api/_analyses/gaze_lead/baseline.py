"""The chance of each word without gaze, from the counts of other trials."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

Codes = Int[np.ndarray, " words"]
Rows = Float[np.ndarray, "words columns"]
_DISCOUNT = 0.75
_STRENGTHS = np.logspace(-1, 5, 13, dtype=np.float32)


def joined(first: Codes, second: Codes) -> Codes:
    """Return a number for each pair that occurs."""
    return np.asarray(np.unique(first.astype(np.int64) * (second.max() + 1) + second, return_inverse=True)[1])


class Speech(NamedTuple):
    """The spoken words in order, and the word in each column of each stimulus."""

    word: Codes
    column: Codes
    trial: Codes
    stimulus: Codes
    vocabulary: Int[np.ndarray, "stimuli columns"]


def baseline(
    speech: Speech,
    allowed: Bool[np.ndarray, "stimuli columns"],
    training: Bool[np.ndarray, " words"],
    *,
    by_stimulus: bool,
    by_previous: bool,
) -> Rows:
    """Return the chances of the allowed columns, from discounted counts that back off to coarser ones.

    Each word is predicted as a held-out one is: the tables of its stimulus leave out its trial, and those of
    the whole study leave out its stimulus. All know how far into the trial the word comes.
    """
    word, column, trial, stimulus, vocabulary = speech
    rows = np.flatnonzero(training & allowed[stimulus, column])

    def count(context: Codes) -> Rows:
        table = sparse.csr_array(
            (training.astype(np.float32), (context, word)), (context.max() + 1, word.max() + 1)
        )
        _, first, inverse = np.unique(joined(stimulus, context), return_index=True, return_inverse=True)
        found = table[context[first, None], vocabulary[stimulus[first]]].toarray()
        return np.asarray(found * allowed[stimulus[first]])[inverse]

    def back_off(counts: Rows, base: Rows) -> Rows:
        """The coarser table is worth as many words as predicts the training words best."""
        kept, total = np.maximum(counts - _DISCOUNT, 0), counts.sum(1, keepdims=True)
        freed, said = total - kept.sum(1, keepdims=True), (rows[:, None], column[rows, None])
        tried = (kept[said] + (freed[rows] + _STRENGTHS) * base[said]) / (total[rows] + _STRENGTHS)
        strength = _STRENGTHS[np.log(tried).sum(0, dtype=float).argmax()]
        return np.asarray((kept + (freed + strength) * base) / (total + strength))

    place = np.arange(len(word)) - np.searchsorted(trial, trial)
    stage, previous = np.log2(place + 1).astype(int), (np.roll(word, 1) + 1) * (place > 0)
    # From coarse to fine: each table's context, and whether it is the stimulus's own.
    tables = [(0 * word, False), (stage, False), (0 * word, True), (stage, True)]
    tables += [(previous, False), (previous, True)] * by_previous
    chances = ((allowed + np.float32(1e-20)) / allowed.sum(1, keepdims=True, dtype="f").clip(1))[stimulus]
    for context, is_own in (table for table in tables if by_stimulus or not table[1]):
        here = count(joined(stimulus, context))
        chances = back_off(here - count(joined(trial, context)) if is_own else count(context) - here, chances)
    return np.asarray(chances)
