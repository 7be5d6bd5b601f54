"""Scoring and decoding words under one draw, with their topics summed out."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from gazezoo.models import Sequences
from gazezoo.models._streams.topics.prior import TopicPrior
from gazezoo.models._streams.topics.variables import TopicParameters
from gazezoo.models.toolkit.numerics import logsumexp


def _fits(
    stream: TopicPrior, parameters: TopicParameters, data: Sequences
) -> Float[Array, "phrases topics+1"]:
    """Return each phrase's log probability in each topic, and last in one that is integrated over its prior."""
    channel, concentration = stream.channel(data), stream.word_concentration
    order = jnp.lexsort((channel.words, channel.word_item))
    word, phrase, index = channel.words[order], channel.word_item[order], jnp.arange(len(order))
    new_phrase = jnp.diff(phrase, prepend=-1) != 0
    new_word = new_phrase | (jnp.diff(word, prepend=-1) != 0)
    earlier, repeats = (index - lax.cummax(jnp.where(new, index, 0)) for new in (new_phrase, new_word))
    terms = jnp.log((concentration + repeats) / (stream.vocabulary_size * concentration + earlier))
    of_new_topic = jax.ops.segment_sum(terms, phrase, channel.size, indices_are_sorted=True)
    return jnp.column_stack([stream.phrase_fits(parameters, data), of_new_topic])


def _terms(
    stream: TopicPrior, parameters: TopicParameters, data: Sequences
) -> Float[Array, "phrases phases topics+1"]:
    return (
        parameters.log_topic_weights[stream.phrase_context(data)] + _fits(stream, parameters, data)[:, None]
    )


def log_evidence(
    stream: TopicPrior, parameters: TopicParameters, data: Sequences, new: bool = False
) -> Float[Array, "steps phases"]:
    """Return that of each step. A new document's phrases are predicted from the earlier ones' topics."""
    if not (new and stream.documents):
        return stream.by_step(logsumexp(_terms(stream, parameters, data)), data)
    base = jnp.exp(parameters.shared.log_weights) * stream.context_topic_concentration

    def read(urn: Array, here: tuple[Array, Array]) -> tuple[Array, Array]:
        urn = jnp.where(here[0], base, urn)
        terms = jnp.log(urn / urn.sum()) + here[1]
        return urn + jax.nn.softmax(terms), logsumexp(terms)

    _, scores = lax.scan(
        read, base, (stream.channel(data).timeline.is_first, _fits(stream, parameters, data))
    )
    return stream.by_step(scores[:, None], data)


def decode(
    stream: TopicPrior,
    parameters: TopicParameters,
    phases: Float[Array, "steps phases"],
    chain: Array | None,
    data: Sequences,
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return the best topic given each phrase's likeliest phase, and the topics' probabilities."""
    terms, phases = _terms(stream, parameters, data), phases[stream.channel(data).step]
    topic = terms[jnp.arange(len(terms)), phases.argmax(-1), :-1].argmax(-1).astype(jnp.int32)
    return {"topic": topic}, {"topic": (phases[..., None] * jax.nn.softmax(terms)).sum(1)[:, :-1]}
