"""Least squares on trials, with errors that allow for people and stimuli: a two-way cluster jackknife.

Each person and each stimulus is left out in turn, by a downdate of X'X and X'y, so the cost is linear in the
trials. Every change is scaled so that their squares add to an unbiased variance if trials are independent.
With people alone, that gives Welch's error for two groups and the paired one for two conditions. No library
that we depend on has clustered errors, and statsmodels has no two-way jackknife.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse.linalg import splu

Table = Float[np.ndarray, "_rows _columns"]
Levels = Int[np.ndarray, " trials"]
_TINY = 1e-9


class Factor(NamedTuple):
    """People or stimuli."""

    level: Levels
    is_random: bool
    is_absorbed: bool
    """Whether each level's mean is taken out."""


class Test(NamedTuple):
    """Of each measure. NaN where there is none."""

    f: Float[np.ndarray, " measures"]
    df: Float[np.ndarray, " measures"]
    p: Float[np.ndarray, " measures"]
    error: Float[np.ndarray, " measures"]
    """The standard error, if one contrast was tested."""


def _members(level: Levels) -> sparse.csr_array:
    names, place = np.unique(level, return_inverse=True)
    return sparse.csr_array((np.ones(len(level)), (place, np.arange(len(level)))), (len(names), len(level)))


def _products(members: sparse.csr_array, a: Table, b: Table) -> Float[np.ndarray, "levels a b"]:
    return np.stack([members @ (column[:, None] * b) for column in a.T], 1)


class Regression:
    """The weighted fit of several measures `y` to one design `x`, whose columns should have a size near 1.

    Attributes:
        coefficients: Only those of their contrasts have a meaning that `inflation` finds finite.
        spread: The standard deviation of each measure's residuals.
    """

    def __init__(
        self, x: Table, y: Table, weights: Float[np.ndarray, " trials"], factors: Sequence[Factor] = ()
    ):
        self._root, self._factors = np.sqrt(weights / weights.mean())[:, None], factors
        both, means = self._root * np.hstack([x, y]), [_members(f.level) for f in factors if f.is_absorbed]
        if means:  # With the larger factor first, the elimination fills in only the smaller one's block.
            dummies = sparse.vstack(sorted(means, key=lambda one: -one.shape[0])) * self._root.T
            gram = dummies @ dummies.T
            solver = splu((gram + sparse.diags_array(1e-11 * gram.diagonal())).tocsc(), "NATURAL", 0)
            both -= dummies.T @ solver.solve(dummies @ both)
        basis, sizes, axes = np.linalg.svd(both[:, : x.shape[1]], full_matrices=False)
        kept, values = sizes > 1e-6 * np.sqrt(len(x)), both[:, x.shape[1] :]
        self._basis, self._axes, self._sizes = basis[:, kept], axes[kept], sizes[kept]
        self._left = values - self._basis @ (fitted := self._basis.T @ values)
        self.freedom = len(x) - kept.sum() - sum(one.shape[0] for one in means) + (len(means) > 1)
        self.coefficients = self._axes.T @ (fitted / self._sizes[:, None])
        spread = np.sqrt((self._left**2).sum(0) / max(self.freedom, 1))
        self.spread = np.where(spread > 1e-7 * np.abs(y).max(0), spread, np.nan)
        self._omissions: list[tuple[np.ndarray, ...]] = []

    def inflation(self, contrasts: Table) -> float:
        """Return their total variance if a trial's is 1. It is infinite if they are confounded."""
        along = contrasts @ self._axes.T
        is_possible = np.allclose(along @ self._axes, contrasts, atol=1e-6 * np.abs(contrasts).max())
        return float(((along / self._sizes) ** 2).sum()) if is_possible else np.inf

    def _leave_out(self) -> None:
        """Note for each person or stimulus its X'X, the inverse without it, and the change of the fit."""
        size, both = self._basis.shape[1], np.hstack([self._basis, self._left])
        people, stimuli = (one.level for one in self._factors)
        self._cells = cells = _members(people * (stimuli.max() + 1) + stimuli)
        first, weight = cells.indices[cells.indptr[:-1]], self._root[:, 0] ** 2
        sums = cells @ (self._root * both)
        for one, other in zip(self._factors, self._factors[::-1], strict=True):
            if not one.is_random:
                continue
            lost = own = _products(_members(one.level), self._basis, both)
            if other.is_absorbed:  # Leaving a person out also moves the means of their stimuli.
                rest = np.bincount(other.level, weight)[other.level[first]] - cells @ weight
                moved = sums[:, :size] / np.where(rest > _TINY, rest, np.inf)[:, None]
                lost = own + _products(_members(one.level[first]), moved, sums)
            inverse = np.linalg.inv((1 + _TINY) * np.eye(size) - lost[..., :size])
            self._omissions.append((own[..., :size], inverse, inverse @ lost[..., size:]))

    def test(self, contrasts: Table) -> Test:
        """Return the joint test that these contrasts of the coefficients are 0.

        The variance is the largest of four: across people, across stimuli, their sum less that across cells,
        and that of independent trials. The last guards a rare event, which may not vary in a small group. The
        degrees of freedom are Satterthwaite's, and several contrasts get Hotelling's correction.
        """
        if not self._omissions:
            self._leave_out()
        size, along = len(contrasts), contrasts @ self._axes.T / self._sizes
        root = np.linalg.cholesky(along @ along.T)
        along, effect = np.linalg.solve(root, along), np.linalg.solve(root, contrasts @ self.coefficients)
        parts, freedom = [], []
        for own, inverse, change in self._omissions:
            share = along @ own @ along.T
            held = np.trace(share, axis1=1, axis2=2).clip(min=1e-30)
            growth = np.maximum(np.trace(along @ inverse @ along.T, axis1=1, axis2=2) - size, held) / held
            parts.append(np.einsum("gam,gbm->mab", (moved := along @ change) / growth[:, None, None], moved))
            freedom.append(size * (size + 1) / (growth @ ((share**2).sum((1, 2)) + held**2)))
        variances = [*parts, np.nan_to_num(self.spread, nan=1)[:, None, None] ** 2 * np.eye(size)]
        if len(parts) > 1:
            cells = _products(self._cells, self._basis @ along.T, self._left)
            shared = np.einsum("gam,gbm->mab", cells, cells) * len(self._left) / max(self.freedom, 1)
            variances.append(sum(parts) - shared)
        sizes, axes = np.linalg.eigh(np.array(variances))
        sizes = sizes.clip(min=_TINY * sizes.max((0, 2), keepdims=True))
        wald, totals = (np.einsum("vmab,am->vmb", axes, effect) ** 2 / sizes).sum(2).min(0), sizes.sum(2)
        df = totals.max(0) ** 2 / (totals[: len(parts)].T ** 2 / freedom).sum(1)
        # A term that lies between people, or between stimuli, has no more than they have.
        between = [x for x, one in zip(freedom, self._factors, strict=False) if not one.is_absorbed]
        whole = df.clip(min(freedom), min(between, default=max(freedom)))
        can_tell = np.isfinite(self.spread) & (min(*freedom, self.freedom) > size - 0.9)
        df = np.where(can_tell, whole - size + 1, np.nan)
        f = wald * df / (whole * size)
        return Test(f, df, scipy.stats.f.sf(f, size, df), np.sqrt(totals.max(0)) * root[0, 0])
