"""The conditional of the phases and the topics, given the states and the parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from gazezoo.inference._metropolis import MoveInfo
from gazezoo.inference._phase.slices import overflows, slice_under, weigh
from gazezoo.models import Parameters, SequenceModel, Sequences
from gazezoo.models._messages import Slice
from gazezoo.models._numerics import add_at, map_in_pieces
from gazezoo.models._phase.topics import phrase_log_likelihood
from gazezoo.models._phase.variables import Labels, WordParameters
from gazezoo.models._random import invert_cdf, subkey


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
        cls,
        words: WordParameters,
        context: Int[Array, " phrases"],
        cut: Slice | None,
        cap: float,
        data: Sequences,
    ) -> "_Topics":
        table, height = words.log_topic_weights[..., :-1], None if cut is None else cut.log_height
        if len(data.phrase_step) != data.num_words:
            phrases = context, jnp.arange(len(context)), height
            return cls(table, phrase_log_likelihood(words, data), cap, True, phrases)
        # The parameters were drawn given each word's present topic and phase, whose weight is so above 0.
        # Heights are lowered by more than the rounding of exp, so that this weight always passes.
        lowered = jax.tree.map(lambda x: jnp.exp(x) * (1 - 4 * float(np.finfo(x.dtype).eps)), height)
        return cls(jnp.exp(table), jnp.exp(words.log_words.T), cap, False, (context, data.words, lowered))

    def _weights(self, prior: Array, row: Array, height: Array | None) -> tuple[Array, Array | float]:
        """Over the last axis, with the log of the factor that they were divided by."""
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


def draw_phases_and_topics(
    key: PRNGKeyArray,
    model: SequenceModel,
    parameters: Parameters,
    labels: Labels,
    data: Sequences,
    slice_cap: float,
    hold_phases: ArrayLike = False,
) -> tuple[Labels, MoveInfo]:
    """Draw the phases with the topics summed out, then the topics.

    A topic all but dictates its phase, so phases drawn with the topics fixed would hardly move.
    """
    info, words, phrases = MoveInfo.of(), parameters.words, data._all_phrases
    if words is not None:
        table, context = words.log_topic_weights, model.topics.phrase_context(data)
        current = table[context, labels.phase[data.phrase_step], labels.topic]
        cut = slice_under(phrases, current, data._phrase_uniform(subkey(key, "slice")), slice_cap)
        info = MoveInfo.of(topics=overflows(phrases, cut, table[..., -1].max(-1)[context]))
        topics = _Topics.of(words, context, cut, slice_cap, data)

    if model.num_phases > 1:
        evidence = model.phases.log_anchors(data)
        if parameters.gaze is not None:
            timeline = data._gaze_timeline
            group, source = model.states.group(data)[timeline.sequence], timeline.source_row(labels.state)
            evidence = evidence.at[data.gaze_step].add(
                parameters.gaze.log_transitions[group, :, source, labels.state]
            )
        if words is not None:
            evidence = add_at(evidence, data.phrase_step, topics.log_evidence(), is_sorted=True)
        for name, stream in model.streams.items():
            evidence += data._all_steps.only_real(stream._evidence(parameters.parts[name], data), 0)
        phase = model._chain(parameters, data).draw(subkey(key, "phase"), data._timeline, evidence)
        labels = labels._replace(phase=jnp.where(hold_phases, labels.phase, jnp.maximum(phase, 0)))
        info = info._replace(failed=data._all_steps.any(phase < 0))

    if words is not None:
        uniform_draw = data._phrase_uniform(subkey(key, "topic"))
        labels = labels._replace(topic=topics.draw(uniform_draw, labels.phase[data.phrase_step]))
    return labels, info
