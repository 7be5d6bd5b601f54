"""The report of an expertise study."""

from collections import Counter

from gazezoo._expertise.outcome import ExpertiseResult
from gazezoo._expertise.text import describe_statistic, judge, notes_on_sources
from gazezoo._report import methods
from gazezoo._report.numbering import Numbering
from gazezoo._report.page import render
from gazezoo.plots._gaze import stimuli_to_show, stimulus_names
from gazezoo.plots._stimuli import Stimuli, describe_missing, find_images

_MOST_STIMULI, _MOST_CONDITIONS = 2, 8


def expertise_report(study: ExpertiseResult, *, stimuli: Stimuli = None) -> str:
    names, left_out = stimulus_names(study), study.summary["left_out"]
    images = find_images(stimuli, names)
    settings = study._settings
    verdict = judge(study, settings)
    return render(
        "expertise.html",
        people := Numbering.of(study),
        quality=people.of_quality(study.quality),
        study=study,
        methods=methods.of_expertise(study),
        summary=study.summary,
        finding=verdict.finding,
        verdict=verdict,
        classifier=settings.classifier,
        statistic=describe_statistic(study.summary, settings),
        left_out="; ".join(f"{size} with {reason}" for reason, size in Counter(left_out.values()).items()),
        # A reason may end in a list of names.
        skipped={name: why.partition(" Left out:")[0] for name, why in study.skipped_conditions.items()},
        rows="trials" if study._cohort.trials is not None else "people",
        source_notes=notes_on_sources(study.summary),
        has_histograms=bool(study._cohort.events),
        stimuli=stimuli,
        images=images,
        shown=stimuli_to_show(study, images)[: min(max(1, len(images)), _MOST_STIMULI)] or [None],
        num_stimuli=len(names),
        missing_images=describe_missing(stimuli, names),
        most_conditions=_MOST_CONDITIONS,
    )
