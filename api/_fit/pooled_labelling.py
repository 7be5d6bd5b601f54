"""Phases, states and components as the consensus of all chains. Topics stay those of one draw."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from gazezoo._fit.consensus import Overlap, consensus
from gazezoo._fit.kinds import ByKind, nested_levels, pooled_kinds
from gazezoo._fit.labelling import Labelled, Labeller, can_renumber_phases, match, of_the_labels
from gazezoo.inference import Draw
from gazezoo.models import OrderedPhases, Sequences

_LEAST_COMPONENT = 0.05
"""As a share of its state."""


@dataclass(frozen=True)
class PooledLabeller(Labeller):
    pool: list[Draw]
    """Some draws of every chain."""
    stored: ByKind | None = None
    """The consensus, if it has been found before."""

    @cached_property
    def _members(self) -> list[Labeller]:
        return [Labeller(self.model, self.train, [draw], 0) for draw in self.pool]

    @cached_property
    def _single(self) -> Labeller:
        return Labeller(self.model, self.train, [self.draw], 0)

    @cached_property
    def _nested(self) -> dict[str, str]:
        return {
            kind: outer
            for kind, outer in nested_levels(self.model).items()
            if outer in pooled_kinds(self.model)
        }

    def _stacked(self, each: list[ByKind]) -> ByKind:
        """Return the draws' own labels as (draws, items), with components numbered across the states."""
        found = ByKind(
            {kind: np.array([x[kind] for x in each], np.int32) for kind in pooled_kinds(self.model)}
        )
        for kind, outer in self._nested.items():
            found[kind] = found[outer] * self._width(kind) + np.array([x[kind] for x in each], np.int32)
        return found

    def _width(self, kind: str) -> int:
        return int(max(member.numbering[kind].max() for member in self._members)) + 1

    @cached_property
    def _in_each_draw(self) -> ByKind:
        return self._stacked([member.reference for member in self._members])

    @cached_property
    def _consensus(self) -> ByKind:
        """States and components, from 1."""
        if self.stored is not None:
            return self.stored
        found = ByKind({kind: consensus(self._in_each_draw[kind]) + 1 for kind in pooled_kinds(self.model)})
        for kind, outer in self._nested.items():
            found[kind] = np.ones_like(found[outer])
            for number in range(1, found[outer].max() + 1) if self._width(kind) > 2 else ():
                inside = found[outer] == number
                found[kind][inside] += consensus(self._in_each_draw[kind][:, inside], _LEAST_COMPONENT)
        return found

    @cached_property
    def _overlaps(self) -> dict[str, Overlap]:
        return {k: Overlap(self._in_each_draw[k], self._consensus[k] - 1) for k in pooled_kinds(self.model)}

    @cached_property
    def _training(self) -> Labelled:
        return self._label(self.train, is_new=False)

    @cached_property
    def reference(self) -> ByKind:
        return ByKind(self._single.reference | (self.stored or self._training.labels))

    @property
    def sizes(self) -> dict[str, int]:
        return self._single.sizes | {
            kind: int(self._consensus[kind].max()) for kind in pooled_kinds(self.model)
        }

    def _pooled(self, data: Sequences) -> tuple[ByKind, list[ByKind]]:
        """Return the mean of the draws' probabilities, and each draw's likeliest labels in its numbers."""
        size, ours, each = self.model.num_phases, self._single.reference["phase"] - 1, []
        totals: dict[str, np.ndarray] = {}
        for number, member in enumerate(self._members):
            beliefs, labels = member.decoded(data)
            owners = {
                k: x.owners[number, 1 : beliefs[k].shape[1] + 1]
                for k, x in self._overlaps.items()
                if k in beliefs
            }
            owners["phase"] = np.arange(size)
            if can_renumber_phases(self.model):
                owners["phase"] = match(member.reference["phase"] - 1, ours, size)
            for kind, owner in owners.items():
                totals[kind] = totals.get(kind, 0) + beliefs[kind] @ np.eye(self.sizes[kind])[owner]
            each.append(labels)
        return ByKind(self._single.beliefs(data) | {kind: x / len(each) for kind, x in totals.items()}), each

    def beliefs(self, data: Sequences) -> ByKind:
        return self._pooled(data)[0]

    def _phase_labels(self, probabilities: Float[np.ndarray, "steps phases"]) -> Int[np.ndarray, " steps"]:
        """Return the likeliest. Of ordered phases it is the median, which cannot go backwards."""
        if isinstance(self.model.phases, OrderedPhases):
            return np.asarray((probabilities.cumsum(1)[:, :-1] < 0.5).sum(1) + 1)
        return np.asarray(probabilities.argmax(1) + 1)

    def _assign(self, draws: ByKind) -> ByKind:
        """Return the labels of new steps, by the rule that gave the training steps theirs."""
        found = ByKind(
            {k: x.scores(draws[k]).argmax(1) + 1 for k, x in self._overlaps.items() if draws[k].size}
        )
        for kind, outer in ((kind, outer) for kind, outer in self._nested.items() if outer in found):
            both = np.column_stack([self._consensus[outer], self._consensus[kind]])
            pairs, known = np.unique(both, axis=0, return_inverse=True)
            scores = Overlap(self._in_each_draw[kind], known).scores(draws[kind])
            found[kind] = pairs[np.where(pairs[:, 0] == found[outer][:, None], scores, -np.inf).argmax(1), 1]
        return found

    def _label(self, data: Sequences, is_new: bool) -> Labelled:
        (beliefs, each), alone = self._pooled(data), self._single.label(data if is_new else None)
        draws = self._stacked(each) if is_new else self._in_each_draw
        labels = ByKind(alone.labels | (self._assign(draws) if is_new else self._consensus))
        labels["phase"] = self._phase_labels(beliefs["phase"])
        certainty = {
            k: x.certainty(draws[k], labels[k] - 1) for k, x in self._overlaps.items() if k in beliefs
        }
        return Labelled(data, labels, beliefs["phase"], of_the_labels(beliefs, labels), ByKind(certainty))

    def label(self, new: Sequences | None = None) -> Labelled:
        return self._training if new is None else self._label(new, is_new=True)
