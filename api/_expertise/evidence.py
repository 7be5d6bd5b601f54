"""Whether a study found enough for its classes of new rows to mean anything."""

from collections.abc import Mapping
from typing import Any

from gazezoo._evaluation.auc import auc_interval
from gazezoo._evaluation.folds import units_of
from gazezoo._evaluation.uncertainty import LEVEL
from gazezoo._expertise.result import Findings, held_out
from gazezoo.models import InputError


def require_evidence(findings: Findings, settings: Mapping[str, Any]) -> None:
    """Raise unless the permutation test found a difference.

    Where it had too few shuffles to find one, or none, the held-out AUC's interval must lie above chance.
    """
    summary = findings.summary
    if 1 / (len(findings.null_scores) + 1) <= LEVEL:
        if summary["p_permutation"] <= LEVEL:
            return
        reason = f"found no evidence that the classes can be told apart (p = {summary['p_permutation']:.2g})"
    else:
        low, high = auc_interval(*held_out(findings), units_of(findings.predictions, settings["holdout_by"]))
        if low > 0.5:
            return
        reason = (
            f"had too few permutations for a verdict, and its held-out AUC of {summary['auc']:.2f} (95% "
            f"interval {low:.2f} to {high:.2f}) is not shown to be above chance"
        )
    raise InputError(
        f"The study {reason}, so its classes for new data may be no better than guesses. To get them all the "
        "same, give --without-evidence, or without_evidence=True in Python."
    )
