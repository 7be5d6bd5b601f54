"""What spreadsheets, scripts and `cat` leave in a table: headers, messages, totals, and "1.0" for 1."""

from collections.abc import Mapping

import polars as pl

_TOTALS = {"total", "totals", "grand total"}
# A trial may well be called one of these.
_STATISTICS = {"sum", "mean", "average"}


def is_header_again(block: pl.DataFrame, names: Mapping[str, str]) -> pl.Series:
    """Which rows hold every column's own name. `names` has the name of each column."""
    return block.select(pl.all_horizontal(pl.col(at).eq_missing(name) for at, name in names.items()))[:, 0]


def is_message(block: pl.DataFrame, places: list[int], missing: list[str]) -> pl.Series:
    """Which rows of gaze are a log's messages: they have a tag, or have words in place of measures.

    `places` are of the first and the last column, x, y and any time. One word among numbers is damage, as is
    the same word for x and y.
    """
    (_, last, x, y, *_), measures = map(str, places), pl.col(*map(str, set(places[2:])))
    is_tagged = block["0"].str.contains(r"^\s*(?:(?i:msg|message)\b|#+ )") | (block[last] == "MSG")
    # Numbers sort between these two signs, which spares most rows the slower tests.
    odd = block.with_row_index().filter(pl.any_horizontal((measures < "+") | (measures > ":")))
    is_word = measures.str.contains(r"^[#\s]*\pL{2}") & ~measures.str.to_lowercase().is_in([*missing, "inf"])
    others = pl.sum_horizontal(~measures.str.contains(r"^\s*[-+]?[0-9][^\s-]*$").fill_null(False))
    said = odd.filter(pl.any_horizontal(is_word), others > 1, (pl.col(x) != pl.col(y)).fill_null(True))
    return is_tagged.fill_null(False).scatter(said["index"], True)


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
