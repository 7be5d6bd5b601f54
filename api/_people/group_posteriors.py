"""Posterior draws of how each group moves among the eye states.

Both ways give, for each stored draw of the labels, many draws of each group's measures.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real
from scipy.special import digamma, entr

_FEWEST_PEOPLE = 2


class Measures(NamedTuple):
    """NaN where a group gives no evidence."""

    stay: Float[np.ndarray, "*batch"]
    """The share of transitions that lead to the same state."""
    entropy: Float[np.ndarray, "*batch"]
    """Of the next state given this one, in bits."""
    share: Float[np.ndarray, "*matched states"]
    transition: Float[np.ndarray, "*matched states states"]


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))


def _n_log_n(n: np.ndarray) -> np.ndarray:
    """Grassberger's estimate, without which a person with few fixations would seem more predictable."""
    every = np.arange(1, n.max(initial=0) + 1)
    terms = every * (digamma(every) + (-1.0) ** every * (digamma((every + 1) / 2) - digamma(every / 2)) / 2)
    return np.asarray(np.append([0], terms)[n.astype(int)])


def entropy_in_bits(moves: Real[np.ndarray, "people rows states"]) -> Float[np.ndarray, " people"]:
    """Of the column given the row, from whole counts."""
    nats = _n_log_n(moves.sum(2)).sum(1) - _n_log_n(moves).sum((1, 2))
    return ratio(nats / np.log(2), moves.sum((1, 2)))


def _mean_of_people(
    rng: np.random.Generator,
    size: int,
    top: Float[np.ndarray, "people *cells"],
    bottom: Float[np.ndarray, "people *cells"],
    least_variance: Float[np.ndarray, "*cells"] | float = 0,
) -> Float[np.ndarray, "size *cells"]:
    """Draws of mean(top) / mean(bottom) in the population.

    For a plain mean of normal values this is the Student t posterior under the prior 1 / variance.
    A ratio is linearised. Only people with a `bottom` above 0 count.
    """
    people = (bottom > 0).sum(0)
    freedom, centre = np.maximum(people - 1, 1), ratio(top.sum(0), bottom.sum(0))
    variance = ratio(((top - centre * bottom) ** 2).sum(0) * people / freedom, bottom.sum(0) ** 2)
    spread = np.sqrt(np.maximum(variance, least_variance))
    draws = centre + spread * rng.standard_t(freedom, (size, *centre.shape))
    return np.where(people >= _FEWEST_PEOPLE, draws, np.nan)


def _binomial_variance(hits: np.ndarray, trials: np.ndarray) -> np.ndarray:
    chance = (hits + 0.5) / (trials + 1)
    return np.asarray(chance * (1 - chance) / (trials + 1))


def across_people(
    rng: np.random.Generator, size: int, counts: Float[np.ndarray, "people states+1 states"]
) -> Measures:
    """The means of the population that these people come from. Row 0 of the counts is a trial's start.

    People who all lack a rare event do not prove it impossible, so no share is surer than a binomial one.
    """
    moves, steps = counts[:, 1:], counts.sum(1)
    total, left, stayed = moves.sum((1, 2)), moves.sum(2, keepdims=True), np.trace(moves, axis1=1, axis2=2)
    weight = 1 / np.maximum(total, 1)

    def share(hits: np.ndarray, trials: np.ndarray, weights: np.ndarray) -> np.ndarray:
        hits, trials = np.broadcast_arrays(hits, trials)
        least = _binomial_variance(hits.sum(0), trials.sum(0))
        return np.asarray(_mean_of_people(rng, size, hits * weights, trials * weights, least).clip(0, 1))

    looked = steps.sum(1, keepdims=True)
    return Measures(
        share(stayed, total, weight),
        _mean_of_people(rng, size, np.nan_to_num(entropy_in_bits(moves)), total * weight).clip(min=0),
        share(steps, looked, 1 / np.maximum(looked, 1)),
        share(moves, left, weight[:, None, None]),
    )


def as_one_process(
    rng: np.random.Generator,
    size: int,
    counts: Float[np.ndarray, "phases states+1 states"],
    prior: Float[np.ndarray, "states states"],
) -> Measures:
    """A group's own matrices from their Dirichlet posterior, each row weighted by how often it was used.

    The states' shares are not parameters of the model, and so are NaN.
    """
    moves = counts[:, 1:]
    rows = rng.gamma(moves + prior, size=(size, *moves.shape))
    joint = np.nan_to_num(ratio(rows, rows.sum(-1, keepdims=True)) * moves.sum(-1, keepdims=True)).sum(1)
    joint = ratio(joint, moves.sum())
    left = joint.sum(-1, keepdims=True)
    return Measures(
        np.trace(joint, axis1=1, axis2=2),
        (entr(joint).sum((1, 2)) - entr(left).sum((1, 2))) / np.log(2),
        np.full(joint.shape[:-1], np.nan),
        ratio(joint, left),
    )


def renumbered(measures: Measures, numbers: Int[np.ndarray, " states"], size: int) -> Measures:
    """With a place for each of the fit's states, from the number of each of the draw's (0 for none)."""
    place = np.full(size + 1, len(numbers))
    place[numbers] = np.arange(len(numbers))
    share = np.pad(measures.share, [(0, 0), (0, 1)], constant_values=np.nan)
    transition = np.pad(measures.transition, [(0, 0), (0, 1), (0, 1)], constant_values=np.nan)
    return measures._replace(share=share[:, place[1:]], transition=transition[:, place[1:, None], place[1:]])
