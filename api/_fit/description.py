"""Any model or move as plain nested values, which tell it from others and hold no code.

Classes and functions stand as their qualified names. Only gazezoo's own classes are ever built again.
"""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gazezoo import models


class NeedsCodeError(Exception):
    """Its argument names a class or function of the user's."""


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("gazezoo.models.") and issubclass(kind, eqx.Module)


def _plain_ones(values: Mapping[str, Any]) -> dict[str, Any]:
    plain = int | float | str | np.ndarray | jax.Array
    return {name: describe_object(x) for name, x in values.items() if isinstance(x, plain)}


def describe_object(value: Any) -> Any:
    if value is None or isinstance(value, bool | int | float | str | np.generic):
        return value
    if isinstance(value, np.ndarray | jax.Array):
        return np.asarray(
            jax.random.key_data(value) if jnp.issubdtype(value.dtype, jax.dtypes.prng_key) else value
        )
    kind = type(value)
    if kind in (list, tuple):
        return {kind.__name__: list(map(describe_object, value))}
    if isinstance(value, Mapping):
        return {"dict": {key: describe_object(item) for key, item in value.items()}}
    if hasattr(value, "__qualname__"):
        captured = inspect.getclosurevars(value).nonlocals if inspect.isfunction(value) else {}
        return {"code": value.__qualname__, "fields": _plain_ones(captured)}
    if isinstance(value, partial):
        parts = {"function": value.func, "arguments": value.args, "keywords": value.keywords}
    elif is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
    elif hasattr(value, "arg_constraints"):  # A NumPyro distribution, which caches what it derives.
        names = [*value.arg_constraints, "base_dist", "transforms"]
        parts = {name: vars(value)[name] for name in names if name in vars(value)}
    elif (leaves := jax.tree.leaves(value)) and leaves[0] is not value:
        parts = {"leaves": leaves}
    else:
        parts = _plain_ones(getattr(value, "__dict__", {}))
    described = {name: describe_object(part) for name, part in parts.items()}
    return {"class" if _is_ours(kind) else "code": kind.__qualname__, "fields": described}


def _our_classes(base: Any = eqx.Module) -> Iterator[type]:
    for kind in base.__subclasses__():
        if _is_ours(kind):
            yield kind
        yield from _our_classes(kind)


def _build(name: str, values: dict[str, Any]) -> Any:
    """A field that is newer than the description takes its default."""
    for public in models.__all__:  # Their modules load on first use.
        getattr(models, public)
    kind: Any = {kind.__qualname__: kind for kind in _our_classes()}[name]
    built = object.__new__(kind)
    for field in fields(kind):
        if field.name not in values and field.default_factory is not MISSING:
            values[field.name] = field.default_factory()
        elif field.default is not MISSING:
            values.setdefault(field.name, field.default)
        object.__setattr__(built, field.name, values[field.name])
    return built


def rebuild(described: Any) -> Any:
    match described:
        case {"class": name, "fields": values}:
            return _build(name, rebuild({"dict": values}))
        case {"code": name}:
            raise NeedsCodeError(name)
        case {"dict": items}:
            return {key: rebuild(item) for key, item in items.items()}
        case {"list": items}:
            return list(map(rebuild, items))
        case {"tuple": items}:
            return tuple(map(rebuild, items))
    return jnp.asarray(described) if isinstance(described, np.ndarray) else described


def by_path(described: Any, path: str) -> dict[str, Any]:
    """Every name and value, under a path such as "model.emissions.rate". What is empty has no entry."""
    found: dict[str, Any] = {}
    inner: dict[Any, Any] = {}
    match described:
        case {"class": name, "fields": inner} | {"code": name, "fields": inner}:
            found[path] = name
        case {"dict": inner}:
            pass
        case {"list": items} | {"tuple": items}:
            inner = dict(enumerate(items))
        case _ if described is not None:
            found[path] = described
    for key, item in inner.items():
        found |= by_path(item, f"{path}.{key}")
    return found


def first_difference(one: Any, other: Any) -> str | None:
    """The path at which the descriptions of two models first differ."""
    ours, theirs = by_path(one, "model"), by_path(other, "model")
    return next(
        (path for path in ours | theirs if not np.array_equal(ours.get(path, ()), theirs.get(path, ()))), None
    )
