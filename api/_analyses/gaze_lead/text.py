"""A gaze lead in plain words."""

from typing import Any

import polars as pl

from gazezoo._console import wrap
from gazezoo._evaluation.uncertainty import LEVEL


def verdict(gains: pl.DataFrame, summary: dict[str, Any]) -> str:
    lead, leads = summary["best_lead_ms"], gains["lead_ms"]
    row = gains.row(by_predicate=pl.col("lead_ms") == lead, named=True)
    others = "other trials" + (" of the same stimulus" if summary["swapped_within_stimuli"] else "")
    figures = (
        f"Knowing the area looked at {abs(lead):,.0f} ms {'after' if lead < 0 else 'before'} a word gains "
        f"{row['gain']:z.3f} a word on a held-out {summary['holdout_by']} (95% interval {row['low']:z.3f} to "
        f"{row['high']:z.3f}), against {row['gain_swapped']:z.3f} with the gaze of {others} "
        f"(p = {summary['p_gaze_lead']:.2g}, from {summary['n_swaps']} swaps)."
    )
    if summary["too_few_trials"]:
        return f"There are too few trials to tell whether words follow gaze. {figures}"
    if summary["gaze_lead_ms"] is None and summary["p_gaze_lead"] <= LEVEL < summary["p_timing"]:
        return (
            f"Gaze predicts the words, but there is no evidence that its timing matters. {figures} The same "
            f"gaze at other times does as well (p = {summary['p_timing']:.2g})."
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
    heading = "Words follow gaze" if low > 0 else "Gaze follows words" if high < 0 else "Words go with gaze"
    place = f"from {low:,.0f} to {high:,.0f} ms" if low < high else "there"
    return f"{heading}. {figures} This lead is the best of {len(leads)} leads; 95% of resamples peak {place}."


def describe_lead(gains: pl.DataFrame, summary: dict[str, Any]) -> str:
    lines = [wrap(verdict(gains, summary)), "", "Lead, ms  Gain a word       95% interval  With swapped gaze"]
    for lead, gain, low, high, swapped, _ in gains.iter_rows():
        lines.append(f"{lead:>8,.0f}  {gain:>z11.3f}  {f'{low:z.3f} to {high:z.3f}':>17}  {swapped:>z17.3f}")
    return "\n".join(lines)
