"""Whether the chains agree, and what to try if not, for the first screen."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gazezoo._fit.clusters import state_noun
from gazezoo._fit.diagnostics import STUCK
from gazezoo._fit.mixing import agreement_matrix, in_words, repeats_another
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import label_kinds
from gazezoo._fit.wording import listed

LARGEST_R_HAT = 1.1
_WEAK, _CLOSE, _GAP = 0.5, 0.8, 0.1


class Trust(NamedTuple):
    level: str
    """ "good", "caution" or "bad"."""
    heading: str
    reasons: list[str]
    advice: list[str]
    """Code and options stand between backticks."""


def _r_hat_sentence(unmixed: dict[str, float]) -> str:
    worst = max(unmixed, key=unmixed.__getitem__)
    size = "unbounded" if unmixed[worst] >= STUCK else f"{unmixed[worst]:.2f}"
    others = f", and too high for {len(unmixed) - 1} more" if len(unmixed) > 1 else ""
    return (
        f"R-hat should be below {LARGEST_R_HAT}. It is {size} for the {in_words(worst)}{others}, "
        "so what is shown here is one solution among several."
    )


def longer_run(fit: FitResult) -> tuple[int, int]:
    """The sweeps and the warm-up to try next."""
    warmup = max(300, 3 * fit.settings["num_warmup"])
    return max(warmup + 200, 3 * fit.settings["num_sweeps"]), warmup


def _advice(fit: FitResult, apart: list[str], unmixed: dict[str, float]) -> list[str]:
    advice = []
    if fit.settings["num_chains"] == 1:
        advice.append("Run several chains: `num_chains=4`.")
    if apart or unmixed or fit.summary["max_r_hat"] is None:
        sweeps, warmup = longer_run(fit)
        advice.append(
            f"Run for longer, with `num_sweeps={sweeps}, num_warmup={warmup}`, and rely on what recurs."
        )
    if counts := [in_words(name) for name in unmixed if name.startswith("num_")]:
        advice.append(f"Do not quote the {listed(counts)} as a finding.")
    return advice


def _agreements(fit: FitResult) -> dict[str, tuple[float, float]]:
    """By kind of label: the other chains' agreement with the reported one, and a chain's with itself."""
    found, best = {}, fit.summary["best_chain"] - 1
    for kind in label_kinds(fit) if fit.settings["num_chains"] > 1 else ():
        matrix = agreement_matrix(fit, kind)
        between = fit.summary.get(f"{kind}_agreement", np.delete(matrix[best], best).mean())
        found[kind] = float(between), float(np.nan_to_num(matrix.diagonal(), nan=1).mean())
    return found


def judge(
    fit: FitResult,
    advise: Callable[[FitResult, list[str], dict[str, float]], list[str]] = _advice,
    states: str | None = None,
) -> Trust:
    """Chains cannot agree better than one chain's own draws do, so only a gap below that counts against them.

    Weak agreement on phases or states counts in any case. On topics it is usual: many words suit several.
    """
    names = {"phase": "phases", "state": states or f"{state_noun(fit.model)}s", "topic": "topics"}

    def the(kinds: list[str]) -> str:
        return "the " + listed(names[kind] for kind in kinds)

    summary, agreements = fit.summary, _agreements(fit)
    r_hat = {name: value or 0 for name, value in summary["r_hat"].items() if not repeats_another(fit, name)}
    unmixed = {name: value for name, value in r_hat.items() if value > LARGEST_R_HAT}
    weak = [kind for kind, (between, _) in agreements.items() if between < _WEAK and kind != "topic"]
    apart = [
        kind
        for kind, (between, within) in agreements.items()
        if kind in weak or between < min(_CLOSE, within - _GAP)
    ]
    agreed = [kind for kind, (between, _) in agreements.items() if kind not in apart and between >= _WEAK]

    reasons = []
    if agreements:
        values = listed(f"{between:z.2f} on {names[kind]}" for kind, (between, _) in agreements.items())
        own = listed(f"{within:z.2f}" for _, within in agreements.values())
        yardstick = f" Draws of one chain reach {own}." if fit.settings["num_draws"] > 1 else ""
        reasons.append(f"Their labels agree at {values}, where 1 is in full and 0 is chance.{yardstick}")
    if weak:
        reasons.append(f"Do not read much into {the(weak)}.")
    if unmixed:
        reasons.append(_r_hat_sentence(unmixed))
    elif summary["max_r_hat"] is not None:
        reasons.append(f"The largest R-hat is {summary['max_r_hat']:.2f}.")

    but = f" agree on {the(agreed)}, but" if agreed else ""
    if fit.settings["num_chains"] == 1:
        level, heading = "caution", "One chain cannot show whether another would find the same."
    elif weak:
        level, heading = "bad", f"The chains{but} disagree about {the(apart)}."
    elif apart:
        level, heading = "caution", f"The chains{but} disagree in part about {the(apart)}."
    elif unmixed:
        level, heading = "caution", f"The chains{but} disagree on details: they have not mixed."
    elif summary["max_r_hat"] is None:
        level, heading = "caution", "There are too few draws to tell whether the chains have mixed."
    else:
        level, heading = "good", "The chains agree."
    return Trust(level, heading, reasons, advise(fit, apart, unmixed))
