"""An expertise study's objects as plain nested values, and back. The names here are the stored format."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from gazezoo._expertise.cohort import Cohort
from gazezoo._expertise.result import Findings
from gazezoo.features._scanpath_events import EventSource
from gazezoo.models import InputError

_FINDINGS = "summary", "predictions", "baselines", "subsets", "distributions", "null_scores", "sources"
_COHORT = "classes", "labels", "left_out", "others", "unavailable", "tables", "covariates"
_COLUMNS = (
    *("participant", "trial", "stimulus", "onset_ms", "duration_ms", "x", "y"),
    *("shift_amplitude", "shift_direction", "after_pause"),
)
# An expression is not stored. Its values are, in a column with this prefix.
_COMPUTED = "computed: "


def pack_findings(findings: Findings) -> dict[str, Any]:
    return {name: getattr(findings, name) for name in _FINDINGS}


def _column_of(source: EventSource) -> str:
    plain = source.values.meta.is_column()
    return source.values.meta.output_name() if plain else _COMPUTED + source.name


def pack_cohort(cohort: Cohort, by: str | None) -> dict[str, Any]:
    """Only the columns that the study used are kept."""
    values = {_column_of(source): source.values.over("participant") for source in cohort.histograms}
    kept = [name for name in cohort.fixations.columns if name in (*_COLUMNS, by, *values)]
    return {name: getattr(cohort, name) for name in _COHORT} | {
        "participants": cohort.rows["participant"].to_list(),
        "trials": cohort.trials,
        "scanpaths": cohort.fixations.select(
            *(pl.selectors.by_name(n) for n in kept), **{n: v for n, v in values.items() if n not in kept}
        ),
        "sources": [
            {"name": one.name, "column": _column_of(one), "circular": one.circular, "num_bins": one.num_bins}
            for one in cohort.histograms
        ],
    }


def unpack_cohort(plain: dict[str, Any]) -> Cohort:
    sources = [
        EventSource(s["name"], pl.col(s["column"]), s["circular"], s["num_bins"]) for s in plain["sources"]
    ]
    people = pl.DataFrame({"participant": plain["participants"]})
    rows = people if plain["trials"] is None else plain["trials"]
    return Cohort(rows, plain["scanpaths"], sources, **{name: plain[name] for name in _COHORT})


def usable_sources(own: Sequence[EventSource], given: Sequence[EventSource]) -> list[EventSource]:
    """A study's sources, with the expressions that were lost in saving it taken from those `given`."""
    named, usable = {source.name: source for source in given}, []
    for source in own:
        other = named.pop(source.name, source)
        if other.values.meta.is_column() and _column_of(other).startswith(_COMPUTED):
            raise InputError(
                f"The source {source.name!r} is an expression, which a saved run does not hold. "
                "In Python, pass its EventSource again: study.classify(fixations, sources=[...])."
            )
        usable.append(EventSource(source.name, other.values, source.circular, source.num_bins))
    if named:
        raise InputError(f"The study has no source {', '.join(map(repr, named))}.")
    return usable
