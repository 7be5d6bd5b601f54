"""Choosing between one population, a continuum and distinct strategies, on held-out people."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from gazezoo._analyses.strategies.population import Cells, Counts, Population, fit_continuum, fit_groups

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
    """Each held-out person's log-likelihood under each model, fold by fold."""
    n_carried: int
    """How many layouts a held-out person's other layouts help to predict, by two standard errors. Of one
    population, none."""


def name_groups(number: int) -> str:
    return ONE if number == 1 else f"{number} strategies"


def gain(more: Scores, less: Scores) -> tuple[float, float]:
    """For a person, with its standard error."""
    return float((more - less).mean()), float((more - less).std(ddof=1) / np.sqrt(len(more)))


def _beats(more: Scores, less: Scores, errors: float = _ERRORS) -> bool:
    mean, error = gain(more, less)
    return mean > errors * error + 1e-3


def choose(rng: np.random.Generator, counts: Counts, exists: Cells = True) -> Choice:
    """Groups are added while each gains a standard error. They are claimed if they beat one population by
    two, and a continuum does less well. Three or more span a plane, so they must beat a plane too.
    """
    fold, states = rng.permutation(len(counts)) % _FOLDS, counts.shape[2]
    models: dict[str, list[Population]] = {}

    def held_out(name: str, of: Counts = counts) -> Scores:
        return np.concatenate([one.log_likelihood(of[fold == out]) for out, one in enumerate(models[name])])

    def scored(name: str, fit: Callable[..., Population]) -> dict[str, Scores]:
        models[name] = [fit(counts[fold != out], exists=exists) for out in range(_FOLDS)]
        return {name: held_out(name)}

    scores = scored(ONE, partial(fit_groups, rng, number=1))
    scores |= scored(LINE, partial(fit_continuum, dimensions=1))
    best, most = 2, min(MOST_STRATEGIES, int((fold > 0).sum()) // _TRAINING_PEOPLE_EACH)
    for number in range(2, most + 1):
        scores |= scored(name_groups(number), partial(fit_groups, rng, number=number))
        if number > 2 and not _beats(scores[name_groups(number)], scores[name_groups(best)], 1):
            break
        best = number
    if best > 2:
        scores |= scored(PLANE, partial(fit_continuum, dimensions=2))
    continuum = max(scores.keys() & {LINE, PLANE}, key=lambda name: scores[name].sum())
    kind, model = CONTINUUM if _beats(scores[continuum], scores[ONE]) else ONE, continuum
    if _beats(groups := scores[name_groups(best)], scores[ONE]) and _beats(groups, scores[continuum], 0):
        kind, model = DISTINCT, name_groups(best)
    n_carried, layout = 0, np.arange(counts.shape[1])[:, None] // (states + 1)
    for own, others in ((counts * (layout == at), counts * (layout != at)) for at in np.unique(layout)):
        # The pointwise mutual information, which is 0 for someone who lacks either part.
        n_carried += kind != ONE and _beats(scores[model], held_out(model, own) + held_out(model, others))
    return Choice(kind, best, continuum, scores, n_carried)
