"""What a phase study may say of itself, in the same words in the terminal and on the page."""

import numpy as np
import polars as pl

from gazezoo._fit.recurrence import lacks_states
from gazezoo._fit.result import FitResult
from gazezoo._fit.wording import listed
from gazezoo._phases.checks import predictive_checks
from gazezoo._phases.streams import fixed_states
from gazezoo.features._read.account import counted
from gazezoo.models import OrderedPhases

_NEAR = 0.1
"""Two numbers of topics meet if they differ by at most this share, rounded."""


def splits_topics(fit: FitResult) -> bool:
    return bool(fit._identity["topic_moves"])


def _have_met(fit: FitResult, sensitivity: pl.DataFrame | None) -> bool:
    if sensitivity is None:
        return False
    found, (starts, ends) = fit.summary["n_topics"], sensitivity["starting_topics", "n_topics"].to_numpy().T
    near = np.abs(ends - found) <= round(_NEAR * found)
    return bool((near & (starts < ends)).any() and (near & (starts > ends)).any())


def _side(fit: FitResult) -> str:
    start, found = fit.settings["start"]["topics"], fit.summary["n_topics"]
    return (
        "reached from below"
        if start < found
        else "reached from above"
        if start > found
        else "as at the start"
    )


def headline(fit: FitResult, sensitivity: pl.DataFrame | None = None) -> str:
    """What was given, and then what was found."""
    summary, is_fixed = fit.summary, fixed_states(fit.model) > 0
    in_order = " in order" if isinstance(fit.model.phases, OrderedPhases) else ""
    given, found = [counted(summary["n_phases"], "phase") + in_order], []
    if is_fixed:
        given.append(counted(fixed_states(fit.model), "eye state"))
    if lacks_states(summary):
        found.append("no reproducible eye states")
    elif summary["n_states"] and not is_fixed:
        found.append(counted(summary["n_states"], "eye state"))
    if summary["n_topics"] and not splits_topics(fit):
        given.append(f"a start of {counted(fit.settings['start']['topics'], 'topic')}")
    elif summary["n_topics"]:
        side = "reached from both sides" if _have_met(fit, sensitivity) else _side(fit)
        found.append(f"{counted(summary['n_topics'], 'topic')} ({side})")
    trials = counted(summary["n_trials"], "trial")
    return f"Given {listed(given)}, the fit " + (
        f"finds {listed(found)} in {trials}." if found else f"labels {trials}."
    )


def of_topics(fit: FitResult, sensitivity: pl.DataFrame | None = None) -> str:
    """How far their number and the topics themselves can be relied on."""
    summary, start = fit.summary, fit.settings["start"]["topics"]
    ends = fit._run.traces["num_topics"][:, -1]
    if not splits_topics(fit):
        said = f"This sampler does not split topics, so their number stays near its start, here {start}."
    else:
        reached = f"{ends.min()} to {ends.max()}" if np.ptp(ends) else ends[0]
        said = f"From a start of {start}, the chains end with {reached} topics. " + (
            "Fits from fewer and from more end alike."
            if _have_met(fit, sensitivity)
            else "Another start may end elsewhere, so that is no estimate of a true number."
        )
    if (recurring := summary.get("n_recurring_topics")) is None:
        return said
    return f"{said} Of {summary['n_topics']} topics, {recurring} recur in half or more of the other chains."


def of_order(fit: FitResult) -> str | None:
    gain, low, high = (fit.summary.get(f"heldout_gain_from_order{end}") for end in ("", "_low", "_high"))
    if gain is None:
        return None
    held = counted(fit.summary["n_heldout_trials"], "held-out trial")
    if low is None:
        return f"{held} is too little to tell whether the order of the steps matters."
    size = f"{gain:z.3f} a step (95% interval {low:z.3f} to {high:z.3f})"
    if low > 0:
        return f"The order of the steps matters: {held} score better than their own shuffles, by {size}."
    return f"No gain from the order of the steps was shown: against their own shuffles, {held} gain {size}."


def of_lengths(fit: FitResult) -> str | None:
    """Advice, if simulated phases have other lengths than the fitted ones, with options in backticks."""
    checks = [one for one in predictive_checks(fit).statistics if one.is_of_lengths]
    missed = sum(one.is_missed for one in checks)
    # One check in 20 is missed by chance, and the shares of the phases miss together.
    if missed < max(2, len(checks) / 3):
        return None
    said = f"The lengths of the phases miss {missed} of their {len(checks)} predictive checks."
    if isinstance(fit.model.phases, OrderedPhases):
        return f"{said} A higher `length_shape` in `--config` makes simulated lengths vary less."
    return f"{said} If each phase comes once and in order, try `--ordered`."
