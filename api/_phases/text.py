"""A fit in a screenful of plain words."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gazezoo._console import as_table, wrap
from gazezoo._evaluation.wording import number
from gazezoo._fit import summaries
from gazezoo._fit.archive import has_tables
from gazezoo._fit.draws import sums_by
from gazezoo._fit.kinds import gaze_family, noun_of
from gazezoo._fit.result import FitResult, lacks_states
from gazezoo._fit.summaries import how_many
from gazezoo._fit.tables import ratio, row_shares, rows_of
from gazezoo._fit.trust import judge
from gazezoo._fit.wording import listed
from gazezoo._phases import claims
from gazezoo._phases.categories import category_names, describe_outside
from gazezoo._phases.regions import has_regions
from gazezoo._phases.scores import gaze_baseline, word_baseline
from gazezoo._phases.state_names import describe_states
from gazezoo.features._read.account import counted
from gazezoo.models._part import Part

_SHOWN, _PLACES = 8, ("mean", "loc", "rate")
Gists = tuple[str, Sequence[str]]
"""A heading, and a few words on each label."""


class Overview(NamedTuple):
    """One kind of label."""

    kind: str
    noun: str
    shares: list[float]
    gists: list[Gists]


def _first_few(items: Sequence[str]) -> str:
    return ", ".join([*items[:_SHOWN], "..."] if len(items) > _SHOWN else items)


def _typical_words(fit: FitResult) -> list[str]:
    """Return, for each phase, words that are frequent in it and rarer outside it."""
    words, at = rows_of(fit.words, "words")["word"].to_numpy(), fit._tables.words["at"].to_numpy()
    vocabulary, word = np.unique(words, return_inverse=True)
    counts = sums_by(word, summaries.chances(fit, "phase")[at], len(vocabulary))
    merit = counts * np.log(ratio(row_shares(counts), row_shares(counts.sum(0))).clip(min=1))
    best = np.argsort(-merit.round(6), 0, kind="stable")[:_SHOWN]
    return [" ".join(vocabulary[rows[own[rows] > 0]]) for rows, own in zip(best.T, merit.T, strict=True)]


def _of_phases(fit: FitResult) -> list[Gists]:
    weights, trial = summaries.chances(fit, "phase"), summaries.trial_of_steps(fit)
    position = (fit.steps["step"].to_numpy() - 0.5) / np.bincount(trial)[trial]
    found: list[Gists] = [("Mean position", [f"{x:.2f}" for x in ratio(position @ weights, weights.sum(0))])]
    if how_many(fit, "state") and not lacks_states(fit.summary):
        rows = np.nan_to_num(row_shares(summaries.together(fit, "phase", "state")))
        found.append(("Commonest state", [f"{row.argmax() + 1} ({row.max():.0%})" for row in rows]))
    return [*found, ("Typical words", _typical_words(fit))] if how_many(fit, "topic") else found


def _of_eye_states(fit: FitResult) -> list[Gists]:

    states, tables = describe_states(fit), fit._tables
    names = [name or "" for name in states["name"]]
    if category_names(fit):
        return [("Main areas", names)]
    measures = {"duration": "Fixation (ms)", "amplitude": "Saccade"} if "amplitude" in states else {}
    for at, (name, is_saccade) in enumerate(zip(tables.features, tables.is_saccade, strict=True)):
        if has_regions(fit) or not (measures.get("duration") and (is_saccade or name == "log_duration")):
            measures[f"feature_{at}"] = name
    shown = [name for name in measures if states[name].count()][:5]
    medians: list[Gists] = [(measures[k], ["" if x is None else number(x) for x in states[k]]) for k in shown]
    return [*medians, ("Name", names)] if any(names) else medians


def _places(fit: FitResult, stream: Part, noun: str, estimates: pl.DataFrame) -> list[Gists]:
    """Return the parameters that best say where each of a stream's states, or each phase, lies."""
    channel, found = fit.data.channels[stream.name], list[Gists]()
    names, digits = channel.names or ([stream.name] if noun == "phase" else []), 12 if channel.origin else 4
    numbers = range(1, how_many(fit, noun if noun == "phase" else stream.label(noun)) + 1)
    parts = getattr(getattr(stream, "emissions", None), "parts", ())
    heads = {x: x.title() + (f" of {_first_few(names)}" if names else "") for x in _PLACES}
    heads |= {f"{part}.{x}": f"{part}.{x}" for part in parts for x in (*_PLACES, "intercept", "coefficients")}
    for place, head in heads.items() if noun in estimates else ():
        rows = estimates.filter(parameter=stream.qualify(place))
        each = ([f"{x:z.{digits}g}" for x in rows.filter(pl.col(noun) == n)["estimate"]] for n in numbers)
        found += [(head, list(map(_first_few, each)))] if len(rows) else []
    return found[:4]


def overview(fit: Any) -> list[Overview]:
    """Return one for each kind of label of a `Fit`, but for phases and states that the data did not show."""
    found, streams = [], fit.model.streams
    absent = {"phase": fit.summary.get("phases_found") is False, "state": lacks_states(fit.summary)}
    for kind in (kind for kind in summaries.label_kinds(fit) if not absent.get(kind)):
        if (level := fit.model.levels().get(kind)) is None:
            plain = (one for one in streams.values() if not one.levels())
            gists = _of_phases(fit) + [x for one in plain for x in _places(fit, one, kind, fit.estimates)]
        elif streams[level.stream].observes_words:
            words = rows_of(fit.topics, level.stream).group_by("topic", maintain_order=True).agg("word")
            gists = [("Top words", [" ".join(own[:_SHOWN]) for own in words["word"]])]
        elif kind == "state" and has_tables(fit):
            gists = _of_eye_states(fit)
        else:
            gists = _places(fit, streams[level.stream], level.noun, fit.estimates)
        noun = noun_of(fit.model, kind)
        heading = noun if " " in noun else noun.title()
        found.append(Overview(kind, heading, summaries.shares(fit, kind).tolist(), gists))
    return found


def _table(one: Overview) -> str:
    heads = [one.noun, "Share", *(head for head, _ in one.gists)]
    rows = [[at + 1, f"{x:.0%}", *(own[at] for _, own in one.gists)] for at, x in enumerate(one.shares)]
    more = f"\n  ... and {len(rows) - _SHOWN} more" if len(rows) > _SHOWN else ""
    return as_table([heads, *rows[:_SHOWN]], left=[len(heads) - 1]) + more


def held_out_lines(fit: FitResult) -> list[str]:
    summary, unseen = fit.summary, fit.steps.join(fit.trials.filter("held_out"), on=["participant", "trial"])
    baselines = {"word": word_baseline(fit.model, summary)}
    if unseen["state"].is_not_null().any():
        baselines["step"] = f"{gaze_baseline(gaze_family(fit.model))}"
        if summary.get("heldout_log_likelihood_per_word") is not None:
            baselines["step"] += f" with {baselines['word']}"
    lines = []
    for unit, baseline in baselines.items():
        ours, plain = (summary.get(f"{x}_log_likelihood_per_{unit}") for x in ("heldout", "baseline"))
        against = "" if plain is None else f", against {plain:.3f} for {baseline}"
        if ours is not None:
            lines.append(f"Held-out log-likelihood of a {unit}: {ours:.3f}{against} (higher is better).")
    if (gain := summary.get("heldout_gain_from_gaze_in_model")) is not None:
        lines.append(f"Under this model, knowing the area gains {gain:z.3f} a held-out word.")
    return [*lines, *filter(None, [claims.of_order(fit)])]


def subject(fit: FitResult) -> str:
    """Return what was fitted to what."""
    summary = fit.summary
    sizes = [counted(summary[f"n_{noun}s"], noun) for noun in ("step", "word") if summary[f"n_{noun}s"]]
    trials = counted(summary["n_trials"], "trial" if has_tables(fit) else "sequence")
    return f"{'Phase study' if fit.is_study else type(fit.model).__name__} of {trials}, with {listed(sizes)}"


def describe_fit(fit: Any) -> str:
    trust, tables, notes = judge(fit), fit._tables, [describe_outside(fit)]
    if fit.model.num_groups > 1:
        notes.append(f"Each {tables.group_by} has its own transitions between the states.")
    if tables.gaze_lead_ms is not None:
        notes.append(f"A word's topic depends on the area looked at {tables.gaze_lead_ms:,.0f} ms before it.")
    if grid := fit.summary["duration_grid_ms"]:
        notes.append(f"Durations lie on a {grid:.3g} ms grid, and were jittered within it.")
    if not fit.is_study:
        parameters = ", ".join(fit.estimates["parameter"].unique(maintain_order=True))
        notes.append(f"fit.estimates has {parameters or 'no parameters'}.")
    sections = [
        wrap(" ".join([f"{subject(fit)}.", *claims.findings(fit)])),
        *map(_table, overview(fit)),
        wrap(" ".join(filter(None, notes))),
        "\n".join(map(wrap, held_out_lines(fit))),
        wrap(" ".join([trust.heading, *trust.reasons, trust.advice])),
    ]
    return "\n\n".join(filter(None, sections))
