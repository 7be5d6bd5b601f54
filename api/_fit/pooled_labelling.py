"""Phases, states and components as the consensus of all chains. Topics stay those of one draw."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from gazezoo._fit.consensus import Overlap, consensus
from gazezoo._fit.labelling import Beliefs, Labelled, Labeller, can_renumber_phases, match
from gazezoo.inference._kernels.sweep import Draw
from gazezoo.models import Labels, OrderedPhases, Sequences

_LEAST_COMPONENT = 0.05
"""As a share of its state."""


@dataclass(frozen=True)
class PooledLabeller(Labeller):
    pool: list[Draw]
    """Some draws of every chain."""
    stored: Labels | None = None
    """The consensus, if it has been found before."""

    @cached_property
    def _members(self) -> list[Labeller]:
        return [Labeller(self.model, self.train, [draw], 0) for draw in self.pool]

    @cached_property
    def _in_each_draw(self) -> tuple[Int[np.ndarray, "draws gaze"], Int[np.ndarray, "draws gaze"]]:
        return self._numbered([member.reference for member in self._members])

    def _numbered(self, each: list[Labels]) -> tuple[np.ndarray, np.ndarray]:
        """The draws' own states and components, with the second numbered across the states."""
        states = np.array([labels.state for labels in each], np.int32)
        width = max(member.numbering.component.max(initial=0) for member in self._members) + 1
        return states, states * width + np.array([labels.component for labels in each], np.int32)

    @cached_property
    def _gaze_labels(self) -> tuple[Int[np.ndarray, " gaze"], Int[np.ndarray, " gaze"]]:
        """States and components, from 1."""
        if self.stored is not None or not self.model.num_features:
            known = self.stored or self._single.reference
            return np.asarray(known.state), np.asarray(known.component)
        states, components = self._in_each_draw
        state = consensus(states) + 1
        component = np.ones_like(state)
        for number in range(1, state.max() + 1) if self._has_mixtures else ():
            component[state == number] += consensus(components[:, state == number], _LEAST_COMPONENT)
        return state, component

    @property
    def _has_mixtures(self) -> bool:
        return bool(max(member.numbering.component.max() for member in self._members) > 1)

    @cached_property
    def _single(self) -> Labeller:
        return Labeller(self.model, self.train, [self.draw], 0)

    @cached_property
    def _overlap(self) -> Overlap:
        return Overlap(self._in_each_draw[0], self._gaze_labels[0] - 1)

    @cached_property
    def _training(self) -> Labelled:
        return self._label(self.train, is_new=False)

    @cached_property
    def reference(self) -> Labels:
        found = self.stored or self._training
        labels: dict[str, Any] = {"phase": found.phase, "state": found.state, "component": found.component}
        return self._single.reference._replace(**labels)

    @property
    def sizes(self) -> dict[str, int]:
        return self._single.sizes | {"state": int(self._gaze_labels[0].max(initial=0))}

    def _pooled(self, data: Sequences) -> tuple[Beliefs, list[Labels]]:
        """The probabilities, averaged over the draws, and each draw's likeliest labels in its own numbers."""
        size, ours, each = self.model.num_phases, self._single.reference.phase - 1, []
        phases, states = (
            np.zeros((data.num_steps, size)),
            np.zeros((len(data.gaze_step), self.sizes["state"])),
        )
        for number, member in enumerate(self._members):
            beliefs, labels = member.decoded(data)
            numbers = np.arange(size)
            if can_renumber_phases(self.model):
                numbers = match(np.asarray(member.reference.phase) - 1, np.asarray(ours), size)
            phases[:, numbers] += beliefs.phase
            if states.size:
                owners = self._overlap.owners[number, 1 : beliefs.state.shape[1] + 1]
                states += beliefs.state @ np.eye(states.shape[1])[owners]
            each.append(labels)
        return Beliefs(phases / len(each), states / len(each), self._single.beliefs(data).topic), each

    def beliefs(self, data: Sequences) -> Beliefs:
        return self._pooled(data)[0]

    def _phase_labels(self, probabilities: Float[np.ndarray, "steps phases"]) -> Int[np.ndarray, " steps"]:
        """The likeliest. Of ordered phases it is the median, which cannot go backwards."""
        if isinstance(self.model.phases, OrderedPhases):
            return np.asarray((probabilities.cumsum(1)[:, :-1] < 0.5).sum(1) + 1)
        return np.asarray(probabilities.argmax(1) + 1)

    def _assign(self, states: np.ndarray, components: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """New steps get their labels by the rule that gave the training steps theirs."""
        state = self._overlap.scores(states).argmax(1) + 1
        pairs, known = np.unique(np.column_stack(self._gaze_labels), axis=0, return_inverse=True)
        scores = Overlap(self._in_each_draw[1], known).scores(components)
        return state, pairs[np.where(pairs[:, 0] == state[:, None], scores, -np.inf).argmax(1), 1]

    def _label(self, data: Sequences, is_new: bool) -> Labelled:
        (beliefs, each), alone = self._pooled(data), self._single.label(data if is_new else None)
        found = alone._replace(phase=self._phase_labels(beliefs.phase), phase_probabilities=beliefs.phase)
        if not len(data.gaze_step) or not self.model.num_features:
            return found
        draws = self._numbered(each) if is_new else self._in_each_draw
        state, component = self._assign(*draws) if is_new else self._gaze_labels
        return found._replace(
            state=state,
            component=component,
            state_probability=beliefs.state[np.arange(len(state)), state - 1],
            state_certainty=self._overlap.certainty(draws[0], state - 1),
        )

    def label(self, new: Sequences | None = None) -> Labelled:
        return self._training if new is None else self._label(new, is_new=True)
