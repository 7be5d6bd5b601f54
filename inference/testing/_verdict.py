"""What a test of a kernel found."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from gazezoo.models.toolkit.checks import require_choice

LIMIT = 4.5
"""A correct kernel exceeds it on one of 40 statistics about once in 4,000 tests."""
_LEAST_MOVEMENT, _MOST_OVERFLOW, _MOST_SHOWN = 0.05, 1e-3, 20


def difference(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """One within rounding is none. Rounding about 0 takes few values, unlike a statistic in small units."""
    is_continuous = 2 * len(np.unique(old)) > len(old)
    scale = np.fmin(1, np.median(np.abs(old))) if is_continuous else 1
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(np.isclose(new, old, 1e-5, 1e-5 * scale), 0, new - old))


def paired_score(differences: np.ndarray) -> float:
    """The mean of independent differences, over its standard error."""
    with np.errstate(all="ignore"):
        return float(differences.mean() / differences.std() * len(differences) ** 0.5)


def resolution(values: Mapping[str, np.ndarray], changes: Mapping[str, np.ndarray]) -> float | None:
    """Return the drift that would reach the limit, in standard deviations, for the median statistic."""
    with np.errstate(all="ignore"):
        each = np.array([x.std() / values[k].std() / len(x) ** 0.5 for k, x in changes.items() if x.any()])
    return LIMIT * float(np.median(finite)) if len(finite := each[np.isfinite(each)]) else None


@dataclass(frozen=True, repr=False)
class Verdict:
    """The result of a test. Print it, or call `check` in a test suite.

    Attributes:
        scores: A z-score for each statistic. They are standard normal if the kernel is right.
        moved: For each statistic, the share of the chains in which it changed.
        acceptance: For each Metropolis move, the share of its proposals that it accepted.
        overflow: The share of the steps that needed more room than the arrays had.
        failures: How many steps met a NaN.
        resolution: How small an error it could have seen: the drift of a typical statistic, in that
            statistic's standard deviations, which fails half the time. None for tests without pairs.
    """

    scores: dict[str, float]
    moved: dict[str, float]
    acceptance: dict[str, float]
    overflow: float
    failures: int
    resolution: float | None = field(default=None, kw_only=True)
    _may_be_rare: frozenset[str] = field(default=frozenset(), kw_only=True)
    """Moves that a kernel brings by default. Their rarity is no fault of the part that is being tested."""

    @property
    def worst(self) -> float:
        """The largest score in size. Above 4.5 (a little more with over 147 scores), a kernel fails."""
        return float(np.abs(list(self.scores.values())).max(initial=0))

    @property
    def problems(self) -> list[str]:
        """Evidence that the kernel is wrong, and reasons why the test could not have told."""
        # However many statistics there are, a right kernel fails at most once in 1,000 tests.
        limit = max(LIMIT, -NormalDist().inv_cdf(0.0005 / max(len(self.scores), 1)))
        wrong = sorted((-abs(z), name, z) for name, z in self.scores.items() if abs(z) >= limit)
        found = [
            f"{name!r} is off " + ("in every draw." if np.isinf(z) else f"by {z:+.1f} standard errors.")
            for _, name, z in wrong
        ]
        found += [f"{name!r} is NaN or infinite in some chains." for name, z in self.scores.items() if z != z]
        if self.failures:
            found.append(f"{self.failures} steps met a NaN.")
        if self.overflow >= _MOST_OVERFLOW:
            found.append(f"{self.overflow:.1%} of the steps overflowed. Raise the capacity.")
        if max(self.moved.values()) <= _LEAST_MOVEMENT:
            found.append("The statistics hardly moved. Add one that this kernel changes.")
        return found + self._rare(self.acceptance.keys() - self._may_be_rare)

    def _rare(self, names: Container[str]) -> list[str]:
        return [
            f"{name} accepted only {rate:.1%}, which shows little. Test at concentrations near 1."
            for name, rate in self.acceptance.items()
            if name in names and rate <= _LEAST_MOVEMENT
        ]

    @property
    def passed(self) -> bool:
        return not self.problems

    def check(self, *must_move: str) -> None:
        """Raise `AssertionError` unless it passed, and these statistics changed in over 5% of chains.

        The name of a move asks that over 5% of its proposals were accepted.
        """
        # The mean of probabilities that sum to 1 never moves, and that of their squares does.
        moved = {name: max(x, self.moved.get(f"{name} squared", 0)) for name, x in self.moved.items()}
        shares = self.acceptance | moved
        for name in must_move:
            require_choice("statistic", name, shares)
        still = [f"{name!r} hardly moved." for name in must_move if shares[name] <= _LEAST_MOVEMENT]
        if self.problems or still:
            raise AssertionError("\n  ".join([repr(self), *still]))

    def __repr__(self) -> str:
        rates = "".join(f", {name} accepts {rate:.0%}" for name, rate in self.acceptance.items())
        outcome = "Passed" if self.passed else "FAILED"
        head = f"{outcome}: the largest |z| of {len(self.scores)} is {self.worst:.1f}{rates}."
        if self.passed and self.resolution:
            head += f"\n  It could miss a drift of less than about {self.resolution:.2g} standard deviations."
        shown, rest = self.problems[:_MOST_SHOWN], self.problems[_MOST_SHOWN:]
        more = [f"And {len(rest)} more, in problems."] if rest else []
        return "\n  ".join([head, *shown, *more, *self._rare(self._may_be_rare)])
