"""How sure a score is, when trials come in units (stimuli or participants) that succeed or fail together.

All measures take the fitted classifiers as given, and so ignore that folds share training trials.
"""

import numpy as np
from jaxtyping import Float, Int
from scipy import stats

LEVEL = 0.05
_MOST_EXACT_UNITS = 13
_FLIPS = 9999


def interval(correct: Float[np.ndarray, " trials"], units: Int[np.ndarray, " trials"]) -> tuple[float, float]:
    """A 95% Clopper-Pearson interval, for as many independent trials as would give the same variance.

    The variance is that between units. Where they all score alike it says nothing, and each unit counts
    as one trial.
    """
    accuracy, size, count = float(correct.mean().clip(0, 1)), len(correct), len(np.unique(units))
    variance = _variance(correct, units)
    effective = float(count)
    if variance > 1e-15:
        # The variance is itself an estimate from few units.
        doubt = (stats.t.ppf(LEVEL / 2, size - 1) / stats.t.ppf(LEVEL / 2, count - 1)) ** 2
        effective = min(accuracy * (1 - accuracy) / variance, size) * doubt
    return clopper_pearson(accuracy, effective)


def clopper_pearson(share: float, size: float) -> tuple[float, float]:
    """Return the exact 95% interval of a binomial share, for a `size` that need not be whole."""
    right, wrong = size * share, size * (1 - share)
    low = stats.beta.ppf(LEVEL / 2, right, wrong + 1) if right > 0 else 0
    high = stats.beta.isf(LEVEL / 2, right + 1, wrong) if wrong > 0 else 1
    return float(low), float(high)


def _variance(terms: Float[np.ndarray, " trials"], units: Int[np.ndarray, " trials"]) -> float:
    count = len(np.unique(units))
    return float(
        count / (count - 1) * (np.bincount(units, terms - terms.mean()) ** 2).sum() / len(terms) ** 2
    )


def p_better(gain: Float[np.ndarray, " trials"], units: Int[np.ndarray, " trials"], seed: int) -> float:
    """The chance of as large a total gain, if each unit's gain were as likely to have been a loss."""
    gains = np.bincount(units, gain)
    gains = gains[np.abs(gains) > 1e-9]
    if len(gains) <= _MOST_EXACT_UNITS:
        flipped = np.arange(2 ** len(gains))[:, None] >> np.arange(len(gains)) & 1
        return float((flipped @ gains <= 1e-9).mean())
    rng = np.random.default_rng(seed)
    as_large = sum(gains[rng.random(len(gains)) < 0.5].sum() <= 1e-9 for _ in range(_FLIPS))
    return float((1 + as_large) / (1 + _FLIPS))
