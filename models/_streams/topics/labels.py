"""The conditional of the topics, and their evidence on the phases, given the parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo.models import Labels, Sequences
from gazezoo.models._streams.topics.prior import TopicPrior
from gazezoo.models._streams.topics.variables import TopicParameters
from gazezoo.models.toolkit.metropolis import MoveInfo
from gazezoo.models.toolkit.numerics import map_in_pieces
from gazezoo.models.toolkit.random import invert_cdf, subkey
from gazezoo.models.toolkit.slices import Slice, overflows, slice_under, weigh


class _Topics(NamedTuple):
    """Each phrase's weight under each topic in each phase: its slice of the prior, times its words'."""

    table: Float[Array, "contexts phases topics"]
    fits: Float[Array, "rows topics"]
    """A phrase's words under each topic. With a word a phrase, rows are the vocabulary's."""
    cap: float
    in_logs: bool
    phrases: tuple[Int[Array, " phrases"], Int[Array, " phrases"], Float[Array, " phrases"] | None]
    """The context, the row of `fits` and the height of the slice."""

    @classmethod
    def of(
        cls, stream: TopicPrior, words: TopicParameters, cut: Slice | None, cap: float, data: Sequences
    ) -> "_Topics":
        table, height = words.log_topic_weights[..., :-1], None if cut is None else cut.log_height
        channel, context = stream.channel(data), stream.phrase_context(data)
        if channel.size != len(channel.values):
            return cls(
                table, stream.phrase_fits(words, data), cap, True, (context, jnp.arange(len(context)), height)
            )
        # The parameters were drawn given each word's present topic and phase, whose weight is so above 0.
        # Heights are lowered by more than the rounding of exp, so that this weight always passes.
        lowered = jax.tree.map(lambda x: jnp.exp(x) * (1 - 4 * float(np.finfo(x.dtype).eps)), height)
        return cls(jnp.exp(table), jnp.exp(words.log_words.T), cap, False, (context, channel.words, lowered))

    def _weights(self, prior: Array, row: Array, height: Array | None) -> tuple[Array, Array | float]:
        """Return them over the last axis, with the log of the factor that they were divided by."""
        if self.in_logs:
            terms = (
                weigh(None if height is None else Slice(height, jnp.log(self.cap)), prior) + self.fits[row]
            )
            top = jnp.maximum(terms.max(-1), np.finfo(terms.dtype).min)
            return jnp.exp(terms - top[..., None]), top
        sliced = prior if height is None else jnp.where(prior >= height, jnp.maximum(prior, self.cap), 0)
        return sliced * self.fits[row], 0.0

    def log_evidence(self) -> Float[Array, "phrases phases"]:
        def one(context: Array, row: Array, height: Array | None) -> Array:
            weights, log_scale = self._weights(self.table[context], row, height)
            return jnp.log(jnp.matmul(weights, jnp.ones(weights.shape[-1]), precision="highest")) + log_scale

        return map_in_pieces(one, *self.phrases)

    def draw(
        self, uniform_draw: Float[Array, " phrases"], phase: Int[Array, " phrases"]
    ) -> Int[Array, " phrases"]:
        def one(uniform_draw: Array, phase: Array, context: Array, row: Array, height: Array | None) -> Array:
            return invert_cdf(uniform_draw, self._weights(self.table[context, phase], row, height)[0])

        return map_in_pieces(one, uniform_draw, phase, *self.phrases)


def _slice(
    stream: TopicPrior,
    key: PRNGKeyArray,
    parameters: TopicParameters,
    labels: Labels,
    data: Sequences,
    cap: float,
) -> Slice | None:
    channel = stream.channel(data)
    current = parameters.log_topic_weights[
        stream.phrase_context(data), labels.phase[channel.step], labels.topic
    ]
    return slice_under(
        channel.items, current, channel.timeline.uniform(subkey(subkey(key, "phases"), "slice")), cap
    )


def phase_evidence(
    stream: TopicPrior,
    key: PRNGKeyArray,
    parameters: TopicParameters,
    labels: Labels,
    data: Sequences,
    slice_cap: float,
) -> Float[Array, "steps phases"]:
    """Return it with the topics summed out. A topic all but dictates its phase, which would hardly move."""
    cut = _slice(stream, key, parameters, labels, data, slice_cap)
    return stream.by_step(_Topics.of(stream, parameters, cut, slice_cap, data).log_evidence(), data)


def draw_labels(
    stream: TopicPrior,
    key: PRNGKeyArray,
    parameters: TopicParameters,
    labels: Labels,
    phase: Array,
    data: Sequences,
    slice_cap: float,
) -> tuple[Labels, MoveInfo]:
    """Return the next topics, given the new phases and under the slices that those were drawn with."""
    channel, cut = stream.channel(data), _slice(stream, key, parameters, labels, data, slice_cap)
    uniform_draw = channel.timeline.uniform(subkey(subkey(key, "phases"), "topic"))
    topic = _Topics.of(stream, parameters, cut, slice_cap, data).draw(uniform_draw, phase[channel.step])
    log_rest = parameters.log_topic_weights[..., -1].max(-1)[stream.phrase_context(data)]
    return labels._replace(topic=topic), stream.info(topic=overflows(channel.items, cut, log_rest))
