"""Who is in a study: fixations joined to labels, and a list of everyone who was left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from jaxtyping import Int

from gazezoo._evaluation.labels import Flags, describe_measurement, label_trials
from gazezoo.features._covariates import KEYS
from gazezoo.features._groups import name_trials, one_label_each
from gazezoo.features._histograms import ROW, ObserverEvents
from gazezoo.features._read.account import listed, no_such_column
from gazezoo.features._scanpath_events import TURN, EventSource, events_of
from gazezoo.models import InputError

FLAGS = Flags("--label", "holdout-by", ("participant", "stimulus"))
MOST_ROWS = 50_000


@dataclass(frozen=True)
class Cohort:
    """Rows in the order of their names, so that the order of files changes no result."""

    participants: list[str]
    """Whose each row is."""
    classes: list[str]
    labels: Int[np.ndarray, " observers"]
    events: list[ObserverEvents]
    left_out: dict[str, str]
    """The reason, by participant or trial."""
    trials: pl.DataFrame | None = None
    """Each row's participant, trial and stimulus, where the rows are trials."""
    others: Sequence[str] = ()
    """The sources that are no histograms."""
    unavailable: dict[str, str] = field(default_factory=dict)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    """The user's own features of each row."""
    covariates: pl.DataFrame | None = None

    @property
    def rows(self) -> pl.DataFrame:
        return pl.DataFrame({"participant": self.participants}) if self.trials is None else self.trials

    @property
    def source_names(self) -> list[str]:
        return [*(events.source.name for events in self.events), *self.others, *self.tables]

    def numbered(self, scanpaths: pl.DataFrame) -> pl.DataFrame:
        return numbered(scanpaths, self.rows)


def _keys(scanpaths: pl.DataFrame) -> list[pl.Expr]:
    """Without a trial column, a person's looking at one stimulus is a trial."""
    stimulus = pl.col("stimulus") if "stimulus" in scanpaths else pl.lit(None, pl.String)
    trial = pl.col("trial") if "trial" in scanpaths else stimulus
    return [pl.col("participant"), trial.alias("trial"), stimulus.alias("stimulus")]


def rows_in(scanpaths: pl.DataFrame, by_trial: bool) -> pl.DataFrame:
    return scanpaths.select(_keys(scanpaths)[: 3 if by_trial else 1]).unique().sort(pl.all())


def numbered(scanpaths: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """The fixations of these rows, each with its row's number."""
    keys = scanpaths.select(_keys(scanpaths)[: rows.width])
    found = keys.join(rows.with_row_index(ROW), rows.columns, "left", nulls_equal=True, maintain_order="left")
    return scanpaths.with_columns(found[ROW]).drop_nulls(ROW)


def _require_column(labels: pl.DataFrame, column: str) -> None:
    if column not in labels.columns:
        raise no_such_column(FLAGS.label, column, "the labels", labels.columns)


def varies_within_people(labels: pl.DataFrame, column: str) -> bool:
    _require_column(labels, column)
    given = labels.select("participant", label=pl.col(column).cast(pl.String).str.strip_chars())
    given = given.filter(~pl.col("label").is_in(["", "NaN"])).unique()
    return any(key in labels for key in KEYS[1:]) and given["participant"].is_duplicated().any()


def label_by_participant(labels: pl.DataFrame, column: str) -> dict[str, str | None]:
    """One label a participant, as text, or None where it is blank."""
    _require_column(labels, column)
    refusal = (
        "Participant {participant} has more than one {column!r} ({values}). To classify people, give "
        "one label "
        "for each. To classify trials, the labels need a column trial or stimulus, and no --rows participant."
    )
    given = one_label_each(labels, ["participant"], column, refusal)
    return dict.fromkeys(labels["participant"]) | dict(given.iter_rows())


def gather(
    scanpaths: pl.DataFrame,
    labels: dict[str, str | None],
    sources: Sequence[EventSource],
    column: str = "label",
) -> Cohort:
    """Keep the people who have a label and events of every source, and check that they can make a study."""
    recorded = set(scanpaths["participant"])
    if not recorded & labels.keys():
        raise InputError(
            f"No participant has both fixations and a label. The fixations name {listed(sorted(recorded))}; "
            f"the labels name {listed(sorted(labels))}. Identifiers are text, so 007 is not 7."
        )
    left_out = {name: "no label" for name in recorded if labels.get(name) is None}
    left_out |= dict.fromkeys(labels.keys() - recorded, "no fixations")
    for source in sources:
        for name in recorded - set(events_of(source, scanpaths)["participant"]) if source is not TURN else ():
            left_out.setdefault(name, f"no {source.name} events")
    left_out = dict(sorted(left_out.items()))
    participants = sorted(recorded - left_out.keys())
    classes, codes = np.unique(np.array([labels[name] for name in participants], str), return_inverse=True)
    _check_classes(participants, classes.tolist(), codes, left_out, column)
    rows = pl.DataFrame({"participant": participants})
    return Cohort(participants, classes.tolist(), codes, events_by_row(sources, scanpaths, rows), left_out)


def gather_trials(
    scanpaths: pl.DataFrame,
    labels: pl.DataFrame,
    sources: Sequence[EventSource],
    column: str,
    holdout_by: str,
) -> Cohort:
    """Keep every trial that has a label. One too short for some source is taken to be average in it."""
    if not {"trial", "stimulus"} & set(scanpaths.columns):
        raise InputError("To classify trials, the fixations need a column trial or stimulus.")
    target = label_trials(rows_in(scanpaths, True), labels, column, holdout_by, FLAGS)
    rows = target.trials.select(KEYS)
    left_out: dict[str, str] = {}
    for table, reason in ((target.unlabelled, "no label"), (target.unused, "no fixations")):
        left_out |= {name_trials(table[at]): reason for at in range(len(table))}
    events = events_by_row(sources, scanpaths, rows)
    return Cohort(rows["participant"].to_list(), target.classes, target.labels, events, left_out, rows)


def events_by_row(
    sources: Sequence[EventSource], scanpaths: pl.DataFrame, rows: pl.DataFrame
) -> list[ObserverEvents]:
    if len(rows) > MOST_ROWS:
        raise InputError(
            f"There are {len(rows):,} rows to classify, and the limit is {MOST_ROWS:,}. Take a sample."
        )
    table = numbered(scanpaths, rows)
    return [ObserverEvents(source, table, len(rows)) for source in sources]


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
    column: str,
) -> None:
    aside = f" Left out: {describe_left_out(left_out)}." if left_out else ""
    if not classes:
        raise InputError(f"Nobody is left to study.{aside}")
    if len(classes) == 1:
        raise InputError(f"There is only one class, {classes[0]!r}. Telling groups apart needs two.{aside}")
    lone = np.flatnonzero(np.bincount(codes)[codes] == 1)
    if measured := describe_measurement(column, classes, lone.size, f"{len(participants):,} people"):
        raise InputError(measured)
    if lone.size:
        members = listed([f"{classes[codes[at]]!r} (participant {participants[at]})" for at in lone])
        raise InputError(
            f"A class with only one member cannot be both learned and tested: {members}. "
            f"Check the spelling, merge it with another class, or leave its label blank.{aside}"
        )
