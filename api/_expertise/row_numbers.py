"""Finding the columns of a table that only number its rows.

Tables are often sorted by group, so a row's number can give away its class.
"""

import re

import numpy as np
import polars as pl
from jaxtyping import Float

from gazezoo.features._covariates import KEYS, as_numbers

# What pandas, pyarrow, Polars, R and our own reader call an index that had no name.
_INDEX_NAME = re.compile(r"(unnamed: |level_|\.\.\.|column[ _]?)\d+|__index_level_\d+__|index|x|", re.I)
_FEWEST_ROWS, _MOSTLY, _UNLIKELY = 5, 0.85, 0.01
Values = Float[np.ndarray, " rows"]


def row_number_columns(table: pl.DataFrame) -> list[str]:
    """Return the names of the columns that number the table's rows, or copy its identifiers."""
    keys = [key for key in KEYS if key in table]
    text = [pl.col(key).str.replace_all(r"\d", "") for key in keys]
    digits = [pl.col(key).str.replace_all(r"\D", "").cast(pl.Float64, strict=False) for key in keys]
    # Names are in the order that a person would give them, with p2 before p10.
    by_name = table.select(pl.arg_sort_by(part for pair in zip(text, digits, strict=True) for part in pair))
    order, identifiers = by_name.to_series().to_numpy(), table.select(digits).drop("stimulus", strict=False)
    found = []
    for column in table.drop(keys):
        if (numbers := as_numbers(column)) is None or numbers.drop_nulls().n_unique() < _FEWEST_ROWS:
            continue
        people = pl.DataFrame({"who": table["participant"], "value": numbers})[order].unique(
            maintain_order=True
        )
        arrangements = (one.drop_nulls().to_numpy() for one in (numbers, people["value"]))
        is_copy = any(numbers.equals(identifier) for identifier in identifiers)
        if is_copy or any(_is_index(values, column.name) or _counts_up(values) for values in arrangements):
            found.append(column.name)
    return found


def _is_index(values: Values, name: str) -> bool:
    """Return whether these are different whole numbers, under an index's name or too dense for chance.

    Measurements that crowd a narrow range repeat themselves, as birthdays do.
    """
    if (values % 1).any() or len(np.unique(values)) < len(values):
        return False
    room = np.ptp(values) + 1
    chance_of_no_repeat = np.exp(np.log1p(-np.arange(len(values)) / room).sum())
    return bool(_INDEX_NAME.fullmatch(name) or room == len(values) or chance_of_no_repeat < _UNLIKELY)


def _counts_up(values: Values) -> bool:
    """Return whether these count, in either direction. A count may skip, or start again a few times.

    A measurement by which the table is sorted rises too, but seldom by ones or from near 0.
    """
    steps = np.diff(values) * np.sign(np.median(np.diff(values)))
    if (values % 1).any():  # An index that was standardised with the other columns still has even steps.
        return bool(steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3, atol=0))
    from_zero = 0 <= values.min() <= np.ptp(values) / 4
    return bool((steps > 0).mean() >= _MOSTLY and (from_zero or np.median(steps) == 1))
