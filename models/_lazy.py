"""Public names that load their modules only when they are asked for."""

import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any


def on_first_use(
    package: str, names_by_module: Mapping[str, Sequence[str]], subpackages: Sequence[str] = ()
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a package. Modules are named from within it."""
    homes = {name: module for module, names in names_by_module.items() for name in names}

    def find(name: str) -> Any:
        if name in subpackages:
            return import_module(f"{package}.{name}")
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        try:
            module = import_module(f"{package}.{homes[name]}")
        except AttributeError as error:  # `from package import name` would hide it.
            raise ImportError(
                f"{package}.{name} cannot be loaded: {error}. Upgrade its dependencies."
            ) from error
        return getattr(module, name)

    return find, lambda: sorted({*vars(sys.modules[package]), *homes, *subpackages})
