"""How the columns of a feature matrix become sources, and the sources kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from gazezoo.inference._rvm.methods import kernel_exponent
from gazezoo.models import InputError
from gazezoo.models._rvm.kernels import column_scales

KERNELS = ("gaussian", "linear")


@dataclass(frozen=True)
class ColumnGroups:
    """The sources of a fitted classifier, with the training set's standardisation."""

    columns: list[Int[np.ndarray, " source_columns"]]
    gaussian: Bool[np.ndarray, " sources"]
    scales: Float[np.ndarray, " sources"]
    mean: Float[np.ndarray, " columns"]
    spread: Float[np.ndarray, " columns"]

    def exponents(
        self, rows: Float[np.ndarray, "rows columns"], centers: Float[np.ndarray, "centers columns"]
    ) -> Float[np.ndarray, "sources rows centers"]:
        """The log of each Gaussian kernel, and each linear kernel as it is."""
        x, z = (rows - self.mean) / self.spread, (centers - self.mean) / self.spread
        sources = zip(self.columns, self.scales * self.gaussian, strict=True)
        return np.stack([kernel_exponent(x[:, at], z[:, at], scale) for at, scale in sources])


def group_columns(
    rows: Float[np.ndarray, "rows columns"],
    names: Sequence[str] | None,
    sources: Any,
    kernel: Any,
    scale: Any,
    standardize: bool,
) -> ColumnGroups:
    """Check and resolve the classifier's `sources`, `kernel` and `scale`."""
    columns = _source_columns(sources, rows.shape[1], names)
    kernels, scales = _for_each(kernel, "kernel", len(columns)), _for_each(scale, "scale", len(columns))
    for one in kernels:
        if one not in KERNELS:
            raise InputError(f"There is no kernel {one!r}. Choose from {', '.join(KERNELS)}.")
    for one in scales:
        if one != "auto" and not (isinstance(one, Real) and 0 < float(one) < np.inf):
            raise InputError(f"A scale must be a positive number or 'auto', not {one!r}.")
    numbers = [1 / len(at) if one == "auto" else float(one) for one, at in zip(scales, columns, strict=True)]
    mean, spread = column_scales(rows) if standardize else (np.zeros(rows.shape[1]), np.ones(rows.shape[1]))
    return ColumnGroups(columns, np.array(kernels) == "gaussian", np.array(numbers), mean, spread)


def _for_each(value: Any, name: str, num_sources: int) -> list[Any]:
    if not isinstance(value, list | tuple | np.ndarray):
        return [value] * num_sources
    if len(value) != num_sources:
        raise InputError(f"{name} has {len(value)} entries for {num_sources} sources. Give one, or one each.")
    return list(value)


def _source_columns(
    sources: Any, num_columns: int, names: Sequence[str] | None
) -> list[Int[np.ndarray, " source_columns"]]:
    if sources is None:
        return [np.arange(num_columns)]
    groups = list(sources.values()) if isinstance(sources, Mapping) else sources
    if not isinstance(groups, list | tuple | np.ndarray) or len(groups) == 0:
        raise InputError(f"sources must be a list of column groups, such as [[0, 1], [2]], not {sources!r}.")
    columns = [_positions(group, num_columns, names) for group in groups]
    unused = np.setdiff1d(np.arange(num_columns), np.concatenate(columns))
    if unused.size:
        shown = [names[at] if names is not None else at for at in unused.tolist()]
        raise InputError(f"The columns {shown} belong to no source. Add them to one, or remove them from X.")
    return columns


def _positions(
    group: Any, num_columns: int, names: Sequence[str] | None
) -> Int[np.ndarray, " source_columns"]:
    selector = group if isinstance(group, slice) else np.atleast_1d(group)
    if isinstance(selector, np.ndarray) and selector.dtype.kind in "UO":
        known = [] if names is None else list(names)
        if missing := [str(name) for name in selector if name not in known]:
            raise InputError(f"X has no columns named {missing}. Its column names are {known}.")
        selector = np.array([known.index(name) for name in selector])
    try:
        positions = np.arange(num_columns)[selector]
    except (IndexError, TypeError) as error:
        raise InputError(
            f"The source {group!r} does not pick among the {num_columns} columns of X."
        ) from error
    if positions.ndim != 1 or positions.size == 0:
        raise InputError(f"The source {group!r} picks none of the {num_columns} columns of X.")
    return positions
