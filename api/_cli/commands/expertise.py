from inspect import signature
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from gazezoo._cli.reading import Figures, Files, GazeReading, Images, reading_options
from gazezoo._console import progress_bar, stdout


@reading_options
def command(
    context: Context,
    files: Files,
    labels: Annotated[str, Option(metavar="CSV", help="A table with a row for each participant or trial.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the run into.")],
    label: Annotated[str, Option(metavar="COLUMN", help="The column that holds the class.")] = "label",
    rows: Annotated[
        str | None,
        Option(
            metavar="participant|trial",
            help="What to classify. By default trials, if a person's labels differ.",
        ),
    ] = None,
    holdout_by: Annotated[
        str | None, Option(metavar="participant|stimulus", help="What a fold holds out (participant).")
    ] = None,
    adjust: Annotated[
        str | None,
        Option(metavar="COL,COL", help="Say what the scanpaths add to these columns, such as age."),
    ] = None,
    exclude: Annotated[str | None, Option(metavar="ID,ID", help="Leave these participants out.")] = None,
    features: Annotated[
        str | None,
        Option(metavar="CSV", help="Numbers of your own for each participant or trial, as one more source."),
    ] = None,
    unit: Annotated[
        str | None, Option(metavar="NAME", help="What to call the unit of x and y, such as px.")
    ] = None,
    test: Annotated[
        str | None, Option(metavar="quick|whole", help="whole fits the classifier anew to every shuffle.")
    ] = None,
    protocol: Annotated[
        str, Option(metavar="nested|paper", help="paper follows Boccignone et al. (2014).")
    ] = "nested",
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="ridge (the default), gibbs (that of histograms), mrvm1 (the paper's) or mrvm2.",
        ),
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also study each value of this column, such as stimulus.")
    ] = None,
    permutations: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Shuffles of the labels (999; whole test: 99; paper: 0). The smallest p is 1 / (N + 1).",
        ),
    ] = None,
    search: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Run the histogram study, which searches among kernels: small, medium, full or learned. "
            "In the paper protocol, how its grid is read: gamma (the default) or width.",
        ),
    ] = None,
    combine: Annotated[
        str | None,
        Option(metavar="average|best", help="Average that search's candidates (the default), or pick one."),
    ] = None,
    sources: Annotated[
        str | None,
        Option(
            metavar="A,B,...",
            help="all (the default), or some of amplitude, direction, duration, turn, joint, pairs, "
            "by_direction, trial and place. Add any numeric column of the fixations.",
        ),
    ] = None,
    folds: Annotated[
        int | None, Option(metavar="N", help="Outer folds (10 for people, 5 for trials).")
    ] = None,
    repeats: Annotated[
        int | None, Option(metavar="N", help="Rounds of cross-validation (1; paper: 5).")
    ] = None,
    max_pause: Annotated[
        float, Option(metavar="MS", help="No gaze shift joins fixations further apart in time.")
    ] = 500.0,
    batch_size: Annotated[
        int | None, Option(metavar="N", help="A search's fits side by side (1 on a CPU, 256 on a GPU).")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same result.")] = 0,
    resume: Annotated[
        bool, Option("--resume", help="Go on with the run in DIR, or extend it to more permutations.")
    ] = False,
    stimuli: Images = None,
    figures: Figures = None,
    *,
    gaze: GazeReading,
) -> None:
    """Find out whether scanpaths tell groups of people, or kinds of trial, apart.

    Classifies each held-out person or trial from nine descriptions of the scanpath, learns which of them
    matter, and tests the result against shuffled labels.
    """
    from gazezoo._expertise.settings import resolve_settings
    from gazezoo._public.study_expertise import study_expertise
    from gazezoo._report import check_stimuli
    from gazezoo._run_folder import WHAT_TO_SHARE, claim_for_a_run
    from gazezoo.features._read import read_labels

    # An option goes to the study under its own name, unless it has to be read first.
    taken = signature(study_expertise).parameters.keys() - {"labels", "sources", "features"}
    choices = {name: value for name, value in context.params.items() if name in taken}
    # Reading a tracker's files can take minutes, so whatever can fail without them fails first.
    resolve_settings(**choices)
    groups = read_labels(labels, decimal=gaze.settings().get("decimal"))
    own = None if features is None else read_labels(features, decimal=gaze.settings().get("decimal"))
    with claim_for_a_run(out, resume, [*files, *gaze.inputs, labels, features]):
        fixations = gaze.read(files)
        check_stimuli(stimuli, fixations["stimulus"].drop_nulls().unique() if "stimulus" in fixations else [])
        choices["sources"] = None if sources is None else [name.strip() for name in sources.split(",")]
        choices |= {"features": own, "max_pause_ms": max_pause}
        with progress_bar("Cross-validating") as update:
            study = study_expertise(fixations, groups, checkpoint=out, progress=update, **choices)
        study.settings.update(fixations={"files": files, **gaze.settings()}, labels=labels)
        study.save(out, stimuli=stimuli, figures=figures, overwrite=True)
        stdout.print(f"{study}\n\nOpen {out / 'report.html'}. The tables are beside it.")
    stdout.print(WHAT_TO_SHARE)
