"""The report of a fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from gazezoo._analyses.checks.checks import Checks, is_log_duration
from gazezoo._analyses.section import Section
from gazezoo._fit import mixing, summaries
from gazezoo._fit.archive import has_tables
from gazezoo._fit.diagnostics import STUCK
from gazezoo._fit.kinds import markov_kinds
from gazezoo._fit.result import FitResult, lacks_states
from gazezoo._fit.summaries import how_many
from gazezoo._fit.trust import judge
from gazezoo._fit.wording import measure_in_words, name_of
from gazezoo._phases import categories, claims, state_names, text
from gazezoo._phases.regions import has_regions
from gazezoo._report import methods
from gazezoo._report.numbering import Numbering
from gazezoo._report.page import label_styles, render
from gazezoo.plots._regions import MOST_PEOPLE
from gazezoo.plots._stimuli import Stimuli, describe_missing

_OPTIONS_OF_FILES = "files", "names", "trials", "offset", "stop_words"
_MOST_ROWS = 200
_IN_FIGURES = "transition", "first_state", "phase_transition", "first_phase"


def _numbered(section: Any, people: Numbering) -> Any:
    """Return a section whose prose gives numbers for the people that were left out."""
    if "left_out" not in getattr(section, "summary", ()):
        return section
    left_out = [people.numbers.get(name, "?") for name in section.summary["left_out"]]
    return replace(section, summary=section.summary | {"left_out": left_out})


def _of_eye_states(fit: FitResult, stimuli: Stimuli) -> dict[str, Any]:
    """Return what the page says of a study's own states, which any other fit has only figures of."""
    tables, has_areas = fit._tables, bool(categories.category_names(fit))
    has_gaze = how_many(fit, "state") > 0 and has_tables(fit)
    has_places = "x" in tables.steps and not has_areas
    has_both = has_gaze and how_many(fit, "topic")
    missing = describe_missing(stimuli, fit.trials["stimulus"])
    if stimuli is not None and not has_places:
        cause = "The states are made of areas" if has_areas else "The fit has no fixations with x and y"
        missing = f"{cause}, so the images of the stimuli are not used."
    return {
        "states": state_names.describe_states(fit).to_dicts() if has_gaze else [],
        # Duration and amplitude show the other features already.
        "own_features": {
            f"feature_{place}": name
            for place, (name, is_saccade) in enumerate(zip(tables.features, tables.is_saccade, strict=True))
            if not has_areas and (has_regions(fit) or not (is_saccade or is_log_duration(fit, place)))
        },
        "has_areas": has_areas,
        "outside": categories.describe_outside(fit),
        "has_regions": has_regions(fit),
        "most_people": MOST_PEOPLE,
        "rule": state_names.RULE,
        "thresholds": state_names.thresholds(fit) if has_gaze else None,
        "recurrence": summaries.recurrence(fit, "state").tolist() if has_gaze else None,
        "has_places": has_places,
        "has_durations": "duration_ms" in tables.steps,
        "words_meet_gaze": has_both and summaries.together(fit, "state", "topic").any(),
        "lacks_states": lacks_states(fit.summary),
        "missing_images": missing,
    }


def _estimates(fit: Any, people: Numbering) -> dict[str, tuple[pl.DataFrame, int]]:
    """Return each parameter's first rows and their number. A study's are on a scale that no reader knows."""
    estimates, found = fit.estimates, {}
    if "group" in estimates and fit._tables.group_by == "participant":
        estimates = estimates.with_columns(pl.col("group").replace(people.numbers))
    for table in () if fit.is_study else estimates.partition_by("parameter", maintain_order=True):
        if (name := table["parameter"][0]).rpartition(".")[2] not in _IN_FIGURES:
            found[name] = table.select(x for x in table[:, 1:] if x.count()).head(_MOST_ROWS), len(table)
    return found


def _without_files(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings without the options that name files, since files are named after people."""
    return {
        name: {option: x for option, x in value.items() if option not in _OPTIONS_OF_FILES}
        if name in ("fixations", "words") and value
        else value
        for name, value in settings.items()
    }


def fit_report(fit: FitResult, *, sections: Sequence[Section] = (), stimuli: Stimuli = None) -> str:
    """Return the page of a `Fit`, with these analyses of it."""
    people = Numbering.of(fit, [name for one in sections for name in getattr(one, "layouts", ())])
    trust, (finding, *others) = judge(fit), claims.findings(fit)
    checks = next((one for one in sections if isinstance(one, Checks)), None)
    return render(
        "fit.html",
        people,
        fit=fit,
        summary=fit.summary,
        subject=text.subject(fit),
        finding=finding,
        other_findings=others,
        trust=trust._replace(advice=trust.advice or (checks.advice if checks else "")),
        checks=checks,
        quality=people.of_quality(fit._tables.quality),
        overview=text.overview(fit),
        sections=[_numbered(one, people) for one in sections],
        in_time={kind: name_of(fit, kind) for kind in markov_kinds(fit.model)},
        **_of_eye_states(fit, stimuli),
        of_topics=claims.of_topics(fit) if how_many(fit, "topic") else None,
        estimates=_estimates(fit, people),
        num_estimated=len(fit._alignment.estimated) * fit.settings["num_draws"],
        num_used=len(fit._alignment.chains.used),
        held_out=text.held_out_lines(fit),
        measures={measure_in_words(fit, name): one for name, one in mixing.assess(fit).measures.items()},
        stuck=STUCK,
        kinds=summaries.label_kinds(fit),
        settings=_without_files(fit.settings),
        colours=label_styles(fit),
        stimuli=stimuli,
        methods=methods.of_fit(fit, sections),
    )
