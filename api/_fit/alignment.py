"""Every draw of every chain, relabelled in the numbers of the fit's tables."""

from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Int

from gazezoo._fit.labelling import can_renumber_phases, match, number_by_size
from gazezoo._fit.result import FitResult


class Aligned(NamedTuple):
    """A draw's labels on the training data, from 1. A state or topic with no counterpart is 0."""

    phase: Int[np.ndarray, " steps"]
    state: Int[np.ndarray, " gaze"]
    topic: Int[np.ndarray, " phrases"]


_KNOWN: WeakKeyDictionary[FitResult, list[list[Aligned]]] = WeakKeyDictionary()


def phase_numbers(
    slots: Int[np.ndarray, " steps"], reference: Int[np.ndarray, " steps"], size: int
) -> Int[np.ndarray, " size"]:
    """The number of each phase slot. Slots are ranked first, so that ties do not depend on their order."""
    rank = number_by_size(slots, size)
    rank[rank == 0] = np.arange(rank.max(), size) + 1
    return np.asarray(match(rank[slots] - 1, reference - 1, size)[rank - 1] + 1)


def relabel(slots: Int[np.ndarray, " n"], reference: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """The slots under the reference's numbers, or 0 where a slot has no counterpart."""
    if not len(slots):
        return np.zeros(0, np.int16)
    rank = number_by_size(slots, slots.max() + 1)[slots] - 1
    numbers = match(rank, reference - 1, rank.max() + 1) + 1
    shares_a_step = np.bincount(rank, numbers[rank] == reference) > 0
    return np.asarray(np.where(shares_a_step, numbers, 0)[rank], np.int16)


def reference_labels(fit: FitResult) -> Aligned:
    """Those of the tables."""
    return Aligned(*(np.asarray(getattr(fit._labeller.reference, kind)) for kind in Aligned._fields))


def phase_matcher(fit: FitResult) -> Callable[[np.ndarray], Int[np.ndarray, " phases"]]:
    """From a draw's phase labels, the number of each of its slots."""
    reference, size = reference_labels(fit).phase, fit.model.num_phases
    if size == 1 or not can_renumber_phases(fit.model):
        return lambda _: np.arange(size) + 1
    return lambda slots: phase_numbers(slots, reference, size)


def aligned_draws(fit: FitResult) -> list[list[Aligned]]:
    """For each chain, its draws, each matched one to one with the tables' labels."""
    if fit not in _KNOWN:
        reference, numbers = reference_labels(fit), phase_matcher(fit)

        def align(phase: np.ndarray, state: np.ndarray, topic: np.ndarray) -> Aligned:
            phase = numbers(phase)[phase].astype(np.int16)
            return Aligned(phase, relabel(state, reference.state), relabel(topic, reference.topic))

        _KNOWN[fit] = [
            [align(*(np.asarray(getattr(draw.labels, kind)) for kind in Aligned._fields)) for draw in chain]
            for chain in fit._draws
        ]
    return _KNOWN[fit]
