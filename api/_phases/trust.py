"""The verdict on a phase study's chains, with advice in the terms of its command."""

from gazezoo._fit import trust
from gazezoo._fit.result import FitResult
from gazezoo._fit.wording import listed


def _advice(fit: FitResult, apart: list[str], unmixed: dict[str, float]) -> list[str]:
    settings, advice = fit.settings, []
    if settings["num_chains"] == 1:
        advice.append("Run several chains: `--chains 4`.")
    if apart or unmixed or fit.summary["max_r_hat"] is None:
        sweeps, warmup = trust.longer_run(fit)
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


def judge(fit: FitResult) -> trust.Trust:
    return trust.judge(fit, _advice, states="eye states")
