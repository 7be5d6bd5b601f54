"""The expertise study's machine, with a source for each kind of share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from gazezoo._analyses.predict.learners.base import Block, BlockLearner, Frequencies
from gazezoo._evaluation.folds import Fold
from gazezoo._evaluation.kernels import choose_basis, kernels
from gazezoo._evaluation.machine import Machine, fit_machine
from gazezoo.features._row_sources import Source

Scales = dict[int, tuple[Float[np.ndarray, " _labels"], float]]
"""The mean and the size of each block that is a source, by its place."""


def _sources(blocks: Sequence[Block], scales: Scales) -> list[Source]:
    return [Source((blocks[at] - mean) / size) for at, (mean, size) in scales.items()]


class _Fitted(NamedTuple):
    scales: Scales
    basis: list[Source]
    machine: Machine

    def probabilities(self, blocks: Sequence[Block]) -> Float[np.ndarray, "trials classes"]:
        return self.machine.probabilities(kernels(_sources(blocks, self.scales), self.basis))


class WeightedBlocks(BlockLearner):
    """A source is scaled as a whole, since standardising its columns would blow up rare topics."""

    def fit(self, fold: Fold) -> _Fitted | Frequencies:
        scales = {at: (rows.mean(0), np.sqrt(rows.var(0).mean())) for at, rows in self.varying(fold).items()}
        if not scales:
            return Frequencies(fold.shares())
        sources = [source.of(fold.train) for source in _sources(self.blocks, scales)]
        places = choose_basis(fold.rng(), len(fold.train))
        basis = [source.of(places) for source in sources]
        return _Fitted(scales, basis, fit_machine(kernels(sources, basis), places, fold))
