"""From a chain's draws to labels and their probabilities, under numbers that a reader can use."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

from gazezoo._fit.clusters import is_mixture
from gazezoo._fit.newcomers import decode_anyone
from gazezoo.inference._kernels.sweep import Draw
from gazezoo.models import Parameters, SequenceModel, Sequences
from gazezoo.models._phases.markov import MarkovPhases
from gazezoo.models._variables import Labels


def match(
    slots: Int[np.ndarray, " n"], reference: Int[np.ndarray, " n"], size: int
) -> Int[np.ndarray, " size"]:
    """For each of `size` slots, the reference's label that it takes so that the two agree the most."""
    overlap = np.zeros((size, max(size, np.max(reference, initial=0) + 1)))
    np.add.at(overlap, (slots, reference), 1)
    return np.asarray(linear_sum_assignment(overlap, maximize=True)[1])


def can_renumber_phases(model: SequenceModel) -> bool:
    """Whether the parameters of every part can follow a renumbering."""
    return all(part.phase_axes is not None for part in model._parts.values())


def _names_its_phases(model: SequenceModel) -> bool:
    """Keywords do, and so may a user's own process, or a parameter that the user has set."""
    is_plain = isinstance(model.phases, MarkovPhases) and model.phases.keyword_phase is None
    is_set = any(part.fixed for part in model._parts.values())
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


class Numbering(NamedTuple):
    """The number, from 1, of each slot of a draw. Slots that no training step uses have 0."""

    phase: Int[np.ndarray, " phases"]
    state: Int[np.ndarray, " states"]
    component: Int[np.ndarray, "states components"]
    topic: Int[np.ndarray, " topics"]

    @classmethod
    def of(cls, model: SequenceModel, draw: Draw, train: Sequences) -> "Numbering":
        labels, gaze, words = jax.device_get(draw.labels), draw.parameters.gaze, draw.parameters.words
        states, components = (0, 0) if gaze is None else (gaze.shared.max_states, gaze.shared.max_components)
        within = [
            number_by_size(labels.component[labels.state == state], components) for state in range(states)
        ]
        state = number_by_size(labels.state, states)
        named = _names_its_phases(model)
        return cls(
            np.arange(model.num_phases) + 1 if named else _by_position(labels.phase, train, model.num_phases),
            state,
            # A mixture's model calls its clusters components, so they have their numbers as both.
            state[:, None] if is_mixture(model) else np.array(within, int).reshape(states, components),
            number_by_size(labels.topic, 0 if words is None else words.shared.max_topics),
        )

    def apply(self, slots: Labels) -> Labels:
        component = self.component[slots.state, slots.component]
        return Labels(self.phase[slots.phase], self.state[slots.state], component, self.topic[slots.topic])

    def restrict(self, parameters: Parameters) -> Parameters:
        """Rule out what has no number, so that new steps are described in the fit's own terms."""

        def keep(log_weights: jax.Array, numbers: np.ndarray) -> np.ndarray:
            known = np.pad(numbers > 0, [*[(0, 0)] * (numbers.ndim - 1), (0, 1)])
            return np.where(known, log_weights, -np.inf).astype(log_weights.dtype)

        gaze, words = parameters.gaze, parameters.words
        if gaze is not None:
            log_transitions = keep(gaze.log_transitions, self.state)
            log_weights = keep(gaze.log_component_weights, self.component)
            gaze = replace(gaze, log_transitions=log_transitions, log_component_weights=log_weights)  # type: ignore[arg-type]
        if words is not None:
            words = replace(words, log_topic_weights=keep(words.log_topic_weights, self.topic))  # type: ignore[arg-type]
        return replace(parameters, gaze=gaze, words=words)


class Labelled(NamedTuple):
    """Some trials, with their labels as numbers from 1."""

    data: Sequences
    phase: Int[np.ndarray, " steps"]
    state: Int[np.ndarray, " gaze"]
    component: Int[np.ndarray, " gaze"]
    topic: Int[np.ndarray, " phrases"]
    phase_probabilities: Float[np.ndarray, "steps phases"]
    """In the order of the numbers, and averaged over the draws."""
    state_probability: Float[np.ndarray, " gaze"]
    """Of the label."""
    topic_probability: Float[np.ndarray, " phrases"]
    """Of the label, within the representative draw."""
    state_certainty: Float[np.ndarray, " gaze"] | None = None
    """Only a consensus has one."""


class Beliefs(NamedTuple):
    """The probabilities of the labels, in the order of their numbers."""

    phase: Float[np.ndarray, "steps phases"]
    state: Float[np.ndarray, "gaze states"]
    topic: Float[np.ndarray, "phrases topics"]


def _in_order(probabilities: Float[np.ndarray, "n slots"], numbers: Int[np.ndarray, " known"]) -> np.ndarray:
    slots = np.argsort(numbers)[np.count_nonzero(numbers == 0) :]
    return probabilities[:, slots] if probabilities.size else np.zeros((0, len(slots)))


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
    def numbering(self) -> Numbering:
        return Numbering.of(self.model, self.draw, self.train)

    @cached_property
    def reference(self) -> Labels:
        """The labels of the training data, as numbers from 1."""
        return self.numbering.apply(jax.device_get(self.draw.labels))

    @property
    def sizes(self) -> dict[str, int]:
        """How many labels there are of each kind."""
        return {kind: int(getattr(self.numbering, kind).max(initial=0)) for kind in Beliefs._fields}

    def decoded(self, data: Sequences) -> tuple[Beliefs, Labels]:
        """Under the representative draw, with the likeliest labels. Only slots with a number are used."""
        numbers, parameters = self.numbering, self.numbering.restrict(self.draw.parameters)
        found = jax.device_get(decode_anyone(self.model, parameters, data, self.draw, self.train))
        each = (
            _in_order(getattr(found, f"{kind}_probabilities"), getattr(numbers, kind))
            for kind in Beliefs._fields
        )
        return Beliefs(*each), numbers.apply(found.labels)

    def beliefs(self, data: Sequences) -> Beliefs:
        return self.decoded(data)[0]

    def label(self, new: Sequences | None = None) -> Labelled:
        """The training trials as the representative draw labels them, or new ones as it decodes them."""
        data = self.train if new is None else new
        beliefs, likeliest = self.decoded(data)
        phase, state, component, topic = map(np.asarray, self.reference if new is None else likeliest)
        return Labelled(
            data,
            phase,
            state,
            component,
            topic,
            self._phase_probabilities(data, np.asarray(self.reference.phase) - 1),
            beliefs.state[np.arange(len(state)), state - 1],
            beliefs.topic[np.arange(len(topic)), topic - 1],
        )

    def _phase_probabilities(self, data: Sequences, reference: Int[np.ndarray, " steps"]) -> np.ndarray:
        size = self.model.num_phases
        if size == 1:
            return np.ones((data.num_steps, 1))
        total, can_match = np.zeros((data.num_steps, size)), can_renumber_phases(self.model)
        for draw in self.draws:
            order = match(np.asarray(draw.labels.phase), reference, size) if can_match else np.arange(size)
            decoded = decode_anyone(self.model, draw.parameters, data, draw, self.train)
            total[:, order] += np.asarray(decoded.phase_probabilities)
        return total / len(self.draws)
