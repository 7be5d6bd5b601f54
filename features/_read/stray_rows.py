"""What spreadsheets, scripts and `cat` leave in a table: headers, messages, totals, and "1.0" for 1."""

from collections.abc import Mapping

import polars as pl

from gazezoo.features._read.cells import MISSING_MARKS

_TOTALS = {"total", "totals", "grand total"}
# A trial may well be called one of these.
_STATISTICS = {"sum", "mean", "average"}


def is_header_again(block: pl.DataFrame, names: Mapping[str, str]) -> pl.Series:
    """Which rows hold every column's own name. `names` has the name of each column."""
    return block.select(pl.all_horizontal(pl.col(at).eq_missing(name) for at, name in names.items()))[:, 0]


def is_message(first: pl.Series, x: pl.Series, y: pl.Series) -> pl.Series:
    """Which rows of gaze are a log's messages: they begin with a tag, or have words for x and no y."""
    found = first.str.contains(r"^\s*(?:(?i:msg|message)\b|#+ )")
    if (is_short := y.fill_null("") == "").any():
        found |= is_short & x.str.contains(r"\p{L}{2}") & ~x.str.to_lowercase().is_in(MISSING_MARKS)
    return found.fill_null(False)


def ends_in_total(identifiers: pl.Series) -> bool:
    """Whether the last row, and no other, is named as a spreadsheet's summary is."""
    if len(identifiers) < 3 or (last := identifiers[-1]) is None:
        return False
    names = _TOTALS if identifiers.name == "trial" else _TOTALS | _STATISTICS
    return last.casefold().rstrip(" :") in names and (identifiers == last).sum() == 1


def without_point_zero(identifiers: pl.Series) -> pl.Series:
    """1 and 2 for "1.0" and "2.0", as pandas writes whole numbers, if every cell is written so."""
    distinct = identifiers.unique().drop_nulls().cast(pl.String)
    if distinct.is_empty() or not distinct.str.contains(r"^(?:0|[1-9][0-9]*)[.,]0$").all():
        return identifiers
    return identifiers.cast(pl.String).str.head(-2).cast(identifiers.dtype)
