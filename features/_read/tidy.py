"""Tables that already have gazezoo's column names."""

import glob
import os
from pathlib import Path
from typing import Any

import polars as pl

from gazezoo.models._errors import InputError

_TEXT = ("participant", "trial", "stimulus", "word")
_NUMBERS = ("onset_ms", "offset_ms", "duration_ms", "x", "y")


def read_fixations(source: Any) -> pl.DataFrame:
    """Read a table of fixations."""
    return _read(source, ("participant", "duration_ms", "x", "y"))


def read_words(source: Any) -> pl.DataFrame:
    """Read a table of timed words."""
    return _read(source, ("participant", "onset_ms", "word"))


def read_labels(source: Any) -> pl.DataFrame:
    """Read a table of labels by participant or trial."""
    return _read(source, ("participant",))


def _read(source: Any, required: tuple[str, ...]) -> pl.DataFrame:
    if isinstance(source, list | tuple):
        return pl.concat([_read(item, required) for item in source], how="diagonal_relaxed")
    if not isinstance(source, str | os.PathLike):
        if not isinstance(source, pl.DataFrame):
            columns = {str(name): source[name].to_list() for name in source.columns}
            source = pl.DataFrame(columns, strict=False)
        return _checked(source, "the table", required)
    path = Path(source)
    if not path.is_file():
        found = sorted(glob.glob(str(path / "*.csv" if path.is_dir() else path)))
        if not found:
            raise InputError(f"No file matches {path}. Check the path.")
        return _read(found, required)
    try:
        table = pl.read_csv(path, infer_schema_length=None, schema_overrides=dict.fromkeys(_TEXT, pl.String))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is not a CSV table. Export it again.") from error
    return _checked(table, str(path), required)


def _checked(table: pl.DataFrame, name: str, required: tuple[str, ...]) -> pl.DataFrame:
    if table.is_empty():
        raise InputError(f"{name} has no rows. Export it again.")
    for column in required:
        if column not in table.columns:
            raise InputError(f"{name} has no column {column!r}. Add it.")
    for column in table.columns:
        if column not in _TEXT + _NUMBERS:
            continue
        if column not in required and table[column].null_count() == table.height:
            table = table.drop(column)
            continue
        values = table[column].cast(pl.String if column in _TEXT else pl.Float64, strict=False)
        bad = values.is_null() if column in _TEXT else ~values.is_finite().fill_null(False)
        if bad.any():
            row = bad.arg_true()[0] + 1
            raise InputError(f"{name}, row {row}: column {column!r} has no usable value. Mend the row.")
        table = table.with_columns(values)
    return table
