"""Emission families by name, with priors that follow the scale of the data."""

from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from functools import cache
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gazezoo.models._checks import as_numbers, require_choice, require_number
from gazezoo.models._errors import InputError
from gazezoo.models._families.autoregressive import Autoregressive
from gazezoo.models._families.categorical import Categorical
from gazezoo.models._families.diagonal import DiagonalGaussian
from gazezoo.models._families.family import Family
from gazezoo.models._families.gaussian import Gaussian
from gazezoo.models._families.poisson import Poisson
from gazezoo.models._families.pooling import require_pooling
from gazezoo.models._families.product import Product, feature_numbers
from gazezoo.models._families.scales import mean_and_variance, typical_points
from gazezoo.models._families.student_t import StudentT
from gazezoo.models._families.von_mises import VonMises
from gazezoo.models._phase.emissions import check_data, require_single_components, rows
from gazezoo.models._sequences import Sequences

_OF_GAUSSIANS = "centre_mean", "centre_covariance", "component_scale", "degrees_of_freedom", "mean_precision"
_OF_CATEGORIES = "num_categories", "category_concentration"
FAMILY_SETTINGS = "emissions", *_OF_GAUSSIANS, *_OF_CATEGORIES
_NAMED: dict[str, Any] = {
    "gaussian": Gaussian,
    "diagonal": DiagonalGaussian,
    "categorical": Categorical,
    "autoregressive": Autoregressive,
    "poisson": Poisson,
    "student-t": StudentT,
    "von-mises": VonMises,
}
# These families take the model's own settings. The others have a `for_data`.
_SETTINGS_OF = {"gaussian": _OF_GAUSSIANS, "diagonal": _OF_GAUSSIANS, "categorical": _OF_CATEGORIES}
_MOST_CATEGORIES = 100_000
_FEW_FEATURES = 10


def build_family(data: Sequences, settings: Mapping[str, Any], given: Collection[str]) -> Family:
    """`given` names the settings that the user chose, none of which may go unused.

    `emissions` is a Family, a name, a dict of a name under "family" with that family's own settings,
    or for a product a dict that gives each part one of those and its features.
    """
    kind = settings["emissions"]
    is_name = isinstance(kind, str)
    if is_name:
        require_choice("emissions", kind, _NAMED)
    for name in given:
        if name in FAMILY_SETTINGS[1:] and not (is_name and name in _SETTINGS_OF.get(kind, ())):
            label = f"{kind} emissions" if is_name else "a Family that is given whole"
            raise InputError(f"{name} is not a setting of {label}.")
    family = _build(data, kind, settings)
    if data._gaze_timeline.size:
        require_single_components(family, settings.get("component_concentration") is not None)
        check_data(family, data)
        if not isinstance(kind, str):
            require_pooling(family, rows(family, data))
    return family


def _refuse_transposed(data: Sequences, has_covariances: bool) -> None:
    """Refuse features that dwarf every sequence, or are too many for any covariance to be learned."""
    size, steps = data.num_features, data._gaze_timeline.size
    if size <= _FEW_FEATURES or not steps:
        return
    longest = int(np.max(data.lengths))
    if steps < 10 * size if size >= 10 * longest else has_covariances and steps < size:
        raise InputError(
            f"The data have {size} features, and only {longest} steps in their longest sequence. Are they "
            "transposed? Each row must be a step, and each column a feature. If the shape is right, keep "
            "fewer features, or give emissions a Family with a prior of your own, such as a DiagonalGaussian."
        )


def _build(data: Sequences, kind: Any, settings: Mapping[str, Any]) -> Family:
    if isinstance(kind, type):
        raise InputError(f"emissions needs an instance, such as {kind.__name__}(...), not the class.")
    if isinstance(kind, Family):
        return kind
    if isinstance(kind, Mapping) and not isinstance(kind.get("family"), str):
        parts = {}
        for name, part in kind.items():
            given, numbers = part_of_product(name, part, data.num_features)
            parts[name] = _build(replace(data, gaze=data.gaze[:, numbers]), given, settings), numbers
        return Product(**parts)
    own = dict(kind) if isinstance(kind, Mapping) else {"family": kind}
    require_choice("emissions", name := own.pop("family"), _NAMED)
    _refuse_transposed(data, has_covariances=name in ("gaussian", "autoregressive"))
    if name not in _SETTINGS_OF:
        family: Family = _NAMED[name].for_data(data, **own)
        return family
    for setting in own:
        require_choice(f"setting of {name} emissions:", setting, _SETTINGS_OF[name])
    return (_categorical if name == "categorical" else _gaussian)(
        data, {**settings, **own, "emissions": name}
    )


def part_of_product(name: str, part: Any, size: int) -> tuple[Any, tuple[int, ...]]:
    """A part's family, as it was given, and the numbers of its features among so many."""
    if not isinstance(part, tuple | list) or len(part) != 2:
        raise InputError(f'The part {name} must be a pair, such as ("gaussian", [0, 1]), not {part!r}.')
    numbers = feature_numbers(name, part[1])
    if max(numbers) >= size:
        raise InputError(f"The part {name} has feature {max(numbers)}, and the data have {size}.")
    return part[0], numbers


def _plain(family: Family) -> dict[str, Any] | None:
    """What `_build` takes to make it again, or None if that needs the user's code."""
    if type(family) is Product:
        parts = {name: [_plain(family.parts[name]), list(numbers)] for name, numbers in family.features}
        return None if any(part is None for part, _ in parts.values()) else parts
    name = next((name for name, kind in _NAMED.items() if type(family) is kind), None)
    own = {field.name: getattr(family, field.name) for field in fields(family)}
    if name == "autoregressive":
        own["covariates"] = [column for column, _ in own.pop("columns")]
    return None if name is None else {"family": name, **own}


def describe_family(family: Family) -> dict[str, Any]:
    """The settings that rebuild a family. The full Gaussian, as the default, is not named."""
    plain = _plain(family)
    if plain is None or type(family) is Product or plain["family"] not in _SETTINGS_OF:
        return {"emissions": plain or family}
    name = plain.pop("family")
    return plain | ({} if name == "gaussian" else {"emissions": name})


def _categorical(data: Sequences, settings: Mapping[str, Any]) -> Categorical:
    size = settings["num_categories"]
    if size is None:
        size = int(np.nanmax(np.asarray(data.gaze), initial=0)) + 1
        if size > _MOST_CATEGORIES:
            raise InputError(f"The data's largest category is {size - 1}. Number the categories from 0.")
    return Categorical(size, require_number("category_concentration", settings["category_concentration"]))


def _gaussian(data: Sequences, settings: Mapping[str, Any]) -> Gaussian | DiagonalGaussian:
    size, is_full = data.num_features, settings["emissions"] == "gaussian"
    joint = size if is_full else 1
    freedom = joint + 2 if settings["degrees_of_freedom"] is None else settings["degrees_of_freedom"]
    freedom = require_number("degrees_of_freedom", freedom)

    @cache
    def from_data() -> tuple[np.ndarray, np.ndarray]:
        return mean_and_variance(typical_points(data))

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
