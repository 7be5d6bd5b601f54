"""Which area of interest was being looked at some time before each word."""

from numbers import Real

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from gazezoo.features._tables import Tables
from gazezoo.models import InputError

NO_FIXATION = "no fixation"
_SACCADE_MS = 100.0
"""A look lasts so long after its fixation ends, unless another begins."""
_LONGEST_LEAD_MS = 60_000


def require_lead(lead: object) -> float:
    if isinstance(lead, bool) or not isinstance(lead, Real) or not abs(float(lead)) <= _LONGEST_LEAD_MS:
        raise InputError(f"A gaze lead is a number of ms within {_LONGEST_LEAD_MS:,} of 0, not {lead!r}.")
    return float(lead)


def require_looks(tables: Tables) -> None:
    if not len(tables.words) or not tables.has_gaze.any():
        raise InputError("A gaze lead links words to looks, so it needs both fixations and words.")
    if tables.areas is None:
        raise InputError(
            "A gaze lead needs areas of interest: give --aois or --area-column. To learn them, first fit the "
            "gaze alone with --features x,y, and then give that run's regions.csv to --aois."
        )
    if "onset_ms" not in tables.words:
        raise InputError("These data were stored without the words' onsets. Align the files again.")


class Looks:
    """Fixations and words on one clock, on which the trials lie far apart.

    Areas are numbered as in the tables, and the next number, `none`, stands for no fixation.

    Attributes:
        trial: That of each word.
        owner: The trial of each fixation.
        area: The area of each fixation.
        sizes: How many fixations each trial has.
    """

    def __init__(self, tables: Tables) -> None:
        assert tables.areas is not None
        self.none, steps = len(tables.areas.names), tables.steps.filter(tables.has_gaze)
        self.trial = tables.steps["sequence"].gather(tables.words["at"]).to_numpy().astype(int)
        self.area = tables.gaze[tables.has_gaze, 0].astype(int)
        self.owner = steps["sequence"].to_numpy().astype(int)
        until_next = pl.col("onset_ms").diff().shift(-1).over("sequence").fill_null(0)
        lasts = steps.select("duration_ms" if "duration_ms" in steps else until_next).to_series().to_numpy()
        onset, said = (table["onset_ms"].to_numpy().astype(float) for table in (steps, tables.words))
        apart = np.ptp(np.concatenate([onset, onset + lasts, said])) + 4 * _LONGEST_LEAD_MS
        self._onset, self._said = onset + np.ceil(apart) * self.owner, said + np.ceil(apart) * self.trial
        self._end = self._onset + lasts + _SACCADE_MS
        self.sizes = np.bincount(self.owner, minlength=len(tables.trials))
        self.has_gaze, self._first = self.sizes > 0, self.sizes.cumsum() - self.sizes

    def before(self, lead_ms: float) -> Int[np.ndarray, " words"]:
        """Return the area that was looked at so long before each word, or `none` in a gap."""
        at = np.searchsorted(self._onset, times := self._said - lead_ms, "right") - 1
        return np.asarray(np.where((at >= 0) & (times < self._end[at]), self.area[at], self.none))

    def fixations_at(self, lags: Float[np.ndarray, " lags"]) -> Int[np.ndarray, "words lags"]:
        """Return the fixation at each lag before each word. It is arbitrary in a trial without gaze.

        One lasts until the next, and a trial's first and last have no end. A gap must not show, because it
        may tell how far the speech has got.
        """
        at = np.searchsorted(self._onset, self._said[:, None] - lags, "right") - 1
        return np.asarray(np.maximum(at, self._first[self.trial, None]).clip(max=len(self.area) - 1))

    def borrowed(self, lender: Int[np.ndarray, " trials"]) -> Int[np.ndarray, " fixations"]:
        """Return for each fixation the one that is as far through the lender's trial, by rank.

        A trial that is its own lender gets its own fixations, half a trial out of step.
        """
        own, other = self.owner, lender[self.owner]
        share = (np.arange(len(own)) - self._first[own] + 0.5) / self.sizes[own] + (own == other) / 2
        return np.asarray(self._first[other] + (share % 1 * self.sizes[other]).astype(int))


def word_contexts(tables: Tables) -> Int[np.ndarray, " words"] | None:
    """None without a lead. For words that come without gaze, -1, which stands for an unknown context."""
    if tables.gaze_lead_ms is None:
        return None
    if not len(tables.words) or not tables.has_gaze.any():
        return np.full(len(tables.words), -1)
    looks = Looks(tables)
    return np.where(looks.has_gaze[looks.trial], looks.before(tables.gaze_lead_ms), -1)
