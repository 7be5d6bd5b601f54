"""`find_strategies`: kinds of people, found from their transitions and with no labels."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from scipy.sparse.csgraph import connected_components
from threadpoolctl import threadpool_limits

from gazezoo._analyses.section import Section
from gazezoo._analyses.strategies import choice, reliability
from gazezoo._analyses.strategies.population import NEVER, Counts, Population, fit_continuum, fit_groups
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


def _decoded(fit: FitResult, tables: Tables, size: int) -> tuple[pl.DataFrame, Counts]:
    """Return the trials and each one's counts. All are newcomers, so that new people are placed alike."""
    return tables.trials, decoded_transitions(fit, tables, np.arange(len(tables.trials)), size)


def _stacked(decoded: Mapping[str, Any], layouts: list[str], size: int) -> tuple[pl.DataFrame, Counts]:
    """Return everyone who is in any of the decoded layouts, and their counts in all."""
    people, person = numbered(pl.concat(trials.select("participant") for trials, _ in decoded.values()))
    layout = np.concatenate([[layouts.index(name)] * len(own) for name, (own, _) in decoded.items()])
    counts = np.zeros((len(people), len(layouts), size + 1, size), int)
    np.add.at(counts, (person, layout), np.concatenate([own for _, own in decoded.values()]))
    return people, counts.reshape(len(people), -1, size)


def _tidy(table: pl.DataFrame, layouts: Mapping[str, int]) -> pl.DataFrame:
    return table.with_columns(pl.col(pl.Float64).round(4)).drop(["layout"] if len(layouts) == 1 else [])


def _checksum(fit: FitResult) -> int:
    """Return the number by which a loaded fit is known as one of the layouts."""
    return zlib.crc32(np.column_stack([fit._tables.gaze, fit.steps["state"].fill_null(0)]).tobytes())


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
        reliability: Each `measure`'s split-half `reliability`, with the `minimum` and `maximum` of its
            `n_people`. This table and `transitions` name each row's `layout` if there are several.
        summary: The `finding`; `n_strategies`, which is 1 for a continuum too; and `differences_reliable`,
            which is None if that could not be tested.
    """

    key, title, headlines = "strategies", "Strategies", ("n_strategies",)
    stems: ClassVar = {
        "strategies": "people",
        "strategy_scores": "scores",
        "strategy_transitions": "transitions",
        "reliability": "reliability",
    }

    people: pl.DataFrame
    scores: pl.DataFrame
    reliability: pl.DataFrame
    summary: dict[str, Any]
    _groups: Population
    _line: Population
    _layouts: dict[str, int]
    """Their fits' checksums."""
    _fits: dict[str, FitResult]
    """After loading, only the one that it was saved with."""

    @cached_property
    def transitions(self) -> pl.DataFrame:
        """Each `strategy`'s `probability` of going from `state` to `to_state`. State 0 is a trial's start."""
        size, names = self._groups.rows.shape[2], np.array([*self._layouts])
        rows = self._groups.rows.reshape(-1, len(names), size + 1, size)
        number, layout, source, target = np.indices(rows.shape).reshape(4, -1)
        columns = {"layout": names[layout], "strategy": number + 1, "state": source, "to_state": target + 1}
        exists = np.maximum(source, target + 1) <= (rows[0, :, 0] > NEVER).sum(1)[layout]
        return _tidy(pl.DataFrame(columns | {"probability": rows.ravel()}).filter(exists), self._layouts)

    def place(self, data: Any) -> pl.DataFrame:
        """New people, in the columns of `people`. Prepare their data with `align(..., like=fit.data)`.

        With several layouts, give a mapping from the names of any of them to their data. A loaded result
        knows only the layout that it was saved with. For all, give the loaded fits to `find_strategies`.
        """
        fits, size = self._fits, self._groups.rows.shape[2]
        by_name = isinstance(data, Mapping) and len(self._layouts) > 1
        given = data if by_name or len(fits) > 1 else dict.fromkeys(fits, data)
        if not (isinstance(given, Mapping) and given and given.keys() <= fits.keys()):
            raise InputError(f"Give the new data as a mapping by layout, with any of {listed(fits, 10)}.")
        decoded = {
            key: _decoded(fits[key], tables_of(fits[key]._prepared(given[key])), size) for key in given
        }
        return _placed(*_stacked(decoded, [*self._layouts], size), self._groups, self._line)

    @property
    def layouts(self) -> list[str]:
        """The names of the fits that share these strategies."""
        return [str(name) for name in self._layouts]

    @property
    def verdict(self) -> str:
        summary, groups = self.summary, choice.name_groups(self.summary["n_best_groups"])
        by = "{:+z.2f} (standard error {:.2f})".format
        gains = {model: by(gain, error) for model, gain, error in self.scores.rows()}
        plane = f", a plane gains {gains[choice.PLANE]}" if choice.PLANE in gains else ""
        if summary["finding"] != choice.ONE:
            rival = "the better of those" if plane else "the line"
            gains[groups] = f"{by(summary['gain_of_groups'], summary['gain_of_groups_error'])} over {rival}"
        heading = {
            choice.ONE: "No evidence of strategies: these people look like one population.",
            choice.CONTINUUM: "People differ along a continuum, and distinct strategies were not shown.",
            choice.DISTINCT: f"People follow {summary['n_best_groups']} distinct strategies.",
        }[summary["finding"]]
        if summary["finding"] == choice.ONE and summary.get("differences_reliable"):
            heading = "People differ reliably, but neither distinct strategies nor a continuum was shown."
        said = (
            f"{heading} For a held-out person, the line that defines position gains {gains[choice.LINE]} in "
            f"log-likelihood over one population{plane}, and {groups} gain {gains[groups]}."
        )
        if summary["n_found"] > 1 and summary["gain_of_groups"] < 2 * summary["gain_of_groups_error"]:
            said += " That margin is under two standard errors, so a continuum is not ruled out."
        if summary["n_strategies"] > 1:
            sizes = in_words(map(str, self.people["strategy"].drop_nulls().sort().unique_counts()))
            if summary["n_strategies"] != summary["n_found"]:
                said += " As asked, they are split all the same."
            said += f" The strategies have {sizes} people."
        if len(self._layouts) > 1:
            carried = f"{summary['n_layouts_predicted'] or 'none'} of the {len(self._layouts)} layouts"
            said += f" What a person did in the other layouts helped to predict {carried}."
        if "differences_reliable" in summary:  # A run of format 3 did not test it.
            said += f" {reliability.in_words(summary)}"
        if left := summary["left_out"]:
            said += f" This leaves out {counted(len(left), 'participant')} without gaze: {listed(left)}."
        return said

    def __repr__(self) -> str:
        return wrap(self.verdict)

    def methods(self) -> str:
        shared = " Each had one strategy for all layouts." if len(self._layouts) > 1 else ""
        return (
            "We modelled each participant's transition counts as Dirichlet-multinomial, and compared one "
            "population, a continuum and mixtures of strategies by five-fold cross-validation over people."
        ) + shared

    def tables(self) -> dict[str, pl.DataFrame]:
        return {stem: table for stem, table in super().tables().items() if len(table)}

    def belongs_to(self, fit: FitResult) -> bool:
        return _checksum(fit) in self._layouts.values()

    def pack(self) -> dict[str, Any]:
        plain = {name: value for name, value in super().pack().items() if name != "_fits"}
        return plain | {"_groups": self._groups._asdict(), "_line": self._line._asdict()}

    @classmethod
    def unpack(cls, plain: dict[str, Any], fit: FitResult) -> Self:
        own, models = _checksum(fit), {name: Population(**plain[name]) for name in ("_groups", "_line")}
        plain = {"_layouts": {"": own}, "reliability": pl.DataFrame(), **plain, **models}  # As in format 3.
        return cls(**plain, _fits={name: fit for name, known in plain["_layouts"].items() if known == own})


def _viewers(tables: Tables) -> set[str]:
    return set(tables.trials["participant"].gather(tables.steps["sequence"].filter(tables.has_gaze)))


def are_linked(layouts: Sequence[Tables]) -> bool:
    """Return whether shared people join all the layouts, as they must for strategies to be matched."""
    each = list(map(_viewers, layouts))
    return bool(connected_components(np.array([[bool(a & b) for a in each] for b in each]))[0] == 1)


def check_strategies(layouts: Sequence[Tables], number: int | None) -> None:
    """Raise before the sampling whatever `find_strategies` would for these data."""
    people = len(set[str]().union(*map(_viewers, layouts)))
    if people < choice.FEWEST_PEOPLE:
        raise InputError(
            f"Strategies need the gaze of at least {choice.FEWEST_PEOPLE} participants, not {people}."
        )
    if labels := {tables.group_by for tables in layouts} - {None, "participant"}:
        raise InputError(f"Strategies are found without labels, and this fit is grouped by {labels.pop()!r}.")
    if not are_linked(layouts):
        raise InputError("Some of these layouts share no participant with the rest. Analyse them apart.")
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


def find_strategies(fit: FitResult | dict[Any, Any], num_strategies: int | None = None) -> Strategies:
    """Find out whether people move among the eye states in a few distinct ways, along a continuum, or alike.

    Each person's transitions vary around those of their strategy, so mere differences between people are no
    evidence of strategies. The verdict rests on people who are held out in five folds.

    Args:
        fit: From `fit_phases`, with gaze, and grouped by participant or not at all. Its 14 largest states
            count, and any others as one more. For stimuli with different layouts, give a dict from each
            layout's name to its own fit. A person then has one strategy throughout, and need not be in all.
        num_strategies: Split the people into so many, whatever the verdict.
    """
    fits: dict[str, Any] = {str(k): x for k, x in fit.items()} if isinstance(fit, dict) and fit else {"": fit}
    if wrong := [one for one in fits.values() if not isinstance(one, FitResult)]:
        raise InputError(f"find_strategies takes a Fit, or a dict of them, not {type(wrong[0]).__name__}.")
    check_strategies([one._tables for one in fits.values()], num_strategies)
    if not all(sizes := [one.summary["n_states"] for one in fits.values()]):
        raise InputError("Strategies are ways of moving among the states of the gaze, and this fit has none.")
    layouts, size = {name: _checksum(one) for name, one in fits.items()}, min(max(sizes), _MOST_STATES)
    if len(set(layouts.values())) < len(fits):
        raise InputError("Two of these layouts have the same fit, whose evidence would count twice.")
    decoded = {name: _decoded(one, one._tables, size) for name, one in fits.items()}
    (people, everyone), rng = _stacked(decoded, [*fits], size), np.random.default_rng(fits[min(fits)].seed)
    counts = everyone[has_gaze := everyone.sum((1, 2)) > 0]
    exists = np.arange(size) < np.repeat(sizes, size + 1)[:, None]
    with threadpool_limits(1):
        kind, best, continuum, scores, n_carried = choice.choose(rng, counts, exists)
        found = best if kind == choice.DISTINCT else 1
        groups = fit_groups(rng, counts, num_strategies or found, exists)
        groups, line = _in_order(counts, groups, fit_continuum(counts, 1, exists))
    repeats, of_reliability = reliability.assess(
        pl.concat(reliability.halves(k, *x) for k, x in decoded.items())
    )
    summary = {
        "finding": kind,
        "n_strategies": num_strategies or found,
        "n_found": found,
        "n_best_groups": best,
        "concentration": groups.concentration,
        "left_out": people["participant"].filter(~has_gaze).to_list(),
        "n_layouts_predicted": n_carried,
        **of_reliability,
    }
    rivals = {"continuum": (continuum, choice.ONE), "groups": (choice.name_groups(best), continuum)}
    for name, (more, less) in rivals.items():
        summary[f"gain_of_{name}"], summary[f"gain_of_{name}_error"] = choice.gain(scores[more], scores[less])
    rows = [(name, *choice.gain(own, scores[choice.ONE])) for name, own in scores.items()]
    table = pl.DataFrame(rows, ["model", "gain", "standard_error"], orient="row")
    placed = _placed(people, everyone, groups, line)
    return Strategies(placed, table, _tidy(repeats, layouts), summary, groups, line, layouts, fits)
