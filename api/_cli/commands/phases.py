"""`gazezoo phases`."""

import shutil
import textwrap
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gazezoo._cli.reading import GazeReading, SpeechReading, read_study, reading_options
from gazezoo._console import stdout

_REFITS, _HOLDOUT = ".sensitivity", 0.2


def _numbers(option: str, text: str) -> list[int]:
    from gazezoo import InputError

    for part in text.split(","):
        if not part.strip().isdecimal() or not int(part):
            raise InputError(f"{option} takes whole numbers from 1 with commas between them, not {part!r}.")
    return sorted({int(part) for part in text.split(",")})


@reading_options
def command(
    *,
    fixations: Annotated[list[str] | None, Option(metavar="FILE", help="A file, folder or pattern.")] = None,
    words: Annotated[list[str] | None, Option(metavar="FILE", help="A file, folder or pattern.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")],
    features: Annotated[
        str | None, Option(metavar="COL,COL", help="Gaze features (log_duration,saccade_x,saccade_y).")
    ] = None,
    aois: Annotated[
        str | None, Option(metavar="CSV", help="Areas of interest, to model in place of the features.")
    ] = None,
    step: Annotated[str, Option(metavar="fixation|word", help="What makes a step.")] = "fixation",
    topic_per: Annotated[
        str, Option(metavar="word|step", help="Whether a step's words share a topic.")
    ] = "word",
    keep_unmatched: Annotated[
        bool, Option("--keep-unmatched", help="Keep trials with only gaze or only words.")
    ] = False,
    phases: Annotated[
        str, Option(metavar="N[,N]", help="How many phases there are. Several are compared.")
    ] = "3",
    ordered: Annotated[
        bool, Option("--ordered", help="Phases come once each, in order, with lengths of their own.")
    ] = False,
    states: Annotated[int | None, Option(metavar="N", help="Fix the number of eye states.")] = None,
    sampler: Annotated[
        str | None,
        Option(metavar="sms|split-merge|beam|blocked", help="By default, sms."),
    ] = None,
    chains: Annotated[int, Option(metavar="N")] = 4,
    sweeps: Annotated[int, Option(metavar="N", help="Sweeps of each chain, warm-up included.")] = 500,
    warmup: Annotated[int, Option(metavar="N", help="Sweeps to discard.")] = 300,
    topics: Annotated[int | None, Option(metavar="N", help="Topics to start from (12).")] = None,
    consensus: Annotated[
        bool | None,
        Option(help="Report what the chains agree on (the default), or one draw.", show_default=False),
    ] = None,
    holdout: Annotated[
        float | None, Option(metavar="SHARE", help="Set this share aside, and score it.")
    ] = None,
    holdout_by: Annotated[
        str | None, Option(metavar="trial|participant|stimulus", help="By default, trial.")
    ] = None,
    preset: Annotated[str, Option(metavar="default|published", help="The hyperparameters.")] = "default",
    config: Annotated[Path | None, Option(metavar="TOML", help="Priors, keywords, start and moves.")] = None,
    seed: Annotated[int, Option(metavar="N")] = 0,
    resume: Annotated[
        bool, Option("--resume", help="Go on with the run in DIR, or extend it to more sweeps.")
    ] = False,
    stimuli: Annotated[
        Path | None, Option(metavar="DIR", help="Images named after the stimuli, for the report.")
    ] = None,
    sensitivity: Annotated[
        str | None, Option(metavar="N,N", help="Fit again from these numbers of topics, and compare.")
    ] = None,
    labels: Annotated[str | None, Option(metavar="CSV", help="Labels of trials or participants.")] = None,
    compare: Annotated[
        str | None, Option(metavar="COLUMN", help="Compare this label's groups, across participants.")
    ] = None,
    group_by: Annotated[
        str | None, Option(metavar="participant|COLUMN", help="Give each its own transitions between states.")
    ] = None,
    predict: Annotated[
        str | None, Option(metavar="COLUMN", help="Predict this label from each trial's shares.")
    ] = None,
    split: Annotated[
        str | None,
        Option(metavar="stimulus|participant|random", help="What that prediction holds out (stimulus)."),
    ] = None,
    classifier: Annotated[str | None, Option(metavar="rvm|mrvm2|logistic", help="By default, rvm.")] = None,
    mesh: Annotated[
        str | None, Option(metavar="auto|CxS", help="Spread chains by sequences over devices, such as 2x4.")
    ] = None,
    slurm: Annotated[bool, Option("--slurm", help="Join the other tasks that srun starts.")] = False,
    coordinator: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Join other processes, at the address of process 0.")
    ] = None,
    processes: Annotated[int | None, Option(metavar="N", help="How many processes join.")] = None,
    process_id: Annotated[int | None, Option(metavar="I", help="Which of them this is, from 0.")] = None,
    gaze: GazeReading,
    speech: SpeechReading,
) -> None:
    """Find the phases, eye states and topics of a study."""
    from gazezoo import InputError

    if not fixations and not words:
        raise InputError("Give --fixations FILE, --words FILE or both.")
    counts = _numbers("--phases", phases)
    folders = {count: out / f"phases-{count}" if len(counts) > 1 else out for count in counts}
    if len(counts) > 1 and holdout is None:
        holdout = _HOLDOUT
    if holdout_by is not None and holdout is None:
        raise InputError("--holdout-by needs --holdout SHARE, such as --holdout 0.2.")
    choices: dict[str, Any] = {k: v for k, v in (("split", split), ("classifier", classifier)) if v}
    if (predict or choices) and not (labels and predict):
        raise InputError("To predict a label, give both --labels CSV and --predict COLUMN.")
    starts = _numbers("--sensitivity", sensitivity) if sensitivity else []
    # Files are read before JAX loads, so that a mistake shows at once. Several processes must join first.
    inputs = {gaze: fixations, speech: words}
    tables = None if slurm or coordinator else read_study(inputs)

    from gazezoo import compare_phase_counts, fit_phases, predict_labels, topic_sensitivity
    from gazezoo._cli.devices import spread
    from gazezoo._cli.grouping import grouping
    from gazezoo._diagnosis.request import check_request
    from gazezoo._front.sensitivity import check_starts
    from gazezoo._phases.claims import of_lengths
    from gazezoo._phases.comparison import check_comparison, compare_groups, is_comparable
    from gazezoo._phases.config import read_config
    from gazezoo._phases.text import describe_fit, describe_phase_counts, describe_sensitivity
    from gazezoo._report import check_stimuli
    from gazezoo._run_folder import PHASE_COUNTS, claim_for_a_run
    from gazezoo.features import align, read_labels
    from gazezoo.features._study import tables_of
    from gazezoo.features._write import write_table
    from gazezoo.inference import Start

    settings = {} if config is None else read_config(config)
    if topics is not None:
        settings["start"] = replace(settings.get("start", Start()), topics=topics)
    known = read_labels(labels, decimal=gaze.settings().get("decimal")) if labels else None
    groups = grouping(group_by, compare, predict, known)

    with (
        spread(mesh, chains, slurm, coordinator, processes, process_id) as (devices, team),
        ExitStack() as claimed,
    ):
        for folder in dict.fromkeys([out, *folders.values()]):
            claimed.enter_context(team.first_holds(claim_for_a_run(folder, resume)))
        data = align(
            *(tables or read_study(inputs)),
            features=None if features is None else [name.strip() for name in features.split(",")],
            step=step,
            topic_per=topic_per,
            keep_unmatched=keep_unmatched,
            seed=seed,
            aois=aois,
            area_column=gaze.area_column,
            **groups,
        )
        # Whatever can fail after the sampling is tried before it.
        trials = tables_of(data).trials
        check_stimuli(stimuli, trials["stimulus"].drop_nulls().unique().to_list())
        if predict:
            check_request(trials, known, predict, **choices)
        if compare:
            check_comparison(data, known, compare, holdout, holdout_by or "trial", seed)
        if starts:
            check_starts(data, starts)
        fits = []
        for count, folder in folders.items():
            fit = fit_phases(
                data,
                count,
                ordered=ordered,
                num_states=states,
                consensus=consensus,
                sampler=sampler,
                num_chains=chains,
                num_sweeps=sweeps,
                num_warmup=warmup,
                holdout=holdout,
                holdout_by=holdout_by or "trial",
                preset=preset,
                seed=seed,
                checkpoint=folder,
                mesh=devices,
                **settings,
            )
            fit.settings["fixations"] = {"files": fixations, **gaze.settings()} if fixations else None
            fit.settings["words"] = {"files": words, **speech.settings()} if words else None
            compared = (
                topic_sensitivity(fit, starts, checkpoint=folder / _REFITS, mesh=devices) if starts else None
            )
            prediction = predict_labels(fit, known, predict, seed=seed, **choices) if predict else None
            comparison = (
                compare_groups(fit, known, compare)
                if compare
                else compare_groups(fit)
                if is_comparable(fit)
                else None
            )
            if team.is_first:
                fit.save(
                    folder,
                    stimuli=stimuli,
                    prediction=prediction,
                    sensitivity=compared,
                    comparison=comparison,
                    overwrite=True,
                )
                shutil.rmtree(folder / _REFITS, ignore_errors=True)
            fits.append(fit)
        if len(fits) > 1:
            table = compare_phase_counts(fits)
            if team.is_first:
                write_table(table, out / PHASE_COUNTS)
            stdout.print(f"{holdout:.0%} of the data were held out.\n\n{describe_phase_counts(table)}\n")
            stdout.print(
                f"The table is {out / PHASE_COUNTS}. Each fit has a folder beside it, with its report."
            )
            return
    lengths = textwrap.fill(of_lengths(fit) or "", 100, break_on_hyphens=False)
    of_starts = None if compared is None else describe_sensitivity(compared)
    for part in (describe_fit(fit, compared), lengths, of_starts, comparison, prediction):
        if part:
            stdout.print(f"{part}\n")
    stdout.print(f"Open {out / 'report.html'}. The tables are beside it.")
