"""The choices that define a study, checked and with their defaults filled in."""

from dataclasses import dataclass
from numbers import Integral

from gazezoo.inference._rvm.methods import METHODS
from gazezoo.models._errors import InputError

SEARCHES = ("small", "medium", "full", "learned")


@dataclass(frozen=True)
class Settings:
    protocol: str
    method: str
    search: str
    """One of SEARCHES, or for the paper protocol the reading of its grid: "gamma" or "width"."""
    combine: str
    permutations: int
    folds: int | None
    """None leaves one observer out."""
    inner_folds: int
    repeats: int
    batch_size: int


def resolve_settings(
    protocol: str = "nested",
    method: str | None = None,
    search: str | None = None,
    combine: str | None = None,
    permutations: int | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    batch_size: int = 1,
) -> Settings:
    _check_choice("protocol", protocol, ("nested", "paper"))
    paper = protocol == "paper"
    if method is None:
        method = "mrvm1" if paper or search == "learned" else "gibbs"
    _check_choice("method", method, METHODS)
    if search is None:
        search = "gamma" if paper else "medium" if method == "mrvm1" else "small"
    _check_choice(f"search for the {protocol} protocol", search, ("gamma", "width") if paper else SEARCHES)
    if search == "learned" and method != "mrvm1":
        raise InputError(f"Scales are learned on the evidence bound of mrvm1, which {method} lacks.")
    if combine is None:
        combine = "best" if paper else "average"
    _check_choice(
        f"way to combine in the {protocol} protocol", combine, ("best",) if paper else ("average", "best")
    )
    if paper and folds is not None:
        raise InputError("The paper protocol leaves one observer out, so it takes no number of folds.")
    return Settings(
        protocol=protocol,
        method=method,
        search=search,
        combine=combine,
        permutations=whole_number("permutations", permutations, 0, default=0 if paper else 99),
        folds=None if paper else whole_number("folds", folds, 2, default=10),
        inner_folds=5 if paper or search == "full" else 3,
        repeats=whole_number("repeats", repeats, 1, default=5 if paper else 1),
        batch_size=whole_number("batch_size", batch_size, 1),
    )


def whole_number(name: str, value: int | None, least: int, default: int | None = None) -> int:
    if value is None and default is not None:
        return default
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{value!r} is not a {name}. Choose from {', '.join(choices)}.")
