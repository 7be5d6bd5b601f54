"""`find_gaze_lead`: how long before a word the area looked at predicts it best."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl
from jaxtyping import Float, Int
from scipy import special

from gazezoo._analyses.gaze_lead.count_tables import Codes, CountTables, joined
from gazezoo._analyses.section import Section
from gazezoo._console import as_table, progress_bar, wrap
from gazezoo._evaluation.folds import units_of
from gazezoo._evaluation.shuffles import Shuffler
from gazezoo._evaluation.uncertainty import LEVEL
from gazezoo._fit.scores import mean_and_interval
from gazezoo.features._looks import Looks, require_lead, require_looks
from gazezoo.features._read.account import counted
from gazezoo.features._study import tables_of
from gazezoo.models import InputError, Sequences
from gazezoo.models._sequences import require_sequences
from gazezoo.models.toolkit.checks import require_choice, require_count

LEADS_MS = (-1000, -500, 0, 250, 500, 750, 1000, 1500, 2000, 3000)
_MOST_LEADS, _ENOUGH_STIMULI, _RESAMPLES = 50, 10, 1000
_FEWEST_SWAPS, _MOST_SWAPS, _WORDS_SWAPPED = 99, 999, 1_000_000


@dataclass(frozen=True, repr=False, eq=False)
class GazeLead(Section):
    """Print it for the findings in words.

    Attributes:
        gains: For each `lead_ms`, the `gain` in a held-out word's log-likelihood from knowing the area, its
            95% interval from `low` to `high`, the mean `gain_swapped` with the gaze of other trials, and the
            `share_with_fixation` of the words.
        summary: `gaze_lead_ms` is None unless words follow gaze. `best_lead_ms` is the peak in any case,
            `heldout_gain_from_gaze` the gain there. `p_gaze_lead` tests it against the gaze of other trials,
            and `p_timing` against the trial's own gaze at other times.
    """

    key, title = "gaze_lead", "Gaze and words"
    headlines = "gaze_lead_ms", "heldout_gain_from_gaze"
    stems: ClassVar = {"gaze_leads": "gains"}

    gains: pl.DataFrame
    summary: dict[str, Any]

    @property
    def verdict(self) -> str:
        summary, lead, leads = self.summary, self.summary["best_lead_ms"], self.gains["lead_ms"]
        row = self.gains.row(by_predicate=pl.col("lead_ms") == lead, named=True)
        others = "other trials" + (" of the same stimulus" if summary["swapped_within_stimuli"] else "")
        figures = (
            f"Knowing the area looked at {abs(lead):,.0f} ms {'after' if lead < 0 else 'before'} a word "
            f"gains {row['gain']:z.3f} a word on a held-out {summary['holdout_by']} (95% interval "
            f"{row['low']:z.3f} to {row['high']:z.3f}), against {row['gain_swapped']:z.3f} with the gaze of "
            f"{others} (p = {summary['p_gaze_lead']:.2g}, from {summary['n_swaps']} swaps)."
        )
        if summary["too_few_trials"]:
            return f"There are too few trials to tell whether words follow gaze. {figures}"
        if summary["gaze_lead_ms"] is None and summary["p_gaze_lead"] <= LEVEL < summary["p_timing"]:
            return (
                f"Gaze predicts the words, but there is no evidence that its timing matters. {figures} The "
                f"same gaze at other times does as well (p = {summary['p_timing']:.2g})."
            )
        if summary["gaze_lead_ms"] is None:
            return f"No evidence that words follow gaze. {figures}"
        figures += f" It also beats the same gaze at other times (p = {summary['p_timing']:.2g})."
        if len(leads) == 1:
            return f"Gaze predicts the words. {figures} To find the peak, give several leads."
        if lead in (leads[0], leads[-1]):
            side = "shorter or negative" if lead == leads[0] else "longer"
            return f"Gaze predicts the words. {figures} The peak may lie beyond it, so try {side} leads too."
        low, high = summary["best_lead_ms_low"], summary["best_lead_ms_high"]
        said = "Words follow gaze" if low > 0 else "Gaze follows words" if high < 0 else "Words go with gaze"
        peak = "95% of resamples peak " + (f"from {low:,.0f} to {high:,.0f} ms" if low < high else "there")
        return f"{said}. {figures} This lead is the best of {len(leads)} leads; {peak}."

    def methods(self) -> str:
        return (
            f"We chose among {counted(len(self.gains), 'gaze lead')} by the likelihood of words under "
            f"smoothed count tables, leaving out each {self.summary['holdout_by']} in turn, and tested the "
            f"best against {self.summary['n_swaps']} swaps of gaze between trials, and as many rotations."
        )

    def __repr__(self) -> str:
        rows = [["Lead, ms", "Gain a word", "95% interval", "With swapped gaze"]]
        for lead, gain, low, high, swapped, _ in self.gains.iter_rows():
            rows.append([f"{lead:,.0f}", f"{gain:z.3f}", f"{low:z.3f} to {high:z.3f}", f"{swapped:z.3f}"])
        return f"{wrap(self.verdict)}\n\n{as_table(rows)}"


class _Scorer:
    """The baseline knows the stimulus, unless that is held out, and whether there was a fixation at all."""

    def __init__(self, looks: Looks, word: Codes, unit: Codes, stimulus: Codes | None, leads: list[float]):
        self._looks, self._tables, self._unit = looks, CountTables(word, unit), unit
        self._stimulus, self._leads, base = stimulus, leads, self._tables.unigram()
        base = base if stimulus is None else self._tables.given(stimulus, base)
        self.has_fixation = [looks.before(lead) != looks.none for lead in leads]
        self._bases = [self._tables.given(has.astype(int), base) for has in self.has_fixation]

    def gains(
        self, lender: Int[np.ndarray, " trials"], turn: Float[np.ndarray, " trials"]
    ) -> Float[np.ndarray, "leads units"]:
        found = []
        for lead, base in zip(self._leads, self._bases, strict=True):
            chances = self._tables.given(area := self._looks.borrowed(lead, lender, turn), base)
            if self._stimulus is not None:
                chances = self._tables.given(joined(self._stimulus, area), chances)
            found.append(np.bincount(self._unit, np.log(chances / base)))
        return np.array(found)


def _leads(given: float | Iterable[float]) -> list[float]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    leads = sorted({require_lead(one) for one in (given if several else [given])})  # type: ignore[union-attr]
    if not 0 < len(leads) <= _MOST_LEADS:
        raise InputError(f"Give from 1 to {_MOST_LEADS} gaze leads, not {len(leads)}.")
    return leads


def find_gaze_lead(
    data: Sequences,
    leads_ms: float | Iterable[float] = LEADS_MS,
    *,
    holdout_by: str | None = None,
    seed: int = 0,
    progress: bool = True,
) -> GazeLead:
    """Find out whether the area looked at some time before a word predicts it, and at which lead best.

    Words are predicted from count tables, so no model is sampled. The best gain must beat that of
    gaze which is swapped between trials of a stimulus, and that of gaze which is rotated in time.

    Args:
        data: From `align`, with words, and with `aois` or `area_column`.
        leads_ms: The leads to try. A negative one is a look after the word.
        holdout_by: What is left out in turn: "stimulus", "participant" or "trial". By default stimuli if
            there are ten or more, and otherwise trials.
        seed: Fixes the swaps.
        progress: Whether to show a bar on standard error.
    """
    require_sequences(data)
    require_looks(tables := tables_of(data))
    leads, trials, looks = _leads(leads_ms), tables.trials, Looks(tables)
    rng, named = np.random.default_rng(require_count("The seed", seed, 0)), not trials["stimulus"].has_nulls()
    stimulus = units_of(trials.with_columns(pl.col("stimulus").fill_null("")), "stimulus")
    holdout_by = holdout_by or ("stimulus" if named and stimulus.max() + 1 >= _ENOUGH_STIMULI else "trial")
    require_choice("holdout_by", holdout_by, ("trial", "participant", "stimulus"))
    if holdout_by == "stimulus" and not named:
        raise InputError("Holding out by stimulus needs a stimulus for every trial, and some have none.")
    owner = units_of(trials, "random" if holdout_by == "trial" else holdout_by)[looks.trial]
    _, unit, sizes = np.unique(owner, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError(f"A gaze lead is judged on a held-out {holdout_by}, and only one has words.")
    word = np.unique(tables.words["word"].to_numpy(), return_inverse=True)[1]
    scorer = _Scorer(looks, word, unit, None if holdout_by == "stimulus" else stimulus[looks.trial], leads)

    within = (np.bincount(stimulus)[stimulus] > 1).mean() > 0.5
    strata = np.where(looks.has_gaze, stimulus * within, -1)
    count = int(np.clip(_WORDS_SWAPPED // len(word), _FEWEST_SWAPS, _MOST_SWAPS))
    own, unturned, swapped, turned = np.arange(len(trials)), np.zeros(len(trials)), [], []
    totals, shuffler = scorer.gains(own, unturned), Shuffler(own, strata, "between trials")
    with progress_bar("Trying the gaze leads", progress) as update:
        for done in range(count):
            update(done, count)
            swapped.append(scorer.gains(shuffler.shuffled(rng, own), unturned).sum(1) / len(word))
            turned.append(scorer.gains(own, rng.random(len(own))).sum(1) / len(word))
        update(count, count)

    gain, low, high = np.array([mean_and_interval(row, sizes) for row in totals]).T
    best, units = int(gain.argmax()), len(sizes)
    p, p_timing = (((np.max(x, 1) >= gain[best] - 1e-9).sum() + 1) / (count + 1) for x in (swapped, turned))
    log_orders = special.gammaln(np.bincount(strata[looks.has_gaze]) + 1).sum()
    peaks = [leads[totals[:, rng.integers(units, size=units)].sum(1).argmax()] for _ in range(_RESAMPLES)]
    columns = {"lead_ms": leads, "gain": gain, "low": low, "high": high}
    columns |= {"gain_swapped": np.mean(swapped, 0), "share_with_fixation": np.mean(scorer.has_fixation, 1)}
    summary = {
        "gaze_lead_ms": leads[best] if max(p, p_timing) <= LEVEL and gain[best] > 0 else None,
        "heldout_gain_from_gaze": float(gain[best]),
        "p_gaze_lead": float(p),
        "p_timing": float(p_timing),
        "too_few_trials": bool(log_orders < -np.log(LEVEL)),
        "best_lead_ms": leads[best],
        "best_lead_ms_low": float(np.quantile(peaks, LEVEL / 2, method="lower")),
        "best_lead_ms_high": float(np.quantile(peaks, 1 - LEVEL / 2, method="higher")),
        "holdout_by": holdout_by,
        "n_swaps": count,
        "swapped_within_stimuli": bool(within and named),
    }
    return GazeLead(pl.DataFrame(columns), summary)
