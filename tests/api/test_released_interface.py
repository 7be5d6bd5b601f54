"""A program written against the last release can still make every call, and pass every flag."""

import inspect
from importlib import import_module

import pytest
from typer.main import get_command

from gazezoo._cli.main import app
from support.released import released

PACKAGES = (
    "",
    ".features",
    ".inference",
    ".inference.testing",
    ".inference.testing.strategies",
    ".models",
    ".plots",
)


def parameters(function):
    """In the notation of a signature, with `=` after each that has a default."""
    signature = inspect.signature(function)
    bare = [
        one.replace(annotation=one.empty, default=one.empty if one.default is one.empty else ...)
        for one in signature.parameters.values()
        if not one.name.startswith("_")
    ]
    return str(inspect.Signature(bare))[1:-1].replace("Ellipsis", "").split(", ")


def members(kind):
    """Those that gazezoo wrote, and not those of a base class from another library."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("gazezoo")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    return [name for name in names if not name.startswith("_") or name == "__call__"]


def public_names():
    found = {}
    for package in (import_module(f"gazezoo{suffix}") for suffix in PACKAGES):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            is_class = inspect.isclass(value)
            has_signature = callable(value) and not (is_class and issubclass(value, Exception))
            found[path] = parameters(value) if has_signature else None
            for member in members(value) if is_class else ():
                method = getattr(value, member, None)
                found[f"{path}.{member}"] = (
                    parameters(method) if inspect.isroutine(method) and callable(method) else None
                )
    return found


def breaks(old, new):
    """Why a call that fitted the old parameters may not fit the new."""

    def by_position(every):
        ends = [at for at, one in enumerate(every) if one.startswith("*")]
        return [one.rstrip("=") for one in every[: min(ends, default=len(every))] if one not in ("", "/")]

    moved = by_position(new)[: len(by_position(old))] != by_position(old)
    lost = [one for one in old if one not in ("", "*", "/") and one not in new and f"{one}=" not in new]
    needed = [one for one in new if one.isidentifier() and one not in old]
    return {why: which for why, which in (("moved", moved), ("lost", lost), ("needed", needed)) if which}


@pytest.mark.parametrize(
    ("new", "reasons"),
    [
        ("a b= * c=", []),
        ("a= b= d= c= * e=", []),
        ("b= a= * c=", ["moved"]),
        ("a * b= c=", ["moved"]),
        ("a b= *", ["lost"]),
        ("a b * c=", ["lost", "needed"]),
        ("a b= * c= d", ["needed"]),
    ],
)
def test_a_change_that_breaks_a_call_is_seen(new, reasons):
    assert list(breaks(["a", "b=", "*", "c="], new.split())) == reasons


def test_every_name_and_signature():
    present = public_names()
    old = released("signatures", present)
    assert old.keys() - present.keys() == set()
    assert {name: why for name in old if old[name] and (why := breaks(old[name], present[name]))} == {}


def test_every_command_and_flag():
    present = {
        name: [flag for one in command.params for flag in (*one.opts, *one.secondary_opts)]
        for name, command in get_command(app).commands.items()
    }
    for name, flags in released("flags", present).items():
        assert set(flags) <= set(present[name]), name
