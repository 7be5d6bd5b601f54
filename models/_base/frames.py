"""Data frames as arrays, with their columns matched by name. No table library is imported."""

from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

import numpy as np
from jaxtyping import Shaped

from gazezoo.models import InputError

Names = tuple[str, ...]


def _labels(item: Any) -> list[Any]:
    return list(getattr(item, "column_names" if hasattr(type(item), "column_names") else "columns", ()))


def names_of(item: Any) -> Names:
    """The names of a frame's columns. An array has none."""
    names = tuple(map(str, _labels(item)))
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"Two columns have the same name, {min(twice)!r}. Rename one of them.")
    return names


def columns_of(item: Any) -> dict[str, Any]:
    """Return a frame's columns by their names. An array has none."""
    return {name: item[label] for name, label in zip(names_of(item), _labels(item), strict=True)}


def named_parts(emissions: Any) -> dict[str, tuple[Any, Names]]:
    """Return each part's family and columns, if the emissions are a dict that names columns, or else nothing.

    A part is one column's name with a family, or any name with a family and a list of columns.
    """
    if not isinstance(emissions, Mapping) or isinstance(emissions.get("family"), str):
        return {}
    pairs = {k: x if isinstance(x, tuple | list) and len(x) == 2 else (x, k) for k, x in emissions.items()}
    parts = {str(k): (family, tuple(np.ravel(np.array(x, object)))) for k, (family, x) in pairs.items()}
    return parts if all(isinstance(x, str) for _, names in parts.values() for x in names) else {}


def by_number(emissions: Any, names: Names) -> Any:
    """Return the emissions with the numbers of these columns in place of their names."""
    if not (names and (parts := named_parts(emissions))):
        return emissions
    places_of(tuple(name for _, own in parts.values() for name in own), names, "the table", "the emissions")
    return {part: (family, list(map(names.index, own))) for part, (family, own) in parts.items()}


def places_of(wanted: Names, names: Names, whose: str, other: str) -> list[int]:
    """Where each wanted column stands among `names`, which must be the same ones in any order."""
    places = {name: place for place, name in enumerate(names)}
    missing, extra = sorted(wanted - places.keys()), sorted(places.keys() - wanted)
    if missing or extra:
        faults = [f"{verb} {found}" for verb, found in (("lacks", missing), ("adds", extra)) if found]
        raise InputError(
            f"Columns are matched by name. Against {other}, {whose} {' and '.join(faults)}. "
            f"Give it just the columns {list(wanted)}."
        )
    return [places[name] for name in wanted]


def _numbers(values: Any, what: str) -> Shaped[np.ndarray, "..."]:
    array = np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else np.asarray(values)
    if array.dtype == object:  # A nullable column, whose gaps are None or pandas' NA.
        cells = [np.nan if x is None or type(x).__name__ == "NAType" else x for x in array.flat]
        if all(isinstance(cell, Number | np.bool_) for cell in cells):
            array = np.array(cells, float).reshape(array.shape)
    if array.dtype.kind not in "biuf":
        raise InputError(f"Expected numbers alone, and {what} holds something else.")
    return array


def as_array(item: Any, what: str = "") -> Shaped[np.ndarray, "..."]:
    """An array, series or frame as an array of numbers, with NaN where a value is null or masked."""
    if what or not names_of(item):
        return _numbers(item, what or f"this {type(item).__name__}")
    return np.column_stack([_numbers(item[label], f"the column {label!r}") for label in _labels(item)])


def matched_arrays(items: Iterable[Any], fitted: Names = ()) -> tuple[list[np.ndarray], Names]:
    """Each sequence as an array, and the names of their columns: the `fitted` ones, or the first frame's."""
    arrays, wanted, other = [], fitted, "the fit"
    for number, item in enumerate(items):
        array, names = as_array(item), names_of(item)
        if names and not wanted:
            wanted, other = names, f"sequence {number}"
        arrays.append(array[:, places_of(wanted, names, f"sequence {number}", other)] if names else array)
    return arrays, wanted
