"""One outer fold of a protocol: compare candidates on the training set alone, then predict everyone."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import softmax

from gazezoo._evaluation.folds import Split, largest_training_counts, leave_one_out, stratified_splits
from gazezoo._evaluation.measures import votes
from gazezoo._expertise.candidates import FAMILIES, Candidate, Cell, candidates_of, subsets
from gazezoo._expertise.fitter import Fitter, Task
from gazezoo._expertise.settings import Settings
from gazezoo.features._histograms import ObserverEvents
from gazezoo.inference._rvm.methods import Method
from gazezoo.inference._rvm.mrvm1 import TOLERANCE
from gazezoo.models._rvm.model import ProbitRVM

_PAPER_GRID = [2.0 ** (half / 2) for half in range(-30, 7)]
# Widest kernel first. In the nested protocol a scale is divided by the source's number of bins.
_SCALES = {
    "small": [2.0**-2, 1.0],
    "medium": [2.0**-4, 2.0**-2, 1.0],
    "full": [2.0**power for power in range(-4, 3)],
    "learned": [1.0],
    "gamma": _PAPER_GRID,
    "width": [1 / (2 * width**2) for width in reversed(_PAPER_GRID)],
}


class InnerScores(NamedTuple):
    """Summed over the training observers, each predicted by fits that did not see them."""

    correct: Float[np.ndarray, " candidates"]
    log_loss: Float[np.ndarray, " candidates"]


class OuterFold(NamedTuple):
    """The pools to predict with. Only the labels of `train` are read, and `rng` draws the inner folds."""

    rng: np.random.Generator
    pools: Sequence[Sequence[Candidate]]
    train: Int[np.ndarray, " train"]
    labels: Int[np.ndarray, " observers"]


class Protocol:
    """A pool is a list of candidates from which the inner loop makes one prediction.

    `headline` is the pool that the study reports, and `cells` has one for each subset and family.
    """

    def __init__(
        self, settings: Settings, events: Sequence[ObserverEvents], counts: Int[np.ndarray, " classes"]
    ) -> None:
        self.settings = settings
        self.paper = paper = settings.protocol == "paper"
        method = Method(
            settings.method,
            ProbitRVM(len(counts)),
            num_slots=8 if paper else 16,
            published=paper,
            learn_scales=settings.search == "learned",
            # An average over many fits gains nothing from the last digits of each.
            tolerance=TOLERANCE if paper else 0.01,
            # Short chains will do: their error is small beside that of a few dozen observers.
            num_warmup=30,
            num_samples=60,
            thinning=2,
        )
        self.fitter = Fitter(
            events, method, equal_bins=paper, weight_uncertainty=not paper, batch_size=settings.batch_size
        )
        self._inner_fitter = self.fitter
        if settings.method == "gibbs":  # Inner fits only weigh the candidates, and are most of the work.
            self._inner_fitter = replace(self.fitter, method=replace(method, num_warmup=20, num_samples=20))

        sources, scales = [one.source for one in events], _SCALES[settings.search]
        cells = [Cell(subset, family) for family in FAMILIES for subset in subsets(len(sources))]
        self.cells = {cell: candidates_of(cell, sources, scales, per_column=not paper) for cell in cells}
        everything = tuple(range(len(sources)))
        if paper or settings.search == "small":
            cells = [Cell(everything, "mixed" if paper else "gaussian")]
        elif settings.search != "full":
            cells = [cell for cell in cells if cell.family != "mixed"]
        self.headline = _distinct(self.cells[cell] for cell in cells)
        self.num_candidates = len(_distinct(self.cells.values()))

        self.num_folds = int(counts.sum() if settings.folds is None else min(settings.folds, counts.min()))
        outer = counts if paper else largest_training_counts(counts, self.num_folds)
        self._outer_capacity = int(outer.sum())
        self._inner_capacity = int(largest_training_counts(outer, settings.inner_folds).sum())
        if settings.method == "mrvm1" and not paper:  # Padding costs it less than a second compilation.
            self._inner_capacity = self._outer_capacity

    def outer_splits(self, rng: np.random.Generator, labels: Int[np.ndarray, " observers"]) -> list[Split]:
        if self.paper:
            return leave_one_out(len(labels))
        return stratified_splits(rng, np.arange(len(labels)), labels, self.num_folds)

    def inner_splits(
        self,
        rng: np.random.Generator,
        train: Int[np.ndarray, " train"],
        labels: Int[np.ndarray, " observers"],
    ) -> list[Split]:
        return stratified_splits(rng, train, labels, self.settings.inner_folds)

    def predict(self, folds: Sequence[OuterFold]) -> list[Float[np.ndarray, "pools observers classes"]]:
        """Each pool's probabilities for everyone. Folds given together share batches, and no more."""
        inner_rngs, outer_rngs = zip(*(fold.rng.spawn(2) for fold in folds), strict=True)
        all_shares, tasks = self.shares(folds, inner_rngs), []
        for (_, _, train, labels), rng, shares in zip(folds, outer_rngs, all_shares, strict=True):
            tasks.append(Task(_seed(rng), _distinct(shares), train, labels[train]))
        capacity = max(self._outer_capacity, *(len(task.train) for task in tasks))
        answers, fitted = [], self.fitter.log_probabilities(tasks, capacity)
        for task, shares, logs in zip(tasks, all_shares, fitted, strict=True):
            found = dict(zip(task.candidates, np.exp(logs), strict=True))
            answers.append(np.array([sum(weight * found[one] for one, weight in s.items()) for s in shares]))
        return answers

    def shares(
        self, folds: Sequence[OuterFold], inner_rngs: Sequence[np.random.Generator]
    ) -> list[list[dict[Candidate, float]]]:
        """The weight that the inner loop gives each pool's candidates. `inner_rngs` seed its fits."""
        rivals = [_distinct([pool for pool in one.pools if len(pool) > 1]) for one in folds]
        all_scores = self._inner_scores(folds, inner_rngs, rivals)
        all_shares = []
        for fold, candidates, scores in zip(folds, rivals, all_scores, strict=True):
            numbers, shares = {one: number for number, one in enumerate(candidates)}, []
            for pool in fold.pools:
                places = [numbers[one] for one in pool] if len(pool) > 1 else []
                weights = self.weigh(InnerScores(*(s[places] for s in scores))) if places else np.ones(1)
                shares.append({one: weight for one, weight in zip(pool, weights, strict=True) if weight > 0})
            all_shares.append(shares)
        return all_shares

    def weigh(self, scores: InnerScores) -> Float[np.ndarray, " candidates"]:
        """Average by held-out likelihood, or pick one. Of equals the first wins, whose kernel is widest."""
        if self.settings.combine == "average":
            return np.asarray(softmax(-scores.log_loss))
        keys = (scores.log_loss.round(9), -scores.correct.round(9))
        best = np.lexsort(keys if self.paper else keys[:1])[0]
        return np.asarray(np.arange(len(scores.log_loss)) == best, float)

    def _inner_scores(
        self,
        folds: Sequence[OuterFold],
        rngs: Sequence[np.random.Generator],
        rivals: Sequence[Sequence[Candidate]],
    ) -> list[InnerScores]:
        totals = [InnerScores(*np.zeros((2, len(candidates)))) for candidates in rivals]
        tasks, tests = [], []
        for fold, rng, candidates, total in zip(folds, rngs, rivals, totals, strict=True):
            splits = self.inner_splits(fold.rng, fold.train, fold.labels)
            for train, test in splits if candidates else ():
                tasks.append(Task(_seed(rng), candidates, train, fold.labels[train]))
                tests.append((test, fold.labels[test], total))
        if tasks:
            capacity = max(self._inner_capacity, *(len(task.train) for task in tasks))
            fitted = self._inner_fitter.log_probabilities(tasks, capacity)
            for found, (test, labels, (correct, log_loss)) in zip(fitted, tests, strict=True):
                correct += votes(np.exp(found))[:, test, labels].sum(1)
                log_loss -= found[:, test, labels].sum(1)
        return totals


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def _distinct(pools: Iterable[Iterable[Candidate]]) -> list[Candidate]:
    return list(dict.fromkeys(one for pool in pools for one in pool))
