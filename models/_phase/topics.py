"""Topics: a hierarchical Dirichlet process over phases and, within a phase, over contexts."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from gazezoo.models._dirichlet import EvenUrns, Urns, draw_dirichlet, draw_rows
from gazezoo.models._numerics import add_at
from gazezoo.models._phase.variables import Labels, SharedTopics, WordParameters
from gazezoo.models._random import subkey
from gazezoo.models._sequences import Sequences

TopicCounts = Int[Array, "contexts phases topics"]


class TopicPrior(eqx.Module):
    """The prior of the topics.

    Their weights are GEM(topic_concentration). A phase's weights are a Dirichlet process around
    those, and a context's weights in that phase are one around the phase's. Without a
    concentration, either of these two levels is absent. A topic's words are
    Dirichlet(word_concentration).
    """

    vocabulary_size: int = eqx.field(static=True)
    num_contexts: int = eqx.field(static=True)
    topic_concentration: Float[ArrayLike, ""]
    phase_topic_concentration: Float[ArrayLike, ""] | None
    context_topic_concentration: Float[ArrayLike, ""] | None
    word_concentration: Float[ArrayLike, ""]
    by_sequence: bool = eqx.field(static=True, default=False)
    """Whether every sequence is a context of its own."""

    @property
    def num_known(self) -> Int[ArrayLike, ""]:
        """The size of the vocabulary as it enters the prior."""
        return self.vocabulary_size

    def num_rows(self, data: Sequences) -> int:
        """Those of `log_topic_weights`: one for each context, and a last for any unseen one."""
        if self.context_topic_concentration is None:
            return 1
        return 1 + (data.num_sequences if self.by_sequence else self.num_contexts)

    def phrase_context(self, data: Sequences) -> Int[Array, " phrases"]:
        """Each phrase's row of `log_topic_weights`."""
        sequence = data._timeline.sequence[data.phrase_step]
        if self.context_topic_concentration is None:
            return jnp.zeros_like(sequence)
        if self.by_sequence:
            return sequence
        own = data.context[sequence] if data._phrase_context is None else data._phrase_context
        return jnp.where((own < 0) | (own >= self.num_contexts), self.num_contexts, own)

    def counts(self, labels: Labels, data: Sequences, num_phases: int, size: int) -> TopicCounts:
        """Phrases by context, phase and topic. The last context draws on its phase directly."""
        cells = self.phrase_context(data), labels.phase[data.phrase_step], labels.topic
        return data._all_phrases.count((self.num_rows(data), num_phases, size), *cells)

    def word_counts(self, labels: Labels, data: Sequences, size: int) -> Int[Array, "topics vocabulary"]:
        return data._all_words.count((size, self.vocabulary_size), labels.topic[data.word_phrase], data.words)

    def by_phase(self, shared: SharedTopics) -> Float[Array, "#phases topics+1"]:
        """The weights that the contexts lie around."""
        return (
            shared.log_weights[None] if self.phase_topic_concentration is None else shared.log_phase_weights
        )

    def phase_urns(self, counts: Int[Array, "phases topics"], log_weights: Float[Array, " topics+1"]) -> Urns:
        assert self.phase_topic_concentration is not None
        log_total = jnp.log(self.phase_topic_concentration)
        return Urns(counts, log_total + log_weights[:-1], log_total)

    def urns(self, counts: TopicCounts, shared: SharedTopics) -> Urns:
        """The phrases' topics, with the lowest level of weights integrated out."""
        if self.context_topic_concentration is None:
            return self.phase_urns(counts[0], shared.log_weights)
        log_total = jnp.log(self.context_topic_concentration)
        return Urns(counts[:-1], log_total + self.by_phase(shared)[:, :-1], log_total)

    def word_urns(self, counts: Int[Array, "topics vocabulary"], data: Sequences) -> EvenUrns:
        return EvenUrns.of(counts, data._all_words.size, jnp.log(self.word_concentration), self.num_known)

    def draw_phase_weights(
        self, key: PRNGKeyArray, log_weights: Float[Array, " topics+1"], counts: Int[Array, "phases topics"]
    ) -> Float[Array, "phases topics+1"]:
        if self.phase_topic_concentration is None:
            return jnp.tile(log_weights, (len(counts), 1))
        return _draw_level(key, counts, self.phase_topic_concentration, log_weights)

    def draw_words(
        self, key: PRNGKeyArray, counts: Int[Array, "topics vocabulary"]
    ) -> Float[Array, "topics vocabulary"]:
        exists = jnp.arange(self.vocabulary_size) < self.num_known
        return draw_dirichlet(key, jnp.where(exists, counts + self.word_concentration, 0))

    def draw(
        self,
        key: PRNGKeyArray,
        log_weights: Float[Array, " topics+1"],
        by_phase: Float[Array, "phases topics+1"],
        counts: TopicCounts,
        word_counts: Int[Array, "topics vocabulary"],
    ) -> WordParameters:
        """Everything below the shared weights. Counts of 0 give the prior."""
        table = by_phase[None]
        if (concentration := self.context_topic_concentration) is not None:
            table = jnp.concatenate(
                [_draw_level(subkey(key, "contexts"), counts[:-1], concentration, by_phase), table]
            )
        log_words = self.draw_words(subkey(key, "words"), word_counts)
        return WordParameters(SharedTopics(log_weights, by_phase), table, log_words)


def _draw_level(key: PRNGKeyArray, counts: Array, concentration: ArrayLike, log_base: Array) -> Array:
    own = jnp.pad(counts, [*[(0, 0)] * (counts.ndim - 1), (0, 1)])
    return draw_rows(key, own + concentration * jnp.exp(log_base))


def phrase_log_likelihood(parameters: WordParameters, data: Sequences) -> Float[Array, "phrases topics"]:
    """The log probability of each phrase's words under each topic."""
    by_word = parameters.log_words.T[data.words]
    num_phrases = len(data.phrase_step)
    if num_phrases == data.num_words:
        return by_word
    return add_at(jnp.zeros_like(by_word[:num_phrases]), data.word_phrase, by_word, is_sorted=True)
