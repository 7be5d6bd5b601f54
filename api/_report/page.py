"""Filling a template, with every value escaped."""

import math
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import jinja2

from gazezoo import plots
from gazezoo._fit.wording import listed
from gazezoo._report.figures import Drawer, FigureFiles
from gazezoo.plots._canvas import number


def cell(value: Any, layout: str = "") -> str:
    """Any value of a table, as text. `layout` is a format for numbers."""
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return "\N{EN DASH}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        if layout or isinstance(value, int):
            return format(value, layout or ",")
        return (
            f"{value:,.0f}"
            if abs(value) >= 1000
            else f"{value:.2g}"
            if 0 < abs(value) < 0.01
            else f"{value:.3f}"
        )
    if isinstance(value, Mapping):
        return "; ".join(f"{name}: {cell(inner, layout)}" for name, inner in value.items()) or cell(None)
    if isinstance(value, list | tuple):
        return ", ".join(cell(inner, layout) for inner in value) or cell(None)
    return str(value)


def _size(value: float | None) -> str:
    return cell(None) if value is None else number(value)


def render(template: str, files: FigureFiles | None = None, **values: Any) -> str:
    """A template draws its figures by calling `draw(plots.name, ...)`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gazezoo._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": cell, "listed": listed}
    helpers = {"draw": Drawer(files), "plots": plots, "size": _size, "version": version("gazezoo")}
    return environment.get_template(template).render(values | helpers)
