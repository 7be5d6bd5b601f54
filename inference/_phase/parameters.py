"""Conditionals of the parameters, given the labels.

The order matters: each draw integrates out things that a later one redraws.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from gazezoo.inference._metropolis import MoveInfo
from gazezoo.inference._phase.concentrations import random_walk
from gazezoo.models import ChainState, Parameters, SequenceModel, Sequences
from gazezoo.models._compile import compiled
from gazezoo.models._dirichlet import draw_tables, draw_weights
from gazezoo.models._phase.emissions import component_statistics, draw_centres_and_components
from gazezoo.models._phase.variables import GazeParameters, Labels, SharedStates, SharedTopics, WordParameters
from gazezoo.models._random import subkey


def _draw_gaze(
    key: PRNGKeyArray,
    model: SequenceModel,
    shared: SharedStates,
    labels: Labels,
    data: Sequences,
    finite: bool,
) -> GazeParameters:
    states, size = model.states, shared.max_states
    counts = states.counts(labels.phase, labels.state, data, model.num_phases, size)
    log_weights = states.draw_weights(key, counts, shared.log_weights, data._all_points.size, finite)
    sizes = shared.component_sizes(labels, data)
    statistics = component_statistics(model.emissions, data, labels.state, labels.component, shared.grid)
    centres, components = draw_centres_and_components(
        subkey(key, "emissions"), model.emissions, statistics, sizes > 0, shared.centres
    )
    return GazeParameters(
        SharedStates(log_weights, centres, shared.max_components),
        states.draw_transitions(subkey(key, "transitions"), counts, log_weights),
        states.draw_component_weights(subkey(key, "component weights"), sizes, finite),
        components,
    )


def _draw_words(
    key: PRNGKeyArray,
    model: SequenceModel,
    shared: SharedTopics,
    labels: Labels,
    data: Sequences,
    finite: bool,
    steps: int,
) -> tuple[WordParameters, dict[str, Array], MoveInfo]:
    topics, size, total = model.topics, shared.max_topics, data._all_phrases.size
    counts = topics.counts(labels, data, model.num_phases, size)
    by_phase = counts[-1]
    if topics.context_topic_concentration is not None:
        base = jnp.exp(topics.by_phase(shared)[:, :-1]) * topics.context_topic_concentration
        by_phase += draw_tables(subkey(key, "context tables"), counts[:-1], base, 0, total).sum(0)

    # This concentration is updated here because the phases' weights are integrated out only now.
    learned, name, info = {}, "phase_topic_concentration", MoveInfo.of()
    if name in model.hyperpriors:
        learned[name], info = random_walk(
            subkey(key, name),
            model,
            name,
            lambda at: at.topics.phase_urns(by_phase, shared.log_weights),
            steps,
        )
        topics = model._with_concentrations(learned).topics

    tables = by_phase
    if topics.phase_topic_concentration is not None:
        base = jnp.exp(shared.log_weights[:-1]) * topics.phase_topic_concentration
        tables = draw_tables(subkey(key, "phase tables"), by_phase, base, 0, total)
    log_weights = draw_weights(subkey(key, "weights"), tables.sum(0), topics.topic_concentration, finite)
    of_phases = topics.draw_phase_weights(subkey(key, "phases"), log_weights, by_phase)
    word_counts = topics.word_counts(labels, data, size)
    return topics.draw(subkey(key, "levels"), log_weights, of_phases, counts, word_counts), learned, info


def draw_checked(
    key: PRNGKeyArray, model: SequenceModel, state: ChainState, data: Sequences, steps: int = 1
) -> tuple[Parameters, MoveInfo]:
    """`draw_parameters`, and whether its arithmetic failed. `steps` are those of a concentration."""
    model, labels = model._with_learned(state.concentrations), state.labels
    gaze = words = None
    learned: dict[str, Array] = {}
    info = MoveInfo.of()
    if state.gaze is not None:
        gaze = _draw_gaze(subkey(key, "gaze"), model, state.gaze, labels, data, state.finite)
    if state.words is not None:
        words, learned, info = _draw_words(
            subkey(key, "words"), model, state.words, labels, data, state.finite, steps
        )
    by_part = {
        name: part._draw(subkey(key, name), state.parts.get(name, {}), labels.phase, data)
        for name, part in model._parts.items()
    }
    parameters = Parameters(gaze, words, state.concentrations | learned, by_part)
    broken = jnp.stack([info.failed, *(jnp.isnan(leaf).any() for leaf in jax.tree.leaves(parameters))])
    return parameters, MoveInfo.of()._replace(failed=broken.any())


@compiled()
def draw_parameters(
    key: PRNGKeyArray, model: SequenceModel, state: ChainState, data: Sequences
) -> Parameters:
    """Draw all that a chain's state integrates out, for example to score new data with it.

    Free slots get true draws from the prior.
    """
    return draw_checked(key, model, state, data)[0]
