"""The choices that define a study, checked and with their defaults filled in."""

from dataclasses import dataclass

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


def resolve_settings(
    protocol: str = "nested",
    method: str | None = None,
    search: str | None = None,
    combine: str | None = None,
    permutations: int | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    batch_size: int | None = None,
    test: str | None = None,
    rows: str | None = None,
    holdout_by: str | None = None,
    *,
    resumes_histograms: bool = False,
    needs_weights: str | None = None,
) -> Settings:
    """Return the settings. Only `search`, `combine` and the paper protocol start a histogram study.

    `resumes_histograms` says that a stored run is one already. `needs_weights` names something that was asked
    for, and that such a study cannot do.
    """
    require_choice("protocol", protocol, ("nested", "paper"))
    paper = protocol == "paper"
    holdout_by = holdout_by or "participant"
    require_choice("--holdout-by", holdout_by, ("participant", "stimulus"))
    rows = rows or ("trial" if holdout_by == "stimulus" else "participant")
    require_choice("--rows", rows, ("participant", "trial"))
    if (rows, holdout_by) == ("participant", "stimulus"):
        raise InputError("A person's row has all their stimuli. To hold stimuli out, use --rows trial.")
    needs = {
        "trials as rows": rows == "trial",
        "the quick test": test == "quick",
        "--method ridge": method == RIDGE,
    }
    needs_weights = needs_weights or next((what for what, asked in needs.items() if asked), None)
    searching = (
        "--protocol paper" if paper else "--combine" if combine else f"--search {search}" if search else None
    )
    if needs_weights and searching:
        raise InputError(
            f"{searching} is for histograms of whole people, and does not go with {needs_weights}."
        )
    weighted = bool(needs_weights) or not (searching or resumes_histograms)
    test = test or ("quick" if weighted else "whole")
    require_choice("--test", test, ("quick", "whole"))
    if method is None:
        method = RIDGE if weighted else "mrvm1" if paper or search == "learned" else "gibbs"
    require_choice("method", method, (*METHODS, RIDGE))
    if search is None:
        search = "gamma" if paper else "medium" if method == "mrvm1" and not weighted else "small"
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
        permutations = 0 if paper else 999 if test == "quick" else 99
    if repeats is None:
        repeats = 5 if paper else 1
    if folds is None:
        folds = 5 if rows == "trial" else 10
    if batch_size is None:
        batch_size = 1 if weighted or float64_devices()[0].platform == "cpu" else _ACCELERATOR_BATCH
    return Settings(
        protocol=protocol,
        method=method,
        search=search,
        combine=combine,
        permutations=require_count("permutations", permutations, 0),
        folds=None if paper else require_count("folds", folds, 2),
        inner_folds=5 if paper or search == "full" else 3,
        repeats=require_count("repeats", repeats),
        batch_size=require_count("batch_size", batch_size),
        weighted=weighted,
        test=test,
        rows=rows,
        holdout_by=holdout_by,
    )
