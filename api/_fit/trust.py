"""The verdict on a fit's chains, and at most one thing to try, for the first screen."""

from typing import NamedTuple

from gazezoo._fit.consensus import RELIABLE
from gazezoo._fit.diagnostics import STUCK
from gazezoo._fit.kinds import pooled_kinds, topic_kinds
from gazezoo._fit.mixing import LARGEST_R_HAT, Mixing, assess
from gazezoo._fit.result import FitResult
from gazezoo._fit.symmetry import unaligned_parts
from gazezoo._fit.wording import listed, measure_in_words, plural_of
from gazezoo.features._read.account import counted

ENOUGH_DRAWS = 400
_FEWEST_DRAWS = 4


class Trust(NamedTuple):
    level: str
    """ "good", "caution" or "bad"."""
    heading: str
    reasons: list[str]
    advice: str
    """It may be empty. Code and options stand between backticks."""


def _advice(fit: FitResult, mixing: Mixing) -> str:
    settings, summary = fit.settings, fit.summary

    def option(of_command: str, in_python: str) -> str:
        return f"`{of_command if fit.is_study else in_python}`"

    if summary.get("phases_found") is False:
        return f"Fit one phase, with {option('--phases 1', 'phases=1')}."
    if settings["num_chains"] == 1:
        return f"Run several chains, with {option('--chains 4', 'num_chains=4')}."
    # A fit that chose its own length has tried a longer run already, if that promised anything.
    may_help = mixing.mendable_trouble(fit) and (fit._run.planned is None or not mixing.apart)
    if may_help or settings["num_draws"] < _FEWEST_DRAWS:
        warmup = max(300, settings["num_sweeps"])
        longer = (
            f"--resume --sweeps {3 * warmup} --warmup {warmup}",
            f"num_sweeps={3 * warmup}, num_warmup={warmup}",
        )
        return f"Run for longer, with {option(*longer)}."
    if "phase" in mixing.doubted:
        fewer = summary["n_phases"] - 1
        return f"Ask for fewer phases, with {option(f'--phases {fewer}', f'phases={fewer}')}."
    for kind in (kind for kind in pooled_kinds(fit.model) if kind in mixing.doubted):
        number = max(2, min(4, summary[f"n_{kind}s"] - 1))
        stream = fit.model.streams[fit.model.levels()[kind].stream]
        if stream.levels()[0].slots != 1 and getattr(stream, "num_states", None) != number:
            fixed = option(f"--states {number}", f"num_states={number}")
            return f"Ask for a few {plural_of(fit, kind)}, as with {fixed}."
    return ""


def _reasons(fit: FitResult, mixing: Mixing) -> list[str]:
    reasons, alignment = [], fit._alignment
    if mixing.agreement:
        between = listed(f"{own[0]:z.2f} on {plural_of(fit, kind)}" for kind, own in mixing.agreement.items())
        within = listed(f"{own[1]:z.2f}" for own in mixing.agreement.values())
        reasons.append(
            f"Draws of different chains agree at {between}, and those of one chain at {within}, where 1 is "
            "in full and 0 is chance."
        )
    if r_hat := {name: one.r_hat for name, one in (mixing.unsettled or mixing.measures).items() if one.r_hat}:
        worst = max(r_hat, key=r_hat.__getitem__)
        size = "unbounded" if r_hat[worst] >= STUCK else f"{r_hat[worst]:.2f}"
        if mixing.unsettled:
            reasons.append(
                f"R-hat is {size} for the {measure_in_words(fit, worst)}, which is above {LARGEST_R_HAT}."
            )
        elif r_hat[worst] > LARGEST_R_HAT:
            reasons.append(f"R-hat reaches {size}, but only where the chains differ too little to matter.")
        else:
            reasons.append(f"The largest R-hat is {size}.")
    if mixing.doubted & set(topic_kinds(fit.model)):
        reasons.append("Rely on the topics with a high `recurrence` in `topics.csv`.")
    if alignment.is_unaligned:
        reasons.append(
            f"The estimates come from one chain, number {alignment.chains.best + 1}, because the chains "
            f"number the phases differently and the parameters of {listed(unaligned_parts(fit.model))} "
            "cannot be aligned. To use all chains, give that part `phase_axes`."
        )
    if (draws := len(alignment.estimated) * fit.settings["num_draws"]) < ENOUGH_DRAWS:
        reasons.append(f"The intervals rest on {counted(draws, 'draw')}, and their ends need {ENOUGH_DRAWS}.")
    return reasons


def judge(fit: FitResult) -> Trust:
    """Return the one verdict of the terminal and the report.

    Draws of different chains cannot agree better than one chain's do, so only a gap between the two counts
    against them. Uncertain labels leave none. Nor do counts of small states, components or topics count.
    """
    mixing = assess(fit)

    def the(kinds: list[str]) -> str:
        return "the " + listed(plural_of(fit, kind) for kind in kinds)

    agreed = [kind for kind in mixing.agreement if kind not in mixing.doubted]
    but = f" agree on {the(agreed)}, but" if agreed else ""
    # Many words suit several topics, so weak agreement on those is usual.
    is_weak = any(mixing.agreement[k][0] < RELIABLE for k in mixing.apart if k not in topic_kinds(fit.model))
    if fit.settings["num_chains"] == 1:
        level, heading = "caution", "One chain cannot show whether another would find the same."
    elif is_weak:
        level, heading = "bad", f"The chains{but} disagree about {the(mixing.apart)}."
    elif mixing.apart:
        level, heading = "caution", f"The chains{but} disagree in part about {the(mixing.apart)}."
    elif mixing.unsettled:
        measures = listed(measure_in_words(fit, name) for name in list(mixing.unsettled)[:3])
        level, heading = "caution", f"The chains{but} have not settled on the {measures}."
    elif fit.settings["num_draws"] < _FEWEST_DRAWS:
        level, heading = "caution", "There are too few draws to tell whether the chains agree."
    else:
        level, heading = "good", "The chains agree."
    return Trust(level, heading, _reasons(fit, mixing), _advice(fit, mixing))
