"""Fits with several numbers of phases, side by side."""

from collections.abc import Sequence

import polars as pl

from gazezoo._console import as_table, wrap
from gazezoo._fit.scores import mean_and_error
from gazezoo._fit.storage import fingerprint
from gazezoo._fit.summaries import transitions
from gazezoo._phases.scores import steps_with_data
from gazezoo._public.result import Fit
from gazezoo.models import InputError

_MEASURES = (
    *("heldout_log_likelihood_per_step", "standard_error", "gain", "gain_standard_error"),
    *("switches_per_trial", "phase_agreement", "phase_reliability"),
)


def _switches(fit: Fit) -> float:
    moves = transitions(fit, "phase").sum(0)[1:]
    return float(moves.sum() - moves.trace()) / len(fit.trials)


def compare_phase_counts(fits: Sequence[Fit]) -> pl.DataFrame:
    """A row for each of several fits to the same data, with the same holdout and seed, by `n_phases`.

    It has the `heldout_log_likelihood_per_step` and its `standard_error` across trials, the `gain` over the
    row above and the `gain_standard_error`, the `switches_per_trial`, and the chains' `phase_agreement` and
    `phase_reliability`. It chooses none, since on real speech more phases always tend to score better.
    """
    if not isinstance(fits, list | tuple) or not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise InputError("Give a list of results of fit_phases.")
    rows, earlier, parts = [], None, set()
    for fit in sorted(fits, key=lambda fit: fit.model.num_phases):
        if (test := fit._held_out) is not None:
            parts.add((fingerprint(fit.data), fingerprint(test)))
        if test is None or len(parts) > 1:
            raise InputError("To be compared, all fits need the same data, holdout and seed.")
        scores, steps = fit.log_likelihood(test), steps_with_data(test)
        gain = (None, None) if earlier is None else mean_and_error(scores - earlier, steps)
        agreement = (fit.summary.get(name) if fit.model.num_phases > 1 else None for name in _MEASURES[-2:])
        rows.append((fit.model.num_phases, *mean_and_error(scores, steps), *gain, _switches(fit), *agreement))
        earlier = scores
    schema = {"n_phases": pl.Int64} | dict.fromkeys(_MEASURES, pl.Float64)
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)


def describe_phase_counts(table: pl.DataFrame) -> str:
    def shown(value: float | None, error: float | None = None, digits: int = 3) -> str:
        return "-" if value is None else f"{value:z.{digits}f}" + ("" if error is None else f" ({error:.3f})")

    heads = "Phases", "Held-out score (SE)", "Gain on the row above (SE)", "Switches a trial"
    rows = [[*heads, "Agreement", "Reliability"]]
    for count, score, error, gain, gain_error, switches, *of_chains in table.iter_rows():
        scores = shown(score, error), shown(gain, gain_error)
        rows.append([count, *scores, f"{switches:.1f}", *(shown(x, digits=2) for x in of_chains)])
    advice = (
        "The choice is yours. More phases nearly always score better, because they learn the order of "
        "neighbouring steps. Many switches and low agreement show that they have stopped being phases."
    )
    return f"{as_table(rows)}\n\n{wrap(advice)}"
