"""One fold of a weighted study. Everything is learned from its training rows, and predicts its test rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from gazezoo._evaluation.folds import Fold, Split
from gazezoo._evaluation.kernels import Spectrum, choose_basis, kernels, mixed
from gazezoo._evaluation.machine import Machine, fit_machine, fit_ridge
from gazezoo._evaluation.shuffles import regression_scores
from gazezoo._expertise.baselines import kernel_baselines
from gazezoo._expertise.cohort import Cohort
from gazezoo._expertise.cross_validate import INNER, stream
from gazezoo._expertise.design import FoldPlan
from gazezoo._expertise.settings import Settings
from gazezoo._expertise.weighted import RowData, method_of

Grams = Float[np.ndarray, "sources _rows basis"]


class WeightedFold:
    """`tick` is called after each piece of work, so that the caller can count them, or raise to stop."""

    def __init__(
        self,
        cohort: Cohort,
        row_data: RowData,
        design: FoldPlan,
        settings: Settings,
        repeat: int,
        number: int,
        tick: Callable[[], None],
    ) -> None:
        self.split: Split = design.repeats[repeat][number]
        train, rng, classes = (
            self.split.train,
            stream(design.seed, INNER, 0, repeat, number),
            len(cohort.classes),
        )
        self._fold = Fold(
            *self.split, cohort.labels[train], design.units[train], classes, int(rng.integers(2**31))
        )
        self._cohort, self._tick, self._method = cohort, tick, method_of(settings, classes)
        self._describer, self._basis = (
            row_data.learn(train, settings, design.seed),
            choose_basis(rng, len(train)),
        )
        self._sources = row_data.sources(self._describer, tick)
        self._train, self._test = self._kernels(self._sources)
        self._spectra: dict[int | None, Spectrum] = {}

    def _kernels(self, sources: list[Any], linear: bool = False) -> list[Grams]:
        basis = [source.of(self.split.train[self._basis]) for source in sources]
        return [kernels([source.of(side) for source in sources], basis, linear) for side in self.split]

    def _of(self, grams: Grams, source: int | None) -> Float[np.ndarray, "rows basis"]:
        """One source's kernel, or the mean of all."""
        return (
            mixed(np.full(len(grams), 1 / len(grams)), grams)
            if source is None
            else grams[source].astype(float)
        )

    def _spectrum(self, source: int | None) -> Spectrum:
        if source not in self._spectra:
            self._spectra[source] = Spectrum(self._of(self._train, source), self._basis)
        return self._spectra[source]

    def _alone(self, source: int) -> Float[np.ndarray, "test classes"]:
        if self._method is not None:
            return self._predict(self._train[[source]], self._test[[source]])
        fold = self._fold
        machine = fit_ridge(self._spectrum(source), np.ones(1), fold.labels, fold.units, fold.num_classes)
        self._tick()
        return machine.probabilities(self._test[[source]])

    def _fit(self, grams: Grams, labels: Int[np.ndarray, " train"], start: Any = None) -> Machine:
        fold = self._fold
        machine = fit_machine(
            grams,
            self._basis,
            labels,
            fold.units,
            fold.num_classes,
            start=start,
            method=self._method,
            seed=fold.seed,
        )
        self._tick()
        return machine

    def _predict(self, train: Grams, test: Grams, start: Any = None) -> Float[np.ndarray, "test classes"]:
        return self._fit(train, self._fold.labels, start).probabilities(test)

    @staticmethod
    def pieces(cohort: Cohort) -> int:
        """How many times `predictions` ticks."""
        count = len(cohort.source_names)
        return 2 + (2 * count if count > 1 else 0) + (0 if cohort.covariates is None else 2)

    def predictions(self) -> dict[str, np.ndarray]:
        """Of the whole machine, of each source alone and left out, of the baselines, and of any
        covariates.
        """
        train, test, every = self._train, self._test, np.arange(len(self._train))
        machine = self._fit(train, self._fold.labels)
        found = {"weights": machine.source_weights, "headline": machine.probabilities(test)}
        if len(every) > 1:
            rests = [np.delete(every, one) for one in every]
            found["alone"] = np.array([self._alone(one) for one in range(len(every))])
            found["without"] = np.array(
                [self._predict(train[r], test[r], machine.source_weights[r]) for r in rests]
            )
        if self._cohort.covariates is not None:
            own = [self._describer.columns("covariates", self._cohort.covariates.to_numpy())]
            sides = [
                np.concatenate(both)
                for both in zip(self._kernels(own), self._kernels(own, True), strict=True)
            ]
            together = [np.concatenate(both) for both in zip(sides, (train, test), strict=True)]
            found["adjusted"] = np.array([self._predict(*sides), self._predict(*together)])
        known, new = (self._of(side, None) for side in self._kernels(self._sources, linear=True))
        pairs = (Spectrum(known, self._basis), new), (self._spectrum(None), self._of(test, None))
        linear, gaussian = (np.vstack([spectrum.rows, spectrum.of(gram)]) for spectrum, gram in pairs)
        found["baselines"] = kernel_baselines(linear, gaussian, self._fold, self._basis)
        self._tick()
        return found

    def refitted(self, labels: Int[np.ndarray, "runs rows"]) -> Float[np.ndarray, "runs classes test"]:
        """The whole machine, fitted anew to each run's labels."""
        return np.array(
            [self._fit(self._train, own[self.split.train]).probabilities(self._test).T for own in labels]
        )

    def regressed(
        self, labels: Int[np.ndarray, "runs rows"], source: int | None
    ) -> Float[np.ndarray, "runs classes test"]:
        """The quick test's scores, from one source's kernel or from the mean of all."""
        gram, train = self._of(self._test, source), labels[:, self.split.train]
        scores = regression_scores(self._spectrum(source), gram, train, self._fold.num_classes)
        self._tick()
        return scores
