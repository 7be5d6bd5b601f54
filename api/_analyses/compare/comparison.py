"""`compare_groups`: whether people's gaze, phases or topics differ with a label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from gazezoo._analyses.compare import effects, text
from gazezoo._analyses.compare.design import Design, plan
from gazezoo._analyses.compare.permutation import NUM_PERMUTATIONS, Tested, permutation_test
from gazezoo._analyses.section import Section
from gazezoo._fit.result import FitResult
from gazezoo._fit.wording import listed
from gazezoo._people.measures import Measured, measure
from gazezoo.features._covariates import column_names
from gazezoo.features._study import hold_out, tables_of
from gazezoo.models import InputError, Sequences


@dataclass(frozen=True, repr=False, eq=False)
class GroupComparison(Section):
    """Print it for the findings in words.

    Attributes:
        summary: `p_groups_differ`, the `column`, the `people` in each group, those `left_out`, and whether
            the comparison is `within_people`.
        effects: For each `measure`, clearest first, the `effect` (`group` less `other`, or the slope of a
            number), its 95% interval from `low` to `high`, and `p_adjusted`, which allows for their number.
        measures: The measures of each `participant` at each `value`.
    """

    key, title = "comparison", "Groups"

    summary: dict[str, Any]
    effects: pl.DataFrame
    measures: pl.DataFrame
    _of_trials: list[str | None]
    """Each trial's group, or its half of a number, for figures."""

    @property
    def verdict(self) -> str:
        return text.verdict(self)

    who, rows, caveats = property(text.who), property(text.effect_rows), property(text.caveats)

    def tables(self) -> dict[str, pl.DataFrame]:
        return {"group_effects": self.effects, "group_measures": self.measures}

    def results(self) -> dict[str, Any]:
        return {
            self.key: self.summary | {"verdict": self.verdict},
            "p_groups_differ": self.summary["p_groups_differ"],
        }

    def methods(self) -> str:
        summary = self.summary
        how = (
            "flipping the sign of each participant's effect and permuting their trials, each"
            if summary["within_people"]
            else "permuting participants"
        )
        adjusted = f", adjusted for {listed(summary['adjusted_for'])}," if summary["adjusted_for"] else ""
        return (
            f"We tested the effect of {summary['column']}{adjusted} on each participant's "
            f"{listed(summary['p_by_family'])} in one test, by {how} {summary['n_permutations']:,} times. "
            "The p-values of single effects were adjusted by the largest statistic over all measures."
        )

    def belongs_to(self, fit: FitResult) -> bool:
        return len(self._of_trials) == len(fit.trials)

    def __repr__(self) -> str:
        return text.describe_comparison(self)


def check_comparison(
    data: Sequences, labels: Any, column: str, holdout: float | None, by: str, seed: int, **options: Any
) -> None:
    """Raise before the sampling whatever `compare_groups` would after it."""
    held = np.zeros(data.num_sequences, bool) if holdout is None else hold_out(data, holdout, by, seed)[2]
    plan(tables_of(data).trials.with_columns(held_out=held), labels, column, **options)


def compare_groups(
    fit: FitResult,
    labels: Any,
    column: str = "label",
    *,
    adjust: str | Sequence[str] | None = None,
    as_number: bool | None = None,
) -> GroupComparison:
    """Test whether the eye states, phases and topics differ with a label, and say how.

    Each person is one observation, and one permutation test covers all the measures. The fit must not have
    been told the label: align with `group_by="participant"`, or with none.

    Args:
        labels: A table, or anything that `read_labels` takes.
        column: Its column of groups or numbers. If a person's trials differ in it, the comparison is made
            within people.
        adjust: Further columns of the labels, as covariates.
        as_number: Whether the column is a number. By default it is if it has over 12 values, or if most of
            them belong to one person alone. So codes such as 1 and 2 stay groups, in covariates too.
    """
    if not isinstance(fit, FitResult):
        raise InputError(f"compare_groups takes a Fit, not {type(fit).__name__}.")
    if (told := fit._tables.group_by) not in (None, "participant"):
        raise InputError(
            f"This fit was told the groups of {told!r}, so it cannot test them. "
            'Fit align(..., group_by="participant"), and give the labels here.'
        )
    return _across_people(fit, plan(fit.trials, labels, column, adjust, as_number), column_names(adjust))


def _left_out(fit: FitResult, counted: pl.DataFrame) -> list[str]:
    everyone = fit.trials["participant"].unique(maintain_order=True)
    return everyone.filter(~everyone.is_in(counted["participant"].to_list())).to_list()


def _test(fit: FitResult, design: Design) -> tuple[Measured, Tested]:
    measured = measure(fit, design.unit, len(design.units))
    single = np.column_stack(list(measured.single.values()))
    tested = permutation_test(design, measured.families, single, fit.seed)
    return measured, tested if design.by_trial is None else tested.together_with(
        _test(fit, design.by_trial)[1]
    )


def _across_people(fit: FitResult, design: Design, adjust: list[str]) -> GroupComparison:
    (measured, tested), units = _test(fit, design), design.units
    unused = fit.trials.filter(design.unit < 0)
    summary = {
        "column": design.column,
        "within_people": design.within,
        "people": {name: int((units["value"] == name).sum()) for name in design.groups},
        "n_people": units["participant"].n_unique(),
        "left_out": (left_out := _left_out(fit, units)),
        "n_other_trials_left_out": int((~unused["participant"].is_in(left_out)).sum()),
        "adjusted_for": adjust,
        "adjusted_as_numbers": [name for name in adjust if name in design.covariates],
        "p_groups_differ": tested.p,
        "p_by_family": tested.p_by_family,
        "least_p": tested.least_p,
        "n_permutations": NUM_PERMUTATIONS,
    }
    table = effects.effect_table(design, measured.single, tested)
    names = units["value"]
    if not design.groups:
        is_higher = names > names.median() if names.max() != names.median() else names == names.max()
        names = is_higher.replace_strict({True: "Higher ", False: "Lower "}) + design.column
    of_trials = names.gather(pl.Series(design.unit).replace(-1, None))
    return GroupComparison(summary, table, units.with_columns(measured.columns()), of_trials.to_list())
