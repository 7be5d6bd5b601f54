"""`gazezoo phases`."""

import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from gazezoo._cli.reading import Figures, GazeReading, Images, SpeechReading, read_study, reading_options
from gazezoo._console import stdout, wrap
from gazezoo.models import InputError

_REFITS, _HOLDOUT = ".sensitivity", 0.2
# The arguments that take an option's value as it is.
_OF_ALIGN = "step topic_per keep_unmatched seed aois area_column exclude"
_OF_THE_FIT = "ordered num_states consensus sampler num_chains num_sweeps num_warmup num_draws preset seed"


def _passed_on(context: Context, arguments: str) -> dict[str, Any]:
    """Return each argument's value from the option of its name, which may lack the "num_"."""
    options = {f"num_{name}": value for name, value in context.params.items()} | context.params
    return {name: options[name] for name in arguments.split()}


def _numbers(option: str, text: str) -> list[int]:
    for part in text.split(","):
        if not part.strip().isdecimal() or not int(part):
            raise InputError(f"{option} takes whole numbers from 1 with commas between them, not {part!r}.")
    return sorted({int(part) for part in text.split(",")})


def _leads(text: str | None) -> list[float]:
    try:
        return [] if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(
            f"--gaze-lead takes ms with commas between them, as in 0,500,1000, not {text!r}."
        ) from None


@reading_options
def command(
    context: Context,
    *,
    fixations: Annotated[
        list[str] | None, Option(metavar="FILE", help="Gaze: a file, folder or pattern.")
    ] = None,
    words: Annotated[
        list[str] | None, Option(metavar="FILE", help="Transcripts: a file, folder or pattern.")
    ] = None,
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
    exclude: Annotated[str | None, Option(metavar="ID,ID", help="Leave these participants out.")] = None,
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
    chains: Annotated[int, Option(metavar="N", help="Independent runs of the sampler.")] = 4,
    sweeps: Annotated[
        int | None,
        Option(metavar="N", help="Sweeps of each chain, warm-up included (500 to 2,000, as needed)."),
    ] = None,
    warmup: Annotated[int | None, Option(metavar="N", help="Sweeps to discard (300, or as needed).")] = None,
    draws: Annotated[
        int | None, Option(metavar="N", help="Draws that each chain keeps (400 in all).")
    ] = None,
    topics: Annotated[int | None, Option(metavar="N", help="Topics to start from (12).")] = None,
    consensus: Annotated[
        bool | None,
        Option(help="Report on all chains (the default), or the best one.", show_default=False),
    ] = None,
    holdout: Annotated[
        float | None, Option(metavar="SHARE", help="Set this share aside, and score it.")
    ] = None,
    holdout_by: Annotated[
        str | None, Option(metavar="trial|participant|stimulus", help="By default, trial.")
    ] = None,
    preset: Annotated[str, Option(metavar="default|published", help="The hyperparameters.")] = "default",
    config: Annotated[Path | None, Option(metavar="TOML", help="Priors, keywords, start and moves.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same result.")] = 0,
    resume: Annotated[
        bool, Option("--resume", help="Go on with the run in DIR, or extend it to more sweeps.")
    ] = False,
    stimuli: Images = None,
    figures: Figures = None,
    sensitivity: Annotated[
        str | None, Option(metavar="N,N", help="Fit again from these numbers of topics, and compare.")
    ] = None,
    labels: Annotated[str | None, Option(metavar="CSV", help="Labels of trials or participants.")] = None,
    compare: Annotated[
        str | None,
        Option(
            metavar="COLUMN|A*B", help='Test a column of the labels or the data, or several: "group*task".'
        ),
    ] = None,
    adjust: Annotated[str | None, Option(metavar="COL,COL", help="Covariates of that comparison.")] = None,
    as_number: Annotated[
        bool | None,
        Option(
            "--as-number/--as-groups",
            help="How to read those columns. Codes such as 1 and 2 are groups.",
            show_default=False,
        ),
    ] = None,
    strategies: Annotated[
        bool, Option("--strategies", help="Look for kinds of people, with no labels.")
    ] = False,
    num_strategies: Annotated[
        int | None,
        Option(metavar="N", help="Split the people into so many strategies, whatever the verdict."),
    ] = None,
    gaze_lead: Annotated[
        str | None,
        Option(
            metavar="MS[,MS]",
            help="Link each word to a look. The least and greatest lead bound the lags, as in -1000,3000.",
        ),
    ] = None,
    by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="A fit for each value, such as each stimulus with its own regions."),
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
    """Find the phases, eye states and topics of a study.

    Give gaze, words or both. The same fit can compare groups, look for strategies and link looks to words.
    """
    if not fixations and not words:
        raise InputError("Give --fixations FILE, --words FILE or both.")
    counts = _numbers("--phases", phases)
    leads = _leads(gaze_lead)
    if by and len(counts) > 1:
        raise InputError("With --by, give one number of --phases.")
    if len(counts) > 1 and holdout is None:
        holdout = _HOLDOUT
    if holdout_by is not None and holdout is None and not leads:
        raise InputError("--holdout-by needs --holdout SHARE, such as --holdout 0.2.")
    choices: dict[str, Any] = {k: v for k, v in (("split", split), ("classifier", classifier)) if v}
    if (predict or choices) and not (labels and predict):
        raise InputError("To predict a label, give both --labels CSV and --predict COLUMN.")
    starts = _numbers("--sensitivity", sensitivity) if sensitivity else []
    # Files are read before JAX loads, so that a mistake shows at once. Several processes must join first.
    inputs = {gaze: fixations, speech: words}
    tables = None if slurm or coordinator else read_study(inputs)

    from gazezoo import compare_phase_counts, find_gaze_lead, find_strategies, fit_phases, topic_sensitivity
    from gazezoo._analyses.gaze_lead.stored import with_stored_lead
    from gazezoo._cli.analyses import Analyses, folder_of, regions_by_stimulus, write_overview
    from gazezoo._cli.devices import spread
    from gazezoo._phases.config import read_config
    from gazezoo._public.phase_counts import describe_phase_counts
    from gazezoo._public.sensitivity import check_starts
    from gazezoo._report import check_stimuli
    from gazezoo._run_folder import PHASE_COUNTS, WHAT_TO_SHARE, claim_for_a_run, holds_a_run
    from gazezoo.features import align, read_labels
    from gazezoo.features._study import tables_of
    from gazezoo.inference import Start

    settings = {} if config is None else read_config(config)
    if topics is not None:
        settings["start"] = replace(settings.get("start", Start()), topics=topics)
    settings |= _passed_on(context, _OF_THE_FIT) | {"holdout": holdout, "holdout_by": holdout_by or "trial"}
    analyses = Analyses(
        labels=read_labels(labels, decimal=gaze.settings().get("decimal")) if labels else None,
        of_comparison={k: v for k, v in (("adjust", adjust), ("as_number", as_number)) if v is not None},
        of_prediction=choices,
        strategies=strategies or num_strategies is not None,
        **_passed_on(context, "group_by by compare predict num_strategies"),
    )
    groups = analyses.grouping(bool(fixations), out if resume else None)
    read = [*(fixations or ()), *(words or ()), *gaze.inputs, *speech.inputs, aois, labels, config]
    if (by or len(counts) > 1) and holds_a_run(out):
        raise InputError(f"{out} already holds a run of a single fit. For several, choose another folder.")

    with (
        spread(mesh, chains, slurm, coordinator, processes, process_id) as (devices, team),
        ExitStack() as claimed,
    ):
        claimed.enter_context(team.first_holds(claim_for_a_run(out, resume, read)))
        tables = tables or read_study(inputs)
        columns = None if features is None else [name.strip() for name in features.split(",")]
        whole = align(tables[0], tables[1], features=columns, **_passed_on(context, _OF_ALIGN), **groups)
        # Whatever can fail after the sampling is tried before it.
        check_stimuli(stimuli, tables_of(whole).trials["stimulus"].drop_nulls().unique().to_list())
        jobs, jointly = [], analyses.jointly(parts := analyses.parts(whole, tables))
        for number, (value, data) in enumerate(parts.items(), 1):
            analyses.check(data, holdout, holdout_by or "trial", seed)
            if starts:
                check_starts(data, starts)
            of_lead: dict[str, Any] = {"holdout_by": holdout_by, "seed": seed, "progress": team.is_first}
            lead = find_gaze_lead(data, leads, **of_lead) if leads else None
            for count in counts:
                folder = out / f"phases-{count}" if len(counts) > 1 else folder_of(out, number, value)
                claimed.enter_context(team.first_holds(claim_for_a_run(folder, resume, read)))
                own = with_stored_lead(data, leads, folder, holdout, holdout_by or "trial", seed)
                jobs.append((value, own, lead, count, folder))
        fits = [fit_phases(data, n, checkpoint=at, mesh=devices, **settings) for _, data, _, n, at in jobs]
        shared = find_strategies(dict(zip(parts, fits, strict=True)), num_strategies) if jointly else None
        for (value, _, lead, _, folder), fit in zip(jobs, fits, strict=True):
            fit.settings["fixations"] = {"files": fixations, **gaze.settings()} if fixations else None
            fit.settings.update({"by": [by, value]} if by else {})
            fit.settings["words"] = {"files": words, **speech.settings()} if words else None
            found, refits = {"gaze_lead": lead, **analyses.of_fit(fit, shared, lead)}, folder / _REFITS
            if starts:
                found["sensitivity"] = topic_sensitivity(fit, starts, checkpoint=refits, mesh=devices)
            if team.is_first:
                fit.save(folder, stimuli=stimuli, figures=figures, overwrite=True, **found)
                shutil.rmtree(refits, ignore_errors=True)
            if len(counts) == 1:
                _print(fit, folder, None if value is None else f"For {by} {value}:", **found)
        if len(counts) > 1:
            table = compare_phase_counts(fits)
            if team.is_first:
                write_overview(out, {PHASE_COUNTS: table}, read)
            stdout.print(f"{holdout:.0%} of the data were held out.\n\n{describe_phase_counts(table)}\n")
            stdout.print(
                f"The table is {out / PHASE_COUNTS}. Each fit has a folder beside it, with its report."
            )
        elif by:
            regions = regions_by_stimulus({job[0]: fit for job, fit in zip(jobs, fits, strict=True)})
            if team.is_first:
                write_overview(
                    out, {"regions.csv": regions, "strategies.csv": shared and shared.people}, read
                )
            if regions is not None:
                stdout.print(f"The regions of every stimulus are in {out / 'regions.csv'}.")
        stdout.print(WHAT_TO_SHARE)


def _print(fit: Any, folder: Path, heading: str | None, **found: Any) -> None:
    from gazezoo._fit.trust import judge
    from gazezoo._phases.area_topics import describe_area_topics

    sections = {one.key: one for one in fit._with(found)}
    checks = sections.pop("checks")
    of_checks = wrap(f"{checks.verdict} {'' if judge(fit).advice else checks.advice}")
    of_areas = describe_area_topics(fit.area_topics)
    for part in filter(None, (heading, fit, of_checks, of_areas, *sections.values())):
        stdout.print(f"{part}\n")
    stdout.print(f"Open {folder / 'report.html'}. The tables are beside it.")
