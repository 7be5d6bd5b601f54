"""Whether the chains agree, and what to try if not, for the first screen."""

from typing import NamedTuple

from gazezoo._phases.diagnostics import STUCK
from gazezoo._phases.mixing import in_words
from gazezoo._phases.result import PhaseFit
from gazezoo._phases.summaries import label_kinds
from gazezoo._report.page import listed

LARGEST_R_HAT = 1.1
_WEAK, _CLOSE = 0.5, 0.8


class Trust(NamedTuple):
    level: str
    """ "good", "caution" or "bad"."""
    heading: str
    reasons: list[str]
    advice: list[str]


def _r_hat_sentence(unmixed: dict[str, float]) -> str:
    worst = max(unmixed, key=unmixed.__getitem__)
    size = "unbounded" if unmixed[worst] >= STUCK else f"{unmixed[worst]:.2f}"
    others = f", and above it for {len(unmixed) - 1} more quantities" if len(unmixed) > 2 else ""
    if len(unmixed) == 2:
        others = f", and above it for the {in_words(next(name for name in unmixed if name != worst))}"
    return (
        f"R-hat should be below {LARGEST_R_HAT}. It is {size} for the {in_words(worst)}{others}, "
        "so what is shown here is one solution among several."
    )


def _advice(fit: PhaseFit, apart: list[str], unmixed: dict[str, float]) -> list[str]:
    settings, advice = fit.settings, []
    if settings["num_chains"] == 1:
        advice.append("Run several chains: --chains 4.")
    if apart or unmixed:
        sweeps, warmup = max(500, 3 * settings["num_sweeps"]), max(300, 3 * settings["num_warmup"])
        sweeps = max(sweeps, warmup + 200)
        advice.append(f"Run for longer, with --sweeps {sweeps} --warmup {warmup}, and rely on what recurs.")
    if "phase" in apart:
        ways = (
            [f"ask for fewer (--phases {settings['num_phases'] - 1})"] if settings["num_phases"] > 2 else []
        )
        ways += ["anchor them with keywords in --config"] if fit.summary["n_topics"] else []
        advice.append(f"For the phases, {' or '.join(ways or ['see whether one will do (--phases 1)'])}.")
    if "state" in apart or {"num_states", "num_components"} & unmixed.keys():
        way = "try fewer --features" if settings["sampler"] == "sms" else "use --sampler sms"
        advice.append(f"For the eye states, {way}, and do not quote their number as a finding.")
    if "num_topics" in unmixed:
        start = settings["start"]["topics"]
        advice.append(
            f"See what depends on the number of topics: --sensitivity {max(1, start // 2)},{2 * start}."
        )
    return advice


def judge(fit: PhaseFit) -> Trust:
    summary = fit.summary
    agreement = {
        kind: value for kind in label_kinds(fit) if (value := summary.get(f"{kind}_agreement")) is not None
    }
    unmixed = {name: value for name, value in summary["r_hat"].items() if (value or 0) > LARGEST_R_HAT}
    weak, apart = ([kind for kind, value in agreement.items() if value < bar] for bar in (_WEAK, _CLOSE))

    def the(kinds: list[str]) -> str:
        return "the " + listed("eye states" if kind == "state" else "phases" for kind in kinds)

    reasons = []
    if agreement:
        values = listed(f"{value:z.2f} on {the([kind])}" for kind, value in agreement.items())
        reasons.append(
            f"The other chains agree with the reported one at {values} (1 is in full, 0 is chance)."
        )
    if weak:
        reasons.append(f"Do not read much into {the(weak)}.")
    if unmixed:
        reasons.append(_r_hat_sentence(unmixed))
    elif summary["max_r_hat"] is not None:
        reasons.append(f"The largest R-hat is {summary['max_r_hat']:.2f}.")

    advice = _advice(fit, apart, unmixed)
    if fit.settings["num_chains"] == 1:
        return Trust("caution", "One chain cannot show whether another would find the same.", reasons, advice)
    if weak:
        return Trust("bad", f"The chains disagree about {the(weak)}.", reasons, advice)
    if apart:
        return Trust("caution", f"The chains disagree in part about {the(apart)}.", reasons, advice)
    if unmixed:
        shared = f" agree on {the(list(agreement))}, but" if agreement else ""
        return Trust(
            "caution", f"The chains{shared} disagree on details: they have not mixed.", reasons, advice
        )
    if summary["max_r_hat"] is None:
        advice = ["Run more sweeps after the warm-up: --sweeps."]
        return Trust(
            "caution", "There are too few draws to tell whether the chains have mixed.", reasons, advice
        )
    return Trust("good", "The chains agree.", reasons, advice)
