"""A finite Markov chain over nodes, each of which belongs to a phase."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from gazezoo.models._chains.messages import at_start, filter_forward, sample_in_logs, with_start
from gazezoo.models._chains.timeline import Timeline
from gazezoo.models.toolkit.numerics import logsumexp
from gazezoo.models.toolkit.paths import sample_paths


class NodeChain(NamedTuple):
    """A phase process at given parameters, in the one form that every filter takes."""

    log_transitions: Float[Array, "regimes nodes+1 nodes"]
    regime: Int[Array, " steps"] | None
    """Which matrix leads into each step, if there are several."""
    phase_of_node: Int[np.ndarray, " nodes"] | None
    """None where the nodes are the phases."""

    def by_node(self, by_phase: Float[Array, "..."], axis: int = -1) -> Float[Array, "..."]:
        return by_phase if self.phase_of_node is None else jnp.take(by_phase, self.phase_of_node, axis)

    def into(self, regime: Int[Array, ""] | None) -> Float[Array, "nodes+1 nodes"]:
        return self.log_transitions[0 if regime is None else regime]

    def phases_of(self, node: Int[Array, " steps"]) -> Int[Array, " steps"]:
        if self.phase_of_node is None:
            return node
        return jnp.where(node < 0, node, jnp.asarray(self.phase_of_node, jnp.int32)[node])

    def draw_nodes(
        self, key: PRNGKeyArray, timeline: Timeline, evidence: Float[Array, "steps phases"]
    ) -> Int[Array, " steps"]:
        return sample_paths(key, timeline, self.by_node(evidence), self.log_transitions, self.regime)

    def draw(
        self, key: PRNGKeyArray, timeline: Timeline, evidence: Float[Array, "steps phases"]
    ) -> Int[Array, " steps"]:
        """Return the phases from their posterior, with -1 where the evidence is not finite."""
        return self.phases_of(self.draw_nodes(key, timeline, evidence))

    def draw_in_logs(
        self, key: PRNGKeyArray, timeline: Timeline, evidence: Float[Array, "steps phases"]
    ) -> Int[Array, " steps"]:
        """Return the same law as `draw`. It is slower to run and faster to compile."""
        regime = jnp.zeros(timeline.size, jnp.int32) if self.regime is None else self.regime
        given = timeline, self.by_node(evidence), self.log_transitions, regime
        return self.phases_of(sample_in_logs(timeline.uniform(key), *given))

    def log_predictive(
        self, timeline: Timeline, evidence: Float[Array, "steps phases"]
    ) -> Float[Array, " steps"]:
        """Return the log probability of each step's evidence, given the earlier steps'."""

        def advance(message: Array, here: tuple[Array, Array | None]) -> Array:
            return with_start(here[0] + logsumexp(message[:, None] + self.into(here[1]), 0))

        start = at_start(self.log_transitions.shape[1])
        return filter_forward(timeline, start, advance, (self.by_node(evidence), self.regime))[1]
