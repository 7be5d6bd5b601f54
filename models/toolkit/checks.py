"""Checks of settings, with messages that name the setting."""

from collections.abc import Collection
from difflib import get_close_matches
from numbers import Integral
from typing import Any

import numpy as np

from gazezoo.models import InputError


def require_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def as_numbers(value: Any) -> np.ndarray:
    """The value as an array of floats, with NaN for anything that is not rectangular and numeric."""
    try:
        array = np.asarray(value)
    except ValueError:
        return np.array(np.nan)
    return array.astype(float) if array.dtype.kind in "iuf" else np.array(np.nan)


def is_traced(value: Any) -> bool:
    from jax.core import Tracer  # The readers use this module, and need no JAX.

    return isinstance(value, Tracer)


def require_positive(name: str, value: Any, or_zero: bool = False) -> None:
    if is_traced(value):
        return
    array = as_numbers(value)
    if not (np.isfinite(array) & (array >= 0 if or_zero else array > 0)).all():
        raise InputError(f"{name} must be a finite number {'from' if or_zero else 'above'} 0, not {value!r}.")


def require_number(name: str, value: Any, or_zero: bool = False) -> Any:
    """A single positive number, as a float. It may be traced."""
    require_positive(name, value, or_zero)
    if np.ndim(value):
        raise InputError(f"{name} must be a single number.")
    return value * 1.0


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        close = get_close_matches(str(value), choices, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(choices)}."
        raise InputError(f"Unknown {name} {value!r}. {hint}")


def require_covariance(name: str, value: Any, shape: tuple[int, ...]) -> None:
    """A symmetric positive-definite matrix, or with a shape of one axis, its diagonal."""
    if getattr(value, "shape", None) != shape:
        raise InputError(f"{name} must be an array of shape {shape}, not {value!r}.")
    if is_traced(value):
        return
    matrix = as_numbers(value) if len(shape) == 2 else np.diag(as_numbers(value))
    if (
        not np.isfinite(matrix).all()
        or not np.allclose(matrix, matrix.T)
        or (np.linalg.eigvalsh(matrix) <= 0).any()
    ):
        raise InputError(f"{name} must be positive, or a symmetric positive-definite matrix.")
