"""`compare_groups`: whether people's gaze, phases or topics differ with a label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from gazezoo._analyses.compare import effects
from gazezoo._analyses.compare.design import Design, plan
from gazezoo._analyses.compare.permutation import NUM_PERMUTATIONS, Tested, permutation_test
from gazezoo._analyses.section import Section
from gazezoo._console import as_table, wrap
from gazezoo._evaluation.uncertainty import LEVEL
from gazezoo._fit.result import FitResult
from gazezoo._fit.summaries import label_kinds
from gazezoo._fit.wording import listed as in_words
from gazezoo._people.measures import Measured, measure
from gazezoo.features._covariates import column_names
from gazezoo.features._read.account import counted, listed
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

    key, title, headlines = "comparison", "Groups", ("p_groups_differ",)
    stems: ClassVar = {"group_effects": "effects", "group_measures": "measures"}

    summary: dict[str, Any]
    effects: pl.DataFrame
    measures: pl.DataFrame
    _of_trials: list[str | None]
    """Each trial's group, or its half of a number, for figures."""

    @property
    def verdict(self) -> str:
        summary = self.summary
        p, column, within = summary["p_groups_differ"], summary["column"], summary["within_people"]
        claim = f"the {'conditions' if within else 'groups'} differ"
        claim = claim if summary["people"] else f"the measures vary with {column}"
        claim += " within people" if within else ""
        if summary["adjusted_for"]:
            claim += f", after adjusting for {in_words(summary['adjusted_for'])}"
        test = f"p = {p:.2g}, in one permutation test over {in_words(list(summary['p_by_family']))}"
        if summary["least_p"] > LEVEL:
            return (
                f"Too few people to tell whether {claim} ({test}): no result could have had a p-value below "
                f"{summary['least_p']:.2g}."
            )
        if p > LEVEL:
            return f"No evidence that {claim} ({test})."
        clear = self.effects.filter(pl.col("p_adjusted") <= LEVEL).head(2).to_dicts()
        found = f"{claim[0].upper()}{claim[1:]} ({test})."
        if not clear:
            return f"{found} No single measure stands out once their number is allowed for."
        return f"{found} Most clearly, {'; '.join(effects.effect_in_words(row, column) for row in clear)}."

    @property
    def who(self) -> str:
        summary = self.summary
        groups = [f"{name} ({counted(size, 'participant')})" for name, size in summary["people"].items()]
        everyone = f"a number, in {counted(summary['n_people'], 'participant')}"
        return f"By {summary['column']}: {', '.join(groups) or everyone}."

    @property
    def rows(self) -> list[list[str]]:
        return effects.effect_rows(self.effects, self.summary["column"], not self.summary["people"])

    @property
    def caveats(self) -> str:
        summary = self.summary
        said = (
            f"Each person counts once. The p-values allow for all {len(self.effects)} effects, and the "
            "intervals do not."
        )
        if summary["adjusted_for"] and summary["people"]:
            said += " The means are not adjusted for the covariates."
        for name in summary["adjusted_for"]:
            how = "a number" if name in summary["adjusted_as_numbers"] else "categories"
            said += f" It takes {name} as {how}."
        why = ", unlabelled or in only one condition" if summary["within_people"] else " or unlabelled"
        if left := summary["left_out"]:
            said += f" This leaves out {counted(len(left), 'participant')} (held out{why}): {listed(left)}."
        if trials := summary["n_other_trials_left_out"]:
            said += f" Of those who count, it leaves out {counted(trials, 'held-out or unlabelled trial')}."
        return said

    def methods(self) -> str:
        summary = self.summary
        how = (
            "flipping the sign of each participant's effect and permuting their trials, each"
            if summary["within_people"]
            else "permuting participants"
        )
        adjusted = f", adjusted for {in_words(summary['adjusted_for'])}," if summary["adjusted_for"] else ""
        return (
            f"We tested the effect of {summary['column']}{adjusted} on each participant's "
            f"{in_words(summary['p_by_family'])} in one test, by {how} {summary['n_permutations']:,} times. "
            "The p-values of single effects were adjusted by the largest statistic over all measures."
        )

    def belongs_to(self, fit: FitResult) -> bool:
        return len(self._of_trials) == len(fit.trials)

    def __repr__(self) -> str:
        table = as_table(self.rows, left=range(len(self.rows[0])))
        return "\n\n".join([wrap(f"{self.who} {self.verdict}"), table, wrap(self.caveats)])


def check_comparison(
    data: Sequences, labels: Any, column: str, holdout: float | None, by: str, seed: int, **options: Any
) -> None:
    """Raise before the sampling whatever `compare_groups` would after it."""
    held = np.zeros(data.num_sequences, bool) if holdout is None else hold_out(data, holdout, by, seed)[2]
    plan(tables_of(data).trials.with_columns(held_out=held), labels, column, **options)


def _test(fit: FitResult, design: Design) -> tuple[Measured, Tested]:
    measured = measure(fit, design.unit, len(design.units))
    single = np.column_stack(list(measured.single.values()))
    tested = permutation_test(design, measured.families, single, fit.seed)
    if design.by_trial is not None:
        tested = tested.together_with(_test(fit, design.by_trial)[1])
    return measured, tested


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
    if not {"phase", "state", "topic"} & set(label_kinds(fit)):
        raise InputError("compare_groups needs several phases, or labels of a stream named gaze or words.")
    if (told := fit._tables.group_by) not in (None, "participant"):
        raise InputError(
            f"This fit was told the groups of {told!r}, so it cannot test them. "
            'Fit align(..., group_by="participant"), and give the labels here.'
        )
    design, adjust = plan(fit.trials, labels, column, adjust, as_number), column_names(adjust)
    (measured, tested), units = _test(fit, design), design.units
    everyone = fit.trials["participant"].unique(maintain_order=True)
    left_out = everyone.filter(~everyone.is_in(units["participant"].to_list())).to_list()
    unused = fit.trials.filter(design.unit < 0)
    summary = {
        "column": design.column,
        "within_people": design.within,
        "people": {name: int((units["value"] == name).sum()) for name in design.groups},
        "n_people": units["participant"].n_unique(),
        "left_out": left_out,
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
