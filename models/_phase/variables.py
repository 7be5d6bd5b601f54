"""The model's unknowns: labels, the collapsed state of a chain, and explicit parameters."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from gazezoo.models._checks import require_count
from gazezoo.models._dirichlet import pool_empty_weights
from gazezoo.models._items import Items
from gazezoo.models._sequences import Sequences


@dataclass(frozen=True, kw_only=True)
class Capacity:
    """Array sizes: slots for states, for each state's components, and for topics.

    They do not limit the model. A sweep that might need more says so in its `overflow` flags.
    """

    states: int = 16
    components: int = 16
    topics: int = 36

    def __post_init__(self) -> None:
        for axis in fields(self):
            require_count(f"The capacity for {axis.name}", getattr(self, axis.name))


class Overflow(NamedTuple):
    """Which capacities were too small. While all are False, the result is the infinite model's."""

    states: Bool[Array, ""]
    components: Bool[Array, ""]
    topics: Bool[Array, ""]

    @classmethod
    def of(cls, **raised: Bool[Array, ""]) -> "Overflow":
        return cls(**{axis: raised.get(axis, jnp.array(False)) for axis in cls._fields})

    def union(self, other: "Overflow") -> "Overflow":
        return Overflow(*map(jnp.logical_or, self, other))


class Labels(NamedTuple):
    """Slots, numbered from 0. A component is numbered within its state."""

    phase: Int[Array, " steps"]
    state: Int[Array, " gaze"]
    component: Int[Array, " gaze"]
    topic: Int[Array, " phrases"]


class SharedStates(eqx.Module):
    """What all phases share about the eye states."""

    log_weights: Float[Array, " states+1"]
    centres: Float[Array, "states ..."]
    """Of size 0 for an emission family that has none."""
    max_components: int = eqx.field(static=True)

    @property
    def max_states(self) -> int:
        return self.log_weights.shape[-1] - 1

    @property
    def grid(self) -> tuple[int, int]:
        return self.max_states, self.max_components

    def component_sizes(
        self, labels: Labels, data: Sequences | None = None
    ) -> Int[Array, "states components"]:
        """With the data, on all the devices that they are spread over."""
        return (Items(len(labels.state)) if data is None else data._all_points).count(
            self.grid, labels.state, labels.component
        )


class SharedTopics(eqx.Module):
    """What all contexts share about the topics."""

    log_weights: Float[Array, " topics+1"]
    log_phase_weights: Float[Array, "phases topics+1"]

    @property
    def max_topics(self) -> int:
        return self.log_weights.shape[-1] - 1

    def topic_sizes(self, labels: Labels, data: Sequences | None = None) -> Int[Array, " topics"]:
        return (Items(len(labels.topic)) if data is None else data._all_phrases).count(
            (self.max_topics,), labels.topic
        )


class ChainState(eqx.Module):
    """All that a sampler keeps between moves. Every other parameter is integrated out.

    Attributes:
        labels: `phase` for each step, `state` and `component` for each gaze vector, and `topic` for
            each word (or each step with words, if they share one).
        gaze: The states' log weights and centres, or None without gaze. The last weight is that of
            everything unoccupied. A centre is the mean of a state's prior, and not of the state.
        words: The topics' log weights, overall and in each phase, or None without words.
        concentrations: The current values of those that the model learns.
        finite: Whether this is a state of the weak limit, which `BlockedGibbs` samples.
        parts: The learned parameters of a composed model's streams and phase process, by part and name.
    """

    labels: Labels
    gaze: SharedStates | None
    words: SharedTopics | None
    concentrations: dict[str, Float[Array, ""]]
    finite: bool = eqx.field(static=True, default=False)
    parts: dict[str, dict[str, Array]] = eqx.field(default_factory=dict)


class GazeParameters(eqx.Module):
    shared: SharedStates
    log_transitions: Float[Array, "groups phases states+1 states+1"]
    """From the start (row 0) or a state (row k + 1), to a state or the rest (last column)."""
    log_component_weights: Float[Array, "states components+1"]
    components: Any
    """The emission family's parameters, with states and components as the first two axes."""


class WordParameters(eqx.Module):
    shared: SharedTopics
    log_topic_weights: Float[Array, "contexts+1 phases topics+1"]
    """The last context stands for any unseen one. A model without contexts has only that."""
    log_words: Float[Array, "topics vocabulary"]


class Parameters(eqx.Module):
    """One draw of every parameter, as `draw_parameters` and `PhaseHMM.simulate` return it.

    Attributes:
        gaze: `log_transitions`, `log_component_weights` and `components`, or None without gaze.
        words: `log_topic_weights` and `log_words`, or None without words.
        concentrations: The values of those that the model learns.
        parts: The parameters of the phase process and of any streams, by part and name. Markov phases have
            `parts["phases"]["log_transitions"]`, from the start (row 0) or a phase (row p + 1), to a phase.
    """

    gaze: GazeParameters | None
    words: WordParameters | None
    concentrations: dict[str, Float[Array, ""]]
    parts: dict[str, dict[str, Array]]


def forget_empty_slots(state: ChainState, data: Sequences) -> ChainState:
    """The infinite model forgets its empty slots, and keeps only their total weight."""
    labels, gaze, words = state.labels, state.gaze, state.words
    if state.finite:
        return state
    if gaze is not None:
        gaze = replace(
            gaze, log_weights=pool_empty_weights(gaze.log_weights, gaze.component_sizes(labels, data).any(-1))
        )
    if words is not None:
        occupied = words.topic_sizes(labels, data) > 0
        words = jax.tree.map(lambda log_weights: pool_empty_weights(log_weights, occupied), words)
    return replace(state, gaze=gaze, words=words)


def count_in_use(state: ChainState, data: Sequences) -> dict[str, Int[Array, ""]]:
    """How many states, components and topics are in use."""
    numbers: dict[str, Array] = {}
    if state.gaze is not None:
        occupied = state.gaze.component_sizes(state.labels, data) > 0
        numbers |= {"num_states": occupied.any(-1).sum(), "num_components": occupied.sum()}
    if state.words is not None:
        numbers |= {"num_topics": (state.words.topic_sizes(state.labels, data) > 0).sum()}
    return numbers
