"""One check of every table of fixations or words, whatever its format: can it be true?"""

import re
import shlex
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import polars as pl

from gazezoo.features._read.account import Account, counted, listed
from gazezoo.features._read.formats import ANY_TABLE
from gazezoo.features._read.options import IDENTIFIERS, Options
from gazezoo.features._read.recording import keys_of
from gazezoo.features._read.unused import naming_advice

_MEASURES = "onset_ms", "onset_ns", "offset_ms", "duration_ms", "x", "y", "word"
_LENGTH, _ROW = "__length", "__row"
# Where the median length can lie, in milliseconds. The usual fault is a factor of 1,000.
_POSSIBLE_MS, _LONGEST_FIXATION_MS = (5, 20_000), 60_000
# Trackers round both ends of a fixation to a sample, so a small overlap is no fault.
_SLACK_MS, _SLACK_SHARE = 35, 0.2
_MOST_CLASHES, _FEWEST_CLASHES = 0.25, 2
# Rows with no lengths may be this far out of order without a warning.
_LATEST_MS = 1000
_FAR = 20
"""Times the range of the middle 90% of the positions."""
_END = re.compile(r"(?i)(?<![a-z])end|stop|offset")
_COUNTER = re.compile(r"(?i)(?:current_)?fix(?:ation)?[ _.]?(?:index|idx|id|n[or]?|num(?:ber)?|seq|order)")
_CHECKED: WeakValueDictionary[int, pl.DataFrame] = WeakValueDictionary()


def vouched(table: pl.DataFrame) -> pl.DataFrame:
    _CHECKED[id(table)] = table
    return table


def is_checked(given: Any) -> bool:
    """Whether a reader returned this very table, so that its warnings have been given or overruled."""
    return given is not None and _CHECKED.get(id(given)) is given


def check(table: pl.DataFrame, noun: str, account: Account, options: Options) -> pl.DataFrame:
    """The table without rows that it holds twice. What would corrupt a result is refused."""
    table = _without_copies(table, noun, account)
    if "onset_ms" in table.columns:
        _check_clock(_with_lengths(table), noun, account)
    else:
        _check_order(_with_lengths(table), account, seeks_clock="onset_ms" not in options.columns)
    _check_lengths(_with_lengths(table), noun, account)
    if {"x", "y"} <= set(table.columns):
        _check_positions(table, account)
    return table


def _with_lengths(table: pl.DataFrame) -> pl.DataFrame:
    length = pl.lit(None, pl.Float64)
    if "word" not in table.columns and "duration_ms" in table.columns:
        length = pl.col("duration_ms")
    elif {"onset_ms", "offset_ms"} <= set(table.columns):
        length = pl.col("offset_ms") - pl.col("onset_ms")
    return table.with_columns(length.alias(_LENGTH)).with_row_index(_ROW, 1)


def _trials(rows: pl.DataFrame) -> str:
    keys = keys_of(rows)
    return listed(
        ("/".join(map(str, key)) for key in rows.select(keys).unique(maintain_order=True).rows()), 3
    )


def _without_copies(table: pl.DataFrame, noun: str, account: Account) -> pl.DataFrame:
    """A block of rows that stands there again. One row may be true twice, as may a few without times."""
    if account.insists or not {"onset_ms", "x"} & set(table.columns) or table.height < 2:
        return table
    counters = [
        c.name for c in table if c.dtype.is_integer() and c.name not in _MEASURES and c.is_unique().all()
    ]
    rows = table.select(
        c for c in table if c.name not in counters and not c.dtype.is_nested() and c.dtype != pl.Object
    )
    again = ~pl.struct(pl.all()).is_first_distinct()
    place = pl.col("onset_ms") if "onset_ms" in rows.columns else pl.struct("x", "y")
    rows = rows.with_columns(__again=again, __run=again.rle_id())
    is_block = place.n_unique().over("__run") >= (2 if "onset_ms" in rows.columns else 4)
    is_copy = rows.select(pl.col("__again") & is_block).to_series()
    if is_copy.any():
        account.warn(
            f"Left out {counted(int(is_copy.sum()), noun)} that the table holds twice, in "
            f"{_trials(table.filter(is_copy))}. "
            "A file was probably joined to a copy of itself. If they are true, give --insist."
        )
    return table.filter(~is_copy)


def _clashes(rows: pl.DataFrame, keys: list[str], onset: str = "onset_ms") -> pl.DataFrame:
    """The rows that begin during an earlier one. Without lengths, those at which the clock steps back."""
    start, length = pl.col(onset), pl.col(_LENGTH)
    if not rows[_LENGTH].count():
        return rows.filter((start.diff() < 0).over(keys))
    slack = pl.max_horizontal(_SLACK_SHARE * length, pl.min_horizontal(_SLACK_MS, length / 2))
    return rows.sort(onset, _ROW).filter((start < (start + length - slack).cum_max().shift()).over(keys))


def _others(rows: pl.DataFrame) -> list[pl.Series]:
    """The columns that the reader passed over and that vary, from the coarsest to the finest."""
    known = (*IDENTIFIERS, *_MEASURES, "speaker", _LENGTH, _ROW)
    others = [c for c in rows if c.name not in known and not c.dtype.is_nested() and c.dtype != pl.Object]
    return sorted((column for column in others if column.n_unique() > 1), key=pl.Series.n_unique)


def _grouping(rows: pl.DataFrame, keys: list[str], faults: Callable[[list[str]], pl.DataFrame]) -> str | None:
    """A column that the reader passed over, and under which there are no more faults."""
    coarse = (c.name for c in _others(rows) if rows.select(*keys, c.name).n_unique() <= rows.height / 2)
    return next((name for name in coarse if faults([*keys, name]).is_empty()), None)


def _cause(rows: pl.DataFrame, keys: list[str], option: str) -> str | None:
    """Advice on a column under which nothing clashes, be it as a grouping or as the clock."""
    if column := _grouping(rows, keys, partial(_clashes, rows)):
        return naming_advice(column, rows, option)
    for clock in _clocks(rows):
        if _clashes(rows, keys, clock).is_empty():
            return f"The column {clock!r} seems to hold the onsets. Give {option} {shlex.quote(f'onset_ms={clock}')}."
    return None


def _clocks(rows: pl.DataFrame) -> list[str]:
    """The columns that may be a clock: they advance by the rows' lengths, or are named as one and advance."""
    found = []
    for column in (c for c in _others(rows) if c.dtype.is_numeric() and not c.has_nulls()):
        steps = column.cast(pl.Float64).diff()
        paces = steps / rows[_LENGTH].shift()
        is_paced = paces.count() >= 5 and any(
            _mostly((paces * unit).is_between(0.95, 3)) for unit in (1, 1e3)
        )
        is_named = re.search("(?i)start|onset|begin|time|clock|stamp|(?<![a-z])ends?(?![a-z])", column.name)
        if is_paced or (is_named and _mostly(steps > 0) and not _mostly(steps == 1)):
            found.append(column.name)
    return sorted(found, key=lambda name: bool(_END.search(name)))


def _mostly(holds: pl.Series) -> bool:
    return holds.sum() >= 0.75 * holds.count()


def _check_order(rows: pl.DataFrame, account: Account, *, seeks_clock: bool) -> None:
    """Without onsets, only the order of the rows and their other columns can show pooled people or trials."""
    keys = keys_of(rows, IDENTIFIERS)
    counters = [c.name for c in _others(rows) if c.dtype.is_numeric() and _COUNTER.fullmatch(c.name)]

    def restarts(keys: list[str], order: list[str] = counters) -> pl.DataFrame:
        """The rows at which a trial comes back after another, or at which its count starts again."""
        steps_back = (pl.col(name).cast(pl.Float64).diff() < 0 for name in order[:1])
        return rows.filter(pl.any_horizontal(pl.col(_ROW).diff() > 1, *steps_back).over(keys))

    if seeks_clock and (clocks := _clocks(rows)):
        roles = f"{'offset' if _END.search(clocks[0]) else 'onset'}_ms={clocks[0]}"
        if restarts(keys, clocks).height and (
            column := _grouping(rows, keys, partial(restarts, order=clocks))
        ):
            roles += f",trial={column}{'+trial' * ('trial' in keys)}"
        (account.refuse if ANY_TABLE in account.formats else account.warn)(
            f"The fixations have no onsets, but the column {clocks[0]!r} seems to be a clock. If it is, give "
            f"--columns {shlex.quote(roles)}. If it is not, give --columns onset_ms= with no name."
        )
    elif (again := restarts(keys)).height:
        said = f"The rows of {_trials(again)} start again further down the table."
        if column := _grouping(rows, keys, restarts):
            account.refuse(f"{said} {naming_advice(column, rows, '--columns')}")
        else:
            account.warn(
                f"{said} They are kept as one trial. Check for people or trials that no column marks."
            )


def _check_clock(rows: pl.DataFrame, noun: str, account: Account) -> None:
    keys, onset = keys_of(rows, (*IDENTIFIERS, "speaker")), pl.col("onset_ms")
    repeated = rows.filter(pl.struct(*keys, onset).is_duplicated() & (onset > 1e6) & (onset % 1000 == 0))
    if repeated.height > rows.height / 2:
        account.refuse(
            f"The clock has lost its digits: {repeated.height:,} of {counted(rows.height, noun)} share a "
            f"round onset, such as {repeated['onset_ms'][0]:g} ms. A spreadsheet does that to long numbers. "
            "Use the file as it was exported."
        )
        return
    unsorted = f"Some {noun}s are not in the order of their onsets. A study sorts them."
    if (clashes := _clashes(rows, keys)).is_empty():
        if rows.select((onset.diff() < 0).over(keys).any()).item():
            account.note(unsorted)
        return
    fault = (
        "begin before the one before them has ended" if rows[_LENGTH].count() else "make the clock step back"
    )
    said = f"{clashes.height:,} of {counted(rows.height, noun)} {fault}, in {_trials(clashes.sort(_ROW))}."
    sizes = clashes.group_by(keys).len("__clashes").join(rows.group_by(keys).len(), keys, nulls_equal=True)
    is_common = (sizes["__clashes"] >= (_MOST_CLASHES * sizes["len"]).clip(_FEWEST_CLASHES)).any()
    is_doubtful = is_common or not rows[_LENGTH].count()
    cause = (
        _cause(rows, keys, "--columns" if noun == "fixation" else "--word-columns") if is_doubtful else None
    )
    if cause:
        account.refuse(f"{said} {cause}")
    elif is_common and noun == "fixation":
        account.refuse(
            f"{said} The table may hold both eyes, or trials or people that no column marks. Or "
            "its onsets and "
            "durations are in different units. Check --columns and --time-unit."
        )
    elif rows[_LENGTH].count() or rows.select((onset.diff() < -_LATEST_MS).over(keys).any()).item():
        account.warn(f"{said} They are kept. Check for repeated rows, or a missing trial column.")
    else:
        account.note(unsorted)


def _check_lengths(rows: pl.DataFrame, noun: str, account: Account) -> None:
    lengths = rows.filter(pl.col(_LENGTH) > 0)
    by_person = lengths.group_by("participant", maintain_order=True).agg(pl.col(_LENGTH).median(), pl.len())
    wrong = by_person.filter(
        ~pl.col(_LENGTH).is_between(*_POSSIBLE_MS), pl.col("len") >= min(3, lengths.height)
    )
    if wrong.height:
        account.refuse(
            f"The {noun}s of {listed(wrong['participant'], 3)} last {wrong[_LENGTH][0]:,.6g} ms at "
            "the median, "
            f"which no {'eye' if noun == 'fixation' else 'voice'} does. Their times are probably in another "
            "unit: correct it in the column's name, or if that names none give --time-unit."
        )
    elif noun == "fixation" and (long := lengths.filter(pl.col(_LENGTH) > _LONGEST_FIXATION_MS)).height:
        account.warn(
            f"{counted(long.height, noun)} lasted over a minute, in {_trials(long)}. The tracker may have "
            "stuck. To leave such ones out, give --max-duration."
        )


def _check_positions(table: pl.DataFrame, account: Account) -> None:
    spread = pl.max_horizontal(pl.col(axis).quantile(0.95) - pl.col(axis).quantile(0.05) for axis in "xy")
    is_far = pl.any_horizontal((pl.col(axis) - pl.col(axis).median()).abs() > _FAR * spread for axis in "xy")
    if table.height >= 20 and (far := table.filter(is_far & (spread > 0))).height:
        account.warn(
            f"{counted(far.height, 'fixation')} lay far from all the others, as at ({far['x'][0]:g}, "
            f"{far['y'][0]:g}), in {_trials(far)}. Give --missing if that marks a lost position, or else "
            "--drop-offscreen."
        )
