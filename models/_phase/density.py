"""The collapsed joint density, which every move leaves invariant."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jax.scipy.stats import gamma
from jaxtyping import Array, Float

from gazezoo.models._dirichlet import log_stick_prior, lump
from gazezoo.models._phase.variables import ChainState, Labels, SharedStates, SharedTopics
from gazezoo.models._sequences import Sequences

if TYPE_CHECKING:
    from gazezoo.models._phase.model import PhaseHMM


def component_statistics(model: "PhaseHMM", shared: SharedStates, labels: Labels, data: Sequences) -> Any:
    """The emission family's statistics, with states and components as the first two axes."""
    shape = shared.max_states, shared.max_components
    flat = model.emissions.statistics(
        data.gaze, labels.state * shape[1] + labels.component, shape[0] * shape[1]
    )
    return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), flat)


def _log_gaze(
    model: "PhaseHMM", shared: SharedStates, labels: Labels, data: Sequences, weights: bool
) -> Array:
    states, sizes = model.states, shared.component_sizes(labels)
    occupied = sizes.any(-1)
    counts = states.counts(labels.phase, labels.state, data, model.num_phases, shared.max_states)
    centres = jax.tree.map(lambda x: x[:, None], shared.centres)
    total = (
        states.urns(counts, shared.log_weights).log_probability()
        + states.log_partition(sizes)
        + jnp.where(occupied, model.emissions.log_centre_prior(shared.centres), 0).sum()
        + model.emissions.log_marginal(component_statistics(model, shared, labels, data), centres).sum()
    )
    return total + (
        log_stick_prior(shared.log_weights, occupied, states.state_concentration) if weights else 0
    )


def _log_words(
    model: "PhaseHMM", shared: SharedTopics, labels: Labels, data: Sequences, weights: bool
) -> Array:
    topics = model.topics
    counts = topics.counts(labels, data, model.num_phases, shared.max_topics)
    occupied = counts.any((0, 1))
    total = topics.urns(counts, shared).log_probability()
    total += topics.word_urns(topics.word_counts(labels, data, shared.max_topics)).log_probability()
    if weights:
        total += log_stick_prior(shared.log_weights, occupied, topics.topic_concentration)
    if topics.context_topic_concentration is not None:
        total += jnp.where(counts[-1] > 0, counts[-1] * shared.log_phase_weights[:, :-1], 0).sum()
        if weights:
            shapes = topics.phase_topic_concentration * jnp.exp(lump(shared.log_weights, occupied))
            shapes = jnp.maximum(shapes, np.finfo(shapes.dtype).tiny)
            cells = (shapes - 1) * lump(shared.log_phase_weights, occupied) - gammaln(shapes)
            rows = jnp.where(jnp.append(occupied, True), cells, 0).sum(-1)
            total += (rows + gammaln(topics.phase_topic_concentration)).sum()
    return total


def log_joint(model: "PhaseHMM", state: ChainState, data: Sequences, weights: bool) -> Float[Array, ""]:
    labels = state.labels
    total = model.phases.urns(model.phases.counts(labels.phase, data)).log_probability()
    total += jnp.take_along_axis(model.phases.log_anchors(data), labels.phase[:, None], 1).sum()
    if state.gaze is not None:
        total += _log_gaze(model, state.gaze, labels, data, weights)
    if state.words is not None:
        total += _log_words(model, state.words, labels, data, weights)
    if weights:
        for name, (shape, rate) in model.hyperpriors.items():
            total += gamma.logpdf(state.concentrations[name], shape, scale=1 / rate)
    return total
