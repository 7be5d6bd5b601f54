"""The one map from each draw's slots to the labels that a fit reports.

Every share, transition, probability and estimate is an expectation over the draws under this map.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import linear_sum_assignment

from gazezoo._fit.clusters import is_mixture
from gazezoo._fit.consensus import consensus
from gazezoo._fit.draws import narrow, spaced, tally, whole
from gazezoo._fit.kinds import ByKind, main_levels, nested_levels, topic_kinds
from gazezoo._fit.symmetry import phase_classes, unaligned_parts
from gazezoo.inference import Draw
from gazezoo.models import OrderedPhases, SequenceModel, Sequences

_POOLED, _FEWEST_POOLED = 40, 10
_ROUNDS, _LEAST_COMPONENT = 3, 0.05
Allowed = Bool[np.ndarray, "labels labels"] | None
"""With a fixed number of labels, those that each slot may take."""


class SlotMap(NamedTuple):
    """The names here are the stored format."""

    number: Int[np.ndarray, "*draws slots"]
    """Each slot's label, from 1, or 0 if it is not in use."""
    slot: Int[np.ndarray, "*draws labels"]
    """The slot that stands for each label's parameters, or -1 if the draw has none."""


def pool_of(chain: Sequence[Any], num_chains: int) -> list[Any]:
    """Return those of a chain's draws that serve where each costs a pass of the filter, or more."""
    return spaced(chain, max(_FEWEST_POOLED, -(-_POOLED // num_chains)))


def unequal_weights(size: int) -> Float[np.ndarray, " size"]:
    """Return weights of nearly 1, with which the items break ties between slots, and not their order."""
    return 1 + 1e-7 * np.random.default_rng(0).random(size)


def match(slots: Int[np.ndarray, "draws n"], labels: np.ndarray, size: int, allowed: Allowed) -> SlotMap:
    """Return each draw's map to these labels, which count from 1.

    A fixed number of slots is matched one to one. Otherwise a slot takes the label whose items resemble its
    own the most, by their cosine, so that several may make up one label and none is left over.
    """
    width = int(slots.max()) + 1 if allowed is None else size
    weights, found = unequal_weights(len(labels)), []
    for own in slots:
        overlap = tally((width, size), own, labels - 1, weights=weights)
        if allowed is not None:
            number = linear_sum_assignment(np.where(allowed, overlap, -np.inf), maximize=True)[1]
            found.append((number + 1, number.argsort()))
            continue
        cosine = overlap / np.sqrt(overlap.sum(0).clip(min=1))
        number = np.where(overlap.any(1), cosine.argmax(1) + 1, 0)
        overlap *= number[:, None] == np.arange(size) + 1
        found.append((number, np.where(overlap.any(0), overlap.argmax(0), -1)))
    return SlotMap(*map(np.array, zip(*found, strict=True)))


def frequencies(labels: Int[np.ndarray, "draws n"], size: int) -> Float[np.ndarray, "n size"]:
    """Return the share of the draws in which each item has each label from 1."""
    counts, item = np.zeros((labels.shape[1], size + 1), np.int32), np.arange(labels.shape[1])
    for own in labels:
        counts[item, own] += 1
    return counts[:, 1:] / len(labels)


def likeliest(model: SequenceModel, kind: str, chances: Float[np.ndarray, "n labels"]) -> np.ndarray:
    """Return each item's label, from 1. Of ordered phases it is the median, which cannot go backwards."""
    if kind == "phase" and isinstance(model.phases, OrderedPhases):
        return np.asarray((chances.cumsum(1)[:, :-1] < 0.5 - 1e-9).sum(1) + 1)
    return np.asarray(chances.argmax(1) + 1)


@dataclass(frozen=True)
class Chains:
    """The draws of all chains, as a run keeps them."""

    model: SequenceModel
    train: Sequences
    draws: list[list[Draw]]
    best: int
    """The one that scores best, from 0."""
    used: list[int]
    """Those that count: all, or the best alone."""

    def slots(self, kind: str) -> Int[np.ndarray, "draws n"]:
        """Return those of every draw, one chain after another."""
        return np.array([draw.labels[kind] for draws in self.draws for draw in draws])

    @cached_property
    def pooled(self) -> list[tuple[int, int]]:
        """The chain and the place of each draw in the pool."""
        places = pool_of(range(len(self.draws[0])), len(self.used))
        return [(chain, at) for chain in self.used for at in places]

    def pooled_slots(self, kind: str) -> Int[np.ndarray, "draws n"]:
        return np.array([self.draws[chain][at].labels[kind] for chain, at in self.pooled], np.int32)

    @cached_property
    def _classes(self) -> Int[np.ndarray, " phases"]:
        return phase_classes(self.model, whole(self.model, self.draws[self.best][-1], self.train), self.train)

    def _fixed_size(self, kind: str) -> int | None:
        if (level := self.model.levels().get(kind)) is None:
            return self.model.num_phases
        return None if level.is_open or is_mixture(self.model.streams[level.stream]) else level.slots

    def map_to(self, kind: str, labels: np.ndarray, size: int, slots: np.ndarray | None = None) -> SlotMap:
        """Return the map to these labels, of every draw unless `slots` are given."""
        allowed = np.ones((size, size), bool) if self._fixed_size(kind) == size else None
        if kind == "phase":
            typical = match(self.draws[self.best][-1].labels.phase[None], labels, size, allowed)
            classes: Any = self._classes
            allowed = classes[:, None] == classes[typical.slot[0]]
        return match(self.slots(kind) if slots is None else slots, labels, size, allowed)

    def _order(self, kind: str, chances: Float[np.ndarray, "n labels"]) -> Int[np.ndarray, " labels"]:
        """Return the labels by size, or the phases by when they occur unless their numbers have a meaning."""
        if kind != "phase":
            keys: Any = chances.argmax(0), -chances.sum(0).round(6)
            return np.asarray(np.lexsort(keys))
        order, line = np.arange(chances.shape[1]), self.train.timeline
        if self.model.phases.keyword_phase is None and not unaligned_parts(self.model):
            lengths = np.asarray(self.train.lengths)[np.asarray(line.sequence)]
            position = (np.asarray(line.position) + 0.5) / lengths
            when = (position @ chances + 2e-9) / (chances.sum(0) + 1e-9)
            order[np.lexsort((order, self._classes))] = np.lexsort((when, self._classes))
        return order

    def find_map(self, kind: str) -> SlotMap:
        """Return the map to labels that are each item's likeliest under it (after Stephens 2000)."""
        size, pool = self._fixed_size(kind), self.pooled_slots(kind)
        labels = self.draws[self.best][-1].labels[kind].astype(int) + 1
        if size is None:
            # Many words suit several topics, and a consensus would join those.
            labels = labels if kind in topic_kinds(self.model) else consensus(pool) + 1
        every = self.slots(kind)
        is_used = np.repeat(np.isin(range(len(self.draws)), self.used), len(self.draws[0]))
        rounds: Any = [(pool, slice(None))] * _ROUNDS
        for slots, counts in itertools.chain(rounds, itertools.repeat((every, is_used))):
            labels = labels if size else np.unique(labels, return_inverse=True)[1] + 1
            found = self.map_to(kind, labels, number := size or labels.max(), slots)
            chances = frequencies(np.take_along_axis(narrow(found.number), slots, 1)[counts], number)
            labels = likeliest(self.model, kind, chances)
            # Unless their number is fixed, a label that is nowhere the likeliest is dropped.
            if slots is every and (size or len(np.unique(labels)) == number):
                break
        order = self._order(kind, chances)
        return SlotMap(np.append(0, order.argsort() + 1)[found.number], found.slot[:, order])


@dataclass(frozen=True)
class Alignment:
    """The chains, with their maps for the phases and for each level that is in no other."""

    chains: Chains
    maps: dict[str, SlotMap]
    stored: ByKind | None = None
    """The reported labels, if they are in tables already."""

    @classmethod
    def of(cls, chains: Chains) -> "Alignment":
        return cls(chains, {kind: chains.find_map(kind) for kind in ("phase", *main_levels(chains.model))})

    @property
    def sizes(self) -> dict[str, int]:
        """How many labels there are of each kind. A study's kinds are always among them."""
        return {"state": 0, "topic": 0} | {kind: own.slot.shape[-1] for kind, own in self.maps.items()}

    def map_of(self, kind: str, chain: int, at: int) -> SlotMap:
        return SlotMap(*(own[chain * len(self.chains.draws[0]) + at] for own in self.maps[kind]))

    def labels(self, kind: str) -> Int[np.ndarray, "chains draws n"]:
        """Return the label of each training item in every draw, from 1."""
        mapped = np.take_along_axis(narrow(self.maps[kind].number), self.chains.slots(kind), 1)
        return mapped.reshape(len(self.chains.draws), -1, mapped.shape[-1])

    @cached_property
    def chances(self) -> ByKind:
        """Each training item's probability of each label."""
        each = {kind: np.concatenate(self.labels(kind)[self.chains.used]) for kind in self.maps}
        return ByKind({kind: frequencies(labels, self.sizes[kind]) for kind, labels in each.items()})

    def pooled_pairs(self, kind: str, slots: ByKind | None = None) -> Int[np.ndarray, "draws n"]:
        """Return the pool's slots of a nested level, or else these, numbered across the level above."""
        outer, own = nested_levels(self.chains.model)[kind], self.chains.pooled_slots(kind)
        slots = slots or ByKind({outer: self.chains.pooled_slots(outer), kind: own})
        return np.asarray(slots[outer] * (own.max() + 1) + slots[kind])

    @cached_property
    def reference(self) -> ByKind:
        """Each training item's likeliest labels. Components are the consensus within each state."""
        if self.stored is not None:
            return self.stored
        model = self.chains.model
        found = ByKind({kind: likeliest(model, kind, chances) for kind, chances in self.chances.items()})
        for kind, outer in nested_levels(model).items():
            found[kind], pairs = np.ones_like(found[outer]), self.pooled_pairs(kind)
            if is_mixture(model.streams[model.levels()[kind].stream]):
                found[kind] = found[outer]  # Its model calls the clusters components.
            for number in np.unique(found[outer]) if self.chains.pooled_slots(kind).any() else ():
                inside = found[outer] == number
                found[kind][inside] += consensus(pairs[:, inside], _LEAST_COMPONENT)
        return found

    @cached_property
    def keeps_phases(self) -> Bool[np.ndarray, "chains draws"]:
        """Whether each draw's phases have the reported numbers as they are."""
        number = self.maps["phase"].number
        return np.asarray(number == np.arange(number.shape[1]) + 1).all(1).reshape(len(self.chains.draws), -1)

    @property
    def is_unaligned(self) -> bool:
        """Whether the draws number the phases differently, and some parameters cannot follow."""
        return bool(unaligned_parts(self.chains.model)) and not self.keeps_phases[self.chains.used].all()

    @property
    def estimated(self) -> list[int]:
        """The chains that the estimates of parameters come from."""
        return [self.chains.best] if self.is_unaligned else self.chains.used
