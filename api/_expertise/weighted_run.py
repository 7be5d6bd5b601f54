"""Every fold of a weighted study, and its permutation test."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from gazezoo._evaluation.shuffles import ordered_pairs
from gazezoo._evaluation.threads import in_threads
from gazezoo._expertise.cohort import Cohort
from gazezoo._expertise.cross_validate import FinishedWork
from gazezoo._expertise.design import FoldPlan
from gazezoo._expertise.settings import Settings
from gazezoo._expertise.weighted import RowData
from gazezoo._expertise.weighted_fold import WeightedFold

# Runs that share the making of a fold's kernels. The whole test saves its progress after so many.
_RUNS_AT_ONCE = {"quick": 1000, "whole": 20}
# With more rows, each fold's are ranked apart, so that no fold's scores have to be kept.
_MOST_POOLED = 2000


class _Task(NamedTuple):
    repeat: int
    number: int
    predicts: bool
    runs: range


class WeightedRun:
    def __init__(
        self, cohort: Cohort, row_data: RowData, design: FoldPlan, settings: Settings, finished: FinishedWork
    ) -> None:
        self._cohort, self._row_data, self._design, self._settings = cohort, row_data, design, settings
        self._finished, self._stopped = finished, threading.Event()
        self._ticks: list[None] = []  # Unlike adding to a number, appending is safe among threads.
        count, splits = len(cohort.source_names), design.repeats[0]
        self._kernels: list[int | None] = [None, *range(count if count > 1 else 0)]
        lacks_a_class = any(len(np.unique(cohort.labels[test])) < len(cohort.classes) for _, test in splits)
        self._pooled = len(cohort.labels) <= _MOST_POOLED or lacks_a_class
        self._tasks = list(self._plan())
        self.amount = sum(map(self._cost, self._tasks))

    def _plan(self) -> Iterator[_Task]:
        """Return the tasks that are not finished. The test uses the folds of the first repeat."""
        size, wanted = (
            _RUNS_AT_ONCE[self._settings.test],
            range(len(self._finished.statistics), 1 + self._settings.permutations),
        )
        first, *later = [wanted[at : at + size] for at in range(0, len(wanted), size)] or [range(0)]
        for repeat, splits in enumerate(self._design.repeats):
            for number in range(len(splits)):
                task = _Task(
                    repeat,
                    number,
                    f"{repeat} {number}" not in self._finished.folds,
                    range(0) if repeat else first,
                )
                if task.predicts or task.runs:
                    yield task
        yield from (
            _Task(0, number, False, runs) for runs in later for number in range(len(self._design.repeats[0]))
        )

    def _cost(self, task: _Task) -> int:
        testing = len(task.runs) if self._settings.test == "whole" else bool(task.runs) * len(self._kernels)
        return len(self._row_data.others) + task.predicts * WeightedFold.pieces(self._cohort) + testing

    def _tick(self) -> None:
        if self._stopped.is_set():
            raise CancelledError
        self._ticks.append(None)

    def _work(self, task: _Task) -> tuple[dict[str, np.ndarray] | None, np.ndarray | None]:
        fold = WeightedFold(self._cohort, self._row_data, self._design, self._settings, *task[:2], self._tick)
        predictions = fold.predictions() if task.predicts else None
        if not task.runs:
            return predictions, None
        labels = self._design.labels(self._cohort.labels, task.runs)
        each: Any = (
            [fold.refitted(labels)]
            if self._settings.test == "whole"
            else (fold.regressed(labels, one) for one in self._kernels)
        )
        return predictions, np.array(
            [one if self._pooled else ordered_pairs(one, labels[:, fold.split.test]) for one in each]
        )

    def _statistics(self, runs: range, folds: Sequence[np.ndarray]) -> Float[np.ndarray, " runs"]:
        """The AUC of each run, under the kernel that gives it the largest."""
        if self._pooled:
            tested: Int[np.ndarray, " tested"] = np.concatenate([test for _, test in self._design.repeats[0]])
            labels = self._design.labels(self._cohort.labels, runs)[:, tested]
            pairs = np.array(
                [ordered_pairs(np.concatenate(one, -1), labels) for one in zip(*folds, strict=True)]
            )
        else:
            pairs = np.sum(folds, 0)
        right, every = pairs[:, 0], pairs[:, 1]
        return np.asarray(np.where(every > 0, right / every.clip(min=1), 0.5).mean(-1).max(0))

    def run(self, advance: Callable[[int], None]) -> None:
        """Do the work that is left. Only this thread tells `advance` of it, in parts that sum to `amount`."""
        told, tested = 0, []

        def tell() -> None:
            nonlocal told
            before, told = told, len(self._ticks)
            advance(told - before)

        try:
            with closing(in_threads(self._work, self._tasks, tell)) as results:
                for task, (predictions, scores) in zip(self._tasks, results, strict=True):
                    if predictions is not None:
                        self._finished.folds[f"{task.repeat} {task.number}"] = predictions
                    if scores is not None:
                        tested.append(scores)
                    if len(tested) == len(self._design.repeats[0]):
                        self._finished.statistics += self._statistics(task.runs, tested).tolist()
                        tested = []
                    tell()
        finally:
            self._stopped.set()
