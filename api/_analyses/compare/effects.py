"""Each term's test on each measure, the sizes of its effects, and their wording."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
import scipy

from gazezoo._analyses.compare.design import Design, Term, codes_of
from gazezoo._analyses.compare.jackknife import Regression, Table
from gazezoo._people.measures import Column, Measured
from gazezoo._people.names import Measure

_NUMBERS = "group_mean other_mean effect low high t df d p term_f term_df term_df_error term_p"
EFFECTS: dict[str, Any] = dict.fromkeys(("term", "family", *Measure._fields, "group", "other", "of"), str)
EFFECTS |= dict.fromkeys(("state", "to_state", "phase", "topic", "n_people"), int)
EFFECTS |= dict.fromkeys(_NUMBERS.split(), float)
_SHOWN, _AT_ONCE = 8, 64
_SLOPE = (None, np.ones(1)), (None, np.zeros(1))


def groups_first(variables: Any, levels: dict[str, list[str]]) -> list[str]:
    """Return a term's variables, of which the first gives the two sides of an effect, if any has groups."""
    return sorted(variables, key=lambda name: not levels[name])


def _picked(design: Design, vectors: dict[str, Any]) -> Table:
    """Return the contrast of a term's coefficients that crosses these contrasts of its variables."""
    return np.asarray(reduce(np.kron, vectors.values(), np.ones((1, 1))) @ design.picks[tuple(vectors)])


def _contrasts(design: Design, term: Term) -> Iterator[tuple[list[Any], Table, Table, Table]]:
    """Yield each effect's `group`, `other` and `of`, and then contrasts of the coefficients.

    Those are the effect, each side's departure from the middle, and that middle. A slope has no sides.
    """
    levels = {name: design.levels[name] for name in term.variables}
    first, *rest = groups_first(levels, levels)
    each = (
        itertools.combinations(zip(x, codes_of(x), strict=True), 2) if x else [_SLOPE]
        for x in levels.values()
    )
    for choice in itertools.product(*each):
        pairs = dict(zip(levels, choice, strict=True))
        gaps = {name: a[1] - b[1] for name, (a, b) in pairs.items()}
        of = [f"{pairs[x][0][0]} - {pairs[x][1][0]}" if levels[x] else f"+1 in {x}" for x in rest]
        sides = np.vstack([_picked(design, gaps | {first: code}) for _, code in pairs[first]])
        middle = _picked(design, {name: gap for name, gap in gaps.items() if name != first})
        names = [*(name for name, _ in pairs[first]), " by ".join(of) or None]
        yield names, _picked(design, gaps), sides if levels[first] else sides * np.nan, middle


def _rows(design: Design, term: Term, some: list[Measure], y: Table, weights: Column) -> Iterator[list[Any]]:
    """Yield a term's effects on some measures that have the same weights."""
    rows = weights > 0
    factors = [one._replace(level=one.level[rows]) for one in (term.people, term.stimuli)]
    plain, fit = (Regression(design.x[rows], y[rows], weights[rows], own) for own in ((), factors))
    if fit.inflation(picks := design.picks[term.variables]) == np.inf:
        return
    joint, num_people = fit.test(picks), len(np.unique(factors[0].level))
    # A number enters the design in standard deviations, and its slope is reported for +1.
    unit = np.prod([design.values[x].to_numpy().std() for x in term.variables if not design.levels[x]])
    for names, contrast, sides, middle in _contrasts(design, term):
        _, df, p, error = fit.test(contrast) if len(picks) > 1 else joint
        effect, reach = (contrast @ fit.coefficients)[0], error * scipy.stats.t.isf(0.025, df)
        if plain.inflation(middle) == np.inf:  # The measure exists in only some cells of the design.
            middle = np.average(design.x[rows], 0, weights[rows])[None] * (1 - picks.sum(0))
        means = middle @ plain.coefficients + sides @ fit.coefficients
        sizes = np.array([*means, effect, effect - reach, effect + reach]) / unit
        tests = (
            effect / error,
            df,
            effect / plain.spread,
            p,
            joint.f,
            np.full(len(p), len(picks)),
            *joint[1:3],
        )
        for one, numbers in zip(some, np.array([*sizes, *tests]).T.tolist(), strict=True):
            yield [term.name, one.family, *one, *names, num_people, *numbers]


def effect_table(design: Design, measured: Measured) -> pl.DataFrame:
    """Return the effects, the clearest first. One that too few trials give evidence of has no row.

    The level is shared equally among the terms, then among the families, and then among a family's measures.
    A pair of groups stands only if its term does, and shares that term's level with the other pairs.
    """
    person, alike, rows = np.full(len(design.used), -1), defaultdict(list), list[Any]()
    person[design.used] = design.terms[0].people.level
    for at, one in enumerate(measured.single):
        if (weights := measured.weights(one, person)[design.used]).any():
            alike[weights.tobytes(), at // _AT_ONCE].append(one)
    for (key, _), some in alike.items():
        y = np.column_stack([measured.single[one][design.used] for one in some])
        for term in (term for term in design.terms if not term.is_confounded):
            rows += _rows(design, term, some, y, np.frombuffer(key))
    table = pl.DataFrame(rows, EFFECTS, orient="row").fill_nan(None).drop_nulls(["p", "term_p"])
    share = pl.col("term").n_unique() * pl.col("family").n_unique().over("term")
    share *= pl.struct(Measure._fields).n_unique().over("term", "family")
    own = share * pl.max_horizontal("term_p", pl.col("p") * pl.len().over("term", *Measure._fields))
    table = table.with_columns(p_adjusted=own, term_p_adjusted=share * pl.col("term_p"))
    table = table.sort(pl.col("p_adjusted").log().round(6), maintain_order=True)
    return table.with_columns(pl.col("p_adjusted", "term_p_adjusted").clip(0, 1))


def name_measure(row: dict[str, Any]) -> str:
    name = Measure.of(row).name
    return name[0].upper() + name[1:]


def _shown(row: dict[str, Any]) -> dict[str, str]:
    """Return an effect's numbers as text. A slope may be far smaller than its measure."""
    one, is_slope = Measure.of(row), row["group"] is None or "+1 in " in (row["of"] or "")
    signs = dict.fromkeys(("group_mean", "other_mean"), "+" if row["of"] else "")
    signs = (signs if row["group"] else {}) | dict.fromkeys(("effect", "low", "high"), "+")
    shown = {k: f"{row[k]:+.3g}" if is_slope else one.show(row[k], sign) for k, sign in signs.items()}
    test = "" if row["t"] is None else f"t({row['df']:.1f}) = {row['t']:.2f}, d = {row['d']:.2f}"
    return shown | {"interval": f"{shown['low']} to {shown['high']}", "test": test}


def effect_in_words(row: dict[str, Any]) -> str:
    shown, subject = _shown(row), f"the {Measure.of(row).name}"
    numbers = ", ".join(filter(None, (shown["effect"], f"95% interval {shown['interval']}", shown["test"])))
    if row["group"] is None:
        return f"{subject} {'rises' if row['effect'] > 0 else 'falls'} with {row['term']} (slope {numbers})"
    means = [f"{shown[side + '_mean']} for {row[side]!r}" for side in ("group", "other")]
    subject = f"the effect of {row['of']!r} on {subject}" if row["of"] else subject
    return f"{subject} is {means[0]} and {means[1]} (difference {numbers})"


def effect_rows(effects: pl.DataFrame, terms: list[str]) -> list[list[str]]:
    """Return each term's clearest effects as text, under a row of headings. Idle columns are left out."""
    rows = [["Term", "Measure", "Means", "Effect", "95% interval", "Test", "Adjusted p"]]
    clearest = effects.filter(pl.int_range(pl.len()).over("term") < _SHOWN / len(terms))
    for row in clearest.sort(pl.col("term").cast(pl.Enum(terms)), maintain_order=True).to_dicts():
        shown = _shown(row)
        means = ", ".join(f"{row[x]}: {shown[x + '_mean']}" for x in ("group", "other") if row[x] is not None)
        term = (row["term"] + (f" ({row['of']})" if row["of"] else "")) * (len(terms) > 1)
        numbers = shown["effect"], shown["interval"], shown["test"], f"{row['p_adjusted']:.2g}"
        rows.append([term, name_measure(row), means or "(a slope, for +1)", *numbers])
    return [list(row) for row in zip(*(x for x in zip(*rows, strict=True) if any(x[1:])), strict=True)]
