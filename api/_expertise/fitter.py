"""From training sets of observers to their features, and to every candidate's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from gazezoo._expertise.candidates import Candidate
from gazezoo._expertise.many_fits import Job, fit_and_predict
from gazezoo.features._histograms import ObserverEvents
from gazezoo.inference._rvm.methods import Method
from gazezoo.models._rvm.kernels import column_scales


class Binning(NamedTuple):
    """What the training observers fix about one source's histograms."""

    edges: Float[np.ndarray, " inner_edges"]
    mean: Float[np.ndarray, " bins"]
    spread: Float[np.ndarray, " bins"]


def binned(
    events: Sequence[ObserverEvents], binnings: Sequence[Binning]
) -> Float[np.ndarray, "sources observers bins"]:
    """Standardised histograms. Spare bins are zero."""
    return _standardised(
        [(b, source.histograms(b.edges)) for source, b in zip(events, binnings, strict=True)]
    )


def _standardised(
    sources: Sequence[tuple[Binning, Float[np.ndarray, "observers bins"]]],
) -> Float[np.ndarray, "sources observers bins"]:
    features = np.zeros((len(sources), len(sources[0][1]), max(len(one.mean) for one, _ in sources)))
    for padded, ((_, mean, spread), histograms) in zip(features, sources, strict=True):
        padded[:, : len(mean)] = (histograms - mean) / spread
    return features


class Task(NamedTuple):
    """Candidates to fit to one training set. They share a seed, so that they differ less by chance."""

    seed: int
    candidates: Sequence[Candidate]
    train: Int[np.ndarray, " train"]
    labels: Int[np.ndarray, " train"]


@dataclass(frozen=True)
class Fitter:
    events: Sequence[ObserverEvents]
    method: Method
    equal_bins: bool = False
    weight_uncertainty: bool = False
    batch_size: int = 1

    def _binning(
        self, events: ObserverEvents, train: Int[np.ndarray, " train"]
    ) -> tuple[Binning, np.ndarray]:
        edges = events.equal_edges() if self.equal_bins else events.quantile_edges(train)
        histograms = events.histograms(edges)
        return Binning(edges, *column_scales(histograms[train])), histograms

    def binnings(self, train: Int[np.ndarray, " train"]) -> list[Binning]:
        return [self._binning(events, train)[0] for events in self.events]

    def features(self, train: Int[np.ndarray, " train"]) -> Float[np.ndarray, "sources observers bins"]:
        """Everyone's histograms, binned and standardised by the training set."""
        return _standardised([self._binning(events, train) for events in self.events])

    def log_probabilities(
        self, tasks: Sequence[Task], capacity: int
    ) -> list[Float[np.ndarray, "candidates observers classes"]]:
        """Do each task's fits and predict everyone. Calls of one `capacity`, in rows, share a compilation."""
        jobs = []
        for seed, candidates, train, labels in tasks:
            rows = np.arange(capacity) % len(train)
            shared = seed, self.features(train), train[rows], labels[rows], np.arange(capacity) < len(train)
            jobs += [Job(*shared, *candidate) for candidate in candidates]
        found = fit_and_predict(self.method, jobs, self.weight_uncertainty, self.batch_size)
        return np.split(found, np.cumsum([len(task.candidates) for task in tasks[:-1]], dtype=int))
