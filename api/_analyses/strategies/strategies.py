"""`find_strategies`: kinds of people, found from their transitions and with no labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from gazezoo._analyses.section import Section
from gazezoo._analyses.strategies import choice
from gazezoo._analyses.strategies.population import Counts, Population, fit_continuum, fit_groups
from gazezoo._console import wrap
from gazezoo._fit.result import FitResult
from gazezoo._fit.wording import listed as in_words
from gazezoo._people.measures import decoded_transitions, numbered
from gazezoo.features._read.account import counted, listed
from gazezoo.features._study import tables_of
from gazezoo.features._tables import Tables
from gazezoo.models import InputError
from gazezoo.models.toolkit.checks import require_count

_MOST_STATES = 15


def _counts(fit: FitResult, tables: Tables) -> tuple[pl.DataFrame, Counts]:
    """Everyone is decoded as a newcomer, so that new people are placed exactly as the study's own were."""
    people, person = numbered(tables.trials.select("participant"))
    return people, decoded_transitions(fit, tables, person, min(fit.summary["n_states"], _MOST_STATES))


def _placed(people: pl.DataFrame, counts: Counts, groups: Population, line: Population) -> pl.DataFrame:
    member, along, place = groups.membership(counts), line.membership(counts), line.coordinates[:, 0]
    position = along @ place
    table = people.with_columns(
        strategy=member.argmax(1) + 1,
        probability=member.max(1),
        position=position,
        position_sd=np.sqrt((along @ place**2 - position**2).clip(min=0)),
        **{f"p_strategy_{number}": column for number, column in enumerate(member.T, 1)},
    )
    known = pl.when(pl.Series(counts.sum((1, 2)) > 0)).then(pl.exclude("participant"))
    return table.with_columns(known).with_columns(pl.col(pl.Float64).round(4))


@dataclass(frozen=True, repr=False, eq=False)
class Strategies(Section):
    """Print it for the findings in words.

    Attributes:
        people: Each `participant`'s `strategy` and its `probability`, and their `position` on the line along
            which people differ most, in standard deviations, with strategy 1 at the low end.
        scores: For each `model`, its `gain` over one population in a held-out person's log-likelihood.
        summary: The `finding`, and `n_strategies`, which is 1 for a continuum too.
    """

    key, title, headlines = "strategies", "Strategies", ("n_strategies",)
    stems: ClassVar = {
        "strategies": "people",
        "strategy_scores": "scores",
        "strategy_transitions": "transitions",
    }

    people: pl.DataFrame
    scores: pl.DataFrame
    summary: dict[str, Any]
    _groups: Population
    _line: Population
    _fit: FitResult

    @cached_property
    def transitions(self) -> pl.DataFrame:
        """Each `strategy`'s `probability` of going from `state` to `to_state`. State 0 is a trial's start."""
        number, source, target = np.indices(self._groups.rows.shape).reshape(3, -1)
        columns = {"strategy": number + 1, "state": source, "to_state": target + 1}
        return pl.DataFrame(columns | {"probability": self._groups.rows.ravel().round(4)})

    def place(self, data: Any) -> pl.DataFrame:
        """New people, in the columns of `people`. Prepare their data with `align(..., like=fit.data)`."""
        return _placed(*_counts(self._fit, tables_of(self._fit._prepared(data))), self._groups, self._line)

    @property
    def verdict(self) -> str:
        summary = self.summary

        def by(name: str) -> str:
            return f"{summary[name]:+z.2f} (standard error {summary[name + '_error']:.2f})"

        groups = choice.name_groups(summary["n_best_groups"])
        own = self.scores.row(by_predicate=pl.col("model") == groups)
        of_groups = f"{own[1]:+z.2f} (standard error {own[2]:.2f})"
        if summary["finding"] != choice.ONE:
            of_groups = f"{by('gain_of_groups')} over the continuum"
        heading = {
            choice.ONE: "No evidence of strategies: these people look like one population.",
            choice.CONTINUUM: "People differ along a continuum, and distinct strategies were not shown.",
            choice.DISTINCT: f"People follow {summary['n_best_groups']} distinct strategies.",
        }[summary["finding"]]
        said = (
            f"{heading} For a held-out person, a continuum gains {by('gain_of_continuum')} in log-likelihood "
            f"over one population, and {groups} gain {of_groups}."
        )
        if summary["n_found"] > 1 and summary["gain_of_groups"] < 2 * summary["gain_of_groups_error"]:
            said += " That margin is under two standard errors, so a continuum is not ruled out."
        if summary["n_strategies"] > 1:
            sizes = in_words(map(str, self.people["strategy"].drop_nulls().sort().unique_counts()))
            if summary["n_strategies"] != summary["n_found"]:
                said += " As asked, they are split all the same."
            said += f" The strategies have {sizes} people."
        if left := summary["left_out"]:
            said += f" This leaves out {counted(len(left), 'participant')} without gaze: {listed(left)}."
        return said

    def __repr__(self) -> str:
        return wrap(self.verdict)

    def methods(self) -> str:
        return (
            "We modelled each participant's transition counts as Dirichlet-multinomial, and compared one "
            "population, a continuum and mixtures of strategies by five-fold cross-validation over people."
        )

    def belongs_to(self, fit: FitResult) -> bool:
        return self._fit.steps.equals(fit.steps)

    def pack(self) -> dict[str, Any]:
        plain = {"people": self.people, "scores": self.scores, "summary": self.summary}
        return plain | {"_groups": self._groups._asdict(), "_line": self._line._asdict()}

    @classmethod
    def unpack(cls, plain: dict[str, Any], fit: FitResult) -> Self:
        models: dict[str, Any] = {name: Population(**plain[name]) for name in ("_groups", "_line")}
        return cls(**plain | models, _fit=fit)


def check_strategies(tables: Tables, number: int | None) -> None:
    """Raise before the sampling whatever `find_strategies` would for these data."""
    people = tables.trials["participant"].gather(tables.steps["sequence"].filter(tables.has_gaze)).n_unique()
    if people < choice.FEWEST_PEOPLE:
        raise InputError(
            f"Strategies need the gaze of at least {choice.FEWEST_PEOPLE} participants, not {people}."
        )
    if tables.group_by not in (None, "participant"):
        raise InputError(
            f"Strategies are found without labels, and this fit is grouped by {tables.group_by!r}."
        )
    most = min(people // 2, 12)
    if number is not None and require_count("The number of strategies", number) > most:
        raise InputError(f"These people can be split into at most {most} strategies, not {number}.")


def _in_order(counts: Counts, groups: Population, line: Population) -> tuple[Population, Population]:
    """The larger of the strategies at the ends of the line is first, and the rest follow along it."""
    member, place = groups.membership(counts), line.coordinates
    centres = member.T @ line.membership(counts) @ place[:, 0] / (member.sum(0) + 1e-9)
    sign = 1 if member.sum(0)[centres.argmin()] >= member.sum(0)[centres.argmax()] else -1
    order = np.argsort(sign * centres, kind="stable")
    groups = groups._replace(log_weights=groups.log_weights[order], rows=groups.rows[order])
    return groups, line._replace(coordinates=sign * place)


def find_strategies(fit: FitResult, num_strategies: int | None = None) -> Strategies:
    """Find out whether people move among the eye states in a few distinct ways, along a continuum, or alike.

    Each person's transitions vary around those of their strategy, so mere differences between people are no
    evidence of strategies. The verdict rests on people who are held out in five folds.

    Args:
        fit: From `fit_phases`, with gaze, and grouped by participant or not at all. Its 14 largest states
            count, and any others as one more.
        num_strategies: Split the people into so many, whatever the verdict.
    """
    if not isinstance(fit, FitResult):
        raise InputError(f"find_strategies takes a Fit, not {type(fit).__name__}.")
    check_strategies(fit._tables, num_strategies)
    if not fit.summary["n_states"]:
        raise InputError("Strategies are ways of moving among the states of the gaze, and this fit has none.")
    (people, everyone), rng = _counts(fit, fit._tables), np.random.default_rng(fit.seed)
    counts = everyone[has_gaze := everyone.sum((1, 2)) > 0]
    with threadpool_limits(1):
        kind, best, continuum, scores = choice.choose(rng, counts)
        found = best if kind == choice.DISTINCT else 1
        groups = fit_groups(rng, counts, num_strategies or found)
        groups, line = _in_order(counts, groups, fit_continuum(counts, 1))
    summary = {
        "finding": kind,
        "n_strategies": num_strategies or found,
        "n_found": found,
        "n_best_groups": best,
        "concentration": groups.concentration,
        "left_out": people["participant"].filter(~has_gaze).to_list(),
    }
    rivals = {"continuum": (continuum, choice.ONE), "groups": (choice.name_groups(best), continuum)}
    for name, (more, less) in rivals.items():
        summary[f"gain_of_{name}"], summary[f"gain_of_{name}_error"] = choice.gain(scores[more], scores[less])
    rows = [(name, *choice.gain(own, scores[choice.ONE])) for name, own in scores.items()]
    table = pl.DataFrame(rows, ["model", "gain", "standard_error"], orient="row")
    return Strategies(_placed(people, everyone, groups, line), table, summary, groups, line, fit)
