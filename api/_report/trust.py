"""Whether the chains agree, and what to try if not, for the first screen."""

from typing import NamedTuple

import numpy as np

from gazezoo._fit.diagnostics import STUCK
from gazezoo._fit.mixing import agreement_matrix, in_words
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import label_kinds
from gazezoo._report.page import listed

LARGEST_R_HAT = 1.1
_WEAK, _CLOSE, _GAP = 0.5, 0.8, 0.1
_NAMES = {"phase": "phases", "state": "eye states", "topic": "topics"}


class Trust(NamedTuple):
    level: str
    """ "good", "caution" or "bad"."""
    heading: str
    reasons: list[str]
    advice: list[str]
    """Options of the command stand between backticks."""


def _r_hat_sentence(unmixed: dict[str, float]) -> str:
    worst = max(unmixed, key=unmixed.__getitem__)
    size = "unbounded" if unmixed[worst] >= STUCK else f"{unmixed[worst]:.2f}"
    others = f", and too high for {len(unmixed) - 1} more" if len(unmixed) > 1 else ""
    return (
        f"R-hat should be below {LARGEST_R_HAT}. It is {size} for the {in_words(worst)}{others}, "
        "so what is shown here is one solution among several."
    )


def _advice(fit: FitResult, apart: list[str], unmixed: dict[str, float]) -> list[str]:
    settings, advice = fit.settings, []
    if settings["num_chains"] == 1:
        advice.append("Run several chains: `--chains 4`.")
    if apart or unmixed or fit.summary["max_r_hat"] is None:
        warmup = max(300, 3 * settings["num_warmup"])
        sweeps = max(warmup + 200, 3 * settings["num_sweeps"])
        advice.append(f"Run for longer, with `--sweeps {sweeps} --warmup {warmup}`, and rely on what recurs.")
    if "phase" in apart:
        anchor = ", or anchor them with keywords in `--config`" if fit.summary["n_topics"] else ""
        advice.append(f"For the phases, ask for fewer (`--phases {settings['num_phases'] - 1}`){anchor}.")
        if settings["start"]["phases_by"] == "stretches":
            advice.append(
                'If phases recur within a trial, set `phases_by = "clusters"` under `[start]` in `--config`.'
            )
    if "state" in apart or "num_states" in unmixed:
        has_mixtures = fit.model.states.component_concentration is not None
        ways = ["use `--sampler sms`"] * (settings["sampler"] != "sms" and has_mixtures)
        ways += ["try fewer `--features`"] * (len(settings["features"]) > 1)
        advice.append(f"For the eye states, {listed([*ways, 'do not quote their number as a finding'])}.")
    if "topic" in apart or "num_topics" in unmixed:
        start = settings["start"]["topics"]
        starts = f"{max(1, start // 2)},{2 * start}"
        advice.append(f"For the topics, see what depends on their number: `--sensitivity {starts}`.")
    return advice


def _agreements(fit: FitResult) -> dict[str, tuple[float, float]]:
    """By kind of label: the other chains' agreement with the reported one, and a chain's with itself."""
    found, best = {}, fit.summary["best_chain"] - 1
    for kind in label_kinds(fit) if fit.settings["num_chains"] > 1 else ():
        matrix = agreement_matrix(fit, kind)
        between = fit.summary.get(f"{kind}_agreement", np.delete(matrix[best], best).mean())
        found[kind] = float(between), float(np.nan_to_num(matrix.diagonal(), nan=1).mean())
    return found


def _the(kinds: list[str]) -> str:
    return "the " + listed(_NAMES[kind] for kind in kinds)


def judge(fit: FitResult) -> Trust:
    """Chains cannot agree better than one chain's own draws do, so only a gap below that counts against them.

    Weak agreement on phases or states counts in any case. On topics it is usual: many words suit several.
    """
    summary, agreements = fit.summary, _agreements(fit)
    unmixed = {name: value for name, value in summary["r_hat"].items() if (value or 0) > LARGEST_R_HAT}
    weak = [kind for kind, (between, _) in agreements.items() if between < _WEAK and kind != "topic"]
    apart = [
        kind
        for kind, (between, within) in agreements.items()
        if kind in weak or between < min(_CLOSE, within - _GAP)
    ]
    agreed = [kind for kind, (between, _) in agreements.items() if kind not in apart and between >= _WEAK]

    reasons = []
    if agreements:
        values = listed(f"{between:z.2f} on {_NAMES[kind]}" for kind, (between, _) in agreements.items())
        own = listed(f"{within:z.2f}" for _, within in agreements.values())
        yardstick = f" Draws of one chain reach {own}." if fit.settings["num_draws"] > 1 else ""
        reasons.append(f"Their labels agree at {values}, where 1 is in full and 0 is chance.{yardstick}")
    if weak:
        reasons.append(f"Do not read much into {_the(weak)}.")
    if unmixed:
        reasons.append(_r_hat_sentence(unmixed))
    elif summary["max_r_hat"] is not None:
        reasons.append(f"The largest R-hat is {summary['max_r_hat']:.2f}.")

    but = f" agree on {_the(agreed)}, but" if agreed else ""
    if fit.settings["num_chains"] == 1:
        level, heading = "caution", "One chain cannot show whether another would find the same."
    elif weak:
        level, heading = "bad", f"The chains{but} disagree about {_the(apart)}."
    elif apart:
        level, heading = "caution", f"The chains{but} disagree in part about {_the(apart)}."
    elif unmixed:
        level, heading = "caution", f"The chains{but} disagree on details: they have not mixed."
    elif summary["max_r_hat"] is None:
        level, heading = "caution", "There are too few draws to tell whether the chains have mixed."
    else:
        level, heading = "good", "The chains agree."
    return Trust(level, heading, reasons, _advice(fit, apart, unmixed))
