"""The report of a phase fit."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from gazezoo._fit import mixing, summaries
from gazezoo._fit.diagnostics import STUCK
from gazezoo._fit.recurrence import lacks_states
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import how_many
from gazezoo._fit.trust import LARGEST_R_HAT
from gazezoo._people import comparison_text
from gazezoo._people.comparison import GroupComparison
from gazezoo._people.strategies import Strategies
from gazezoo._phases import categories, checks, claims, state_names
from gazezoo._phases.regions import has_regions
from gazezoo._phases.replicates import NUM_REPLICATES
from gazezoo._phases.text import held_out_lines, typical_words
from gazezoo._phases.trust import judge
from gazezoo._prediction.result import LabelPrediction
from gazezoo._report import methods
from gazezoo._report.figures import FigureFiles
from gazezoo._report.numbering import Numbering
from gazezoo._report.page import label_styles, render
from gazezoo._speech.lead import GazeLead
from gazezoo.plots._regions import MOST_PEOPLE
from gazezoo.plots._stimuli import Stimuli, describe_missing

_OPTIONS_OF_FILES = "files", "names", "trials", "offset", "stop_words"


def _phases(fit: FitResult) -> list[dict[str, Any]]:
    """What the first screen says of each phase that has any steps."""
    steps = fit.steps.with_columns(
        position=(pl.col("step") - 0.5) / pl.len().over(fit._tables.steps["sequence"])
    )
    found = []
    for (number,), own in sorted(steps.partition_by("phase", as_dict=True).items()):
        states = own["state"].drop_nulls().value_counts(normalize=True).sort(-pl.col("proportion"), "state")
        found.append(
            {
                "number": number,
                "share": len(own) / len(steps),
                "position": own["position"].mean(),
                "middle": np.quantile(own["position"].to_numpy(), [0.25, 0.75]).tolist(),
                "states": states.head(2).rows(),
                "words": typical_words(fit.words, number) if number in fit.words["phase"] else [],
            }
        )
    return found


def _numbered(analysis: Any, people: Numbering) -> Any:
    """Return a comparison or strategies whose prose gives numbers for the people that were left out."""
    if analysis is None:
        return None
    left_out = [people.numbers.get(name, "?") for name in analysis.summary["left_out"]]
    return replace(analysis, summary=analysis.summary | {"left_out": left_out})


def _own_features(fit: FitResult) -> dict[str, str]:
    """By column of `describe_states`, the features that duration and amplitude do not already show."""
    tables = fit._tables
    return {
        f"feature_{place}": name
        for place, (name, is_saccade) in enumerate(zip(tables.features, tables.is_saccade, strict=True))
        if has_regions(fit) or not (is_saccade or checks.is_log_duration(fit, place))
    }


def _without_files(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings without the options that name files, since files are named after people."""
    return {
        name: {option: x for option, x in value.items() if option not in _OPTIONS_OF_FILES}
        if name in ("fixations", "words") and value
        else value
        for name, value in settings.items()
    }


def phases_report(
    fit: FitResult,
    *,
    stimuli: Stimuli = None,
    prediction: LabelPrediction | None = None,
    sensitivity: pl.DataFrame | None = None,
    comparison: GroupComparison | None = None,
    strategies: Strategies | None = None,
    gaze_lead: GazeLead | None = None,
    files: FigureFiles | None = None,
) -> str:
    """`sensitivity` is a result of `topic_sensitivity`."""
    phases, has_gaze, kinds = _phases(fit), how_many(fit, "state") > 0, summaries.label_kinds(fit)
    has_areas = bool(categories.category_names(fit))
    has_places = "x" in fit._tables.steps and not has_areas
    missing = describe_missing(stimuli, fit.trials["stimulus"])
    if stimuli is not None and not has_places:
        cause = "The states are made of areas" if has_areas else "The fit has no fixations with x and y"
        missing = f"{cause}, so the images of the stimuli are not used."
    recurrence = {kind: summaries.recurrence(fit, kind) for kind in kinds}
    people = Numbering.of(fit)
    return render(
        "phases.html",
        people,
        files,
        fit=fit,
        methods=methods.of_phases(fit, comparison, strategies, gaze_lead, prediction),
        summary=fit.summary,
        finding=claims.headline(fit, sensitivity),
        trust=judge(fit),
        phases=phases,
        states=state_names.describe_states(fit).to_dicts() if has_gaze else [],
        own_features={} if has_areas else _own_features(fit),
        has_areas=has_areas,
        outside=categories.describe_outside(fit),
        comparison=_numbered(comparison, people),
        strategies=_numbered(strategies, people),
        gaze_lead=gaze_lead,
        has_regions=has_regions(fit),
        most_people=MOST_PEOPLE,
        wording=comparison_text,
        rule=state_names.RULE,
        thresholds=state_names.thresholds(fit) if has_gaze else None,
        recurrence={kind: values.tolist() for kind, values in recurrence.items() if values is not None},
        has_places=has_places,
        has_durations="duration_ms" in fit._tables.steps,
        words_meet_gaze=has_gaze and how_many(fit, "topic") > 0 and summaries.state_topics(fit).any(),
        held_out=held_out_lines(fit),
        of_order=claims.of_order(fit),
        of_lengths=claims.of_lengths(fit),
        of_topics=claims.of_topics(fit, sensitivity) if how_many(fit, "topic") else None,
        lacks_states=lacks_states(fit.summary),
        recurring=fit.topics.filter(pl.col("recurrence") >= 0.5)["topic"].unique().sort().to_list()
        if "recurrence" in fit.topics
        else [],
        convergence=mixing.convergence_table(fit).rows(),
        in_words=mixing.in_words,
        limits={"stuck": STUCK, "r_hat": LARGEST_R_HAT},
        checks=checks.predictive_checks(fit),
        num_replicates=NUM_REPLICATES,
        settings=_without_files(fit.settings),
        colours=label_styles(fit),
        stimuli=stimuli,
        missing_images=missing,
        prediction=prediction,
        sensitivity=sensitivity,
    )
