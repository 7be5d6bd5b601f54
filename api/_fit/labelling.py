"""From a chain's draws to labels and their probabilities, under numbers that a reader can use."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

from gazezoo._fit.clusters import is_mixture
from gazezoo._fit.kinds import ByKind, main_levels, nested_levels
from gazezoo._fit.unseen import decode_anyone
from gazezoo.inference import Draw
from gazezoo.models import MarkovPhases, Parameters, SequenceModel, Sequences
from gazezoo.models._parametric import Parametric


def match(
    slots: Int[np.ndarray, " n"], reference: Int[np.ndarray, " n"], size: int
) -> Int[np.ndarray, " size"]:
    """For each of `size` slots, the reference's label that it takes so that the two agree the most."""
    overlap = np.zeros((size, max(size, np.max(reference, initial=0) + 1)))
    np.add.at(overlap, (slots, reference), 1)
    return np.asarray(linear_sum_assignment(overlap, maximize=True)[1])


def can_renumber_phases(model: SequenceModel) -> bool:
    """Whether the parameters of every part can follow a renumbering."""
    return all(part.phase_axes is not None for part in model.parts.values() if isinstance(part, Parametric))


def _names_its_phases(model: SequenceModel) -> bool:
    """Keywords do, and so may a user's own process, or a parameter that the user has set."""
    is_plain = isinstance(model.phases, MarkovPhases) and model.phases.keyword_phase is None
    is_set = any(part.fixed for part in model.parts.values() if isinstance(part, Parametric))
    return not is_plain or is_set or not can_renumber_phases(model)


def number_by_size(slots: Int[np.ndarray, " n"], size: int) -> Int[np.ndarray, " size"]:
    """Number the slots from 1, largest first, and equal ones by first appearance. Empty ones get 0."""
    used, first, sizes = np.unique(slots, return_index=True, return_counts=True)
    numbers = np.zeros(size, int)
    numbers[used[np.lexsort((first, -sizes))]] = np.arange(1, len(used) + 1)
    return numbers


def _by_position(phase: Int[np.ndarray, " steps"], data: Sequences, size: int) -> Int[np.ndarray, " size"]:
    """Number the phases from 1, by their mean relative position in a trial. Empty ones come last."""
    position = (np.asarray(data.timeline.position) + 0.5) / np.asarray(data.lengths)[
        np.asarray(data.timeline.sequence)
    ]
    keys = [
        (position[phase == p].mean(), (phase == p).argmax()) if (phase == p).any() else (2, p)
        for p in range(size)
    ]
    return np.argsort(sorted(range(size), key=keys.__getitem__)) + 1


def _numbering(model: SequenceModel, draw: Draw, train: Sequences) -> ByKind:
    labels, size, parents = jax.device_get(draw.labels), model.num_phases, nested_levels(model)
    found = ByKind(
        phase=np.arange(size) + 1 if _names_its_phases(model) else _by_position(labels.phase, train, size)
    )
    for name, level in model.levels().items():
        stream = model.streams[level.stream]
        slots = stream.sizes(stream.kept(draw.parameters.parts[level.stream]))[level.noun]
        if name not in parents:
            found[name] = number_by_size(labels[name], slots)
        elif is_mixture(
            stream
        ):  # Its model calls the clusters components, so they have their numbers as both.
            found[name] = found[parents[name]][:, None]
        else:
            outer, size = labels[parents[name]], len(found[parents[name]])
            found[name] = np.array([number_by_size(labels[name][outer == one], slots) for one in range(size)])
    return found


class Labelled(NamedTuple):
    """Some trials, with their labels as numbers from 1."""

    data: Sequences
    labels: ByKind
    phase_probabilities: Float[np.ndarray, "steps phases"]
    """In the order of the numbers, and averaged over the draws."""
    probability: ByKind
    """Of each label of a main level."""
    certainty: ByKind
    """Only a consensus has one."""


def of_the_labels(beliefs: ByKind, labels: ByKind) -> ByKind:
    """Return the probability that each label has."""
    return ByKind({kind: x[np.arange(len(x)), labels[kind] - 1] for kind, x in beliefs.items()})


def _in_order(probabilities: Float[np.ndarray, "n slots"], numbers: Int[np.ndarray, " known"]) -> np.ndarray:
    slots = np.argsort(numbers)[np.count_nonzero(numbers == 0) :]
    return probabilities[:, slots]


@dataclass(frozen=True)
class Labeller:
    """One chain's draws, one of which is the representative."""

    model: SequenceModel
    train: Sequences
    draws: list[Draw]
    chosen: int

    @property
    def draw(self) -> Draw:
        return self.draws[self.chosen]

    @cached_property
    def numbering(self) -> ByKind:
        """The number, from 1, of each slot of the draw. Slots that no training step uses have 0."""
        return _numbering(self.model, self.draw, self.train)

    def _numbered(self, slots: Mapping[str, np.ndarray]) -> ByKind:
        parents, numbers = nested_levels(self.model), self.numbering
        return ByKind(
            {k: numbers[k][slots[parents[k]], x] if k in parents else numbers[k][x] for k, x in slots.items()}
        )

    @cached_property
    def reference(self) -> ByKind:
        """The labels of the training data, as numbers from 1."""
        return self._numbered(jax.device_get(self.draw.labels))

    @property
    def sizes(self) -> dict[str, int]:
        """How many labels there are of each main kind. A study's kinds are always among them."""
        kinds = "phase", "state", "topic", *main_levels(self.model)
        return {kind: int(self.numbering[kind].max(initial=0)) for kind in kinds}

    @cached_property
    def _restricted(self) -> Parameters:
        """Without what has no number, so that new steps are described in the fit's own terms."""
        parts = dict(self.draw.parameters.parts)
        for name, stream in self.model.streams.items():
            allowed = {level.noun: self.numbering[level.name] > 0 for level in stream.levels()}
            parts[name] = stream.restricted(parts[name], allowed)
        return replace(self.draw.parameters, parts=parts)

    def decoded(self, data: Sequences) -> tuple[ByKind, ByKind]:
        """Return the labels' probabilities under the draw, by their numbers, and the likeliest."""
        found = jax.device_get(decode_anyone(self.model, self._restricted, data, self.draw, self.train))
        beliefs = ByKind(
            {kind: _in_order(x, self.numbering[kind]) for kind, x in found.probabilities.items()}
        )
        return beliefs, self._numbered(found.labels)

    def beliefs(self, data: Sequences) -> ByKind:
        return self.decoded(data)[0]

    def label(self, new: Sequences | None = None) -> Labelled:
        """Return the representative draw's labels of the training trials, or its decoding of new ones."""
        data = self.train if new is None else new
        beliefs, likeliest = self.decoded(data)
        labels = self.reference if new is None else likeliest
        phases = self._phase_probabilities(data, self.reference["phase"] - 1)
        return Labelled(data, labels, phases, of_the_labels(beliefs, labels), ByKind())

    def _phase_probabilities(self, data: Sequences, reference: Int[np.ndarray, " steps"]) -> np.ndarray:
        size = self.model.num_phases
        if size == 1:
            return np.ones((data.num_steps, 1))
        total, can_match = np.zeros((data.num_steps, size)), can_renumber_phases(self.model)
        for draw in self.draws:
            order = match(np.asarray(draw.labels.phase), reference, size) if can_match else np.arange(size)
            decoded = decode_anyone(self.model, draw.parameters, data, draw, self.train)
            total[:, order] += np.asarray(decoded.probabilities["phase"])
        return total / len(self.draws)
