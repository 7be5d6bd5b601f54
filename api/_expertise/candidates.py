"""The settings that an inner loop compares: a subset of sources, a kernel family and a scale."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from gazezoo.features._scanpath_events import EventSource

FAMILIES = ("linear", "gaussian", "mixed")
_MOST_SOURCES_FOR_EVERY_SUBSET = 4


class Candidate(NamedTuple):
    """Each field has an entry a source. The scale is 0 for a linear kernel, and for a source not in use."""

    allowed: tuple[bool, ...]
    scales: tuple[float, ...]


class Cell(NamedTuple):
    """A cell of the table of subsets by families."""

    subset: tuple[int, ...]
    family: str


def subsets(num_sources: int) -> list[tuple[int, ...]]:
    """Every subset, smallest first. With many sources, each one alone and all together."""
    every = range(1, num_sources + 1)
    sizes = every if num_sources <= _MOST_SOURCES_FOR_EVERY_SUBSET else (1, num_sources)
    return [subset for size in sizes for subset in itertools.combinations(range(num_sources), size)]


def candidates_of(
    cell: Cell, sources: Sequence[EventSource], scales: Sequence[float], per_column: bool
) -> list[Candidate]:
    """One candidate a scale, or just one if no kernel is Gaussian. "mixed" is linear for circular sources."""
    allowed = tuple(number in cell.subset for number in range(len(sources)))
    units = [
        1 / (source.num_bins if per_column else 1)
        if used and (cell.family == "gaussian" or (cell.family == "mixed" and not source.circular))
        else 0.0
        for used, source in zip(allowed, sources, strict=True)
    ]
    return list(dict.fromkeys(Candidate(allowed, tuple(scale * unit for unit in units)) for scale in scales))
