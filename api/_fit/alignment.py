"""Every draw of every chain, relabelled in the numbers of the fit's tables."""

from collections.abc import Callable, Mapping
from weakref import WeakKeyDictionary

import jax
import numpy as np
from jaxtyping import Int

from gazezoo._fit.kinds import ByKind, main_levels
from gazezoo._fit.labelling import can_renumber_phases, match, number_by_size
from gazezoo._fit.result import FitResult

_KNOWN: WeakKeyDictionary[FitResult, list[list[ByKind]]] = WeakKeyDictionary()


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


def reference_labels(fit: FitResult) -> ByKind:
    """Return those of the tables."""
    return fit._labeller.reference


def phase_matcher(fit: FitResult) -> Callable[[np.ndarray], Int[np.ndarray, " phases"]]:
    """From a draw's phase labels, the number of each of its slots."""
    reference, size = reference_labels(fit)["phase"], fit.model.num_phases
    if size == 1 or not can_renumber_phases(fit.model):
        return lambda _: np.arange(size) + 1
    return lambda slots: phase_numbers(slots, reference, size)


def aligned_draws(fit: FitResult) -> list[list[ByKind]]:
    """Return each chain's draws of the main labels under the tables' numbers, with 0 for no counterpart."""
    if fit not in _KNOWN:
        reference, numbers = reference_labels(fit), phase_matcher(fit)

        def align(slots: Mapping[str, np.ndarray]) -> ByKind:
            own = {kind: relabel(slots[kind], reference[kind]) for kind in main_levels(fit.model)}
            return ByKind(own, phase=numbers(slots["phase"])[slots["phase"]].astype(np.int16))

        _KNOWN[fit] = [[align(jax.device_get(draw.labels)) for draw in chain] for chain in fit._draws]
    return _KNOWN[fit]
