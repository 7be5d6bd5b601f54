"""Any table of timed words or phrases, by the usual spellings of its columns."""

import polars as pl

from gazezoo.features._read import times
from gazezoo.features._read.account import counted
from gazezoo.features._read.delimited import LINE
from gazezoo.features._read.file import WrongKindError
from gazezoo.features._read.formats import ANY_TABLE
from gazezoo.features._read.headers import SPELLINGS
from gazezoo.features._read.options import IDENTIFIERS, SpeechOptions
from gazezoo.features._read.recording import keys_of
from gazezoo.features._read.registry import SpeechFormat
from gazezoo.features._read.source import InputFile
from gazezoo.features._read.table import Field
from gazezoo.features._read.tokens import without_silence
from gazezoo.models import InputError

TIDY_WORDS = ("participant", "onset_ms", "word")


def _has_words(source: InputFile) -> None:
    table, chosen = source.table, source.options.columns
    named = [role for role in ("word", "text") if role in chosen]
    if named and source.is_named:
        table.chosen(named[0], chosen)
    if not table.keys & (SPELLINGS["word"] | SPELLINGS["text"]) and not any(
        table.find_named(chosen[r]) for r in named
    ):
        raise WrongKindError(table.lacks("word"))
    # Fixations on the words of a text, or a sentence for each trial, may lie in the same folder.
    is_timed = table.keys & (SPELLINGS["onset_ms"] | SPELLINGS["time_ms"]) or "onset_ms" in chosen
    if not source.is_named and (not is_timed or {"x", "y"} <= table.keys):
        raise WrongKindError(
            f"{source} is no table of spoken words with their onsets. To read it, name it by itself."
        )


def _read(source: InputFile, options: SpeechOptions) -> pl.DataFrame:
    table, chosen, is_tidy = source.table, options.columns, source.is_tidy(*TIDY_WORDS)

    def column(role: str) -> str | None:
        return (role if role in table.columns else None) if is_tidy else table.role(role, chosen)

    said = "word" if "text" not in chosen and column("word") else "text"
    fields = {role: Field(column(role), "text") for role in (*IDENTIFIERS, said)}
    fields["onset_ms"] = times.time_field(source, column("onset_ms") or column("time_ms"))
    fields["offset_ms"] = times.time_field(source, column("offset_ms"))
    if not fields["offset_ms"].column and not is_tidy:
        fields["duration_ms"] = times.time_field(source, column("duration_ms"))
    for role in (said, "onset_ms"):
        if fields[role].column is None:
            raise InputError(table.lacks(role))
    rows = table.read(fields, keep_others=True)
    if rows.is_empty():
        raise InputError(f"{source} has no rows. Export it again.")
    rows = rows.drop(
        role for role in keys_of(rows, ("trial", "stimulus", "offset_ms")) if not rows[role].count()
    )

    if len(blank := rows.filter(pl.col(said).is_null())[LINE]):
        source.warn(f"left out {counted(len(blank), 'row')} with no word, from {table.place} {blank[0]} on.")
        rows = rows.filter(pl.col(said).is_not_null())
    if not is_tidy:
        rows = without_silence(rows, source, said, is_table=True)
    for role in keys_of(rows):
        table.refuse(
            rows, pl.col(role).is_null(), fields[role].column, "is blank. Fill it in, or remove the row."
        )
    for role in keys_of(rows, tuple(role for role, field in fields.items() if field.kind == "time")):
        is_wrong = ~pl.col(role).is_finite().fill_null(role != "onset_ms")
        table.refuse(
            rows, is_wrong, fields[role].column, "has no finite number. Correct it, or remove the row."
        )

    rows = times.settle_event_times(
        source, rows, fields, times.WORD_MS if said == "word" else times.PHRASE_MS
    )
    if "duration_ms" in fields and "duration_ms" in rows.columns:
        rows = rows.with_columns(offset_ms=pl.col("onset_ms") + pl.col("duration_ms")).drop("duration_ms")
    if "offset_ms" in rows.columns:
        end = fields.get("duration_ms", fields["offset_ms"]).column
        table.refuse(
            rows, pl.col("offset_ms") < pl.col("onset_ms"), end, "ends the word before it starts. Correct it."
        )
    return rows.rename({"word": "source_word"}) if said == "text" and "word" in rows.columns else rows


WORD_TABLE = SpeechFormat(name=ANY_TABLE, sniff=_has_words, read=_read, rank=2, roles=None)
