"""The one function of this package that gazezoo calls, for a node on which it cannot be installed."""

import ast
from importlib import import_module
from pathlib import Path


def attach_stub(package, filename):
    """Return the package's `__getattr__`, `__dir__` and `__all__`, from the imports that its stub lists."""
    lines = ast.parse(Path(filename).with_suffix(".pyi").read_text(encoding="utf-8")).body
    homes = {x.name: line.module for line in lines if isinstance(line, ast.ImportFrom) for x in line.names}

    def find(name):
        if name not in homes:
            raise AttributeError(name)
        module = import_module(f".{homes[name] or name}", package)
        return getattr(module, name) if homes[name] else module

    return find, homes.keys, list(homes)
