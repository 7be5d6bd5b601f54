"""Drawing parameters, labels and data from the model."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo.models._compile import compiled
from gazezoo.models._dirichlet import draw_weights
from gazezoo.models._errors import InputError
from gazezoo.models._parts.part import Values
from gazezoo.models._phase import emissions
from gazezoo.models._phase.assembly import Assembly
from gazezoo.models._phase.variables import (
    Capacity,
    ChainState,
    GazeParameters,
    Labels,
    Overflow,
    Parameters,
    SharedStates,
    WordParameters,
)
from gazezoo.models._random import categorical, subkey, uniform
from gazezoo.models._sequences import Sequences


class Simulation(NamedTuple):
    data: Sequences
    state: ChainState
    parameters: Parameters
    overflow: Overflow
    """Raised where a draw fell beyond the arrays. The simulation is then not the model's."""


def _none(*shape: int) -> Int[Array, "..."]:
    return jnp.zeros(shape, jnp.int32)


# Each prior is its block's conditional, given no data.


def prior_state_weights(key: PRNGKeyArray, model: Assembly, size: int, finite: bool) -> Array:
    return model.states.draw_weights(
        key, _none(model.states.num_groups, 1, size + 1, size), jnp.zeros(size + 1), 0, finite
    )


def prior_gaze(key: PRNGKeyArray, model: Assembly, shared: SharedStates, finite: bool) -> GazeParameters:
    states, size = model.states, shared.max_states
    counts = _none(states.num_groups, model.num_phases, size + 1, size)
    empty = emissions.no_statistics(model.emissions, model.num_features, shared.grid)
    return GazeParameters(
        shared,
        states.draw_transitions(subkey(key, "transitions"), counts, shared.log_weights),
        states.draw_component_weights(subkey(key, "component weights"), _none(*shared.grid), finite),
        emissions.draw_components(subkey(key, "components"), model.emissions, empty, shared.centres),
    )


def prior_topic_weights(key: PRNGKeyArray, model: Assembly, size: int, finite: bool) -> Array:
    return draw_weights(key, _none(size), model.topics.topic_concentration, finite)


def prior_words(
    key: PRNGKeyArray,
    model: Assembly,
    data: Sequences,
    log_weights: Array,
    by_phase: Array | None = None,
) -> WordParameters:
    topics, size = model.topics, len(log_weights) - 1
    counts = _none(topics.num_rows(data), model.num_phases, size)
    if by_phase is None:
        by_phase = topics.draw_phase_weights(subkey(key, "phases"), log_weights, counts[0])
    return topics.draw(key, log_weights, by_phase, counts, _none(size, topics.vocabulary_size))


def _prior(
    key: PRNGKeyArray, model: Assembly, data: Sequences, capacity: Capacity, finite: bool
) -> Parameters:
    gaze = words = None
    if model.num_features:
        log_weights = prior_state_weights(subkey(key, "state weights"), model, capacity.states, finite)
        centres = emissions.draw_centres(subkey(key, "centres"), model.emissions, capacity.states)
        shared = SharedStates(log_weights, centres, capacity.components)
        gaze = prior_gaze(subkey(key, "gaze"), model, shared, finite)
    if model.has_words:
        log_weights = prior_topic_weights(subkey(key, "topic weights"), model, capacity.topics, finite)
        words = prior_words(subkey(key, "words"), model, data, log_weights)
    concentrations = {name: jnp.asarray(value, float) for name, value in model._learned().items()}
    by_part = {
        name: part._complete(subkey(key, name), part._prior(subkey(key, f"prior of {name}")))
        for name, part in model._parts.items()
    }
    return Parameters(gaze, words, concentrations, by_part)


# A label equal to the capacity has fallen beyond the arrays.


def draw_phases(key: PRNGKeyArray, model: Assembly, values: Values, data: Sequences) -> Int[Array, " steps"]:
    if model.num_phases == 1:
        return _none(data.num_steps)
    anchors = model.phases.log_anchors(data, keywords=False)
    return model.phases._chain(values, data).draw_in_logs(key, data._timeline, anchors)


def draw_states(
    key: PRNGKeyArray,
    model: Assembly,
    gaze: GazeParameters,
    phase: Int[Array, " steps"],
    data: Sequences,
) -> Int[Array, " gaze"]:
    timeline, size = data._gaze_timeline, gaze.shared.max_states
    if model.states.state_concentration is None:
        return _none(timeline.size)
    table, regime = (
        gaze.log_transitions.reshape(-1, size + 1, size + 1),
        model.states.regime(phase, data, model.num_phases),
    )

    def step(state: Array, here: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        is_first, regime, uniform_draw = here
        return (categorical(uniform_draw, table[regime, jnp.where(is_first, 0, state + 1)]),) * 2

    states: Array = timeline.scan(step, jnp.int32(0), (timeline.is_first, regime, timeline.uniform(key)))
    return states


def draw_components(
    key: PRNGKeyArray, gaze: GazeParameters, state: Int[Array, " gaze"], data: Sequences
) -> Int[Array, " gaze"]:
    return categorical(data._gaze_timeline.uniform(key), gaze.log_component_weights[state])


def draw_topics(
    key: PRNGKeyArray,
    model: Assembly,
    words: WordParameters,
    phase: Int[Array, " steps"],
    data: Sequences,
) -> Int[Array, " phrases"]:
    log_weights = words.log_topic_weights[model.topics.phrase_context(data), phase[data.phrase_step]]
    return categorical(data._phrase_uniform(key), log_weights)


def draw_words(
    key: PRNGKeyArray,
    log_words: Float[Array, "topics vocabulary"],
    topic: Int[Array, " phrases"],
    data: Sequences,
) -> Int[Array, " words"]:
    running, uniform_draw = jnp.cumsum(jnp.exp(log_words), -1), uniform(key, (data.num_words,))
    spoken = jax.vmap(lambda row: jnp.searchsorted(row, uniform_draw * row[-1]))(running)
    return spoken[topic[data.word_phrase], jnp.arange(data.num_words)].astype(jnp.int32)


def redraw(
    key: PRNGKeyArray, model: Assembly, state: ChainState, data: Sequences, posterior: bool = False
) -> Sequences:
    """New data under the same labels, with components and topics from their prior or `posterior`."""
    model, labels, new = model._with_learned(state.concentrations), state.labels, data
    if (gaze := state.gaze) is not None:
        statistics = emissions.no_statistics(model.emissions, model.num_features, gaze.grid)
        if posterior:
            statistics = emissions.component_statistics(
                model.emissions, data, labels.state, labels.component, gaze.grid
            )
        components = emissions.draw_components(
            subkey(key, "components"), model.emissions, statistics, gaze.centres
        )
        new = replace(
            new, gaze=emissions.draw_points(subkey(key, "gaze"), model.emissions, components, labels, data)
        )
    if state.words is not None:
        counts = posterior * model.topics.word_counts(labels, data, state.words.max_topics)
        log_words = model.topics.draw_words(subkey(key, "topics"), counts)
        new = replace(new, words=draw_words(subkey(key, "words"), log_words, labels.topic, data))
    by_stream = {}
    for name, stream in model.streams.items():
        own, kept = subkey(key, f"parameters of {name}"), state.parts.get(name, {})
        by_stream[name] = (
            stream._posterior(own, kept, labels.phase, data) if posterior else stream._complete(own, kept)
        )
    return _with_streams(key, model, by_stream, labels.phase, new)


def _with_streams(
    key: PRNGKeyArray,
    model: Assembly,
    by_part: dict[str, Values],
    phase: Int[Array, " steps"],
    data: Sequences,
) -> Sequences:
    drawn = {
        name: stream._replica(subkey(key, f"column {name}"), by_part[name], phase, data)
        for name, stream in model.streams.items()
    }
    return replace(data, columns=data.columns | drawn)


@compiled("capacity", "finite")
def _simulate(
    key: PRNGKeyArray,
    model: Assembly,
    data: Sequences,
    parameters: Parameters | None,
    capacity: Capacity,
    finite: bool,
) -> Simulation:
    if parameters is None:
        parameters = _prior(subkey(key, "prior"), model, data, capacity, finite)
    elif parameters.words is not None and model.topics.by_sequence:
        shared, given = parameters.words.shared, model._with_learned(parameters.concentrations)
        fresh = prior_words(
            subkey(key, "documents"), given, data, shared.log_weights, shared.log_phase_weights
        )
        parameters = replace(parameters, words=replace(fresh, log_words=parameters.words.log_words))
    phase = draw_phases(subkey(key, "phase"), model, parameters.parts["phases"], data)
    labels, beyond = Labels(phase, *[_none(0)] * 3), {}
    if (gaze := parameters.gaze) is not None and data._gaze_timeline.size:
        state = draw_states(subkey(key, "state"), model, gaze, phase, data)
        labels = labels._replace(
            state=state, component=draw_components(subkey(key, "component"), gaze, state, data)
        )
        beyond["states"] = (state == gaze.shared.max_states).any()
        beyond["components"] = (labels.component == gaze.shared.max_components).any()
        data = replace(
            data,
            gaze=emissions.draw_points(subkey(key, "gaze"), model.emissions, gaze.components, labels, data),
        )
    if (words := parameters.words) is not None and data.num_words:
        labels = labels._replace(topic=draw_topics(subkey(key, "topic"), model, words, phase, data))
        beyond["topics"] = (labels.topic == words.shared.max_topics).any()
        spoken = draw_words(subkey(key, "words"), words.log_words, labels.topic, data)
        data = replace(data, words=spoken, vocabulary_size=model.topics.vocabulary_size)
    data = _with_streams(key, model, parameters.parts, phase, data)
    return Simulation(
        data, model._collapse(parameters, labels, data, finite), parameters, Overflow.of(**beyond)
    )


def simulate(
    key: PRNGKeyArray,
    model: Assembly,
    like: Sequences,
    parameters: Parameters | None,
    capacity: Capacity,
    finite: bool,
) -> Simulation:
    result: Simulation = _simulate(key, model, like, parameters, capacity, finite)
    for axis, raised in result.overflow._asdict().items():
        if not isinstance(raised, jax.core.Tracer) and raised:
            raise InputError(
                f"The simulation needs more {axis} than it has room for. Raise Capacity({axis}=...)."
            )
    return result._replace(data=replace(result.data, vocabulary=like.vocabulary, categories=like.categories))
