"""The measures of each unit: a person, or a person in one condition."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float, Int, Real
from scipy.special import digamma

from gazezoo._fit.draws import sums_by, tally
from gazezoo._fit.labelling import label_new
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import chances, how_many, transitions_by_draw, trial_of_steps
from gazezoo._fit.tables import ratio, row_shares
from gazezoo._phases.timing import phase_times
from gazezoo.features._row_sources import means_by
from gazezoo.features._study import encode, encoding_of
from gazezoo.features._tables import Tables

Table = Float[np.ndarray, "units _columns"]


def numbered(keys: pl.DataFrame) -> tuple[pl.DataFrame, Int[np.ndarray, " rows"]]:
    """The different rows in order, and each row's place among them, or -1 if it has a blank."""
    distinct = keys.drop_nulls().unique().sort(pl.all())
    found = keys.join(distinct.with_row_index("place"), on=keys.columns, how="left", maintain_order="left")
    return distinct, found["place"].cast(pl.Int64).fill_null(-1).to_numpy()


def _n_log_n(n: np.ndarray) -> np.ndarray:
    """Grassberger's estimate, without which a person with few fixations would seem more predictable."""
    every = np.arange(1, n.max(initial=0) + 1)
    terms = every * (digamma(every) + (-1.0) ** every * (digamma((every + 1) / 2) - digamma(every / 2)) / 2)
    return np.asarray(np.append([0], terms)[n.astype(int)])


def entropy_in_bits(moves: Real[np.ndarray, "people rows states"]) -> Float[np.ndarray, " people"]:
    """Of the column given the row, from whole counts."""
    nats = _n_log_n(moves.sum(2)).sum(1) - _n_log_n(moves).sum((1, 2))
    return ratio(nats / np.log(2), moves.sum((1, 2)))


class Measure(NamedTuple):
    measure: str
    state: int | None = None
    to_state: int | None = None
    phase: int | None = None
    topic: int | None = None

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Measure":
        return cls(*map(row.get, cls._fields))  # type: ignore[arg-type]

    @property
    def column(self) -> str:
        return _NAMES[self.measure][0].format(**self._asdict())

    @property
    def name(self) -> str:
        return _NAMES[self.measure][1].format(**self._asdict())

    def show(self, value: float, sign: str = "") -> str:
        return format(value, sign + _NAMES[self.measure][2])


_NAMES = {
    "stay": ("stay", "stay probability", "z.1%"),
    "entropy": ("entropy", "transition entropy in bits", "z.2f"),
    "share_entropy": ("share_entropy", "entropy of the shares in bits", "z.2f"),
    "share": ("state_{state}", "share of state {state}", "z.1%"),
    "transition": ("state_{state}_to_{to_state}", "chance of state {to_state} after {state}", "z.1%"),
    "phase_share": ("phase_{phase}", "share of phase {phase}", "z.1%"),
    "onset_s": ("phase_{phase}_onset_s", "onset of phase {phase} in s", "z.2f"),
    "length_s": ("phase_{phase}_length_s", "length of phase {phase} in s", "z.2f"),
    "onset_steps": ("phase_{phase}_onset_steps", "onset of phase {phase} in steps", "z.1f"),
    "length_steps": ("phase_{phase}_length_steps", "length of phase {phase} in steps", "z.1f"),
    "topic_share": ("topic_{topic}", "share of topic {topic}", "z.1%"),
}


class Measured(NamedTuple):
    """NaN where a unit gives no evidence."""

    single: dict[Measure, Float[np.ndarray, " units"]]
    families: dict[str, Table]
    """Measures that are tested together, scaled so that their squares can be added."""

    def columns(self) -> list[pl.Series]:
        return [pl.Series(one.column, x.round(5), nan_to_null=True) for one, x in self.single.items()]


def _as_for_chi_square(shares: Table) -> Table:
    typical = means_by(np.zeros(len(shares), int), shares, 1)
    return ratio(shares, np.sqrt(typical))


def _of_states(fit: FitResult, unit: Int[np.ndarray, " trials"], size: int) -> Measured:
    states, draws = how_many(fit, "state"), 0
    counts, bits = np.zeros((size, states + 1, states)), np.zeros((2, size))
    for by_phase in transitions_by_draw(fit, "state", unit):  # An entropy's correction needs whole counts.
        counts, draws = counts + (own := by_phase.sum(1)), draws + 1
        bits += entropy_in_bits(own[:, 1:]), entropy_in_bits(own.sum(1, keepdims=True))
    moves, shares, (entropy, spread) = counts[:, 1:], row_shares(counts.sum(1)), bits.clip(min=0) / draws
    single = {
        Measure("stay"): ratio(np.trace(moves, axis1=1, axis2=2), moves.sum((1, 2))),
        Measure("entropy"): entropy,
        Measure("share_entropy"): spread,
        **{Measure("share", number): column for number, column in enumerate(shares.T, 1)},
    }
    # A row that is left less than once says nothing but the noise of the draws.
    rows = row_shares(np.where(moves.sum(-1, keepdims=True) >= draws, moves, 0))
    single |= {Measure("transition", a + 1, b + 1): rows[:, a, b] for a, b in np.ndindex(states, states)}
    together = {"shares": shares, "transitions": row_shares(counts.reshape(size, -1))}
    return Measured(single, {name: _as_for_chi_square(x) for name, x in together.items()})


def _of_phases(fit: FitResult, unit: Int[np.ndarray, " trials"], size: int) -> Measured:
    times, single = phase_times(fit), dict[Measure, np.ndarray]()
    kind, used = "s" if times.in_seconds else "steps", unit >= 0
    onset = ratio(np.nansum(times.onset, 0), np.isfinite(times.onset).sum(0))
    each = {"phase_share": row_shares(times.length.mean(0)), f"onset_{kind}": onset}
    for name, values in (each | {f"length_{kind}": times.length.mean(0)}).items():
        means = means_by(unit[used], values[used], size)
        single |= {Measure(name, phase=number): column for number, column in enumerate(means.T, 1)}
    table, everyone = np.column_stack(list(single.values())), np.zeros(size, int)
    deviation = np.sqrt(means_by(everyone, (table - means_by(everyone, table, 1)) ** 2, 1))
    return Measured(single, {"phases": ratio(table, deviation.round(9))})


def _of_topics(fit: FitResult, unit: Int[np.ndarray, " trials"], size: int) -> Measured:
    owner = unit[trial_of_steps(fit)[fit._tables.words["at"].to_numpy()]]
    shares = row_shares(sums_by(owner + 1, chances(fit, "topic"), size + 1)[1:])
    single = {Measure("topic_share", topic=number): column for number, column in enumerate(shares.T, 1)}
    return Measured(single, {"topics": _as_for_chi_square(shares)})


def measure(fit: FitResult, unit: Int[np.ndarray, " trials"], size: int) -> Measured:
    """`unit` is each trial's, or -1. Means are over the draws."""
    kinds = ("state", 0, _of_states), ("phase", 1, _of_phases), ("topic", 0, _of_topics)
    parts = [of(fit, unit, size) for kind, least, of in kinds if how_many(fit, kind) > least]
    return Measured(
        {name: x for part in parts for name, x in part.single.items()},
        {name: x for part in parts for name, x in part.families.items()},
    )


def decoded_transitions(
    fit: FitResult, tables: Tables, person: Int[np.ndarray, " trials"], size: int
) -> Int[np.ndarray, "people rows states"]:
    """Return each person's counts of transitions between eye states, with all decoded as newcomers.

    Row 0 is the start of a trial. The states from `size` on count as one.
    """
    data = fit._prepared(encode(tables.ungrouped(), encoding_of(fit.data)))
    line, state = data.channels["gaze"].timeline, label_new(fit._alignment, data).labels["state"]
    state, owner = state.clip(max=size), person[np.asarray(line.sequence)]
    source = np.where(np.asarray(line.position) == 0, 0, np.roll(state, 1))
    return tally((person.max() + 1, size + 1, size), owner, source, state - 1)
