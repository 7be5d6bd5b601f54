"""One permutation test over all the measures, and each effect's p-value within it.

Between people, the label is permuted after the covariates are taken out of it. Within people, the sign of
each person's contribution is flipped. The families of measures and the largest single effect are combined by
their smallest p-value, so no effect is significant unless the whole test is.

Flipping signs allows people effects of their own, but takes a person's difference to be symmetric, which it
is not where one condition has fewer trials. Permuting each person's trials has the opposite virtue and
fault. So a claim within people needs both.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import stats

from gazezoo._analyses.compare.design import Design, Table, basis

NUM_PERMUTATIONS = 9999
_AT_ONCE = 2**19


class Tested(NamedTuple):
    p: float
    p_by_family: dict[str, float]
    """Adjusted, like the effects'."""
    p_of_effects: Float[np.ndarray, "contrasts measures"]
    strength: Float[np.ndarray, "contrasts measures"]
    least_p: float
    """What the design allows."""

    def together_with(self, other: "Tested") -> "Tested":
        """Each p-value is the larger."""
        return Tested(
            max(self.p, other.p),
            {name: max(p, other.p_by_family[name]) for name, p in self.p_by_family.items()},
            np.maximum(self.p_of_effects, other.p_of_effects),
            np.minimum(self.strength, other.strength),
            max(self.least_p, other.least_p),
        )


def _residuals(design: Design, table: Table) -> Table:
    """0 where a unit lacks the measure, and throughout for one that does not vary."""
    found, known = np.zeros(table.shape), np.isfinite(table)
    patterns, which = np.unique(known, axis=1, return_inverse=True)
    for number, rows in enumerate(patterns.T):
        if rows.any():
            found[np.ix_(rows, which == number)] = design.residuals(table[:, which == number], rows)
    return np.asarray(found * (np.abs(found).max(0, initial=0) > 1e-9))


def _by_person(person: Int[np.ndarray, " units"], weights: Table, table: Table) -> np.ndarray:
    cuts = np.flatnonzero(np.diff(person)) + 1
    return np.array([w.T @ y for w, y in zip(np.split(weights, cuts), np.split(table, cuts), strict=True)])


def _t(weights: Float[np.ndarray, "runs contrasts units"], values: Table, known: Table) -> np.ndarray:
    """Of each column on each contrast, with the larger of the classical and the sandwich variance.

    The first alone is wrong where groups differ in spread, and the second alone erratic in small groups.
    """
    total, squares = np.tensordot(weights, values, 1), weights**2
    size = np.tensordot(squares, known, 1) + 1e-30
    slope = total / size
    classical = (size * (values**2).sum(0) - total**2) / known.sum(0).clip(min=1)
    terms = (squares, values**2), (squares * weights, values), (squares**2, known)
    plain, mixed, fitted = (np.tensordot(left, right, 1) for left, right in terms)
    sandwich = plain - 2 * slope * mixed + slope**2 * fitted
    return np.asarray(total / np.sqrt(np.maximum(classical, sandwich).clip(min=1e-30)))


def _scores(
    design: Design, rng: np.random.Generator, together: Table, single: Table, count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For batches of runs, the first unpermuted: each column's explained squares, and the effects' t."""
    known = np.isfinite(single) * 1.0
    together, single = _residuals(design, together), _residuals(design, single)
    regressors = design.residuals(design.regressors)
    regressors /= np.linalg.norm(regressors)
    span = basis(regressors)
    contrasts = (np.array(list(design.contrasts.values())) @ np.linalg.pinv(regressors, 1e-7)).T
    width = span.shape[1] * together.shape[1] + contrasts.shape[1] * (single.shape[1] + len(span))
    sizes = np.diff([*range(0, count + 1, max(1, _AT_ONCE // width)), count + 1])
    if design.by_trial is not None:
        wholes, parts = (_by_person(design.person, *both) for both in ((span, together), (contrasts, single)))
        for batch, size in enumerate(sizes):
            signs = rng.choice([-1.0, 1.0], (size, len(parts)))
            signs[0] = signs[0] if batch else 1
            errors = np.sqrt((parts**2).sum(0)) + 1e-12
            yield (np.tensordot(signs, wholes, 1) ** 2).sum(1), np.tensordot(signs, parts, 1) / errors
        return
    nuisance, everyone, strata = design.nuisance(), np.arange(len(span)), design.person * design.within
    for batch, size in enumerate(sizes):
        order = np.argsort(strata + rng.random((size, len(span))), 1)
        order[0] = order[0] if batch else everyone
        own, each = (x[order] - nuisance @ (nuisance.T @ x[order]) for x in (span, contrasts))
        yield (np.tensordot(np.linalg.qr(own).Q.mT, together, 1) ** 2).sum(1), _t(each.mT, single, known)


def permutation_test(
    design: Design, families: dict[str, Table], single: Table, seed: int, count: int = NUM_PERMUTATIONS
) -> Tested:
    together = np.hstack(list(families.values()))
    member = np.repeat(np.eye(len(families)), [x.shape[1] for x in families.values()], 0)
    rows, strength = [], None
    for squares, t in _scores(design, np.random.default_rng(seed), together, single, count):
        strength = np.abs(t[0]) if strength is None else strength
        rows.append(np.column_stack([squares @ member, np.abs(t).max((1, 2))]))
    assert strength is not None
    statistics = np.concatenate(rows).round(9)
    alone = stats.rankdata(-statistics, "max", axis=0)
    smallest = np.sort(alone.min(1))

    def adjusted(rank: np.ndarray) -> np.ndarray:
        return np.asarray(np.searchsorted(smallest, rank, "right") / len(smallest))

    as_large = len(statistics) - np.searchsorted(np.sort(statistics[:, -1]), strength.round(9))
    return Tested(
        float(adjusted(alone[0].min())),
        dict(zip(families, adjusted(alone[0, :-1]).tolist(), strict=True)),
        adjusted(as_large),
        strength,
        float(adjusted(smallest[0])),
    )
