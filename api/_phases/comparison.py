"""`compare_groups`: how groups differ in their movement among the eye states."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from gazezoo._fit.alignment import aligned_draws
from gazezoo._fit.newcomers import transition_counts
from gazezoo._fit.result import FitResult
from gazezoo._phases.comparison_text import describe_comparison, verdict
from gazezoo._phases.group_posteriors import Measures, across_people, as_one_process, renumbered
from gazezoo.features._groups import group_trials
from gazezoo.features._read.account import listed
from gazezoo.features._study import hold_out, tables_and_encoding, tables_of
from gazezoo.inference._phase.sweep import Draw
from gazezoo.models import Sequences
from gazezoo.models._errors import InputError

_SAMPLES, _MOST_GROUPS = 8000, 12
_SCHEMA = {
    "measure": pl.String,
    **dict.fromkeys(("state", "to_state"), pl.Int64),
    **dict.fromkeys(("group", "other"), pl.String),
    **dict.fromkeys(("group_mean", "other_mean", "difference", "low", "high", "p_greater"), pl.Float64),
}


@dataclass(frozen=True, repr=False, eq=False)
class GroupComparison:
    """Print it for the findings in words.

    Attributes:
        differences: For each `measure` and each pair of groups, the `difference` of `group` less `other`,
            its 95% posterior interval from `low` to `high`, and `p_greater`, the chance that it is above 0.
        summary: The `column`, the `people` in each group, those `left_out`, and whether the intervals are
            `across_people`.
    """

    differences: pl.DataFrame
    summary: dict[str, Any]

    @property
    def verdict(self) -> str:
        return verdict(self)

    def __repr__(self) -> str:
        return describe_comparison(self)


def _label_people(trials: pl.DataFrame, labels: Any, column: str) -> dict[str, str]:
    """The group of each participant who has one."""
    pairs = trials.select("participant", group=group_trials(trials, column, labels)).drop_nulls().unique()
    if len(several := pairs.filter(pl.col("participant").is_duplicated())):
        raise InputError(
            f"Participant {several['participant'].sort()[0]} has more than one {column!r}, and a comparison "
            f"across people needs one each. For conditions within people, use --group-by {column}."
        )
    sizes = dict(pairs["group"].value_counts().sort("group").iter_rows())
    _require_few(len(sizes), column)
    if len(sizes) < 2 or min(sizes.values()) < 2:
        found = listed(f"{size} of {name!r}" for name, size in sizes.items()) or "none"
        raise InputError(
            f"Comparing by {column!r} needs two groups or more, each with at least two participants who are "
            f"not held out. There are {found}. Identifiers are text, so 007 is not 7."
        )
    return dict(pairs.iter_rows())


def _require_few(count: int, column: str) -> None:
    if count > _MOST_GROUPS:
        raise InputError(
            f"{column!r} has {count} values, and at most {_MOST_GROUPS} groups can be compared pair by pair."
        )


def check_comparison(
    data: Sequences, labels: Any, column: str, holdout: float | None, by: str, seed: int
) -> None:
    """Raise before the sampling whatever `compare_groups` would after it."""
    train = data if holdout is None else hold_out(data, holdout, by, seed)[0]
    _label_people(tables_of(train).trials, labels, column)


def is_comparable(fit: FitResult) -> bool:
    """Whether the fit's own groups are to be compared, with no labels."""
    return fit._tables.group_by != "participant" and 1 < fit.model.states.num_groups <= _MOST_GROUPS


def compare_groups(fit: FitResult, labels: Any = None, column: str = "label") -> GroupComparison:
    """How groups differ in staying in an eye state, in the entropy of their transitions, and state by state.

    With labels, the fit must be to `align(..., group_by="participant")`. Each person is then one
    observation, and the intervals are about the populations that the groups come from. Without, the
    fit must be to `group_by=COLUMN`. The intervals are then those of each group's one transition
    matrix: they ignore that people differ, and so are too narrow for a claim about new people.

    Args:
        labels: A table, or anything that `read_labels` takes.
        column: Its column that names each participant's group.
    """
    if not isinstance(fit, FitResult):
        raise InputError(f"compare_groups takes a PhaseFit, not {type(fit).__name__}.")
    tables, encoding = tables_and_encoding(fit.data)
    people: dict[str, str] = {}
    if labels is not None and tables.group_by == "participant":
        people = _label_people(tables.trials, labels, column)
        owner = np.array([people.get(name) for name in encoding.groups])
        names = sorted(set(people.values()))
        members = {name: np.flatnonzero(owner == name) for name in names}
        sizes = {name: len(own) for name, own in members.items()}
    elif labels is None and tables.group_by not in (None, "participant") and fit.model.states.num_groups > 1:
        column, used = str(tables.group_by), np.unique(fit.data.group)
        _require_few(len(used), column)
        members = {encoding.groups[number]: np.array([number]) for number in used}
        sizes = {name: tables.trials.filter(group=name)["participant"].n_unique() for name in members}
    else:
        raise InputError(
            'To compare groups across people, fit align(..., group_by="participant") and give labels here. '
            "To compare one matrix for each group, fit align(..., group_by=COLUMN) and give none. "
            f"This fit has group_by={tables.group_by!r}."
        )
    rng = np.random.default_rng(fit.seed)
    posteriors = _posteriors(rng, fit, list(members.values()), bool(people))
    rows = [
        row
        for (group, ours), (other, theirs) in itertools.combinations(zip(members, posteriors, strict=True), 2)
        for row in _differences(group, other, ours, theirs)
    ]
    counted = people.keys() if people else set(tables.trials["participant"])
    summary = {
        "column": column,
        "across_people": bool(people),
        "people": sizes,
        "left_out": [
            name for name in fit.trials["participant"].unique(maintain_order=True) if name not in counted
        ],
    }
    return GroupComparison(pl.DataFrame(rows, _SCHEMA, orient="row"), summary)


def _prior(fit: FitResult, draw: Draw, group: int, slots: Int[np.ndarray, " states"]) -> np.ndarray:
    states, gaze = fit.model._with_learned(draw.parameters.concentrations).states, draw.parameters.gaze
    assert gaze is not None
    base = np.asarray(states.transition_concentration) * np.exp(np.asarray(gaze.shared.log_weights)[slots])
    return np.asarray(base + np.asarray(states.stickiness)[group] * np.eye(len(slots)), float)


def _posteriors(
    rng: np.random.Generator, fit: FitResult, members: list[Int[np.ndarray, " matrices"]], by_people: bool
) -> list[Measures]:
    """Staying and entropy ignore labels, and pool all chains. The rest are the reported chain's."""
    chains, best = fit._draws, fit.summary["best_chain"] - 1
    size = math.ceil(_SAMPLES / len(chains[0]))
    overall: list[list[Measures]] = [[] for _ in members]
    by_state: list[list[Measures]] = [[] for _ in members]
    for chain, draws in enumerate(chains):
        for draw, aligned in zip(draws, aligned_draws(fit)[chain], strict=True):
            first = np.sort(np.unique(np.asarray(draw.labels.state), return_index=True)[1])
            slots = np.asarray(draw.labels.state)[first]
            counts = transition_counts(draw, fit.data, fit.model.states.num_groups)
            counts = counts[:, :, np.append(0, slots + 1)][..., slots]
            for own, pooled, reported in zip(members, overall, by_state, strict=True):
                if by_people:
                    found = across_people(rng, size, counts[own].sum(1))
                else:
                    found = as_one_process(rng, size, counts[own[0]], _prior(fit, draw, own[0], slots))
                pooled.append(found._replace(share=np.zeros((size, 0)), transition=np.zeros((size, 0, 0))))
                if chain == best:
                    reported.append(renumbered(found, aligned.state[first], fit.summary["n_states"]))

    def joined(parts: list[Measures]) -> Measures:
        return Measures(*map(np.concatenate, zip(*parts, strict=True)))

    return [Measures(*joined(a)[:2], *joined(b)[2:]) for a, b in zip(overall, by_state, strict=True)]


def _differences(group: str, other: str, ours: Measures, theirs: Measures) -> Iterator[tuple[Any, ...]]:
    """A measure that most draws leave undefined, such as one of a state that a group lacks, has no row."""
    for measure, first, second in zip(Measures._fields, ours, theirs, strict=True):
        for cell in np.ndindex(first.shape[1:]):
            pair: Float[np.ndarray, "2 samples"] = np.stack([first[:, *cell], second[:, *cell]])
            if (defined := np.isfinite(pair).all(0)).mean() > 0.5:
                # Medians, because with two people a group the posterior has no mean.
                a, b = np.median(pair[:, defined], axis=1)
                gap = pair[0, defined] - pair[1, defined]
                states = (*(number + 1 for number in cell), None, None)[:2]
                greater = np.sign(gap).mean() / 2 + 0.5
                values = np.round([a, b, a - b, *np.quantile(gap, [0.025, 0.975]), greater], 4)
                yield measure, *states, group, other, *values.tolist()
