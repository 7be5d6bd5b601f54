"""Conditionals of the parameters, given the labels.

The order matters: each draw integrates out things that a later one redraws.
"""

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from gazezoo.inference._phase.concentrations import random_walk
from gazezoo.models import ChainState, Parameters, PhaseHMM, Sequences
from gazezoo.models._dirichlet import draw_tables, draw_weights
from gazezoo.models._phase.density import component_statistics
from gazezoo.models._phase.variables import GazeParameters, Labels, SharedStates, SharedTopics, WordParameters
from gazezoo.models._random import subkey


def _draw_gaze(
    key: PRNGKeyArray, model: PhaseHMM, shared: SharedStates, labels: Labels, data: Sequences, finite: bool
) -> GazeParameters:
    states, size = model.states, shared.max_states
    counts = states.counts(labels.phase, labels.state, data, model.num_phases, size)
    base = jnp.exp(shared.log_weights[:-1]) * states.transition_concentration
    tables = draw_tables(subkey(key, "tables"), counts, base, states.bias(size), data._gaze_timeline.size)
    log_weights = draw_weights(
        subkey(key, "weights"), tables.sum((0, 1, 2)), states.state_concentration, finite
    )
    sizes = shared.component_sizes(labels)
    statistics = component_statistics(model, shared, labels, data)
    centres, components = model.emissions.draw(
        subkey(key, "emissions"), statistics, sizes > 0, shared.centres
    )
    return GazeParameters(
        SharedStates(log_weights, centres, shared.max_components),
        states.draw_transitions(subkey(key, "transitions"), counts, log_weights),
        draw_weights(subkey(key, "component weights"), sizes, states.component_concentration, finite),
        components,
    )


def _draw_words(
    key: PRNGKeyArray, model: PhaseHMM, shared: SharedTopics, labels: Labels, data: Sequences, finite: bool
) -> tuple[WordParameters, dict[str, Array]]:
    topics, size, total = model.topics, shared.max_topics, len(data.phrase_step)
    counts = topics.counts(labels, data, model.num_phases, size)
    by_phase = counts[-1]
    if topics.context_topic_concentration is not None:
        base = jnp.exp(shared.log_phase_weights[:, :-1]) * topics.context_topic_concentration
        by_phase += draw_tables(subkey(key, "context tables"), counts[:-1], base, 0, total).sum(0)

    # This concentration is updated here because the phases' weights are integrated out only now.
    learned, name = {}, "phase_topic_concentration"
    if name in model.hyperpriors:
        learned[name], _ = random_walk(
            subkey(key, name), model, name, lambda at: at.topics.phase_urns(by_phase, shared.log_weights)
        )
        topics = model._given(learned).topics

    base = jnp.exp(shared.log_weights[:-1]) * topics.phase_topic_concentration
    tables = draw_tables(subkey(key, "phase tables"), by_phase, base, 0, total)
    log_weights = draw_weights(subkey(key, "weights"), tables.sum(0), topics.topic_concentration, finite)
    word_counts = topics.word_counts(labels, data, size)
    return topics.draw(subkey(key, "levels"), log_weights, by_phase, counts, word_counts), learned


def draw_parameters(key: PRNGKeyArray, model: PhaseHMM, state: ChainState, data: Sequences) -> Parameters:
    """Draw all that a chain's state integrates out, for example to score new data with it.

    Free slots get true draws from the prior.
    """
    model, labels = model._given(state.concentrations), state.labels
    gaze = words = None
    learned: dict[str, Array] = {}
    if state.gaze is not None:
        gaze = _draw_gaze(subkey(key, "gaze"), model, state.gaze, labels, data, state.finite)
    if state.words is not None:
        words, learned = _draw_words(subkey(key, "words"), model, state.words, labels, data, state.finite)
    phases = model.phases.draw_transitions(subkey(key, "phases"), model.phases.counts(labels.phase, data))
    return Parameters(phases, gaze, words, state.concentrations | learned)
