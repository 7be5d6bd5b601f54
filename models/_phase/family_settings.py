"""Emission families by name, with priors that follow the scale of the data."""

from collections.abc import Collection, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gazezoo.models._checks import as_numbers, require_choice, require_number
from gazezoo.models._errors import InputError
from gazezoo.models._families.categorical import Categorical
from gazezoo.models._families.diagonal import DiagonalGaussian
from gazezoo.models._families.family import Family
from gazezoo.models._families.gaussian import Gaussian
from gazezoo.models._families.pooling import require_pooling
from gazezoo.models._phase.emissions import check_data, rows
from gazezoo.models._sequences import Sequences

_OF_GAUSSIANS = "centre_mean", "centre_covariance", "component_scale", "degrees_of_freedom", "mean_precision"
_OF_CATEGORIES = "num_categories", "category_concentration"
FAMILY_SETTINGS = "emissions", *_OF_GAUSSIANS, *_OF_CATEGORIES
_NAMED = {"gaussian": Gaussian, "diagonal": DiagonalGaussian, "categorical": Categorical}
_MOST_CATEGORIES = 100_000


def build_family(data: Sequences, settings: Mapping[str, Any], given: Collection[str]) -> Family:
    """`given` names the settings that the user chose, none of which may go unused."""
    kind = settings["emissions"]
    if isinstance(kind, type):
        raise InputError(f"emissions needs an instance, such as {kind.__name__}(...), not the class.")
    if not isinstance(kind, Family):
        require_choice("emissions", kind, _NAMED)
    used = () if isinstance(kind, Family) else _OF_CATEGORIES if kind == "categorical" else _OF_GAUSSIANS
    for name in given:
        if name in FAMILY_SETTINGS[1:] and name not in used:
            label = "a Family that is given whole" if isinstance(kind, Family) else f"{kind} emissions"
            raise InputError(f"{name} is not a setting of {label}.")
    if isinstance(kind, Family):
        if data._gaze_timeline.size:
            check_data(kind, data)
            require_pooling(kind, rows(kind, data))
        return kind
    return _categorical(data, settings) if kind == "categorical" else _gaussian(data, settings)


def describe_family(family: Family) -> dict[str, Any]:
    """The settings that rebuild a family. The full Gaussian, as the default, is not named."""
    name = next((name for name, kind in _NAMED.items() if type(family) is kind), None)
    if name is None:
        return {"emissions": family}
    return vars(family) | ({} if name == "gaussian" else {"emissions": name})


def _categorical(data: Sequences, settings: Mapping[str, Any]) -> Categorical:
    size = settings["num_categories"]
    if size is None:
        size = int(np.max(np.asarray(data.gaze), initial=0)) + 1
        if size > _MOST_CATEGORIES:
            raise InputError(f"The data's largest category is {size - 1}. Number the categories from 0.")
    return Categorical(size, require_number("category_concentration", settings["category_concentration"]))


def _gaussian(data: Sequences, settings: Mapping[str, Any]) -> Gaussian | DiagonalGaussian:
    size, is_full = data.num_features, settings["emissions"] == "gaussian"
    joint = size if is_full else 1
    freedom = joint + 2 if settings["degrees_of_freedom"] is None else settings["degrees_of_freedom"]
    freedom = require_number("degrees_of_freedom", freedom)

    def from_data() -> tuple[np.ndarray, np.ndarray]:
        points = np.asarray(data.gaze, float) if data._gaze_timeline.size else np.zeros((1, size))
        mean, variance = points.mean(0), points.var(0)
        return mean, np.where(variance > 1e-12 * mean**2, variance, 1)

    def given(name: str, *shapes: tuple[int, ...]) -> np.ndarray:
        value = as_numbers(settings[name])
        if value.shape not in shapes or not np.isfinite(value).all():
            raise InputError(
                f"{name} must be a finite number or fit {size} features, not {settings[name]!r}."
            )
        return value

    def matrix(name: str, share_of_variance: float) -> Float[Array, "..."]:
        if settings[name] is None:
            value = share_of_variance * from_data()[1]
        else:
            value = given(name, (), (size,), *[(size, size)] * is_full)
        value = value if value.ndim == 2 else np.eye(size) * value
        return jnp.asarray(value if is_full else value.diagonal(), float)

    mean = from_data()[0] if settings["centre_mean"] is None else given("centre_mean", (), (size,))
    return (Gaussian if is_full else DiagonalGaussian)(
        jnp.asarray(np.full(size, mean), float),
        matrix("centre_covariance", 1),
        matrix("component_scale", 0.1),
        freedom,
        require_number("mean_precision", settings["mean_precision"]),
    )
