"""Topics: a hierarchical Dirichlet process over phases and, within a phase, over contexts."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from gazezoo.models._dirichlet import Urns, draw_dirichlet, draw_rows
from gazezoo.models._numerics import count
from gazezoo.models._phase.variables import Labels, SharedTopics, WordParameters
from gazezoo.models._random import subkey
from gazezoo.models._sequences import Sequences

TopicCounts = Int[Array, "contexts phases topics"]


class Topics(eqx.Module):
    """The prior of the topics.

    Their weights are GEM(topic_concentration). A phase's weights are a Dirichlet process around
    those, and a context's weights in that phase are one around the phase's. Without a
    context_topic_concentration that last level is absent. A topic's words are
    Dirichlet(word_concentration).
    """

    vocabulary_size: int = eqx.field(static=True)
    num_contexts: int = eqx.field(static=True)
    topic_concentration: Float[ArrayLike, ""]
    phase_topic_concentration: Float[ArrayLike, ""]
    context_topic_concentration: Float[ArrayLike, ""] | None
    word_concentration: Float[ArrayLike, ""]

    def phrase_context(self, data: Sequences) -> Int[Array, " phrases"]:
        """Each phrase's row of `log_topic_weights`."""
        context = data.context[data._timeline.sequence[data.phrase_step]]
        if self.context_topic_concentration is None:
            return jnp.zeros_like(context)
        return jnp.where((context < 0) | (context >= self.num_contexts), self.num_contexts, context)

    def counts(self, labels: Labels, data: Sequences, num_phases: int, size: int) -> TopicCounts:
        """Phrases by context, phase and topic. The last context draws on its phase directly."""
        rows = 1 if self.context_topic_concentration is None else self.num_contexts + 1
        phase = labels.phase[data.phrase_step]
        return count((rows, num_phases, size), self.phrase_context(data), phase, labels.topic)

    def word_counts(self, labels: Labels, data: Sequences, size: int) -> Int[Array, "topics vocabulary"]:
        return count((size, self.vocabulary_size), labels.topic[data.word_phrase], data.words)

    def phase_urns(self, counts: Int[Array, "phases topics"], log_weights: Float[Array, " topics+1"]) -> Urns:
        log_total = jnp.log(self.phase_topic_concentration)
        return Urns(counts, log_total + log_weights[:-1], log_total)

    def urns(self, counts: TopicCounts, shared: SharedTopics) -> Urns:
        """The phrases' topics, with the lowest level of weights integrated out."""
        if self.context_topic_concentration is None:
            return self.phase_urns(counts[0], shared.log_weights)
        log_total = jnp.log(self.context_topic_concentration)
        return Urns(counts[:-1], log_total + shared.log_phase_weights[:, :-1], log_total)

    def word_urns(self, counts: Int[Array, "topics vocabulary"]) -> Urns:
        log_shape = jnp.log(self.word_concentration)
        return Urns(counts, log_shape, log_shape + jnp.log(self.vocabulary_size))

    def draw(
        self,
        key: PRNGKeyArray,
        log_weights: Float[Array, " topics+1"],
        phase_counts: Int[Array, "phases topics"],
        counts: TopicCounts,
        word_counts: Int[Array, "topics vocabulary"],
    ) -> WordParameters:
        """Everything below the top-level weights. Counts of 0 give the prior."""

        def draw_level(name: str, counts: Array, concentration: ArrayLike, log_base: Array) -> Array:
            own = jnp.pad(counts, [*[(0, 0)] * (counts.ndim - 1), (0, 1)])
            return draw_rows(subkey(key, name), own + concentration * jnp.exp(log_base))

        by_phase = draw_level("phases", phase_counts, self.phase_topic_concentration, log_weights)
        table = by_phase[None]
        if self.context_topic_concentration is not None:
            by_context = draw_level("contexts", counts[:-1], self.context_topic_concentration, by_phase)
            table = jnp.concatenate([by_context, table])
        log_words = draw_dirichlet(subkey(key, "words"), word_counts + self.word_concentration)
        return WordParameters(SharedTopics(log_weights, by_phase), table, log_words)


def phrase_log_likelihood(parameters: WordParameters, data: Sequences) -> Float[Array, "phrases topics"]:
    """The log probability of each phrase's words under each topic."""
    by_word = parameters.log_words.T[data.words]
    num_phrases = len(data.phrase_step)
    if num_phrases == data.num_words:
        return by_word
    return jax.ops.segment_sum(by_word, data.word_phrase, num_phrases, indices_are_sorted=True)
