"""Writing a table that is safe to open in a spreadsheet, and that the readers read back unchanged."""

import gzip
import io
import os
import re
from pathlib import Path

import polars as pl

from gazezoo.features._read.cells import FORMULA
from gazezoo.features._whole_file import whole_file
from gazezoo.models import InputError


def table_as_bytes(table: pl.DataFrame, name: str) -> bytes:
    """Return the content of a file of this name: CSV, or by its ending .tsv, .gz or .parquet.

    In text, an apostrophe goes before any cell that a spreadsheet would run as a formula.
    """
    try:
        if name.lower().endswith(".parquet"):
            table.write_parquet(buffer := io.BytesIO())
            return buffer.getvalue()
        text = _without_formulas(table).write_csv(separator="\t" if ".tsv" in name.lower() else ",").encode()
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{name} cannot hold this table ({error}). Write a .parquet file.") from None
    return gzip.compress(text, mtime=0) if name.lower().endswith(".gz") else text


def write_table(table: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table to a file that the user named. It appears whole or not at all."""
    path = Path(path)
    if path.is_dir() or path.suffix.lower() in (".xlsx", ".xls"):
        raise InputError(
            f"{path} cannot be written as a table. Give the name of a .csv, .tsv or .parquet file."
        )
    with whole_file(path, "Choose another place.") as file:
        file.write(table_as_bytes(table, path.name))


def _without_formulas(table: pl.DataFrame) -> pl.DataFrame:
    text = [column for column in table if column.dtype in (pl.String, pl.Categorical, pl.Enum)]
    table = table.with_columns(column.cast(pl.String).str.replace(f"^({FORMULA})", "'$1") for column in text)
    return table.rename({name: f"'{name}" for name in table.columns if re.match(FORMULA, name)})
