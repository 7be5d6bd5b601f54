"""A study's words and looks, laid out for `LookModel`, with each word's chance without gaze."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import polars as pl
from jaxtyping import ArrayLike, Bool, Float, Int
from scipy import sparse

from gazezoo._evaluation.folds import Codes, units_of
from gazezoo.features._looks import Looks
from gazezoo.features._read.tokens import normalise
from gazezoo.features._tables import Tables
from gazezoo.models import LookData, LookModel

Rows = Float[np.ndarray, "words columns"]
_DISCOUNT = 0.75
_STRENGTHS = np.logspace(-1, 5, 13, dtype=np.float32)
_COMMON_WORDS, _MOST_COLUMNS, _BLOCK = 250, 750, 64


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
        found: Any = table[context[first, None], vocabulary[stimulus[first]]].toarray()
        return np.asarray((found * allowed[stimulus[first]])[inverse])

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


def _rank_within(group: Codes) -> Codes:
    """Return how many earlier entries have the same group."""
    return pl.DataFrame({"group": group}).select(pl.int_range(pl.len()).over("group")).to_series().to_numpy()


class Design:
    """Every fit to one study has the same shapes, whatever is held out or swapped, and so compiles once.

    Word 0 stands for those that only one trial has, and column 0 for a word with no column of its own.
    Looks leave the chances of those as they are.

    Attributes:
        person: The number of each trial's.
        stimulus: The same. Trials without one count as showing one and the same.
        fixations: The fixation at each lag before each word.
        has_gaze: Whether each word's trial has any.
        share_named: The share of the words that are the name of an area of their stimulus.
    """

    def __init__(self, tables: Tables, lags: Float[np.ndarray, " lags"]) -> None:
        assert tables.areas is not None
        self.lags, self.looks, self.person = lags, Looks(tables), units_of(tables.trials, "participant")
        self.stimulus = units_of(tables.trials.select(pl.col("stimulus").fill_null("")), "stimulus")
        looks, count = self.looks, self.stimulus.max() + 1
        self.fixations, self.has_gaze = looks.fixations_at(lags), looks.has_gaze[looks.trial]
        shown, stimulus = self.stimulus[looks.owner], self.stimulus[looks.trial]
        _, first, pair = np.unique(joined(shown, looks.area), return_index=True, return_inverse=True)
        self._area = _rank_within(shown[first])[pair]
        self._label = np.full((count, self._area.max() + 1), looks.none - 1)
        self._label[shown, self._area] = looks.area

        fold = partial(normalise, keep_case=False, keep_punctuation=False)
        spellings, said = np.unique(tables.words["word"].to_numpy(), return_inverse=True)
        numbers = {fold(word): number for number, word in enumerate(spellings)}
        names = np.array([*(numbers.get(fold(name), -1) for name in tables.areas.names[:-1]), -1])
        self._once_a_trial = _rank_within(joined(looks.trial, said)) == 0
        is_kept = (np.bincount(said, self._once_a_trial) > 1) | np.isin(np.arange(len(spellings)), names)
        number = np.append(is_kept.cumsum() * is_kept, -1)
        word, self._name = number[said], number[names][self._label]
        self._is_name = np.zeros((count, word.max() + 1), bool)
        self._is_name[np.arange(count)[:, None], self._name.clip(0)] = True
        self._is_name[:, 0] = False
        self.share_named = float(self._is_name[stimulus, word].mean())

        self._speech = Speech(word, 0 * word, looks.trial, stimulus, self._name)
        trials = self._trials_with(np.ones(len(word), bool))
        commonest = np.lexsort((-trials.sum(0), -(trials > 0).sum(0)))[:_COMMON_WORDS]
        self._is_common = np.isin(np.arange(word.max() + 1), commonest)
        merit = self._allowed(trials) * (1 + trials + len(word) * self._is_name)
        size = min((merit > 0).sum(1).max(), _MOST_COLUMNS)
        best = np.argsort(-merit, 1, kind="stable")[:, :size]
        vocabulary = np.pad(best * (np.take_along_axis(merit, best, 1) > 0), ((0, 0), (1, 0)))
        column = (vocabulary[stimulus] == word[:, None]).argmax(1)
        self._speech = self._speech._replace(column=column, vocabulary=vocabulary)

        sizes = np.bincount(stimulus)
        self._width = min(_BLOCK, int(np.median(sizes[sizes > 0])))
        blocks = -(-sizes // self._width)
        self._place = self._width * (blocks.cumsum() - blocks)[stimulus] + _rank_within(stimulus)
        self._of_block = np.repeat(np.arange(count), blocks)

    def _trials_with(self, training: Bool[np.ndarray, " words"]) -> Int[np.ndarray, "stimuli vocabulary"]:
        counts, speech = np.zeros(self._is_name.shape, np.int32), self._speech
        np.add.at(counts, (speech.stimulus, speech.word), training & self._once_a_trial & (speech.word > 0))
        return counts

    def _allowed(
        self, trials: Int[np.ndarray, "stimuli vocabulary"]
    ) -> Bool[np.ndarray, "stimuli vocabulary"]:
        """Return the areas' names, the words in two trials of a stimulus, and the study's commonest."""
        return np.asarray(self._is_name | (trials > 1) | (self._is_common & (trials.sum(0) > 1)))

    def _in_blocks(self, values: np.ndarray, padding: float = 0) -> np.ndarray:
        shape = len(self._of_block), self._width, *values.shape[1:]
        blocks = np.full(shape, padding, values.dtype)
        blocks.reshape(-1, *shape[2:])[self._place] = values
        return blocks

    def in_order(self, blocks: ArrayLike) -> np.ndarray:
        """Return a row for each word, from an array in blocks."""
        return np.asarray(np.asarray(blocks).reshape(-1, *np.shape(blocks)[2:])[self._place])

    def model(self, by_stimulus: bool) -> LookModel:
        return LookModel(int(self.person.max()) + 1, self.looks.none, self._is_name.shape[1], by_stimulus)

    def data(self, training: Bool[np.ndarray, " words"], **knows: bool) -> tuple[LookData, np.ndarray]:
        """Return the data with these words fitted, and which of all the words a look can bear on."""
        speech, blocks = self._speech, self._in_blocks
        allowed = np.take_along_axis(self._allowed(self._trials_with(training)), speech.vocabulary, 1)
        active = allowed[speech.stimulus, speech.column] & self.has_gaze
        chances = blocks(baseline(speech, allowed, training, **knows), 1 / allowed.shape[1])
        of_stimuli = self.lags, self._label, self._name, speech.vocabulary, self._of_block
        of_words = map(blocks, (self.person[speech.trial], speech.column, self._area[self.fixations]))
        arrays = [*of_stimuli, *of_words, chances, blocks(active & training)]
        return LookData(*jax.device_put(arrays)), active

    def swapped(self, data: LookData, rng: np.random.Generator) -> LookData:
        """Return the data with the areas that another speaker of the same stimulus looked at."""
        lender, turn = np.arange(len(self.person)), rng.permutation(self.person.max() + 1)[self.person]
        for stimulus in np.unique(self.stimulus[self.looks.has_gaze]):
            own = np.flatnonzero((self.stimulus == stimulus) & self.looks.has_gaze)
            own = own[np.lexsort((rng.random(len(own)), turn[own]))]
            # Shifted by the most that any one person has, no trial stays with its speaker unless it must.
            lender[own] = np.roll(own, np.bincount(turn[own]).max())
        look = self._area[self.looks.borrowed(lender)[self.fixations]]
        return replace(data, look=jax.device_put(self._in_blocks(look)))

    def orderliness(self) -> float:
        """Return how far everyone looks in one order, from 0 by chance to 1.

        It is the greater of how well a fixation's area tells its place in the trial, and how well moves
        between the same two areas agree in direction, which also finds an order that is repeated.
        """
        owner, area = self.looks.owner, joined(self.stimulus[self.looks.owner], self._area)
        place = (_rank_within(owner) + 0.5) / self.looks.sizes[owner]
        rest = place - (np.bincount(area, place) / np.bincount(area))[area]
        explained = 1 - rest @ rest / max((len(area) - area.max() - 1) * place.var(), 1e-9)
        ends = np.stack([area[:-1], area[1:]])[:, (np.diff(owner) == 0) & (np.diff(area) != 0)]
        pair = np.unique(np.sort(ends, 0), axis=1, return_inverse=True)[1].ravel()
        moves, net = np.bincount(pair), np.bincount(pair, np.sign(ends[1] - ends[0]))
        return float(max(explained, (net**2 - moves).sum() / max(moves @ (moves - 1), 1), 0))
