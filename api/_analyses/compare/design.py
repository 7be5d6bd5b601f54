"""What is compared: a formula's terms on the trials, and how each stands to the people and the stimuli."""

import itertools
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Bool

from gazezoo._analyses.compare.jackknife import Factor, Regression, Table
from gazezoo._people.measures import numbered
from gazezoo.features._covariates import as_numbers, column_names, covariates
from gazezoo.features._groups import group_trials
from gazezoo.features._read.account import listed, no_such_column
from gazezoo.models import InputError

_MOST_GROUPS, _MOST_COLUMNS = 12, 100
FEWEST_STIMULI = 6
"""With fewer, they are not taken for a sample."""


class Term(NamedTuple):
    """A main effect or an interaction."""

    variables: tuple[str, ...]
    people: Factor
    stimuli: Factor
    is_confounded: bool
    """Whether it cannot be told from the stimuli."""

    @property
    def name(self) -> str:
        return ":".join(self.variables)


@dataclass(frozen=True)
class Design:
    used: Bool[np.ndarray, " all_trials"]
    values: pl.DataFrame
    """Each used trial's value of each variable: text for groups, and floats for numbers."""
    levels: dict[str, list[str]]
    """Each variable's groups. A number has none."""
    x: Table
    """The centred codes of the terms, and then the covariates."""
    picks: dict[tuple[str, ...], Table]
    """The contrasts that pick out each term's coefficients, by its variables. The intercept has none."""
    terms: list[Term]
    numeric_covariates: list[str]


def codes_of(levels: list[str]) -> Table:
    """Return each group's row of the design. They sum to 0, so a main effect averages the others."""
    return np.eye(len(levels))[:, :-1] - 1 / len(levels)


def _terms(formula: str, columns: list[str]) -> list[tuple[str, ...]]:
    """Return the terms, the simplest first. An interaction always brings its parts."""
    if not isinstance(formula, str):
        raise InputError(f'Give what to compare as text, such as "group*task", not {formula!r}.')
    if formula in columns:
        return [(formula,)]
    parts = [[name.strip() for name in re.split("[*:]", part)] for part in formula.split("+")]
    names = list(dict.fromkeys(itertools.chain(*parts)))
    for name in (name for name in names if name not in columns):
        raise no_such_column(
            "--compare", name, "--labels, nor one in the data that holds for a trial", columns
        )
    if max(map(len, parts)) > 4:
        raise InputError(f"An interaction may have up to 4 columns, and {formula!r} has more.")
    ordered = [sorted(set(part), key=names.index) for part in parts]
    return list(
        dict.fromkeys(x for size in range(1, 5) for y in ordered for x in itertools.combinations(y, size))
    )


def _is_measurement(table: pl.DataFrame, values: pl.Series) -> bool:
    """Codes are groups, unless they are too many for that, or most belong to one person or stimulus alone."""

    def pairs_with(owner: str) -> pl.DataFrame:
        return pl.DataFrame({"of": table[owner], "value": values}).drop_nulls().unique()

    pairs = pairs_with("participant")
    if "stimulus" in table and (shown := pairs_with("stimulus"))["of"].is_unique().all():
        pairs = shown if len(shown) >= FEWEST_STIMULI else pairs
    sizes = pairs["value"].unique_counts()
    return len(sizes) > _MOST_GROUPS or (len(sizes) > 2 and (sizes < 2).sum() > len(sizes) / 2)


def _of_those_who_vary(people: pl.Series, values: pl.Series) -> pl.Series:
    """Return the values. If some people have several, those who have only one are blanked."""
    given = pl.DataFrame({"participant": people, "value": values})
    varies = pl.col("value").drop_nulls().n_unique().over("participant") > 1
    some, everyone = (x["participant"].unique().sort() for x in (given.filter(varies), given.drop_nulls()))
    if 0 < len(some) < max(2, len(everyone) / 2):
        raise InputError(
            f"Only participant {listed(some)} of {len(everyone)} has more than one {values.name!r}. To "
            "compare between people, give each one value, spelled alike. To compare within people, leave the "
            "others' blank."
        )
    return given.select(pl.when(varies).then("value").alias(values.name)).to_series() if len(some) else values


def _groups(people: pl.Series, values: pl.Series) -> list[str]:
    column, units = values.name, pl.DataFrame({"of": people, "value": values}).unique()
    if values.dtype.is_float():
        if values.n_unique() < 2:
            raise InputError(f"Comparing by {column!r} needs participants with different values of it.")
        return []
    in_order = pl.col("value").cast(pl.Float64, strict=False), "value"
    sizes = dict(units["value"].value_counts().sort(in_order).iter_rows())
    if len(sizes) > _MOST_GROUPS:
        raise InputError(
            f"{column!r} has {len(sizes)} values, and at most {_MOST_GROUPS} groups can be compared in pairs."
        )
    if len(sizes) < 2 or min(sizes.values()) < 2:
        found = listed((f"{size} of {name!r}" for name, size in sizes.items()), _MOST_GROUPS) or "none"
        raise InputError(
            f"Comparing by {column!r} needs two groups or more, each with at least two participants who are "
            f"not held out. There are {found}. Identifiers are text, so 007 is not 7."
            + (" If the column is a scale, give --as-number." if len(sizes) > 2 else "")
        )
    return list(sizes)


def _values(trials: pl.DataFrame, text: pl.Series, as_number: bool | None) -> pl.Series:
    is_number = (
        (text.name != "stimulus" and _is_measurement(trials, text)) if as_number is None else as_number
    )
    numbers = as_numbers(text) if is_number else None
    return _of_those_who_vary(trials["participant"], text if numbers is None else numbers)


def _standardised(table: np.ndarray) -> Table:
    return np.asarray((table - table.mean(0)) / np.where(np.ptp(table, 0) > 0, table.std(0), 1))


def _coded(values: pl.DataFrame, levels: dict[str, list[str]], term: tuple[str, ...]) -> Table:
    """Return a term's columns: every product of one code of each of its variables."""
    found = np.ones((len(values), 1))
    for name in term:
        if own := levels[name]:
            codes = codes_of(own)[values[name].cast(pl.Enum(own)).to_physical().to_numpy()]
        else:
            codes = _standardised(values[name].to_numpy()[:, None])
        found = (found[:, :, None] * codes[:, None]).reshape(len(values), -1)
    return found


def plan(
    trials: pl.DataFrame, tables: list[pl.DataFrame], formula: str, adjust: Any, as_number: bool | None
) -> Design:
    """Return the design of a fit's `trials`, which have `held_out`. Whatever cannot be compared is refused.

    Each column is taken from the first of the `tables` that has it.
    """
    sources = {name: table for table in tables[::-1] for name in table.columns}
    terms, adjust = _terms(formula, list(sources)), column_names(adjust)
    names = [name for name, *others in terms if not others]
    for name in (name for name in names if name in adjust):
        raise InputError(f"{name!r} is what is compared, so it cannot be adjusted for.")
    texts = [group_trials(trials, x, None, tables).alias(x).set(trials["held_out"], None) for x in names]
    values = pl.DataFrame([_values(trials, text, as_number) for text in texts])
    if as_number and pl.Float64 not in values.dtypes:
        raise InputError(f"{names[0]!r} cannot be a number: it has {listed(texts[0].drop_nulls().unique())}.")
    used = np.all([column.is_not_null().to_numpy() for column in values], 0)
    values, rows = values.filter(used), trials.select("participant", "trial", "stimulus").filter(used)
    levels = {column.name: _groups(rows["participant"], column) for column in values}

    others = [name for name in adjust if name != "stimulus"]
    codes = [k for k, x in sources.items() if k in others and not _is_measurement(x, x[k])]
    known = covariates(rows, others, tables, [*codes, "participant"])
    sizes = [_coded(values[:1], levels, term).shape[1] for term in ((), *terms)]
    if (width := sum(sizes) + known.width) > _MOST_COLUMNS:
        raise InputError(f"This design has {width:,} coefficients, and the limit is {_MOST_COLUMNS}.")
    blocks = [_coded(values, levels, term) for term in ((), *terms)]
    x = np.hstack(blocks + ([_standardised(known.to_numpy())] if others else []))
    picks = dict(zip(((), *terms), np.split(np.eye(width), np.cumsum(sizes)), strict=False))
    design = Design(used, values, levels, x, picks, [], [name for name in others if name in known])
    design.terms.extend(_placed(design, term, rows, adjust) for term in terms)
    return design


def _placed(design: Design, variables: tuple[str, ...], rows: pl.DataFrame, adjust: list[str]) -> Term:
    """Return a term, with the means taken out of whichever factors it varies within."""
    person, stimulus = (numbered(rows.select(name))[1] for name in ("participant", "stimulus"))
    if (stimulus < 0).all() or "stimulus" in design.levels:
        stimulus = np.zeros_like(stimulus)
    stimulus = np.where(stimulus < 0, stimulus.max() + (stimulus < 0).cumsum(), stimulus)
    is_sample, name = int(stimulus.max()) + 1 >= FEWEST_STIMULI, repr(":".join(variables))

    def fit(people: bool, stimuli: bool) -> Regression:
        factors = Factor(person, True, people), Factor(stimulus, is_sample, stimuli)
        return Regression(design.x, design.x[:, :1], np.ones(len(person)), factors)

    def cost(people: bool, stimuli: bool) -> float:
        return fit(people, stimuli).inflation(design.picks[variables])

    def belonging_to(level: np.ndarray) -> list[pl.DataFrame]:
        pairs = (pl.DataFrame({"of": level, "value": design.values[one]}).unique() for one in variables)
        return [own for own in pairs if len(own) == level.max() + 1]

    within = len(belonging_to(person)) < len(variables)
    if cost(False, False) == np.inf:
        raise InputError(
            f"{name} follows from the other terms or covariates, or some combination of groups has no "
            "trials. So nothing is left to compare."
        )
    if (plain := cost(within, False)) == np.inf:
        raise InputError(
            f"Some values of {name} vary within people, and others only between them. Put the condition and "
            "the group into columns of their own, as in group*condition."
        )
    if fit(within, False).freedom < 2 - within:
        raise InputError(f"There are too few participants to test {name} in this design.")
    # Where few stimuli are shared between the conditions, taking their means out would waste the others.
    absorbs = cost(within, True) < (2 * plain if is_sample and "stimulus" not in adjust else np.inf)
    # A group that has only one stimulus says nothing of others.
    sizes = [x["value"].unique_counts() for x in belonging_to(stimulus) if x["value"].dtype == pl.String]
    is_confounded = any(1 in x for x in sizes) if is_sample else not absorbs or bool(belonging_to(stimulus))
    return Term(variables, Factor(person, True, within), Factor(stimulus, is_sample, absorbs), is_confounded)
