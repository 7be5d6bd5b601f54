"""Scoring and decoding sequences under one draw, with phases and states filtered jointly."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from gazezoo.models._compile import compiled
from gazezoo.models._messages import at_start, filter_forward, with_start
from gazezoo.models._numerics import add_at, logsumexp, segment_sum
from gazezoo.models._parts.process import NodeChain
from gazezoo.models._phase.assembly import Assembly
from gazezoo.models._phase.emissions import log_densities
from gazezoo.models._phase.topics import phrase_log_likelihood
from gazezoo.models._phase.variables import GazeParameters, Labels, Parameters, WordParameters
from gazezoo.models._sequences import Sequences


class Decoded(NamedTuple):
    labels: Labels
    """The most probable phase and state of each step, and the best component and topic given those."""
    phase_probabilities: Float[Array, "steps phases"]
    state_probabilities: Float[Array, "gaze states"]
    topic_probabilities: Float[Array, "phrases topics"]


def _score_states(
    model: Assembly, gaze: GazeParameters, data: Sequences
) -> tuple[Float[Array, "gaze states"], Int[Array, "gaze states"]]:
    """Each point's log density in each state, and its best component there."""

    def one_state(given: tuple[Array, Any]) -> tuple[Array, Array]:
        log_weights, components = given
        terms = log_weights[:-1, None] + jax.vmap(lambda one: log_densities(model.emissions, one, data))(
            components
        )
        return logsumexp(terms, 0), terms.argmax(0).astype(jnp.int32)

    log_density, best = lax.map(one_state, (gaze.log_component_weights, gaze.components))
    return log_density.T, best.T


def _log_new_topic(model: Assembly, data: Sequences) -> Float[Array, " phrases"]:
    """Each phrase's probability under a topic that is integrated over its prior."""
    size, concentration = model.topics.vocabulary_size, model.topics.word_concentration
    order = jnp.lexsort((data.words, data.word_phrase))
    word, phrase, index = data.words[order], data.word_phrase[order], jnp.arange(data.num_words)
    new_phrase = jnp.diff(phrase, prepend=-1) != 0
    new_word = new_phrase | (jnp.diff(word, prepend=-1) != 0)
    earlier, repeats = (index - lax.cummax(jnp.where(new, index, 0)) for new in (new_phrase, new_word))
    terms = jnp.log((concentration + repeats) / (size * concentration + earlier))
    return add_at(jnp.zeros_like(terms[: len(data.phrase_step)]), phrase, terms, is_sorted=True)


def _phrase_fits(model: Assembly, words: WordParameters, data: Sequences) -> Float[Array, "phrases topics+1"]:
    return jnp.column_stack([phrase_log_likelihood(words, data), _log_new_topic(model, data)])


def _score_topics(
    model: Assembly, words: WordParameters, data: Sequences
) -> Float[Array, "phrases phases topics+1"]:
    return (
        words.log_topic_weights[model.topics.phrase_context(data)] + _phrase_fits(model, words, data)[:, None]
    )


def _score_documents(model: Assembly, words: WordParameters, data: Sequences) -> Float[Array, " sequences"]:
    """Each phrase given the earlier ones of its sequence, whose topics count by their probabilities."""
    assert model.topics.context_topic_concentration is not None
    base = jnp.exp(words.shared.log_weights) * model.topics.context_topic_concentration

    def read(urn: Array, here: tuple[Array, Array]) -> tuple[Array, Array]:
        position, fit = here
        urn = jnp.where(position == 0, base, urn)
        terms = jnp.log(urn / urn.sum()) + fit
        return urn + jax.nn.softmax(terms), logsumexp(terms)

    _, scores = lax.scan(read, base, (data._phrase_position, _phrase_fits(model, words, data)))
    return add_at(
        jnp.zeros(data.num_sequences), data._timeline.sequence[data.phrase_step], scores, is_sorted=True
    )


def _log_predictive(
    chain: NodeChain,
    parameters: Parameters,
    data: Sequences,
    group: Int[Array, " sequences"],
    phase_evidence: Float[Array, "steps phases"],
    state_evidence: Float[Array, "gaze states"] | None,
) -> Float[Array, " steps"]:
    """Messages run over (start or node, start or state). A step without gaze keeps its state."""
    num_steps, num_phases = phase_evidence.shape
    if num_phases == 1 and (state_evidence is None or state_evidence.shape[1] == 1):
        alone = phase_evidence[:, 0]
        return alone if state_evidence is None else alone.at[data.gaze_step].add(state_evidence[:, 0])

    if parameters.gaze is None or state_evidence is None:
        return chain.log_predictive(data._timeline, phase_evidence)

    log_transitions, size = (
        chain.by_node(parameters.gaze.log_transitions[..., :-1], 1),
        state_evidence.shape[1],
    )

    def advance(message: Array, here: tuple[Array, Array | None, Array, Array, Array]) -> Array:
        of_node, regime, of_state, has_gaze, group = here
        waiting = of_node[:, None] + logsumexp(message[:, None] + chain.into(regime)[..., None], 0)
        moved = of_state + logsumexp(waiting[..., None] + log_transitions[group], 1)
        return with_start(jnp.where(has_gaze, with_start(moved.T).T, waiting))

    inputs = (
        chain.by_node(phase_evidence),
        chain.regime,
        jnp.zeros((num_steps, size)).at[data.gaze_step].set(state_evidence),
        jnp.zeros(num_steps, bool).at[data.gaze_step].set(True),
        group[data._timeline.sequence],
    )
    # Without the checkpoint, decoding would store a states x states array for every step.
    return filter_forward(
        data._timeline, at_start(chain.log_transitions.shape[1], size + 1), jax.checkpoint(advance), inputs
    )[1]


def _evidence(
    model: Assembly, parameters: Parameters, data: Sequences
) -> tuple[Array, Array | None, Array | None, Array | None]:
    """Evidence on phases and on states, then the topics' terms and the best components."""
    of_phases = jnp.zeros((data.num_steps, model.num_phases))
    of_states = topic_terms = best_components = None
    if parameters.words is not None and data.num_words:
        topic_terms = _score_topics(model, parameters.words, data)
        of_phases = add_at(of_phases, data.phrase_step, logsumexp(topic_terms), is_sorted=True)
    if parameters.gaze is not None and data._gaze_timeline.size:
        of_states, best_components = _score_states(model, parameters.gaze, data)
    for name, stream in model.streams.items():
        of_phases += stream._evidence(parameters.parts[name], data)
    return of_phases, of_states, topic_terms, best_components


def log_evidence(
    model: Assembly, parameters: Parameters, data: Sequences, anchored: bool = False
) -> Float[Array, " sequences"]:
    """Each sequence's log probability. One of unknown group is averaged over the groups."""
    of_phases, of_states = _evidence(model, parameters, data)[:2]
    if anchored:
        of_phases += model.phases.log_anchors(data)
    elif model.phases._has_end:
        of_phases -= model.phases._log_lengths(parameters.parts["phases"], data)[:, None]

    def in_group(group: Int[Array, " sequences"]) -> Array:
        steps = _log_predictive(model._chain(parameters, data), parameters, data, group, of_phases, of_states)
        return segment_sum(steps, data._timeline.sequence, data.num_sequences)

    group, size = model.states.group(data), model.states.num_groups
    if size == 1 or anchored:
        return in_group(group)

    def averaged() -> Array:
        scores = lax.map(
            lambda other: in_group(jnp.where(group < 0, other, group)), jnp.arange(size, dtype=group.dtype)
        )
        return logsumexp(scores, 0) - jnp.log(size)

    scores: Array = lax.cond((group < 0).any(), averaged, lambda: in_group(group))
    return scores


@compiled()
def log_likelihood(model: Assembly, parameters: Parameters, data: Sequences) -> Float[Array, " sequences"]:
    if model.topics.by_sequence and parameters.words is not None:
        return _score_documents(model, parameters.words, data)
    return log_evidence(model, parameters, data)


@compiled()
def decode(model: Assembly, parameters: Parameters, data: Sequences) -> Decoded:
    """Posterior marginals, anchors included: the log-likelihood's gradient in the evidence."""
    model = model._with_learned(parameters.concentrations)
    of_phases, of_states, topic_terms, best_components = _evidence(model, parameters, data)
    phases, states = jax.grad(
        lambda evidence: _log_predictive(
            model._chain(parameters, data), parameters, data, model.states.group(data), *evidence
        ).sum()
    )((of_phases + model.phases.log_anchors(data), of_states))
    phase = phases.argmax(-1).astype(jnp.int32)
    state = component = topic = jnp.zeros(0, jnp.int32)
    if best_components is not None:
        state = states.argmax(-1).astype(jnp.int32)
        component = best_components[jnp.arange(len(state)), state]
    topics = jnp.zeros((0, 0))
    if topic_terms is not None:
        topics = (phases[data.phrase_step, :, None] * jax.nn.softmax(topic_terms)).sum(1)[:, :-1]
        given_phase = topic_terms[jnp.arange(len(topic_terms)), phase[data.phrase_step], :-1]
        topic = given_phase.argmax(-1).astype(jnp.int32)
    states = jnp.zeros((0, 0)) if states is None else states
    return Decoded(
        Labels(phase, state, component, topic), *(jnp.clip(x, 0, 1) for x in (phases, states, topics))
    )
