"""Shuffles of a label that respect whose label it is."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int

from gazezoo._evaluation.folds import SPLITS, belongs_to
from gazezoo._evaluation.shapes import Codes


class Shuffler(NamedTuple):
    """The rows of a block share a label, and blocks trade labels within their stratum."""

    blocks: Codes
    strata: Int[np.ndarray, " blocks"]
    how: str

    @classmethod
    def of(
        cls, labels: Codes, owners: Mapping[str, Codes], tests: Sequence[Int[np.ndarray, " _test"]] = ()
    ) -> Self:
        """`owners` numbers each row's participant and stimulus, with the kind that is held out first.

        Labels move only between blocks that are in the same `tests`, so stratified folds stay stratified.
        """
        whose = next((name for name, owner in owners.items() if belongs_to(owner, labels)), None)
        name = whose or next(iter(owners))
        blocks = owners[name] if whose else np.arange(len(labels))
        marks = np.zeros((blocks.max() + 1, 1 + len(tests)), int)
        marks[blocks, 0] = 0 if whose else owners[name]
        for column, test in enumerate(tests, 1):
            marks[blocks[test], column] = 1
        strata = np.unique(marks, axis=0, return_inverse=True)[1].ravel()
        # Folds that test one block each, or one class each, would leave nothing to shuffle.
        if belongs_to(strata[blocks], labels) or (whose and strata.max() >= len(strata) / 2):
            strata = marks[:, 0]
        return cls(blocks, strata, f"between {SPLITS[name]}" if whose else f"within each {name}")

    def shuffled(self, rng: np.random.Generator, labels: Codes) -> Codes:
        own, new = np.zeros((2, len(self.strata)), labels.dtype)
        own[self.blocks] = labels
        new[np.argsort(self.strata, kind="stable")] = own[np.lexsort((rng.random(len(own)), self.strata))]
        return np.asarray(new[self.blocks])
