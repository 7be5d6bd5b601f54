"""Drawing parameters, labels and data from the model."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from gazezoo.models._dirichlet import draw_weights
from gazezoo.models._errors import InputError
from gazezoo.models._messages import sample_paths
from gazezoo.models._phase.variables import (
    Capacity,
    ChainState,
    GazeParameters,
    Labels,
    Overflow,
    Parameters,
    SharedStates,
    collapse,
)
from gazezoo.models._random import categorical, subkey, uniform
from gazezoo.models._sequences import Sequences

if TYPE_CHECKING:
    from gazezoo.models._phase.model import PhaseHMM


class Simulation(NamedTuple):
    data: Sequences
    state: ChainState
    parameters: Parameters
    overflow: Overflow
    """Raised where a draw fell beyond the arrays. The simulation is then not the model's."""


def _draw_prior(key: PRNGKeyArray, model: "PhaseHMM", capacity: Capacity) -> Parameters:
    """Each block's conditional, given no data."""

    def none(*shape: int) -> jax.Array:
        return jnp.zeros(shape, jnp.int32)

    gaze = words = None
    if model.num_features:
        states, size, grid = model.states, capacity.states, (capacity.states, capacity.components)
        log_weights = draw_weights(subkey(key, "state weights"), none(size), states.state_concentration)
        counts = none(len(states.stickiness), model.num_phases, size + 1, size)
        empty = model.emissions.statistics(jnp.zeros((0, model.num_features)), none(0), 1)
        empty = jax.tree.map(lambda x: jnp.broadcast_to(x, grid + x.shape[1:]), empty)
        centres = model.emissions.starting_centre(jax.tree.map(lambda x: x[:, 0], empty))
        centres, components = model.emissions.draw(subkey(key, "emissions"), empty, none(*grid) > 0, centres)
        gaze = GazeParameters(
            SharedStates(log_weights, centres, capacity.components),
            states.draw_transitions(subkey(key, "transitions"), counts, log_weights),
            draw_weights(subkey(key, "component weights"), none(*grid), states.component_concentration),
            components,
        )
    if model.has_words:
        topics, size = model.topics, capacity.topics
        log_weights = draw_weights(subkey(key, "topic weights"), none(size), topics.topic_concentration)
        counts = none(topics.num_contexts + 1, model.num_phases, size)
        words = topics.draw(
            subkey(key, "topics"), log_weights, counts[0], counts, none(size, topics.vocabulary_size)
        )
    concentrations = {name: jnp.asarray(value, float) for name, value in model._learned().items()}
    return Parameters(model.phases.draw_transitions(subkey(key, "phases"), 0), gaze, words, concentrations)


@partial(jax.jit, static_argnames="capacity")
def _simulate(
    key: PRNGKeyArray, model: "PhaseHMM", data: Sequences, parameters: Parameters | None, capacity: Capacity
) -> Simulation:
    if parameters is None:
        parameters = _draw_prior(subkey(key, "prior"), model, capacity)
    anchors = model.phases.log_anchors(data, keywords=False)
    phase = sample_paths(
        data._timeline.uniform(subkey(key, "phase")),
        data._timeline,
        anchors,
        parameters.log_phase_transitions,
    )
    state = component = topic = jnp.zeros(0, jnp.int32)
    beyond: dict[str, jax.Array] = {}
    if (gaze := parameters.gaze) is not None and data._gaze_timeline.size:
        timeline, size = data._gaze_timeline, gaze.shared.max_states
        # The rest acts as one more state, so that landing there is seen.
        table = jnp.concatenate([gaze.log_transitions, gaze.log_transitions[..., :1, :]], -2)
        regime = data.group[timeline.sequence] * model.num_phases + phase[data.gaze_step]
        no_evidence = jnp.zeros((timeline.size, size + 1))
        chance = timeline.uniform(subkey(key, "state"))
        state = sample_paths(chance, timeline, no_evidence, table.reshape(-1, size + 2, size + 1), regime)
        component = categorical(timeline.uniform(subkey(key, "component")), gaze.log_component_weights[state])
        beyond |= {
            "states": (state == size).any(),
            "components": (component == gaze.shared.max_components).any(),
        }
        chosen = jax.tree.map(lambda x: x[state, component], gaze.components)
        data = replace(data, gaze=model.emissions.simulate(subkey(key, "gaze"), chosen))
    if (words := parameters.words) is not None and data.num_words:
        log_weights = words.log_topic_weights[model.topics.phrase_context(data), phase[data.phrase_step]]
        topic = categorical(data._phrase_uniform(subkey(key, "topic")), log_weights)
        beyond |= {"topics": (topic == words.shared.max_topics).any()}
        running = jnp.cumsum(jnp.exp(words.log_words), -1)
        chance = uniform(subkey(key, "words"), (data.num_words,))
        spoken = jax.vmap(lambda row: jnp.searchsorted(row, chance * row[-1]))(running)
        spoken = spoken[topic[data.word_phrase], jnp.arange(data.num_words)].astype(jnp.int32)
        data = replace(data, words=spoken, vocabulary_size=model.topics.vocabulary_size)
    labels = Labels(phase, state, component, topic)
    return Simulation(data, collapse(parameters, labels), parameters, Overflow.of(**beyond))


def simulate(
    key: PRNGKeyArray, model: "PhaseHMM", like: Sequences, parameters: Parameters | None, capacity: Capacity
) -> Simulation:
    result: Simulation = _simulate(key, model, like, parameters, capacity)
    for axis, raised in result.overflow._asdict().items():
        if not isinstance(raised, jax.core.Tracer) and raised:
            raise InputError(
                f"The simulation needs more {axis} than it has room for. Raise Capacity({axis}=...)."
            )
    return result._replace(data=replace(result.data, vocabulary=like.vocabulary))
