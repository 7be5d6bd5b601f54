"""Fits with several numbers of phases, side by side."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from gazezoo._fit.storage import fingerprint
from gazezoo._phases.order import mean_and_error, steps_with_data
from gazezoo._public.phase_fit import PhaseFit
from gazezoo.models import InputError

_MEASURES = (
    *("heldout_log_likelihood_per_step", "standard_error", "gain", "gain_standard_error"),
    *("switches_per_trial", "phase_agreement", "phase_reliability"),
)


def _switches(fit: PhaseFit) -> float:
    is_later = np.asarray(fit.data.timeline.position)[1:] > 0
    each = [(np.diff(draw.labels.phase) != 0)[is_later].sum() for chain in fit._draws for draw in chain]
    return float(np.mean(each) / fit.data.num_sequences)


def compare_phase_counts(fits: Sequence[PhaseFit]) -> pl.DataFrame:
    """A row for each of several fits to the same data, with the same holdout and seed, by `n_phases`.

    It has the `heldout_log_likelihood_per_step` and its `standard_error` across trials, the `gain` over the
    row above and the `gain_standard_error`, the `switches_per_trial`, and the chains' `phase_agreement` and
    `phase_reliability`. It chooses none, since on real speech more phases always tend to score better.
    """
    if not isinstance(fits, list | tuple) or not fits or not all(isinstance(fit, PhaseFit) for fit in fits):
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
