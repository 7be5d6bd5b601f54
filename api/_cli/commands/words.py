from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from gazezoo._cli.reading import Files, SpeechReading, reading_options


@dataclass(frozen=True)
class _WordsAlone(SpeechReading):
    """With no gaze to read, --columns can mean the words' columns."""

    word_columns: Annotated[
        str | None,
        Option("--columns", "--word-columns", metavar="ROLE=NAME,...", help="As in word=Label,onset_ms=T."),
    ] = None


@reading_options
def command(
    files: Files,
    out: Annotated[Path, Option(metavar="CSV", help="The table to write.")],
    *,
    speech: _WordsAlone,
) -> None:
    """Turn transcripts into one table of timed words.

    Reads Praat, ELAN, CHAT, MFA, Whisper, SRT and VTT files, and any CSV, workbook or Parquet table.
    """
    speech.convert(files, out)
