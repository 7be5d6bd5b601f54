"""The parameters of a stream of topics."""

import equinox as eqx
from jaxtyping import Array, Float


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
