"""`gazezoo phases`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from gazezoo._cli.reading import GazeReading, SpeechReading, reading_options
from gazezoo._console import stdout


@reading_options
def command(
    *,
    fixations: Annotated[list[str] | None, Option(metavar="FILE", help="A file, folder or pattern.")] = None,
    words: Annotated[list[str] | None, Option(metavar="FILE", help="A file, folder or pattern.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")],
    features: Annotated[
        str | None, Option(metavar="COL,COL", help="Gaze features (log_duration,saccade_x,saccade_y).")
    ] = None,
    step: Annotated[str, Option(metavar="fixation|word", help="What makes a step.")] = "fixation",
    topic_per: Annotated[
        str, Option(metavar="word|step", help="Whether a step's words share a topic.")
    ] = "word",
    keep_unmatched: Annotated[
        bool, Option("--keep-unmatched", help="Keep trials with only gaze or only words.")
    ] = False,
    phases: Annotated[int, Option(metavar="N", help="How many phases there are.")] = 3,
    sampler: Annotated[str, Option(metavar="sms|split-merge|beam|blocked")] = "sms",
    chains: Annotated[int, Option(metavar="N")] = 4,
    sweeps: Annotated[int, Option(metavar="N", help="Sweeps of each chain, warm-up included.")] = 500,
    warmup: Annotated[int, Option(metavar="N", help="Sweeps to discard.")] = 300,
    topics: Annotated[int | None, Option(metavar="N", help="Topics to start from (28).")] = None,
    holdout: Annotated[
        float | None, Option(metavar="SHARE", help="Set this share aside, and score it.")
    ] = None,
    holdout_by: Annotated[
        str | None, Option(metavar="trial|participant|stimulus", help="By default, trial.")
    ] = None,
    preset: Annotated[str, Option(metavar="default|published", help="The hyperparameters.")] = "default",
    config: Annotated[Path | None, Option(metavar="TOML", help="Priors, keywords, start and moves.")] = None,
    seed: Annotated[int, Option(metavar="N")] = 0,
    gaze: GazeReading,
    speech: SpeechReading,
) -> None:
    """Find the phases, eye states and topics of a study."""
    from gazezoo import InputError, fit_phases
    from gazezoo._phases.config import read_config
    from gazezoo._run_folder import prepare
    from gazezoo.features import align
    from gazezoo.inference import Start

    if not fixations and not words:
        raise InputError("Give --fixations FILE, --words FILE or both.")
    if holdout_by is not None and holdout is None:
        raise InputError("--holdout-by needs --holdout SHARE, such as --holdout 0.2.")
    settings = {} if config is None else read_config(config)
    if topics is not None:
        settings["start"] = replace(settings.get("start", Start()), topics=topics)
    data = align(
        gaze.read(fixations) if fixations else None,
        speech.read(words) if words else None,
        features=None if features is None else [name.strip() for name in features.split(",")],
        step=step,
        topic_per=topic_per,
        keep_unmatched=keep_unmatched,
        seed=seed,
    )
    prepare(out)
    fit = fit_phases(
        data,
        phases,
        sampler=sampler,
        num_chains=chains,
        num_sweeps=sweeps,
        num_warmup=warmup,
        holdout=holdout,
        holdout_by=holdout_by or "trial",
        preset=preset,
        seed=seed,
        **settings,
    )
    fit.settings["fixations"] = {"files": fixations, **gaze.settings()} if fixations else None
    fit.settings["words"] = {"files": words, **speech.settings()} if words else None
    fit.save(out)
    stdout.print(f"{fit}\n\nThe tables are in {out}")
