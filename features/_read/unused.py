"""Columns that a table's reader has no use for, but whose names say that they may mark people or trials."""

import re
import shlex

import polars as pl

from gazezoo.features._read.headers import parse_header
from gazezoo.features._read.options import IDENTIFIERS
from gazezoo.features._read.recording import keys_of
from gazezoo.features._read.source import InputFile
from gazezoo.features._read.table import Field

_PERSON = re.compile(
    r"(?:person|people|user|viewer|reader|child|infant|patient|student|respondent|worker|proband|volunteer|"
    r"prolific|vpn?)(?:p?id|name|num(?:ber)?|n[or]|code)?$|particip|subj"
)
_PERSON_OR_TRIAL = re.compile(
    r"(?:block|run|item|session|page|task|scene|slide|video|round|recording|file|epoch|question)"
    r"(?:id|name|num(?:ber)?|n[or]|code|index|idx)?$|(?:id|name)$|trial"
)


def suspect_fields(source: InputFile, fields: dict[str, Field]) -> dict[str, Field]:
    """Fields for such columns. There are none for a role that a column or an option has settled."""
    options, used = source.options, {field.column for field in fields.values()}
    unsettled = [
        pattern
        for role, pattern in (("participant", _PERSON), ("trial", _PERSON_OR_TRIAL))
        if role not in options.columns and role not in (options.names or "")
        if not (
            fields[role].column if role == "participant" else getattr(options, "trials", None) is not None
        )
    ]
    free = [column for column in source.table.columns if column not in used]
    return {
        f"__suspect {c}": Field(c, "name")
        for c in free
        if any(p.match(parse_header(c).key) for p in unsettled)
    }


def without_suspects(rows: pl.DataFrame, source: InputFile, suspects: dict[str, Field]) -> pl.DataFrame:
    """The rows without those columns. One that parts a trial's rows into stretches is refused.

    A clock that runs on through the stretches may well be one trial's, and then it is only warned of.
    """
    keys, clock = keys_of(rows, IDENTIFIERS), keys_of(rows, ("onset_ms", "time_ms"))
    for name, field in suspects.items():
        is_first = pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in (*keys, name))
        stretches = rows.select(*keys, name).filter(is_first).drop_nulls(name)
        is_person = bool(_PERSON.match(parse_header(str(field.column)).key))
        wholes = stretches.select(keys).n_unique() if keys and not is_person else 1
        if not wholes < stretches.height <= rows.height / 2 or stretches.is_duplicated().any():
            continue
        restarts = not clock or rows.select((is_first & (pl.col(clock[0]).diff() < 0)).any()).item()
        (source.account.refuse if is_person or restarts else source.account.suspicions.append)(
            f"{source}: {naming_advice(str(field.column), rows, '--columns', is_person=is_person)}"
        )
        break
    return rows.drop(suspects)


def naming_advice(column: str, rows: pl.DataFrame, option: str, *, is_person: bool = False) -> str:
    """What to say of a column that parts trials. Where there are trials already, it is added to their names."""
    trial = f"{column}+trial" if "trial" in rows.columns else column
    readings = [("trials", shlex.quote(f"trial={trial}")), ("people", shlex.quote(f"participant={column}"))]
    said = (f"If it marks {what}, give {option} {how}." for what, how in readings[:: -1 if is_person else 1])
    return f"The column {column!r} parts rows that would be taken as one. {' '.join(said)}"
