"""Who is in a study: fixations joined to labels, and a list of everyone who was left out."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from jaxtyping import Int

from gazezoo.features._groups import one_label_each
from gazezoo.features._histograms import ObserverEvents
from gazezoo.features._read.account import listed
from gazezoo.features._scanpath_events import EventSource, events_of
from gazezoo.models._errors import InputError


@dataclass(frozen=True)
class Cohort:
    """Observers in the order of their names, so that the order of files and rows changes no result."""

    participants: list[str]
    classes: list[str]
    labels: Int[np.ndarray, " observers"]
    events: list[ObserverEvents]
    left_out: dict[str, str]
    """The reason, by participant."""


def no_such_column(option: str, name: str, where: str, columns: Sequence[str]) -> InputError:
    folded = {column.casefold(): column for column in columns}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    hint = f" Did you mean {folded[close[0]]!r}?" if close else ""
    return InputError(
        f"There is no column {name!r} in {where}.{hint} Give {option} one of: {', '.join(columns)}."
    )


def label_by_participant(labels: pl.DataFrame, column: str) -> dict[str, str | None]:
    """One label a participant, as text, or None where it is blank."""
    if column not in labels.columns:
        raise no_such_column("--label", column, "the labels", labels.columns)
    refusal = (
        "Participant {participant} has more than one {column!r} ({values}). "
        "This study classifies people, so it needs one label for each."
    )
    given = one_label_each(labels, ["participant"], column, refusal)
    return dict.fromkeys(labels["participant"]) | dict(given.iter_rows())


def gather(scanpaths: pl.DataFrame, labels: dict[str, str | None], sources: Sequence[EventSource]) -> Cohort:
    """Keep those who have a label and events of every source, and check that they can make a study."""
    recorded = set(scanpaths["participant"])
    if not recorded & labels.keys():
        raise InputError(
            f"No participant has both fixations and a label. The fixations name {listed(sorted(recorded))}; "
            f"the labels name {listed(sorted(labels))}. Identifiers are text, so 007 is not 7."
        )
    left_out = {name: "no label" for name in recorded if labels.get(name) is None}
    left_out |= dict.fromkeys(labels.keys() - recorded, "no fixations")
    for source in sources:
        for name in recorded - set(events_of(source, scanpaths)["participant"]):
            left_out.setdefault(name, f"no {source.name} events")
    left_out = dict(sorted(left_out.items()))
    participants = sorted(recorded - left_out.keys())
    classes, codes = np.unique(np.array([labels[name] for name in participants], str), return_inverse=True)
    _check_classes(participants, classes.tolist(), codes, left_out)
    events = [ObserverEvents(source, scanpaths, participants) for source in sources]
    return Cohort(participants, classes.tolist(), codes, events, left_out)


def describe_left_out(left_out: dict[str, str], most: int = 10) -> str:
    reasons = {
        reason: [name for name in left_out if left_out[name] == reason] for reason in left_out.values()
    }
    return "; ".join(
        f"{len(names)} with {reason} ({listed(names, most)})" for reason, names in reasons.items()
    )


def _check_classes(
    participants: list[str],
    classes: list[str],
    codes: Int[np.ndarray, " observers"],
    left_out: dict[str, str],
) -> None:
    aside = f" Left out: {describe_left_out(left_out)}." if left_out else ""
    if not classes:
        raise InputError(f"Nobody is left to study.{aside}")
    if len(classes) == 1:
        raise InputError(f"There is only one class, {classes[0]!r}. Telling groups apart needs two.{aside}")
    lone = np.flatnonzero(np.bincount(codes)[codes] == 1)
    if lone.size:
        members = listed([f"{classes[codes[at]]!r} (participant {participants[at]})" for at in lone])
        raise InputError(
            f"A class with only one member cannot be both learned and tested: {members}. "
            f"Check the spelling, merge it with another class, or leave its label blank.{aside}"
        )
