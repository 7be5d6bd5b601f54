"""A fit in a screenful of plain words."""

import textwrap

import polars as pl

from gazezoo._fit.result import FitResult
from gazezoo._phases import claims
from gazezoo._phases.categories import category_names, describe_outside, main_areas
from gazezoo._phases.regions import has_regions
from gazezoo._phases.scores import gaze_baseline, word_baseline
from gazezoo._phases.streams import gaze_family
from gazezoo._phases.trust import judge
from gazezoo.features._read.account import counted

_SHOWN = 8
_WIDTH = 100


def _more(total: int, noun: str, file: str) -> list[str]:
    return [f"  ... and {counted(total - _SHOWN, 'smaller ' + noun)} in {file}"] if total > _SHOWN else []


def typical_words(words: pl.DataFrame, phase: int) -> list[str]:
    """Words that are frequent in the phase and rarer outside it."""
    inside = pl.col("phase") == phase
    counts = words.group_by("word").agg(here=inside.sum(), everywhere=pl.len()).filter(pl.col("here") > 0)
    lift = pl.col("here") / pl.col("everywhere") / words.select(inside.mean()).item()
    return counts.sort(-(pl.col("here") * lift.log()), "word").head(_SHOWN)["word"].to_list()


def _phases(fit: FitResult) -> list[str]:
    position = (pl.col("step") - 0.5) / pl.len().over("participant", "trial")
    lines = ["Phase  Share  Position  Commonest states and typical words"]
    for (phase,), steps in sorted(
        fit.steps.with_columns(position=position).group_by("phase"), key=lambda g: g[0]
    ):
        states = steps["state"].drop_nulls().value_counts(normalize=True).sort(-pl.col("proportion"), "state")
        parts = [", ".join(f"{state} ({share:.0%})" for state, share in states.head(3).iter_rows())]
        parts.append(" ".join(typical_words(fit.words, phase)) if len(fit.words) else "")
        share, middle = len(steps) / len(fit.steps), steps.select(pl.col("position").mean()).item()
        lines.append(f"{phase:>5}  {share:>5.0%}  {middle:>8.2f}  {'; '.join(filter(None, parts))}")
    return lines


def _states(fit: FitResult) -> list[str]:
    components = fit.components
    if has_regions(fit):
        fitted = (f"median_{name}" for name in fit._tables.features)
        components = components.select("state", "n_steps", *fitted)
    names = [
        name for name in components.columns if name.startswith("median_") and name != "median_log_duration"
    ][:5]
    headers = [name.removeprefix("median_") for name in names]
    lines = [f"State  Share  Components  {'  '.join(headers)}  (medians of its largest component)"]
    total, states = components["n_steps"].sum(), components.partition_by("state", maintain_order=True)
    for state in states[:_SHOWN]:
        values = [state[name][0] for name in names]
        shown = ["" if v is None else f"{v:.0f}" if abs(v) >= 100 else f"{v:.3g}" for v in values]
        cells = "  ".join(text.rjust(len(header)) for text, header in zip(shown, headers, strict=True))
        share = float(state["n_steps"].sum()) / float(total)
        lines.append(f"{state['state'][0]:>5}  {share:>5.0%}  {len(state):>10}  {cells}")
    return lines + _more(len(states), "state", "components.csv")


def _states_by_area(fit: FitResult) -> list[str]:
    areas, states = main_areas(fit), fit.steps["state"].drop_nulls()
    lines = [
        f"{n:>5}  {(states == n).sum() / len(states):>5.0%}  {own}" for n, own in enumerate(areas[:_SHOWN], 1)
    ]
    rest = [*_more(len(areas), "state", "state_areas.csv"), *filter(None, [describe_outside(fit)])]
    return ["State  Share  Main areas", *lines, *rest]


def _topics(fit: FitResult) -> list[str]:
    lines, topics = ["Topic  Share  Top words"], fit.topics.partition_by("topic", maintain_order=True)
    for topic in topics[:_SHOWN]:
        share = (fit.words["topic"] == topic["topic"][0]).sum() / len(fit.words)
        lines.append(f"{topic['topic'][0]:>5}  {share:>5.0%}  {' '.join(topic['word'].head(_SHOWN))}")
    return lines + _more(len(topics), "topic", "topics.csv")


def held_out_lines(fit: FitResult) -> list[str]:
    summary, unseen = fit.summary, fit.steps.join(fit.trials.filter("held_out"), on=["participant", "trial"])
    has_gaze = unseen["state"].is_not_null().any()
    baselines = {"word": word_baseline(fit.model, summary)}
    if has_gaze:
        baselines["step"] = f"{gaze_baseline(gaze_family(fit.model))}"
        if summary.get("heldout_log_likelihood_per_word") is not None:
            baselines["step"] += f" with {baselines['word']}"

    def against(unit: str) -> str:
        plain = summary[f"baseline_log_likelihood_per_{unit}"]
        return "" if plain is None else f", against {plain:.3f} for {baselines[unit]}"

    gain = summary.get("heldout_gain_from_gaze_in_model")
    return [
        f"Held-out log-likelihood of a {unit}: {ours:.3f}{against(unit)} "
        f"({fit.settings['num_draws']} draws; higher is better)."
        for unit in baselines
        if (ours := summary.get(f"heldout_log_likelihood_per_{unit}")) is not None
    ] + ([] if gain is None else [f"Under this model, knowing the area gains {gain:z.3f} a held-out word."])


def _trust(fit: FitResult, sensitivity: pl.DataFrame | None) -> list[str]:
    summary, trust = fit.summary, judge(fit)
    sentences = [trust.heading, *trust.reasons]
    if summary["n_topics"]:
        sentences.append(claims.of_topics(fit, sensitivity))
    if summary["duration_grid_ms"]:
        sentences.append(
            f"Durations lie on a {summary['duration_grid_ms']:.3g} ms grid, and were jittered within it."
        )
    return textwrap.wrap(" ".join([*sentences, *trust.advice]), _WIDTH, break_on_hyphens=False)


def describe_sensitivity(table: pl.DataFrame) -> str:
    lines = ["Starting topics  Topics found  Agreement on phases  Held-out score of a step"]
    for start, found, agreement, score in table.iter_rows():
        shown = "no holdout" if score is None else f"{score:.3f}"
        lines.append(f"{start:>15}  {found:>12}  {agreement:>19.2f}  {shown:>24}")
    return "\n".join(lines)


def describe_phase_counts(table: pl.DataFrame) -> str:
    def shown(value: float | None, error: float | None = None, digits: int = 3) -> str:
        return "-" if value is None else f"{value:z.{digits}f}" + ("" if error is None else f" ({error:.3f})")

    lines = [
        "Phases  Held-out score (SE)  Gain on the row above (SE)  Switches a trial  Agreement  Reliability"
    ]
    for count, score, error, gain, gain_error, switches, agreement, reliability in table.iter_rows():
        cells = f"{shown(score, error):>19}  {shown(gain, gain_error):>26}  {switches:>16.1f}"
        lines.append(
            f"{count:>6}  {cells}  {shown(agreement, digits=2):>9}  {shown(reliability, digits=2):>11}"
        )
    advice = (
        "The choice is yours. More phases nearly always score better, because they learn the order of "
        "neighbouring steps. Many switches and low agreement show that they have stopped being phases."
    )
    return "\n".join([*lines, "", *textwrap.wrap(advice, _WIDTH)])


def describe_fit(fit: FitResult, sensitivity: pl.DataFrame | None = None) -> str:
    summary = fit.summary
    own = f"Each {fit._tables.group_by} has its own transitions between the states."
    states = _states_by_area(fit) if category_names(fit) else _states(fit) if summary["n_states"] else []
    lead = fit._tables.gaze_lead_ms
    link = [] if lead is None else [f"A word's topic depends on the area looked at {lead:,.0f} ms before it."]
    sections = [
        [claims.headline(fit, sensitivity), *([own] if fit.model.num_groups > 1 else []), *link],
        _phases(fit) if summary["n_phases"] > 1 else [],
        states,
        _topics(fit) if summary["n_topics"] else [],
        [*held_out_lines(fit), *textwrap.wrap(claims.of_order(fit) or "", _WIDTH)],
        _trust(fit, sensitivity),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)
