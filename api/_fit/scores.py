"""Predictive scores of the draws."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp

from gazezoo.inference import Draw
from gazezoo.models import Parameters, SequenceModel, Sequences


def of_parameters(
    model: SequenceModel, draws: Sequence[Parameters], data: Sequences
) -> Float[np.ndarray, "draws sequences"]:
    return np.array([model.log_likelihood(parameters, data) for parameters in draws], float)


def of_each_draw(
    model: SequenceModel, chains: list[list[Draw]], data: Sequences, update: Callable[[int, int], None]
) -> Float[np.ndarray, "chains draws sequences"]:
    scores = []
    for draws in chains:
        scores.append(of_parameters(model, [draw.parameters for draw in draws], data))
        update(len(scores), len(chains))
    return np.array(scores)


def pool(scores: Float[np.ndarray, "draws sequences"]) -> Float[np.ndarray, " sequences"]:
    """Each sequence's log predictive: the log of its mean probability over the draws."""
    pooled: np.ndarray = logsumexp(scores, 0) - np.log(len(scores))
    return pooled
