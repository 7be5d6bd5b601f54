"""The options with which every command reads gaze and words.

A command takes them by annotating a parameter with `GazeReading` or `SpeechReading`:

    @reading_options
    def command(files: Files, out: Path, *, gaze: GazeReading) -> None:
        fixations = gaze.read(files)
"""

import contextlib
import functools
import inspect
from collections.abc import Callable
from dataclasses import Field, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from gazezoo._cli.help import flag, option
from gazezoo._console import stderr, stdout, wrap

if TYPE_CHECKING:
    import polars as pl

Files = Annotated[list[str], typer.Argument(metavar="FILES", help="Files, folders or patterns.")]
FigureFormat = Literal["pdf", "svg"]
Figures = Annotated[FigureFormat | None, Option(help="Also write each figure of the report as a file.")]
Images = Annotated[Path | None, Option(metavar="DIR", help="Images named after the stimuli, for the report.")]
Detect = Literal["vendor", "idt", "ivt"]
Eye = Literal["left", "right"]
TimeUnit = Literal["s", "ms", "us", "ns"]
Decimal = Literal["point", "comma"]


@dataclass(frozen=True)
class _Reading:
    """Each field is an option, and is named as the reader's argument is. `reading_options` fills in all."""

    trials: str | None = option(
        "CSV",
        "Cut into trials by a table of start_ms, end_ms and any of participant, trial, stimulus "
        "and conditions.",
    )
    names: str | None = option("PATTERN", 'Take identifiers from paths, as in "{participant}_{trial}".')
    time_unit: TimeUnit | None = option(None, "The unit of time columns whose names give none.")
    decimal: Decimal | None = option(None, "The decimal mark, where numbers do not show it.")
    encoding: str | None = option("NAME", "Of text that is not Unicode, such as cp1250.")
    sheet: str | None = option("NAME", "The sheet of a workbook.")
    frame_rate: float | None = option("FPS", "Frames a second, for timecodes such as 00:01:02:12.")
    insist: bool = flag("--insist", "Only warn of a table that cannot be true.")

    @property
    def inputs(self) -> list[str | None]:
        """The values of the options that may name a file to read."""
        return [getattr(self, name, None) for name in ("trials", "offset", "stop_words")]

    def settings(self) -> dict[str, Any]:
        """The options that were given, as plain values that can be saved with a run."""
        return {name: value for name, value in vars(self).items() if value is not None and value is not False}

    def read(self, files: Any, report: Callable[[str], object] = stderr.print) -> "pl.DataFrame":
        table: pl.DataFrame = read_study({self: files}, report)[0]
        return table

    def convert(self, files: list[str], out: Path) -> None:
        """Read the files, and write them as one table."""
        from gazezoo._run_folder import check_named_output
        from gazezoo.features._quality import describe_doubts, judge_recordings
        from gazezoo.features._write import write_table

        check_named_output(out, [*files, *self.inputs])
        write_table(table := self.read(files, stdout.print), out)
        if isinstance(self, GazeReading) and (doubts := describe_doubts(judge_recordings(table))):
            stdout.print(wrap(doubts))
        stdout.print(f"Wrote {out}.")


@dataclass(frozen=True)
class GazeReading(_Reading):
    columns: str | None = option("ROLE=NAME,...", "Name the gaze columns, as in x=LX,y=LY,time_ms=T.")
    missing: str | None = option("VALUE", "What x and y hold in a lost sample.")
    area_column: str | None = option(
        "COLUMN", "It names each fixation's area. Positions may then be missing."
    )
    eye: Eye | None = option(None, "By default left, unless right was tracked clearly better.")
    detect: Detect | None = option(None, "By default the file's own fixations, or else ivt.")
    px_per_deg: float | None = option("N", "Pixels a degree, where the file does not say.")
    screen_px: str | None = option("WxH", "The screen's resolution, as in 1920x1080.")
    screen_cm: str | None = option("WxH", "The screen's size, as in 53x30.")
    distance_cm: float | None = option("CM", "From the eye to the screen.")
    dispersion_deg: float | None = option("DEG", "I-DT's threshold (0.67).", name="--dispersion")
    sum_ranges: bool = flag("--sum-ranges", "I-DT adds the x and y ranges, instead of taking the larger.")
    velocity_deg_s: float | None = option("DEG/S", "I-VT's threshold (30).", name="--velocity")
    merge_deg: float | None = option("DEG", "I-VT joins neighbours this close (0.5).", name="--merge")
    max_gap_ms: float | None = option(
        "MS", "Fill in lost samples up to this long (I-VT 75, I-DT 0).", name="--max-gap"
    )
    min_duration_ms: float | None = option(
        "MS", "The shortest fixation (I-VT 50, I-DT 100, vendor 0).", name="--min-duration"
    )
    max_duration_ms: float | None = option("MS", "Leave out longer fixations.", name="--max-duration")
    drop_offscreen: bool = flag("--drop-offscreen", "Leave out fixations off the screen.")
    max_lost: float | None = option("SHARE", "Leave out trials that lost more of their samples, as in 0.25.")


@dataclass(frozen=True)
class SpeechReading(_Reading):
    word_columns: str | None = option("ROLE=NAME,...", "Name the word columns, as in word=Label,onset_ms=T.")
    tier: str | None = option("NAME", "The tier that holds the words, in a file or a table's rows.")
    speaker: str | None = option("NAME,...", "Keep only these speakers' words. p01=A means p01's speaker A.")
    offset: str | None = option(
        "MS|CSV",
        "Add to word times to reach the tracker's clock: a number, or a table of participant, "
        "trial and offset_ms.",
    )
    keep_case: bool = flag("--keep-case", "Do not fold letter case.")
    keep_punctuation: bool = flag("--keep-punctuation", "Do not strip punctuation.")
    stop_words: str | None = option("FILE|A,B", "Words to leave out. None by default.")
    min_count: int | None = option("N", "Leave out words said fewer times.")

    def arguments(self) -> dict[str, Any]:
        settings = self.settings()
        settings["columns"], offset = settings.pop("word_columns", None), settings.pop("offset", None)
        with contextlib.suppress(TypeError, ValueError):
            offset = float(offset)
        return settings | {"offset_ms": offset}


def read_study(files: dict[Any, Any], report: Callable[[str], object] = stderr.print) -> list[Any]:
    """Each reading's table, or None if it has no files. An option that they share need serve only one."""
    from gazezoo.features._read.account import accounting
    from gazezoo.features._read.gaze import load_fixations
    from gazezoo.features._read.options import GazeOptions, Options, SpeechOptions
    from gazezoo.features._read.speech import load_words
    from gazezoo.models import InputError

    tables: dict[Any, Any] = dict.fromkeys(files)
    done: list[tuple[Options, Any]] = []
    for reading, given in files.items():
        if not given:
            continue
        with accounting(report, reading.insist) as account:
            if isinstance(reading, SpeechReading):
                done.append((of_words := SpeechOptions.among(reading.arguments()), account))
                tables[reading] = account.reported(load_words(given, of_words, account), "word")
            else:
                done.append((of_gaze := GazeOptions.among(reading.settings()), account))
                tables[reading] = account.reported(load_fixations(given, of_gaze, account), "fixation")
                if tables[reading].is_empty():
                    raise InputError(
                        "No fixation is left to work with. Check the geometry, thresholds and exclusions."
                    )
    for options, _ in done:
        options.require_used(*(account for _, account in done))
    return list(tables.values())


def _repeatable(field: Field[Any]) -> Any:
    """Return an option's type. One that lists things with commas may be given again, to join its lists."""
    return list[str] | None if str(getattr(field.default, "metavar", "")).endswith(",...") else field.type


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Put the options of a command's readings in place of them. An option that two share is given once."""
    own = inspect.signature(command, eval_str=True).parameters
    readings = {
        name: parameter.annotation
        for name, parameter in own.items()
        if isinstance(parameter.annotation, type) and issubclass(parameter.annotation, _Reading)
    }
    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    every = (field for reading in readings.values() for field in fields(reading))
    options = {x.name: keyword(x.name, default=x.default, annotation=_repeatable(x)) for x in every}

    @functools.wraps(command)
    def run(**given: Any) -> None:
        given |= {name: ",".join(given[name]) or None for name in options if isinstance(given[name], list)}
        built = {
            name: kind(**{f.name: given[f.name] for f in fields(kind)}) for name, kind in readings.items()
        }
        command(**{name: value for name, value in given.items() if name not in options}, **built)

    parameters = [*(parameter for name, parameter in own.items() if name not in readings), *options.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
