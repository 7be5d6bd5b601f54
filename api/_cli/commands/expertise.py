from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gazezoo._cli.reading import Files, GazeReading, reading_options
from gazezoo._console import progress_bar, stdout


@reading_options
def command(
    files: Files,
    labels: Annotated[str, Option(metavar="CSV", help="A table with a row for each participant.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the run into.")],
    label: Annotated[str, Option(metavar="COLUMN", help="The column that holds the group.")] = "label",
    protocol: Annotated[
        str, Option(metavar="nested|paper", help="paper follows Boccignone et al. (2014).")
    ] = "nested",
    method: Annotated[
        str | None,
        Option(metavar="mrvm1|mrvm2|gibbs", help="By default gibbs; in the paper protocol, mrvm1."),
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also study each value of this column, such as stimulus.")
    ] = None,
    permutations: Annotated[
        int | None,
        Option(metavar="N", help="Shuffles of the labels (99; paper: 0). The smallest p is 1 / (N + 1)."),
    ] = None,
    search: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What the inner loop compares: small (the default), medium (mrvm1's), full or learned. "
            "In the paper protocol, how its grid is read: gamma (the default) or width.",
        ),
    ] = None,
    combine: Annotated[
        str | None, Option(metavar="average|best", help="Average the candidates (the default), or pick one.")
    ] = None,
    sources: Annotated[
        str, Option(metavar="A,B,...", help="These three, or any numeric columns of the fixations.")
    ] = "amplitude,direction,duration",
    folds: Annotated[int | None, Option(metavar="N", help="Outer folds (10).")] = None,
    repeats: Annotated[
        int | None, Option(metavar="N", help="Rounds of cross-validation (1; paper: 5).")
    ] = None,
    max_pause: Annotated[
        float, Option(metavar="MS", help="No gaze shift joins fixations further apart in time.")
    ] = 500.0,
    batch_size: Annotated[
        int | None, Option(metavar="N", help="Fits side by side on each device (1 on a CPU, 256 on a GPU).")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same result.")] = 0,
    resume: Annotated[
        bool, Option("--resume", help="Go on with the run in DIR, or extend it to more permutations.")
    ] = False,
    stimuli: Annotated[
        Path | None, Option(metavar="DIR", help="Images named after the stimuli, for the report.")
    ] = None,
    *,
    gaze: GazeReading,
) -> None:
    """Find out whether scanpaths tell groups of people apart.

    Classifies each person, held out, from histograms of their gaze shifts and fixations, and tests the
    result against shuffled labels. 48 people take under three minutes of CPU, shared among the cores. The
    time grows in proportion to --permutations, and with --search.
    """
    from gazezoo._expertise.settings import resolve_settings
    from gazezoo._report import check_stimuli
    from gazezoo._run_folder import claim_for_a_run
    from gazezoo.features._read import read_labels

    choices: dict[str, Any] = {
        "protocol": protocol,
        "method": method,
        "search": search,
        "combine": combine,
        "permutations": permutations,
        "folds": folds,
        "repeats": repeats,
        "batch_size": batch_size,
    }
    # Reading a tracker's files can take minutes, so whatever can fail without them fails first.
    resolve_settings(**choices)
    groups = read_labels(labels, decimal=gaze.settings().get("decimal"))
    with claim_for_a_run(out, resume):
        fixations = gaze.read(files)
        check_stimuli(stimuli, fixations["stimulus"].drop_nulls().unique() if "stimulus" in fixations else [])
        run_study(
            fixations,
            groups,
            out,
            notes={"fixations": {"files": files, **gaze.settings()}, "labels": labels},
            stimuli=stimuli,
            label=label,
            sources=[name.strip() for name in sources.split(",")],
            by=by,
            max_pause_ms=max_pause,
            seed=seed,
            **choices,
        )


def run_study(
    fixations: Any, labels: Any, out: Path, notes: dict[str, Any], stimuli: Path | None = None, **options: Any
) -> None:
    """Run, save and print a study, in a folder that is already claimed."""
    from gazezoo._front.study_expertise import study_expertise

    with ExitStack() as stack:
        bars: list[Callable[[int, int], None]] = []

        def progress(done: int, total: int) -> None:
            if not bars:  # Only now, so that an error in the input is not shown under an idle bar.
                bars.append(stack.enter_context(progress_bar("Cross-validating")))
            bars[0](done, total)

        study = study_expertise(fixations, labels, checkpoint=out, progress=progress, **options)
    study.settings.update(notes)
    study.save(out, stimuli=stimuli, overwrite=True)
    stdout.print(f"{study}\n\nOpen {out / 'report.html'}. The tables are beside it.")
