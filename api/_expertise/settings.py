"""The choices that define a study, checked and with their defaults filled in."""

from dataclasses import dataclass

from gazezoo.inference._rvm.devices import float64_devices
from gazezoo.inference._rvm.methods import METHODS
from gazezoo.models._checks import require_choice, require_count
from gazezoo.models._errors import InputError

SEARCHES = ("small", "medium", "full", "learned")
_ACCELERATOR_BATCH = 256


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
    batch_size: int | None = None,
) -> Settings:
    require_choice("protocol", protocol, ("nested", "paper"))
    paper = protocol == "paper"
    if method is None:
        method = "mrvm1" if paper or search == "learned" else "gibbs"
    require_choice("method", method, METHODS)
    if search is None:
        search = "gamma" if paper else "medium" if method == "mrvm1" else "small"
    require_choice(f"search for the {protocol} protocol", search, ("gamma", "width") if paper else SEARCHES)
    if search == "learned" and method != "mrvm1":
        raise InputError(f"Scales are learned on the evidence bound of mrvm1, which {method} lacks.")
    if combine is None:
        combine = "best" if paper else "average"
    require_choice(
        f"way to combine in the {protocol} protocol", combine, ("best",) if paper else ("average", "best")
    )
    if paper and folds is not None:
        raise InputError("The paper protocol leaves one observer out, so it takes no number of folds.")
    if permutations is None:
        permutations = 0 if paper else 99
    if repeats is None:
        repeats = 5 if paper else 1
    if batch_size is None:
        batch_size = 1 if float64_devices()[0].platform == "cpu" else _ACCELERATOR_BATCH
    return Settings(
        protocol=protocol,
        method=method,
        search=search,
        combine=combine,
        permutations=require_count("permutations", permutations, 0),
        folds=None if paper else require_count("folds", 10 if folds is None else folds, 2),
        inner_folds=5 if paper or search == "full" else 3,
        repeats=require_count("repeats", repeats),
        batch_size=require_count("batch_size", batch_size),
    )
