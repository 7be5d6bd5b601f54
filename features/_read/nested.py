"""Gaze that is nested in a table's cells, as jsPsych saves it: a row a trial, with a JSON list of samples."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from gazezoo.features._read.account import Account, listed
from gazezoo.features._read.headers import POSITION_KEYS, TIME_KEYS, parse_header
from gazezoo.features._read.table import Field, Table
from gazezoo.models import InputError

_KEY = re.compile(r"(\w+)[\"']\s*:")


def with_nested_gaze(table: Table, chosen: Mapping[str, str], account: Account) -> Table:
    """The table with a row for each nested sample, or as it is if no column holds lists of gaze.

    A sample gets the other cells of its row, except for other lists, and for times and positions.
    """
    if (column := _nesting_column(table, chosen)) is None:
        return table
    outer = [c for c in table.columns if c != column and parse_header(c).key not in TIME_KEYS | POSITION_KEYS]
    trials = table.read({f"column {c}": Field(c, "text") for c in (column, *outer)})
    is_numbered, rows, empty = table.role("trial", chosen) is not None, [], 0
    for number, (line, cell, *others) in enumerate(trials.iter_rows(), 1):
        shared = {c: text for c, text in zip(outer, others, strict=True) if not str(text).startswith("[{")}
        shared |= {column: None} if is_numbered else {column: None, "trial": number}
        try:
            # pandas writes a list as Python prints it.
            text = re.sub(r"\b(?:None|nan)\b", "null", (cell or "").replace("'", '"'))
            samples = [] if text.lower() in table.missing else json.loads(text)
            rows += [(line, shared | sample) for sample in samples]
        except (ValueError, TypeError, RecursionError):
            raise InputError(
                f"{table.name}, {table.place} {line}: column {column!r} holds no whole list of samples such "
                'as [{"x": 1, "y": 2, "t": 0}]. If a spreadsheet cut it short, use the file as it was saved.'
            ) from None
        empty += not samples
    account.note(f"{table.name}: gaze is from the lists in {column!r}. Rows with none: {empty}.")
    return replace(Table.of_rows(table.name, rows), place=table.place)


def _nesting_column(table: Table, chosen: Mapping[str, str]) -> str | None:
    if "gaze" in chosen:
        return table.chosen("gaze", chosen)
    if table.keys & POSITION_KEYS and not table.keys & {"webgazerdata", "gazedata", "eyedata"}:
        return None
    found = []
    for cells in (c for c in table.first_block(*table.columns) if c.dtype == pl.String):
        first = cells.str.extract(r"^\s*\[\s*\{([^{}]*)").drop_nulls().first()
        # Bare numbers do not say which is which. They are found so that the error can say so.
        is_bare = re.search("(?i)gaze", cells.name) and cells.str.contains(r"^\W[^\[]{0,9}\[-?[0-9]").any()
        if is_bare or POSITION_KEYS & {parse_header(key).key for key in _KEY.findall(str(first))}:
            found.append(cells.name)
    # jsPsych saves the mouse's track in the same way.
    named = [name for name in found if re.search("(?i)gaze|eye", name)] or found
    if len(named) > 1 or (named and re.search("(?i)mouse|cursor|touch", named[0])):
        raise InputError(
            f"{table.name} has lists of positions in {listed(map(repr, named))}. Say which are gaze, as in "
            f"--columns gaze={named[0]}."
        )
    return named[0] if named else None
