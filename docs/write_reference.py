"""Write reference.md from the public names and their docstrings. `make reference` runs it."""

import inspect
import re
from importlib import import_module
from pathlib import Path

PACKAGES = (
    "",
    ".features",
    ".models",
    ".inference",
    ".inference.testing",
    ".inference.testing.strategies",
    ".plots",
)
PAGE = Path(__file__).with_name("reference.md")


def signature(name, thing):
    """Without annotations, whose spelling differs between versions of Python."""
    if isinstance(thing, type) and issubclass(thing, BaseException):
        return name
    parts = []
    for one in inspect.signature(thing).parameters.values():
        if one.name != "self" and not one.name.startswith("_"):
            parts.append(one.replace(annotation=one.empty))
    return name + re.sub(r"<[^<>]*>", "...", str(inspect.Signature(parts, __validate_parameters__=False)))


def entry(name, thing, level):
    text = inspect.getdoc(thing) or ""
    text = re.sub(r"(?m)^>>> .*\n(.+(\n|$))*", "", text + "\n").strip()
    prose, *sections = re.split(r"(?m)^(?=(?:Args|Attributes|Returns|Yields|Raises):$)", text)
    lines = [
        f"{'#' * level} `{name}`",
        f"`{signature(name, thing)}`" if callable(thing) else "",
        prose.strip(),
    ]
    for section in sections:
        title, _, body = section.partition("\n")
        lines += [title, re.sub(r"(?m)^    (\S+):", r"- `\1`:", re.sub(r"\n {8,}", " ", body.rstrip()))]
    return "\n\n".join(filter(None, lines))


def members(kind, public):
    """The documented methods and properties that a class does not get from another public one."""
    bases = [base for base in kind.__mro__ if base.__module__.startswith("gazezoo")]
    inherited = {other for base in bases[1:] if base in public for other in base.__mro__}
    own = {name: one for base in reversed(bases) if base not in inherited for name, one in vars(base).items()}
    for name, one in own.items():
        is_code = inspect.isfunction(one) or isinstance(one, property | classmethod)
        if is_code and one.__doc__ and (not name.startswith("_") or name == "__call__"):
            yield name, getattr(kind, name)


def reference():
    modules = [import_module(f"gazezoo{package}") for package in PACKAGES]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    parts = ["# Reference", "Every public name. `make reference` writes this page from the docstrings."]
    for module in modules:
        parts.append(f"## `{module.__name__}`")
        for name in module.__all__:
            thing = getattr(module, name)
            parts.append(entry(name, thing, 3))
            if isinstance(thing, type):
                parts += [entry(f"{name}.{member}", one, 4) for member, one in members(thing, public)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
