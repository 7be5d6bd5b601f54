"""Whether the chains agree, and what to try if not, for the first screen."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gazezoo._fit.consensus import RELIABLE
from gazezoo._fit.diagnostics import STUCK
from gazezoo._fit.kinds import noun_of, pooled_kinds, topic_kinds
from gazezoo._fit.mixing import agreement_matrix, in_words, repeats_another
from gazezoo._fit.recurrence import lacks_states
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import label_kinds
from gazezoo._fit.wording import listed
from gazezoo.features._read.account import counted

LARGEST_R_HAT = 1.1
_WEAK, _CLOSE, _GAP = RELIABLE, 0.8, 0.1
_USUALLY, _STUCK_APART = 0.75, 1.5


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
    others = f", and too high for {counted(len(unmixed) - 1, 'other measure')}" if len(unmixed) > 1 else ""
    return (
        f"R-hat should be below {LARGEST_R_HAT}. It is {size} for the {in_words(worst)}{others}, "
        "so what is shown here is one solution among several."
    )


def longer_run(fit: FitResult, apart: list[str], unmixed: dict[str, float]) -> tuple[int, int] | None:
    """The sweeps and the warm-up to try next, or None if the chains agree or have each settled apart."""
    warmup = fit.settings["num_warmup"]
    trace = fit._run.traces["log_density"][:, warmup:]
    first, second = np.array_split(trace, 2, 1)
    is_short = warmup < 300 or trace.shape[1] < 200
    is_rising = not is_short and (second.mean(1) - first.mean(1) > second.std(1)).mean() > 0.5
    is_near = not apart and max(unmixed.values(), default=0) < _STUCK_APART
    if fit.summary["max_r_hat"] is not None and not (
        (apart or unmixed) and (is_short or is_rising or is_near)
    ):
        return None
    warmup = max(300, 3 * warmup)
    return max(warmup + 200, 3 * fit.settings["num_sweeps"]), warmup


def _advice(fit: FitResult, apart: list[str], unmixed: dict[str, float]) -> list[str]:
    advice = []
    if fit.settings["num_chains"] == 1:
        advice.append("Run several chains: `num_chains=4`.")
    if longer := longer_run(fit, apart, unmixed):
        advice.append(f"Run for longer, with `num_sweeps={longer[0]}, num_warmup={longer[1]}`.")
    elif apart or unmixed:
        advice.append("Each chain has settled on a solution of its own. Rely on what recurs among them.")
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


def _has_one_answer(fit: FitResult, name: str) -> bool:
    """Whether all chains usually hold one value. R-hat is erratic for a count that seldom changes."""
    trace = fit._run.traces[name][:, fit._run.num_warmup :] if name.startswith("num_") else None
    return trace is not None and bool((trace == np.median(trace)).mean(1).min() >= _USUALLY)


def judge(
    fit: FitResult,
    advise: Callable[[FitResult, list[str], dict[str, float]], list[str]] = _advice,
    states: str | None = None,
) -> Trust:
    """The one rule by which the terminal and the report judge the chains.

    A consensus is judged by its reliability. Single draws cannot agree better than one chain's own draws
    do, so only a gap below that counts against them. Weak agreement on phases or states counts in any
    case. On topics it is usual: many words suit several.
    """
    names = {kind: f"{noun_of(fit.model, kind)}s" for kind in label_kinds(fit)} | (
        {"state": states} if states else {}
    )

    def the(kinds: list[str]) -> str:
        return "the " + listed(names[kind] for kind in kinds)

    summary, agreements = fit.summary, _agreements(fit)
    r_hat = {
        name: value or 0
        for name, value in summary["r_hat"].items()
        if not repeats_another(fit, name) and not _has_one_answer(fit, name)
    }
    pooled = {
        kind: value
        for kind in ("phase", *pooled_kinds(fit.model))
        if fit.settings["consensus"]
        and kind in agreements
        and (value := summary[f"{kind}_reliability"]) is not None
    }
    single = {kind: pair for kind, pair in agreements.items() if kind not in pooled}
    agreements = {kind: (value, 1.0) for kind, value in pooled.items()} | single
    empty = [kind for kind in pooled if kind != "phase" and lacks_states(summary, kind)]
    unmixed = {name: value for name, value in r_hat.items() if value > LARGEST_R_HAT}
    weak = [
        kind
        for kind, (between, _) in agreements.items()
        if (between < _WEAK and kind not in topic_kinds(fit.model)) or kind in empty
    ]
    apart = [
        kind
        for kind, (between, within) in agreements.items()
        if kind in weak or between < min(_CLOSE, within - _GAP)
    ]
    agreed = [kind for kind, (between, _) in agreements.items() if kind not in apart and between >= _WEAK]

    reasons = []
    if pooled:
        values = listed(f"{value:z.2f} for {the([kind])}" for kind, value in pooled.items())
        reasons.append(
            f"Reliability, the agreement of half the chains with the other half, is {values}, "
            "where 1 is in full and 0 is chance."
        )
    if "state" in pooled and (sure := summary["share_of_sure_steps"]) is not None:
        reasons.append(f"The draws are sure of the state at {sure:.0%} of the steps.")
    if single:
        values = listed(f"{between:z.2f} on {names[kind]}" for kind, (between, _) in single.items())
        own = listed(f"{within:z.2f}" for _, within in single.values())
        scale = "" if pooled else ", where 1 is in full and 0 is chance"
        yardstick = f" Draws of one chain reach {own}." if fit.settings["num_draws"] > 1 else ""
        reasons.append(f"Draws of different chains agree at {values}{scale}.{yardstick}")
    if weak:
        reasons.append(f"Do not read much into {the(weak)}.")
    if unmixed:
        reasons.append(_r_hat_sentence(unmixed))
    elif any(r_hat.values()):
        reasons.append(f"The largest R-hat is {max(r_hat.values()):.2f}.")

    but = f" agree on {the(agreed)}, but" if agreed else ""
    if fit.settings["num_chains"] == 1:
        level, heading = "caution", "One chain cannot show whether another would find the same."
    elif empty:
        others = [kind for kind in apart if kind not in empty]
        also = f" The chains disagree about {the(others)} too." if others else ""
        level = "bad"
        heading = f"The data give no reproducible {listed(map(names.__getitem__, empty))}.{also}"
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
