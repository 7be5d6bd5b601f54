"""Choosing between one population, a continuum and distinct strategies, on held-out people."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from gazezoo._analyses.strategies.population import Counts, Population, fit_continuum, fit_groups

ONE, CONTINUUM, DISTINCT = "one population", "a continuum", "distinct strategies"
LINE, PLANE = "a line", "a plane"
MOST_STRATEGIES, FEWEST_PEOPLE = 6, 8
_FOLDS, _ERRORS, _TRAINING_PEOPLE_EACH = 5, 2.0, 3
Scores = Float[np.ndarray, " people"]


class Choice(NamedTuple):
    kind: str
    number: int
    """Of the best groups, whether they are claimed or not."""
    continuum: str
    """The better one."""
    scores: dict[str, Scores]
    """Each held-out person's log-likelihood under each model."""


def name_groups(number: int) -> str:
    return ONE if number == 1 else f"{number} strategies"


def gain(more: Scores, less: Scores) -> tuple[float, float]:
    """For a person, with its standard error."""
    return float((more - less).mean()), float((more - less).std(ddof=1) / np.sqrt(len(more)))


def _beats(more: Scores, less: Scores, errors: float = _ERRORS) -> bool:
    mean, error = gain(more, less)
    return mean > errors * error + 1e-3


def choose(rng: np.random.Generator, counts: Counts) -> Choice:
    """Groups are added while each gains a standard error. They are claimed if they beat one population by
    two, and a continuum does less well. Three or more span a plane, so they must beat a plane too.
    """
    fold = rng.permutation(len(counts)) % _FOLDS

    def held_out(fit: Callable[[Counts], Population]) -> Scores:
        found = np.zeros(len(counts))
        for out in fold == np.arange(_FOLDS)[:, None]:
            found[out] = fit(counts[~out]).log_likelihood(counts[out])
        return found

    scores = {
        ONE: held_out(partial(fit_groups, rng, number=1)),
        LINE: held_out(partial(fit_continuum, dimensions=1)),
    }
    best, most = 2, min(MOST_STRATEGIES, int((fold > 0).sum()) // _TRAINING_PEOPLE_EACH)
    for number in range(2, most + 1):
        scores[name_groups(number)] = held_out(partial(fit_groups, rng, number=number))
        if number > 2 and not _beats(scores[name_groups(number)], scores[name_groups(best)], 1):
            break
        best = number
    if best > 2:
        scores[PLANE] = held_out(partial(fit_continuum, dimensions=2))
    continuum = max(scores.keys() & {LINE, PLANE}, key=lambda name: scores[name].sum())
    groups = scores[name_groups(best)]
    if _beats(groups, scores[ONE]) and _beats(groups, scores[continuum], 0):
        return Choice(DISTINCT, best, continuum, scores)
    return Choice(CONTINUUM if _beats(scores[continuum], scores[ONE]) else ONE, best, continuum, scores)
