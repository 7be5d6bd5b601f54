"""Writing a table that is safe to open in a spreadsheet, and that the readers read back unchanged."""

import gzip
import os
import re
from pathlib import Path

import polars as pl

from gazezoo.features._read.cells import FORMULA
from gazezoo.features._whole_file import whole_file
from gazezoo.models._errors import InputError


def write_table(table: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV, or by the path's ending .tsv, .gz or .parquet. The file appears whole or not at all.

    In text, an apostrophe goes before any cell that a spreadsheet would run as a formula.
    """
    path = Path(path)
    name = path.name.lower()
    if path.is_dir() or name.endswith((".xlsx", ".xls")):
        raise InputError(
            f"{path} cannot be written as a table. Give the name of a .csv, .tsv or .parquet file."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with whole_file(path, "Choose another place.") as file:
            if name.endswith(".parquet"):
                table.write_parquet(file)
            else:
                text = _without_formulas(table).write_csv(separator="\t" if ".tsv" in name else ",").encode()
                file.write(gzip.compress(text, mtime=0) if name.endswith(".gz") else text)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} cannot hold this table ({error}). Write a .parquet file.") from None


def _without_formulas(table: pl.DataFrame) -> pl.DataFrame:
    text = [column for column in table if column.dtype in (pl.String, pl.Categorical, pl.Enum)]
    table = table.with_columns(column.cast(pl.String).str.replace(f"^({FORMULA})", "'$1") for column in text)
    return table.rename({name: f"'{name}" for name in table.columns if re.match(FORMULA, name)})
