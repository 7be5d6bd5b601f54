"""Tables that are not text: workbooks, Parquet files and other libraries' frames."""

import io
import re
import zipfile
from typing import Any

import fastexcel
import polars as pl

from gazezoo.features._read import limits
from gazezoo.features._read.file import File, WrongKindError
from gazezoo.models import InputError

_WORKBOOK_BYTES = 1 << 30
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def is_workbook(file: File) -> bool:
    return file.start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def is_parquet(file: File) -> bool:
    return file.start.startswith(b"PAR1") and not file.start[4:5].isalnum()


def read_sheets(file: File) -> dict[str, pl.DataFrame]:
    """Every worksheet as a grid of text, from its first row."""
    content = file.content(_WORKBOOK_BYTES)
    try:
        if content.startswith(b"PK"):
            _check_archive(file, content)
        workbook = fastexcel.read_excel(content)
        sheets = {
            name: workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in workbook.sheet_names
        }
        return {name: sheet.to_polars() for name, sheet in sheets.items() if sheet.width}
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException:  # A panic in the Rust reader is no Exception, and its class cannot be imported.
        raise InputError(f"{file} is a damaged or protected workbook. Save it again, or as CSV.") from None


def _check_archive(file: File, content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        if not any(member.filename.startswith(("xl/", "content.xml")) for member in members):
            raise WrongKindError(f"{file} is a zip archive and no workbook. Unpack it and give the folder.")
        if limits.unpacks_too_far(len(content), sum(member.file_size for member in members)):
            raise InputError(f"{file} {limits.UNPACKED_MESSAGE}")
        for member in members:
            with archive.open(member) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', part.read(4096))
            if corner:
                columns = sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
                if columns * int(corner[2]) > limits.SHEET_CELLS:
                    raise InputError(
                        f"{file} has a sheet that reaches to cell {corner[1].decode()}{int(corner[2])}, over "
                        f"the limit of {limits.SHEET_CELLS:,} cells. Delete the stray cells, or save it as "
                        "CSV."
                    )


def read_parquet(file: File) -> pl.DataFrame:
    content = file.content(limits.UNPACKED_BYTES)
    try:
        scan = pl.scan_parquet(io.BytesIO(content))
        if scan.select(pl.len()).collect().item() * len(scan.collect_schema()) > limits.PARQUET_CELLS:
            raise InputError(f"{file} holds more than the limit of {limits.PARQUET_CELLS:,} cells. Split it.")
        return scan.collect()
    except _POLARS_ERRORS:
        raise InputError(f"{file} is a damaged or incomplete Parquet file. Copy it again.") from None


def from_pandas(frame: Any) -> pl.DataFrame:
    """Convert column by column, which needs no pyarrow. A named index becomes columns."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(level=named) if named else frame
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"The table has two columns named {twice!r}. Rename one.")
    columns = []
    for name, (_, column) in zip(names, frame.items(), strict=True):
        if type(column.dtype).__module__.startswith("numpy") and column.dtype.kind in "biufmM":
            values = column.to_numpy()
            values = values.astype(f"{values.dtype.kind}8[ns]") if values.dtype.kind in "mM" else values
            columns.append(pl.Series(name, values, nan_to_null=True))
        else:
            values = column.astype(object).where(column.notna(), None).to_list()
            columns.append(pl.Series(name, values, strict=False))
    return pl.DataFrame(columns)
