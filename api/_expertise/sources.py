"""Which sources a study uses, and those that its data cannot give."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from gazezoo.features._row_sources import LEAST_VIEWINGS, WHOLE_SCANPATH
from gazezoo.features._scanpath_events import BUILT_IN, TURN, EventSource, events_of, resolve_sources

Given = str | EventSource | Sequence[str | EventSource] | None
_RICH = (TURN.name, *WHOLE_SCANPATH)


class Chosen(NamedTuple):
    histograms: tuple[EventSource, ...]
    others: tuple[str, ...]
    """Names in `WHOLE_SCANPATH`."""


def _as_list(given: Given) -> list[str | EventSource]:
    return [given] if isinstance(given, str | EventSource) else list(given or ())


def _rich_name(source: str | EventSource, fixations: pl.DataFrame) -> str | None:
    """A numeric column of the same name comes first."""
    if not isinstance(source, str) or (source in fixations and fixations.schema[source].is_numeric()):
        return None
    return name if (name := source.replace("_", " ")) in _RICH else None


def needing_weights(given: Given, fixations: pl.DataFrame) -> list[str]:
    """Return the names of those sources that the histogram study cannot take."""
    return [str(one) for one in _as_list(given) if one == "all" or _rich_name(one, fixations)]


def choose(given: Given, fixations: pl.DataFrame, weighted: bool) -> Chosen:
    """Among the sources, "all" stands for every built-in one."""
    wanted: list[str | EventSource] = []
    others: list[str] = []
    for one in _as_list(given) if given is not None else ["all"] if weighted else list(BUILT_IN):
        if one == "all" and weighted:
            wanted += [*BUILT_IN, TURN]
            others += WHOLE_SCANPATH
        elif (name := _rich_name(one, fixations)) == TURN.name:
            wanted.append(TURN)
        elif name:
            others.append(name)
        else:
            wanted.append(one)
    histograms = resolve_sources(wanted, fixations, _RICH) if wanted or not others else ()
    return Chosen(histograms, tuple(others))


def unavailable(chosen: Chosen, scanpaths: pl.DataFrame, holdout_by: str) -> dict[str, str]:
    """Return the reason for each source that these fixations cannot give."""
    reasons = {} if "duration_ms" in scanpaths else {"joint": "the fixations have no durations"}
    if "stimulus" not in scanpaths or not scanpaths["stimulus"].count():
        reasons["place"] = "the fixations name no stimulus"
    elif holdout_by == "stimulus":
        reasons["place"] = "places on a held-out stimulus mean nothing to the classifier"
    else:
        viewings = scanpaths.select(pl.selectors.matches("^(participant|trial|stimulus)$")).unique()
        if viewings["stimulus"].drop_nulls().unique_counts().to_numpy().max() <= LEAST_VIEWINGS:
            reasons["place"] = f"no stimulus has more than {LEAST_VIEWINGS} trials"
    empty = {
        one.name: "it has no events" for one in chosen.histograms if events_of(one, scanpaths).is_empty()
    }
    return {name: reason for name, reason in reasons.items() if name in chosen.others} | empty
