"""An import hook that holds arrays against their jaxtyping annotations, as a function returns.

jaxtyping's own hook does not suit. It checks before the call, so bad input would never reach our
errors. It cannot read "phases+1 phases", whose name is bound too late. And it wraps every function,
where this one wraps only those that speak of arrays. NumPy's arrays and JAX's count as the same.
"""

import ast
import dataclasses
import inspect
import re
import sys
import types
import typing
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, wraps
from importlib.machinery import PathFinder, SourceFileLoader

import numpy as np
from jaxtyping import AbstractArray, AnnotationError, jaxtyped

mismatches: dict[str, str] = {}
"""By place, the first that was seen. Nothing is raised, so that one run finds them all."""
calls: Counter[str] = Counter()
"""By function, since the test began. To check every call would double the time of a small sweep."""
_CHECKED_CALLS = 4
_SYMBOLIC = re.compile(r"\S*\w[-+*/]\S+")


def _is_array(hint):
    return isinstance(hint, type) and issubclass(hint, AbstractArray)


@cache
def _fields(hint):
    """Those of a dataclass or named tuple of ours that hold arrays."""
    is_record = isinstance(hint, type) and (dataclasses.is_dataclass(hint) or issubclass(hint, tuple))
    hints = inspect.get_annotations(hint) if is_record else {}
    return {name: field for name, field in hints.items() if _has_arrays(field, records=True)}


def _has_arrays(hint, records):
    if _is_array(hint) or (records and isinstance(hint, type) and _fields(hint)):
        return True
    return any(_has_arrays(part, records) for part in typing.get_args(hint))


def _arrays(place, value, hint, records):
    """Each array within a value, with the annotations of which it must fit one."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    options = parts if origin in (typing.Union, types.UnionType) else (hint,)
    if isinstance(value, bool | int | float):
        if type(value) in options:
            return
        value = np.asarray(value, float if type(value) is int and "Float" in str(hint) else None)
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        if arrays := tuple(filter(_is_array, options)):
            yield place, value, arrays
    elif len(options) > 1:
        for option in options:
            yield from _arrays(place, value, option, records)
    elif origin is tuple and isinstance(value, tuple) and ... not in parts:
        for at, (item, part) in enumerate(zip(value, parts, strict=False)):
            yield from _arrays(f"{place}[{at}]", item, part, records)
    elif records and type(value) is hint and (fields := _fields(hint)):
        # A record has its own names for its axes, and may be a batch.
        name = f"{hint.__module__}.{hint.__name__}"
        each = (_arrays(f"{name}.{at}", getattr(value, at), field, True) for at, field in fields.items())
        _check([array for arrays in each for array in arrays], batched=True)
    elif parts and isinstance(value, list | tuple | Mapping) and value:
        is_mapping = isinstance(value, Mapping)
        first = next(iter(value.values() if is_mapping else value))
        yield from _arrays(f"{place}[]", first, parts[-1 if is_mapping else 0], records)


@cache
def _for_any_array(hint, symbolic, batched):
    axes = hint.dim_str if symbolic else _SYMBOLIC.sub("_", hint.dim_str)
    if batched and hint.index_variadic:  # After unknown batch axes, its first names have no known place.
        axes = "..."
    return hint.dtype[typing.Any, f"... {axes}" if batched and hint.index_variadic is None else axes]


def _check(arrays, batched=False):
    with jaxtyped("context"):
        for symbolic in (False, True):  # The first pass binds the names.
            for place, value, hints in arrays:
                with suppress(AnnotationError):  # Such as "slots+1", where nothing gives the slots.
                    if not any(isinstance(value, _for_any_array(h, symbolic, batched)) for h in hints):
                        given = ", ".join(f"{at.rpartition(' ')[2]} {x.shape}" for at, x, _ in arrays)
                        wanted = f'{hints[0].dtype.__name__} "{hints[0].dim_str}"'
                        mismatches.setdefault(place, f"{value.dtype} {value.shape} is not {wanted}: {given}")


def checked(function):
    hints = {at: hint for at, hint in function.__annotations__.items() if _has_arrays(hint, at == "return")}
    if not hints or inspect.isgeneratorfunction(function):
        return function
    signature, name = inspect.signature(function), f"{function.__module__}.{function.__qualname__}"

    @wraps(function)
    def call(*args, **kwargs):
        __tracebackhide__ = True
        result = function(*args, **kwargs)
        calls[name] += 1
        if calls[name] > _CHECKED_CALLS:
            return result
        values = signature.bind(*args, **kwargs).arguments | {"return": result}
        each = (_arrays(f"{name} {at}", values.get(at), hint, at == "return") for at, hint in hints.items())
        _check([array for arrays in each for array in arrays])
        return result

    return call


class _Loader(SourceFileLoader):
    def get_code(self, name):
        """From the source, so that no checked code is left among Python's cached files."""
        tree = ast.parse(self.get_source(name), self.path)
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                node.decorator_list.append(ast.copy_location(ast.Name("__checked__", ast.Load()), node))
        return compile(tree, self.path, "exec", dont_inherit=True)

    def exec_module(self, module):
        module.__checked__ = checked
        super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        spec = PathFinder.find_spec(name, path, target) if name.startswith("gazezoo.") else None
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
        return spec


def install():
    """Call it before the package is imported."""
    sys.meta_path.insert(0, _Finder)
