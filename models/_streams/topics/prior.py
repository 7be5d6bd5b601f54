"""The prior of a stream of topics: its parameters, and the counts and urns in which its moves think."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from gazezoo.models import AbstractStream, Channel, Labels, Sequences
from gazezoo.models.toolkit.dirichlet import EvenUrns, Urns

TopicCounts = Int[Array, "contexts phases topics"]


class SharedTopics(eqx.Module):
    """What a chain keeps of a stream of topics, which is what all contexts share.

    Attributes:
        log_weights: Of each slot, and last of everything unoccupied.
        log_phase_weights: The same within each phase.
    """

    log_weights: Float[Array, " topics+1"]
    log_phase_weights: Float[Array, "phases topics+1"]

    @property
    def max_topics(self) -> int:
        return self.log_weights.shape[-1] - 1


class TopicParameters(eqx.Module):
    shared: SharedTopics
    log_topic_weights: Float[Array, "contexts+1 phases topics+1"]
    """The last context stands for any unseen one. A model without contexts has only that."""
    log_words: Float[Array, "topics vocabulary"]


class TopicPrior(AbstractStream):
    """The topics' weights are GEM(topic_concentration). A phase's weights are a Dirichlet process around
    those, and a context's weights in that phase are one around the phase's. Documents lack the first of
    these two levels. A topic's words are Dirichlet(word_concentration).
    """

    contexts: bool = eqx.field(static=True)
    documents: bool = eqx.field(static=True)
    topic_concentration: Any
    phase_topic_concentration: Any
    context_topic_concentration: Any
    word_concentration: Any
    vocabulary_size: int = eqx.field(static=True)
    num_contexts: int = eqx.field(static=True)
    known_words: Int[Array, ""] | None
    """With padding, `vocabulary_size` is that of the arrays, whose later words do not exist."""

    @property
    def num_known(self) -> Any:
        """The size of the vocabulary as it enters the prior."""
        return self.vocabulary_size if self.known_words is None else self.known_words

    @property
    def has_both_levels(self) -> bool:
        """Only then does a chain's density include the phases' weights."""
        return self.contexts and not self.documents

    def channel(self, data: Sequences) -> Channel:
        return data.channels[self.name]

    def num_rows(self, data: Sequences) -> int:
        """Return those of `log_topic_weights`: one for each context, and a last for any unseen one."""
        return 1 + (data.num_sequences if self.documents else self.num_contexts) if self.contexts else 1

    def phrase_context(self, data: Sequences) -> Int[Array, " phrases"]:
        """Return each phrase's row of `log_topic_weights`."""
        channel = self.channel(data)
        if self.documents or not self.contexts:
            return channel.timeline.sequence if self.documents else jnp.zeros_like(channel.step)
        own = data.context[channel.timeline.sequence] if channel.context is None else channel.context
        return jnp.where((own < 0) | (own >= self.num_contexts), self.num_contexts, own)

    def counts(self, labels: Labels, data: Sequences, size: int) -> TopicCounts:
        """Return the phrases by context, phase and topic. The last context draws on its phase directly."""
        cells = self.phrase_context(data), labels.phase[self.channel(data).step], labels.topic
        return self.channel(data).items.count((self.num_rows(data), self.num_phases, size), *cells)

    def word_counts(self, labels: Labels, data: Sequences, size: int) -> Int[Array, "topics vocabulary"]:
        channel = self.channel(data)
        return channel.all_words.count(
            (size, self.vocabulary_size), labels.topic[channel.word_item], channel.words
        )

    def by_phase(self, shared: SharedTopics) -> Float[Array, "#phases topics+1"]:
        """Return the weights that the contexts lie around."""
        return shared.log_weights[None] if self.documents else shared.log_phase_weights

    def phase_urns(self, counts: Int[Array, "phases topics"], log_weights: Float[Array, " topics+1"]) -> Urns:
        log_total = jnp.log(self.phase_topic_concentration)
        return Urns(counts, log_total + log_weights[:-1], log_total)

    def urns(self, counts: TopicCounts, shared: SharedTopics) -> Urns:
        """Return the phrases' topics, with the lowest level of weights integrated out."""
        if not self.contexts:
            return self.phase_urns(counts[0], shared.log_weights)
        log_total = jnp.log(self.context_topic_concentration)
        return Urns(counts[:-1], log_total + self.by_phase(shared)[:, :-1], log_total)

    def word_urns(self, counts: Int[Array, "topics vocabulary"], data: Sequences) -> EvenUrns:
        return EvenUrns.of(
            counts, self.channel(data).all_words.size, jnp.log(self.word_concentration), self.num_known
        )

    def phrase_fits(self, parameters: TopicParameters, data: Sequences) -> Float[Array, "phrases topics"]:
        """Return the log probability of each phrase's words under each topic."""
        channel = self.channel(data)
        by_word = jnp.asarray(parameters.log_words).T[channel.words]
        if channel.size == len(by_word):
            return by_word
        return jax.ops.segment_sum(by_word, channel.word_item, channel.size, indices_are_sorted=True)
