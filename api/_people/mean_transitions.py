"""The posterior of the mean transition matrix in the population that some people come from."""

import numpy as np
from jaxtyping import Float, Real

from gazezoo._fit.tables import ratio

_FEWEST_PEOPLE = 2


def draw_mean_transitions(
    rng: np.random.Generator, size: int, counts: Real[np.ndarray, "people rows states"]
) -> Float[np.ndarray, "size rows states"]:
    """Return draws of each transition's probability, with NaN in a row that fewer than two people used.

    A probability is a ratio of two means over people. Linearised, it has the Student
    t posterior of a normal mean under the prior 1 / variance. People who all lack a rare event do not prove
    it impossible, so no probability is surer than a binomial one.
    """
    left = counts.sum(2, keepdims=True)
    people = (left > 0).sum(0)
    freedom, centre = np.maximum(people - 1, 1), ratio(counts.sum(0), left.sum(0))
    variance = ratio(((counts - centre * left) ** 2).sum(0) * people / freedom, left.sum(0) ** 2)
    trials = counts.sum((0, 2))[:, None] + 1
    chance = (counts.sum(0) + 0.5) / trials
    spread = np.sqrt(np.maximum(variance, chance * (1 - chance) / trials))
    draws = centre + spread * rng.standard_t(freedom, (size, *centre.shape))
    return np.asarray(np.where(people >= _FEWEST_PEOPLE, draws.clip(0, 1), np.nan))
