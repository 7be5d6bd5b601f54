"""Padding a small data set to round sizes, so that another of about its size runs the same program.

The padding is that of a mesh's devices. It changes no draw, but for the rounding of sums.
"""

from dataclasses import replace
from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Int

from gazezoo.inference._phase.kernel_state import KernelState
from gazezoo.inference._phase.shards import Shards, round_up
from gazezoo.inference._phase.sweep import Draw, Plan
from gazezoo.models import MarkovPhases, OrderedPhases, SequenceModel, Sequences
from gazezoo.models._phase.topics import TopicPrior
from gazezoo.models._phase.variables import Labels

# Beyond so many steps or words, compiling is a small part of a fit, and padding would cost more.
_LARGEST = 2**15
_Tree = TypeVar("_Tree", KernelState, Draw)


class _RoomyTopics(TopicPrior):
    """Its `vocabulary_size` is that of the arrays, whose last words do not exist."""

    known: Int[Array, ""] = eqx.field(kw_only=True)

    @property
    def num_known(self) -> Int[ArrayLike, ""]:
        return self.known


def _may_round(model: SequenceModel, data: Sequences, plan: Plan) -> bool:
    """A user's moves and parts are given the data as they are."""
    is_ours = type(model.phases) in (MarkovPhases, OrderedPhases) and not (model.streams or plan.extra_moves)
    return is_ours and max(data.num_steps, data.num_words) <= _LARGEST


def _padded(values: Int[Array, " n"], size: int, padding: int = 0) -> Int[np.ndarray, " size"]:
    return np.pad(np.asarray(values), (0, size - len(values)), constant_values=padding)


class Rounded:
    """A `model` and its `data` as the sweep is given them, which may be as they were."""

    def __init__(self, model: SequenceModel, data: Sequences, plan: Plan) -> None:
        self.model, self.data = model, data
        self._rows, self._words = model.topics.num_rows(data), model.topics.vocabulary_size
        self._shards = Shards(data, 1, rounded=True) if _may_round(model, data, plan) else None
        if self._shards is None:
            return
        part = jax.tree.map(lambda x: x[0], self._shards.data)
        sequences, words = round_up(data.num_sequences), round_up(self._words)
        each: Any = {
            name: _padded(getattr(part, name), sequences) for name in ("lengths", "context", "group")
        }
        # Contexts and groups are as the model has them, whatever these data hold.
        sizes: Any = {"num_contexts": model.topics.num_contexts, "num_groups": model.states.num_groups}
        self.data = jax.device_put(replace(part, vocabulary_size=words, **each, **sizes))
        own: Any = vars(model.topics) | {"vocabulary_size": words}
        topics = _RoomyTopics(**own, known=jax.device_put(np.int32(self._words)))
        self.model = replace(model, topics=topics)
        if (keywords := model.phases.keyword_phase) is not None:
            table = jax.device_put(_padded(keywords, words, -1))
            self.model = replace(self.model, phases=replace(model.phases, keyword_phase=table))

    def pad(self, state: KernelState) -> KernelState:
        if self._shards is None:
            return state
        labels = jax.device_put(self._shards.split(state.chain.labels))
        return state._replace(chain=replace(state.chain, labels=labels))

    def crop(self, padded: _Tree) -> _Tree:
        """A state or a draw, without its padding."""
        if (shards := self._shards) is None:
            return padded

        def real(labels: Labels) -> Any:
            return jax.device_put(shards.join(jax.device_get(labels)))

        if isinstance(padded, KernelState):
            return padded._replace(chain=replace(padded.chain, labels=real(padded.chain.labels)))
        parameters, words = padded.parameters, padded.parameters.words
        if words is not None:
            table, log_words = jax.device_get((words.log_topic_weights, words.log_words))
            # The last row, for an unseen context, comes after any that were added.
            kept = np.delete(table, np.s_[self._rows - 1 : -1], 0), log_words[:, : self._words]
            parameters = replace(parameters, words=type(words)(words.shared, *jax.device_put(kept)))
        return Draw(parameters, real(padded.labels))
