"""Which rows a column of flags marks as lost. A code's meaning must agree with the positions under it."""

import re

import polars as pl

from gazezoo.features._read.account import listed
from gazezoo.features._read.headers import parse_header
from gazezoo.features._read.recording import lose
from gazezoo.features._read.source import InputFile
from gazezoo.features._read.table import Field

NO = r"(?i)^(?:0(?:[.,]0+)?|false|f|no|n|invalid|bad|lost)$"
_PLAINLY_VALID = "valid", "isvalid", "gazevalid"
_FLAG = re.compile(
    r"valid|lost|loss|missing|blink|track(?:ed|ing)|found|detected|status|state$|quality|conf|flag|good|bad|ok$"
)
_MOST_CODES = 8


def flag_fields(source: InputFile, fields: dict[str, Field], eye: str | None) -> dict[str, Field]:
    """The columns that may say whether a row's gaze is valid: the user's choice, or else by their names."""
    table, chosen = source.table, source.options.columns
    if roles := {"valid", "lost"} & set(chosen):
        found = [table.chosen(role, chosen) for role in roles]
    else:
        unwanted = {"left": "pupil|right|^r_", "right": "pupil|left|^l_"}.get(eye or "", "pupil")
        free = [c for c in table.columns if c not in {field.column for field in fields.values()}]
        found = [c for c in free if _FLAG.search(parse_header(c).key) and not re.search(unwanted, c.lower())]
    return {f"__flag {column}": Field(column, "name") for column in found if column}


def flagged(rows: pl.DataFrame, source: InputFile, flags: dict[str, Field]) -> pl.DataFrame:
    """A table's rows without the columns `flags`, and without the positions that those mark as lost."""
    chosen, columns = source.options.columns, {name: str(field.column) for name, field in flags.items()}
    is_no = {name: pl.col(name).cast(pl.String).str.contains(NO) for name in flags}
    varied = [name for name in flags if 1 < rows[name].n_unique() <= _MOST_CODES]
    plain = [name for name in flags if parse_header(columns[name]).key in _PLAINLY_VALID]
    if flags and {"valid", "lost"} & set(chosen):
        lost = source.table.chosen("lost", chosen) if "lost" in chosen else None
        rows = lose(rows, pl.any_horizontal(is_no[name] != (columns[name] == lost) for name in flags))
    elif plain or varied:
        names = {name: columns[name] for name in plain or varied}
        rows = lose_invalid(rows, source, names, is_no[plain[0]] if plain else None)
    return rows.drop(flags)


def lose_invalid(
    rows: pl.DataFrame, source: InputFile, flags: dict[str, str], usual: pl.Expr | None, suffix: str = ""
) -> pl.DataFrame:
    """The rows without the positions that are flagged as lost.

    A code is dead if nearly all its positions are blank or lie at one mark, such as -1,-1. `usual` says which
    rows a convention calls lost. It is believed unless it would keep dead codes and lose all the others.
    `flags` has each column's name in the file.
    """
    x, y, code = pl.col(f"x{suffix}"), pl.col(f"y{suffix}"), list(flags)
    is_mark = (x == x.median()) & (y == y.median()) & ((x == y) | ((x <= 0) & (y <= 0)))
    is_usual = pl.lit(False) if usual is None else usual.fill_null(False)
    codes = rows.group_by(code).agg(dead=is_mark.fill_null(True).mean() > 0.9, usual=is_usual.first())
    dead, live = codes.filter("dead"), codes.filter(~pl.col("dead"))
    shown, first = listed(map(repr, flags.values())), next(iter(flags.values()))
    if dead.height and live.height and not (dead["usual"].all() and usual is not None):
        is_dead = rows.select(code).join(codes, code, "left", nulls_equal=True, maintain_order="left")["dead"]
        values = listed(sorted("/".join(map(str, row)) for row in dead.select(code).rows()))
        source.account.note(
            f"Gaze counts as lost where {shown} is {values}, since it has no true position there."
        )
        return lose(rows, pl.lit(is_dead) | (is_usual & (not live["usual"].all())), suffix)
    if usual is None and live.height > 1:
        is_named = "valid" in first.lower()
        (source.account.refuse if is_named else source.account.suspicions.append)(
            f"{source}: {shown} may flag lost gaze, but the positions do not show how. If 0 or false means lost, "
            f'give --columns "valid={first}". If it means good, give --columns "lost={first}". If it means '
            "neither, give --columns valid= with no name."
        )
    return rows if usual is None else lose(rows, usual, suffix)


def on_surface(rows: pl.DataFrame, source: InputFile) -> pl.DataFrame:
    """The rows without their flag `on_surface`. Fixations off it are left out, and samples off it are lost."""
    if "on_surface" not in rows.columns:
        return rows
    is_off = pl.col("on_surface").cast(pl.String).str.contains(NO)
    if "time_ms" in rows.columns:
        source.account.note("Samples that are flagged as off the surface count as lost.")
        return lose(rows, is_off).drop("on_surface")
    return source.account.exclude(rows, is_off, "fixation", "flagged as off the surface").drop("on_surface")
