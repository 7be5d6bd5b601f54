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
    """

    def __init__(self, tables: Tables) -> None:
        assert tables.areas is not None
        self.none, steps = len(tables.areas.names), tables.steps.filter(tables.has_gaze)
        self.trial = tables.steps["sequence"].gather(tables.words["at"]).to_numpy().astype(int)
        self._area, owner = tables.gaze[tables.has_gaze, 0].astype(int), steps["sequence"].to_numpy()
        until_next = pl.col("onset_ms").diff().shift(-1).over("sequence").fill_null(0)
        lasts = steps.select("duration_ms" if "duration_ms" in steps else until_next).to_series().to_numpy()
        onset, said = (table["onset_ms"].to_numpy().astype(float) for table in (steps, tables.words))
        apart = np.ptp(np.concatenate([onset, onset + lasts, said])) + 4 * _LONGEST_LEAD_MS
        self._onset, self._said = onset + np.ceil(apart) * owner, said + np.ceil(apart) * self.trial
        self._end = self._onset + lasts + _SACCADE_MS
        bounds = np.searchsorted(owner, np.arange(len(tables.trials) + 1))
        self.has_gaze = np.diff(bounds) > 0
        self._first = self._onset[bounds[:-1].clip(max=len(owner) - 1)]
        self._span = np.where(self.has_gaze, self._end[bounds[1:] - 1] - self._first, 1)

    def _latest(self, times: np.ndarray) -> Int[np.ndarray, " words"]:
        return np.searchsorted(self._onset, times, "right") - 1

    def before(self, lead_ms: float) -> Int[np.ndarray, " words"]:
        at = self._latest(times := self._said - lead_ms)
        return np.asarray(np.where((at >= 0) & (times < self._end[at]), self._area[at], self.none))

    def borrowed(
        self, lead_ms: float, lender: Int[np.ndarray, " trials"], turn: Float[np.ndarray, " trials"]
    ) -> Int[np.ndarray, " words"]:
        """As if each trial had another's gaze, stretched to its own length and with its own gaps.

        So whether there is a fixation, which may tell how far the speech has got, stays as it was.
        The gaze is also rotated in time, by a `turn` from 0 to 1.
        """
        own, other = self.before(lead_ms), lender[self.trial]
        share = (self._said - lead_ms - self._first[self.trial]) / self._span[self.trial]
        share = (share + turn[self.trial]) % 1
        theirs = self._area[self._latest(self._first[other] + share * self._span[other])]
        return np.where((own == self.none) | ((other == self.trial) & (turn[other] == 0)), own, theirs)


def word_contexts(tables: Tables) -> Int[np.ndarray, " words"] | None:
    """None without a lead. For words that come without gaze, -1, which stands for an unknown context."""
    if tables.gaze_lead_ms is None:
        return None
    if not len(tables.words) or not tables.has_gaze.any():
        return np.full(len(tables.words), -1)
    looks = Looks(tables)
    return np.where(looks.has_gaze[looks.trial], looks.before(tables.gaze_lead_ms), -1)
