"""The verdict on a phase study's chains, with advice in the terms of its command."""

from gazezoo._fit import trust
from gazezoo._fit.result import FitResult
from gazezoo._fit.wording import listed
from gazezoo._phases.streams import fixed_states, has_mixtures


def _advice(fit: FitResult, apart: list[str], unmixed: dict[str, float]) -> list[str]:
    settings, advice = fit.settings, []
    if settings["num_chains"] == 1:
        advice.append("Run several chains: `--chains 4`.")
    if longer := trust.longer_run(fit, apart, unmixed):
        advice.append(f"Run for longer, with `--sweeps {longer[0]} --warmup {longer[1]}`.")
    elif apart or unmixed:
        advice.append("Each chain has settled on a solution of its own. Rely on what recurs among them.")
    if "phase" in apart:
        anchor = ", or anchor them with keywords in `--config`" if fit.summary["n_topics"] else ""
        advice.append(f"For the phases, ask for fewer (`--phases {settings['num_phases'] - 1}`){anchor}.")
        if settings["start"]["phases_by"] == "stretches" and not fit.model.phases.has_end:
            advice.append(
                'If phases recur within a trial, set `phases_by = "clusters"` under `[start]` in `--config`.'
            )
    if "state" in apart and fixed_states(fit.model) > 0:
        advice.append("For the eye states, try other numbers with `--states`, and compare their reliability.")
    elif "state" in apart or ("num_states" in unmixed and not fixed_states(fit.model)):
        ways = ["use `--sampler sms`"] if settings["sampler"] != "sms" and has_mixtures(fit.model) else []
        ways += [
            "try a few fixed ones (`--states 4`)"
            + (" or fewer `--features`" if len(settings["features"]) > 1 else "")
        ]
        advice.append(f"For the eye states, {listed([*ways, 'do not quote their number as a finding'])}.")
    if "topic" in apart or "num_topics" in unmixed:
        starts = f"{max(1, fit.summary['n_topics'] // 2)},{2 * fit.summary['n_topics']}"
        advice.append(f"For the topics, see what depends on their number: `--sensitivity {starts}`.")
    return advice


def judge(fit: FitResult) -> trust.Trust:
    return trust.judge(fit, _advice, states="eye states")
