"""The Markov chain of phases, and the outside evidence that anchors it."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from gazezoo.models._dirichlet import Urns, draw_dirichlet
from gazezoo.models._numerics import count
from gazezoo.models._sequences import Sequences


class Phases(eqx.Module):
    """Each row of the phases' transition matrix is Dirichlet(concentration + stickiness on itself)."""

    num_phases: int = eqx.field(static=True)
    anchor_ends: bool = eqx.field(static=True)
    phase_concentration: Float[ArrayLike, ""]
    phase_stickiness: Float[ArrayLike, ""]
    keyword_phase: Int[Array, " vocabulary"] | None
    """The phase that each word names, or -1."""
    keyword_strength: Float[ArrayLike, ""]

    def shapes(self) -> Float[Array, "phases+1 phases"]:
        itself = jnp.eye(self.num_phases + 1, self.num_phases, -1)
        return itself * self.phase_stickiness + self.phase_concentration

    def counts(self, phase: Int[Array, " steps"], data: Sequences) -> Int[Array, "phases+1 phases"]:
        shape = self.num_phases + 1, self.num_phases
        return data._all_steps.count(shape, data._timeline.source_row(phase), phase)

    def log_probability(self, phase: Int[Array, " steps"], data: Sequences) -> Float[Array, ""]:
        """With the transitions integrated out, and the anchors included."""
        urns = Urns(self.counts(phase, data), jnp.log(self.shapes()), jnp.log(self.shapes().sum(-1)))
        anchors = jnp.take_along_axis(self.log_anchors(data), phase[:, None], 1)[:, 0]
        return urns.log_probability() + data._all_steps.sum(anchors)

    @property
    def is_anchored(self) -> bool:
        return self.num_phases > 1 and (self.anchor_ends or self.keyword_phase is not None)

    def draw_transitions(
        self, key: PRNGKeyArray, counts: Int[ArrayLike, "#phases+1 #phases"]
    ) -> Float[Array, "phases+1 phases"]:
        if self.num_phases == 1:
            return jnp.zeros((2, 1))
        return draw_dirichlet(key, self.shapes() + counts)

    def log_anchors(self, data: Sequences, keywords: bool = True) -> Float[Array, "steps phases"]:
        """Log factors on each step's phase. At least one phase always keeps a factor of 1.

        A keyword divides the other phases by its strength. Where a step's keywords disagree, the
        phases named most often tie. An end anchor overrides keywords, and skips any sequence with
        fewer steps than there are phases.
        """
        size, steps = self.num_phases, data._timeline
        factors = jnp.zeros((steps.size, size))
        if keywords and self.keyword_phase is not None:
            step = data.phrase_step[data.word_phrase]
            votes = count((steps.size, size + 1), step, self.keyword_phase[data.words] + 1)[:, 1:]
            behind = votes.max(-1, keepdims=True) - votes
            factors = jnp.where(behind > 0, -behind * jnp.log(self.keyword_strength), factors)
        if self.anchor_ends:
            anchored = (steps.is_first | steps.is_last) & (data.lengths[steps.sequence] >= size)
            allowed = jnp.where(steps.is_first, 0, size - 1)[:, None] == jnp.arange(size)
            factors = jnp.where(anchored[:, None], jnp.where(allowed, 0, -jnp.inf), factors)
        return factors
