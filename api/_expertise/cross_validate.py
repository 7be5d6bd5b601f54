"""Run a protocol on the true labels and on shuffled ones, spread over the cores and devices."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from gazezoo._evaluation import measures
from gazezoo._evaluation.folds import Split
from gazezoo._evaluation.threads import in_threads
from gazezoo._expertise.baselines import baseline_scores
from gazezoo._expertise.many_fits import fits_at_once
from gazezoo._expertise.protocol import OuterFold, Protocol

SHUFFLE, OUTER, INNER, DISTRIBUTIONS, NEWCOMERS, FREQUENCIES = range(6)


class OutOfFold(NamedTuple):
    """Every observer's predictions from the fold that held them out. Shuffled runs have only some."""

    headline: Float[np.ndarray, "repeats observers classes"]
    cells: Float[np.ndarray, "cells repeats observers classes"]
    baselines: Float[np.ndarray, "2 repeats observers classes"]


@dataclass
class FinishedWork:
    """The work that is done, and need not be done again on resuming."""

    statistics: list[float] = field(default_factory=list)
    """Of each whole run."""
    folds: dict[str, Any] = field(default_factory=dict)
    """The predictions of the true labels' folds, and of those of the run under way."""


class _Fold(NamedTuple):
    run: int
    """0 has the true labels."""
    repeat: int
    number: int
    split: Split
    labels: Int[np.ndarray, " observers"]

    @property
    def name(self) -> str:
        return f"{self.run} {self.repeat} {self.number}"


def stream(seed: int, *identity: int) -> np.random.Generator:
    """Random numbers keyed by what they are for, so that no result depends on the order of the work."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=identity))


def amount_of_work(protocol: Protocol) -> int:
    """The sum of all that `cross_validate` will pass to `advance`: one for each candidate in each fold."""
    per_fold = _cost(protocol, 0) + protocol.settings.permutations * _cost(protocol, 1)
    return per_fold * protocol.num_folds * protocol.settings.repeats


def cross_validate(
    protocol: Protocol,
    labels: Int[np.ndarray, " observers"],
    seed: int,
    advance: Callable[[int], None],
    finished: FinishedWork | None = None,
) -> tuple[OutOfFold, Float[np.ndarray, " runs"]]:
    """The true labels' predictions, and the test statistic of every run, that of the true labels first.

    A shuffled run repeats everything that the statistic depends on: folds, bins, scalers and selection.
    """
    settings, num_classes = protocol.settings, int(labels.max()) + 1
    finished = finished or FinishedWork()
    done_runs, known = range(1, len(finished.statistics)), dict(finished.folds)
    folds = [fold for fold in _folds(protocol, labels, seed) if fold.run not in done_runs]
    advance(len(done_runs) * _cost(protocol, 1) * protocol.num_folds * settings.repeats)

    def work(group: list[_Fold]) -> list[np.ndarray]:
        missing = [fold for fold in group if fold.name not in known]
        found = dict(zip((fold.name for fold in missing), _predict(protocol, seed, missing), strict=True))
        return [found[fold.name] if fold.name in found else known[fold.name] for fold in group]

    with closing(in_threads(work, _groups(protocol, folds))) as worked:
        done = zip(folds, itertools.chain.from_iterable(worked), strict=True)
        for run, results in itertools.groupby(done, key=lambda pair: pair[0].run):
            rows = 1 + len(protocol.cells) + 2
            found = np.full((rows, settings.repeats, len(labels), num_classes), np.nan)
            for fold, predicted in results:
                found[: len(predicted), fold.repeat][:, fold.split.test] = predicted
                finished.folds[fold.name] = predicted
                advance(_cost(protocol, run))
            out_of_fold = OutOfFold(found[0], found[1:-2], found[-2:])
            finished.statistics[run : run + 1] = [_statistic(protocol, fold.labels, out_of_fold)]
            if run == 0:
                observed = out_of_fold
            else:
                finished.folds = {k: kept for k, kept in finished.folds.items() if k.startswith("0 ")}
    return observed, np.array(finished.statistics)


def _folds(protocol: Protocol, labels: Int[np.ndarray, " observers"], seed: int) -> Iterator[_Fold]:
    for run in range(1 + protocol.settings.permutations):
        used = stream(seed, SHUFFLE, run).permutation(labels) if run else labels
        for repeat in range(protocol.settings.repeats):
            for number, split in enumerate(protocol.outer_splits(stream(seed, OUTER, run, repeat), used)):
                yield _Fold(run, repeat, number, split, used)


def _needs_table(protocol: Protocol, run: int) -> bool:
    return run == 0 or protocol.paper


def _cost(protocol: Protocol, run: int) -> int:
    return protocol.num_candidates if _needs_table(protocol, run) else len(protocol.headline)


def _groups(protocol: Protocol, folds: list[_Fold]) -> Iterator[list[_Fold]]:
    """Successive folds, as many as have outer fits to fill the devices. On a CPU that is one."""
    room, used = fits_at_once(protocol.settings.batch_size), 0
    group: list[_Fold] = []
    for fold in folds:
        cost = _cost(protocol, fold.run)
        if group and used + cost > room:
            yield group
            group, used = [], 0
        group.append(fold)
        used += cost
    yield group


def _predict(
    protocol: Protocol, seed: int, folds: list[_Fold]
) -> list[Float[np.ndarray, "rows test classes"]]:
    def rng(fold: _Fold) -> np.random.Generator:
        return stream(seed, INNER, fold.run, fold.repeat, fold.number)

    outer = []
    for fold in folds:
        pools = [protocol.headline, *(protocol.cells.values() if _needs_table(protocol, fold.run) else ())]
        outer.append(OuterFold(rng(fold), pools, fold.split.train, fold.labels))
    found = []
    for fold, predicted in zip(folds, protocol.predict(outer) if folds else (), strict=True):
        train, labels = fold.split.train, fold.labels
        if fold.run == 0:
            inner = protocol.inner_splits(rng(fold), train, labels)
            predicted = np.concatenate([predicted, baseline_scores(protocol.fitter, train, inner, labels)])
        found.append(predicted[:, fold.split.test])
    return found


def _statistic(protocol: Protocol, labels: Int[np.ndarray, " observers"], found: OutOfFold) -> float:
    """The headline's AUC. The paper's claim is the best cell of its table, so there it is that accuracy."""
    if protocol.paper:
        return float(measures.votes(found.cells)[:, :, np.arange(len(labels)), labels].mean((1, 2)).max())
    return measures.auc(labels, found.headline.mean(0))
