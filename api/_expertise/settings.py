"""The choices that define a study, checked and with their defaults filled in."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from gazezoo.inference._drivers.devices import float64_devices
from gazezoo.inference._rvm.methods import METHODS
from gazezoo.models import InputError
from gazezoo.models.toolkit.checks import require_choice, require_count

SEARCHES = ("small", "medium", "full", "learned")
RIDGE = "ridge"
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
    weighted: bool
    """Sources are weighted by the evidence.

    Otherwise they are histograms, and an inner loop searches kernels.
    """
    test: str
    rows: str
    holdout_by: str

    @property
    def paper(self) -> bool:
        return self.protocol == "paper"

    @property
    def classifier(self) -> str:
        """What a report calls it. Ridge learns the relevance of sources and not of rows, so it is no RVM."""
        return "probit classifier" if self.method == RIDGE else "RVM"


def resolve_settings(
    *, resumes_histograms: bool = False, needs_weights: str | None = None, **asked: Any
) -> Settings:
    """Return the settings. Only `search`, `combine` and the paper protocol start a histogram study.

    `asked` has the arguments of `study_expertise` that are fields of `Settings`, with None for a default.
    `resumes_histograms` says that a stored run is one already. `needs_weights` names something that was asked
    for, and that such a study cannot do.
    """
    asked = {name: value for name, value in asked.items() if value is not None}

    def choice(name: str, default: str, choices: Collection[str], called: str | None = None) -> str:
        require_choice(called or name, asked.get(name, default), choices)
        return str(asked.get(name, default))

    def count(name: str, default: int, least: int = 1) -> int:
        return require_count(name, asked.get(name, default), least)

    protocol = choice("protocol", "nested", ("nested", "paper"))
    paper = protocol == "paper"
    holdout_by = choice("holdout_by", "participant", ("participant", "stimulus"), "--holdout-by")
    usual = "trial" if holdout_by == "stimulus" else "participant"
    rows = choice("rows", usual, ("participant", "trial"), "--rows")
    if (rows, holdout_by) == ("participant", "stimulus"):
        raise InputError("A person's row has all their stimuli. To hold stimuli out, use --rows trial.")
    needs = {
        "trials as rows": rows == "trial",
        "the quick test": asked.get("test") == "quick",
        "--method ridge": asked.get("method") == RIDGE,
    }
    needs_weights = needs_weights or next((what for what, is_asked in needs.items() if is_asked), None)
    searching = [f"--{name} {asked[name]}" for name in ("combine", "search") if name in asked]
    if (searching := ["--protocol paper"] if paper else searching) and needs_weights:
        raise InputError(
            f"{searching[0]} is for histograms of whole people, and does not go with {needs_weights}."
        )
    weighted = bool(needs_weights) or not (searching or resumes_histograms)
    test = choice("test", "quick" if weighted else "whole", ("quick", "whole"), "--test")
    usual = RIDGE if weighted else "mrvm1" if paper or asked.get("search") == "learned" else "gibbs"
    method = choice("method", usual, (*METHODS, RIDGE))
    usual = "gamma" if paper else "medium" if method == "mrvm1" and not weighted else "small"
    searches = ("gamma", "width") if paper else SEARCHES
    search = choice("search", usual, searches, f"search for the {protocol} protocol")
    if search == "learned" and method != "mrvm1":
        raise InputError(f"Scales are learned on the evidence bound of mrvm1, which {method} lacks.")
    if paper and "folds" in asked:
        raise InputError("The paper protocol leaves one observer out, so it takes no number of folds.")
    ways = ("best",) if paper else ("average", "best")
    in_turn = weighted or float64_devices()[0].platform == "cpu"
    return Settings(
        protocol=protocol,
        method=method,
        search=search,
        combine=choice("combine", ways[0], ways, f"way to combine in the {protocol} protocol"),
        permutations=count("permutations", 0 if paper else 999 if test == "quick" else 99, 0),
        folds=None if paper else count("folds", 5 if rows == "trial" else 10, 2),
        inner_folds=5 if paper or search == "full" else 3,
        repeats=count("repeats", 5 if paper else 1),
        batch_size=count("batch_size", 1 if in_turn else _ACCELERATOR_BATCH),
        weighted=weighted,
        test=test,
        rows=rows,
        holdout_by=holdout_by,
    )
